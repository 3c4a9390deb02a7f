//! The end of a run's output, in memory.

use std::collections::VecDeque;

use offhost_api::{LogEntry, Stream};

const MAX_PIECES: usize = 4096;
/// Neighbouring writes to one stream are joined into pieces of about this size.
const PIECE_BYTES: usize = 4096;
/// The most pieces that a viewer is sent at once.
const READ_PIECES: usize = 64;

#[derive(Default)]
pub struct RecentLog {
    /// Each with the offset at which it ends.
    pieces: VecDeque<(Stream, Vec<u8>, u64)>,
}

impl RecentLog {
    pub fn append(&mut self, stream: Stream, bytes: &[u8]) {
        let end = self.pieces.back().map_or(0, |(.., end)| *end) + bytes.len() as u64;
        match self.pieces.back_mut() {
            Some((same, piece, piece_end)) if *same == stream && piece.len() < PIECE_BYTES => {
                piece.extend_from_slice(bytes);
                *piece_end = end;
            }
            _ => self.pieces.push_back((stream, bytes.to_vec(), end)),
        }
        if self.pieces.len() > MAX_PIECES {
            self.pieces.pop_front();
        }
    }

    /// Reads part of the log from an offset. If that has been dropped, it starts at the oldest part
    /// that is kept.
    pub fn read(&self, from: u64) -> Vec<LogEntry> {
        let unread = self.pieces.range(self.pieces.partition_point(|(.., end)| *end <= from)..);
        let entries = unread.take(READ_PIECES).map(|(stream, bytes, end)| {
            let new = &bytes[bytes.len().saturating_sub((end - from) as usize)..];
            LogEntry::new(*stream, *end, new.to_vec())
        });
        entries.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_gets_each_byte_once_and_streams_stay_apart() {
        let mut log = RecentLog::default();
        let read = |log: &RecentLog, from| {
            let entries = log.read(from).into_iter();
            entries.map(|it| (it.stream, it.next, it.into_bytes())).collect::<Vec<_>>()
        };
        log.append(Stream::Stdout, b"ab");
        assert_eq!(read(&log, 0), [(Stream::Stdout, 2, b"ab".to_vec())]);
        log.append(Stream::Stdout, b"c");
        log.append(Stream::Stderr, b"d");
        assert_eq!(
            read(&log, 2),
            [(Stream::Stdout, 3, b"c".to_vec()), (Stream::Stderr, 4, b"d".to_vec())]
        );
        assert_eq!(read(&log, 4), []);
    }
}
