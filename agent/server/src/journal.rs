//! A run's log on disk.
//!
//! It is a series of frames: a little-endian `u32` of twice the length, plus one for stderr, and then
//! the bytes. A file `log.N` holds the frames from offset N on. A torn last frame is ignored.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use offhost_sandbox::{Log, Stop};
use parking_lot::Mutex;
use tokio::sync::watch;

use offhost_api::{Definition, Problem, RunKind, Size, Status, Stream};

const HEADER_BYTES: usize = 4;
const MAX_FRAME_BYTES: usize = 64 << 10;
pub const READ_BYTES: usize = 4 * MAX_FRAME_BYTES;

/// What happens at the limit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Overflow {
    /// The log is a result, so the run ends rather than lose some of it.
    Refuse,
    /// The older half is dropped.
    Rotate,
}

pub struct Journal {
    folder: PathBuf,
    limit: Size,
    overflow: Overflow,
    writer: Mutex<Writer>,
    /// The offset after the last frame.
    end: watch::Sender<u64>,
}

#[derive(Default)]
struct Writer {
    file: Option<File>,
    /// The length of that file.
    bytes: u64,
    has_failed: bool,
}

impl Journal {
    pub fn new(folder: PathBuf, limit: Size, overflow: Overflow) -> Self {
        Self { folder, limit, overflow, writer: Mutex::default(), end: watch::Sender::new(0) }
    }

    pub fn of_run(folder: PathBuf, kind: RunKind, definition: &Definition) -> Self {
        let overflow = if kind == RunKind::Instance { Overflow::Rotate } else { Overflow::Refuse };
        Self::new(folder, definition.limits.log, overflow)
    }

    /// Goes on after the last whole frame that an earlier agent wrote. It is not for a log that rotates.
    pub fn resume(&self) -> io::Result<()> {
        let mut end = 0;
        while let (_, whole) = read_frames(&self.folder, end)?
            && !whole.is_empty()
        {
            end += whole.len() as u64;
        }
        let file = File::options().create(true).append(true).open(segment(&self.folder, 0))?;
        file.set_len(end)?;
        *self.writer.lock() = Writer { file: Some(file), bytes: end, has_failed: false };
        self.end.send_replace(end);
        Ok(())
    }

    /// Makes a log that could be resumed outlast a power cut.
    pub fn sync(&self) -> io::Result<()> {
        match (self.overflow, &self.writer.lock().file) {
            (Overflow::Refuse, Some(file)) => {
                file.sync_all().and_then(|()| File::open(&self.folder)?.sync_all())
            }
            _ => Ok(()),
        }
    }

    /// The offset after the last frame.
    pub fn end(&self) -> u64 {
        *self.end.borrow()
    }

    pub fn watch(&self) -> watch::Receiver<u64> {
        self.end.subscribe()
    }

    /// Adds all of the bytes, or none if they are past the limit.
    pub fn append(&self, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        self.append_from(stream, bytes, bytes.len() as u64)
    }

    /// The same for `length` bytes of a reader.
    pub fn append_from(
        &self,
        stream: Stream,
        mut reader: impl Read,
        length: u64,
    ) -> io::Result<()> {
        let mut writer = self.writer.lock();
        self.check_room(&writer, length)?;
        let mut piece = Vec::new();
        let written = (0..length).step_by(MAX_FRAME_BYTES).try_for_each(|start| {
            piece.resize(MAX_FRAME_BYTES.min((length - start) as usize), 0);
            reader.read_exact(&mut piece).and_then(|()| self.add_frame(&mut writer, stream, &piece))
        });
        // Nothing can follow a torn frame.
        writer.has_failed |= written.is_err();
        written.map_err(|error| {
            io::Error::other(format!("cannot keep the log: {}", Problem::from(error)))
        })
    }

    pub fn has_room_for(&self, length: u64) -> bool {
        self.check_room(&self.writer.lock(), length).is_ok()
    }

    fn check_room(&self, writer: &Writer, length: u64) -> io::Result<()> {
        match self.overflow {
            Overflow::Refuse => check_room(writer.bytes, length, self.limit),
            Overflow::Rotate => Ok(()),
        }
    }

    fn add_frame(&self, writer: &mut Writer, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        if writer.has_failed {
            return Err(io::ErrorKind::StorageFull.into());
        }
        if self.overflow == Overflow::Rotate && writer.bytes > self.limit.0 / 2 {
            *writer = Writer::default();
            for start in segments(&self.folder)?.into_iter().rev().skip(1) {
                fs::remove_file(segment(&self.folder, start))?;
            }
        }
        let file = match &mut writer.file {
            Some(file) => file,
            none => none.insert(File::create(segment(&self.folder, *self.end.borrow()))?),
        };
        let header = 2 * bytes.len() as u32 + u32::from(stream == Stream::Stderr);
        file.write_all(&[&header.to_le_bytes(), bytes].concat())?;
        writer.bytes += (HEADER_BYTES + bytes.len()) as u64;
        self.end.send_modify(|end| *end += (HEADER_BYTES + bytes.len()) as u64);
        Ok(())
    }
}

/// Refuses to add `length` bytes to a log that takes `taken`, if that would pass its limit.
pub fn check_room(taken: u64, length: u64, limit: Size) -> io::Result<()> {
    // The headers count too, or else one-byte writes would take five times the limit.
    let headers = HEADER_BYTES as u64 * length.div_ceil(MAX_FRAME_BYTES as u64);
    match length.saturating_add(taken + headers) <= limit.0 {
        true => Ok(()),
        false => {
            Err(io::Error::other(format!("the output is over {limit}; limits.log sets the limit")))
        }
    }
}

impl Log for Journal {
    fn write(&self, stream: Stream, bytes: &[u8], stop: &Stop) -> io::Result<()> {
        self.append(stream, bytes)
            .inspect_err(|error| stop.request(Status::Failed, error.to_string()))
    }

    fn is_terminal(&self, _: Stream) -> bool {
        false
    }
}

/// Neighbouring frames of one stream.
pub struct Piece {
    pub stream: Stream,
    pub bytes: Vec<u8>,
    /// The offset after it.
    pub next: u64,
}

/// Reads part of the log from an offset. If that has been dropped, it starts at the oldest part
/// that is kept. Empty at the end.
pub fn read(folder: &Path, from: u64) -> io::Result<Vec<Piece>> {
    let ((start, whole), mut pieces) = (read_frames(folder, from)?, Vec::<Piece>::new());
    for (stream, bytes, next) in frames(start, &whole) {
        match pieces.last_mut().filter(|last| last.stream == stream) {
            Some(last) => {
                last.bytes.extend(bytes);
                last.next = next;
            }
            None => pieces.push(Piece { stream, bytes: bytes.to_vec(), next }),
        }
    }
    Ok(pieces)
}

/// The same as whole frames, with the offset of the first.
pub fn read_frames(folder: &Path, from: u64) -> io::Result<(u64, Vec<u8>)> {
    let starts = segments(folder)?;
    let Some(&start) = starts.iter().rfind(|&&start| start <= from).or(starts.first()) else {
        return Ok((from, Vec::new()));
    };
    let file = match File::open(segment(folder, start)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return read_frames(folder, from),
        opened => opened?,
    };
    let first = from.max(start);
    let length = file.metadata()?.len().saturating_sub(first - start).min(READ_BYTES as u64);
    let mut buffer = vec![0; length as usize];
    file.read_exact_at(&mut buffer, first - start)?;
    let whole = frames(0, &buffer).last().map_or(0, |(.., next)| next);
    buffer.truncate(whole as usize);
    Ok((first, buffer))
}

/// The stream and the bytes of each whole frame, and the offset after it. `offset` is the first's.
pub fn frames(mut offset: u64, mut rest: &[u8]) -> impl Iterator<Item = (Stream, &[u8], u64)> {
    std::iter::from_fn(move || {
        let (&header, after) = rest.split_first_chunk()?;
        let header = u32::from_le_bytes(header);
        let (bytes, after) = after.split_at_checked(header as usize / 2)?;
        (rest, offset) = (after, offset.checked_add((HEADER_BYTES + bytes.len()) as u64)?);
        Some((if header % 2 == 0 { Stream::Stdout } else { Stream::Stderr }, bytes, offset))
    })
}

/// The standard output and error of a log, and whether they were cut at about `most` bytes.
pub fn read_streams(folder: &Path, most: u64) -> io::Result<([Vec<u8>; 2], bool)> {
    let (mut streams, mut from) = ([Vec::new(), Vec::new()], 0);
    let is_cut = loop {
        let pieces = read(folder, from)?;
        if pieces.is_empty() || streams.iter().map(Vec::len).sum::<usize>() as u64 >= most {
            break !pieces.is_empty();
        }
        for Piece { stream, bytes, next } in pieces {
            streams[usize::from(stream == Stream::Stderr)].extend(bytes);
            from = next;
        }
    };
    Ok((streams, is_cut))
}

fn segment(folder: &Path, start: u64) -> PathBuf {
    folder.join(format!("log.{start}"))
}

/// The offsets at which the files start, in order.
fn segments(folder: &Path) -> io::Result<Vec<u64>> {
    let start =
        |entry: fs::DirEntry| entry.file_name().to_str()?.strip_prefix("log.")?.parse().ok();
    let mut starts: Vec<_> = fs::read_dir(folder)?.flatten().filter_map(start).collect();
    starts.sort_unstable();
    Ok(starts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn streams_stay_apart_and_a_torn_frame_is_left_out() {
        let folder = tempfile::tempdir().unwrap();
        let journal = Journal::new(folder.path().into(), Size(1 << 20), Overflow::Refuse);
        let long = "x".repeat(700_000);
        for (stream, text) in [
            (Stream::Stdout, "a"),
            (Stream::Stderr, "b"),
            (Stream::Stdout, &long),
            (Stream::Stderr, "torn"),
        ] {
            journal.append(stream, text.as_bytes()).unwrap();
        }
        assert!(
            journal
                .append(Stream::Stdout, long.as_bytes())
                .unwrap_err()
                .to_string()
                .contains("limits.log")
        );
        let file = File::options().write(true).open(segment(folder.path(), 0)).unwrap();
        file.set_len(*journal.watch().borrow() - 1).unwrap();
        assert_eq!(
            read_streams(folder.path(), 1 << 20).unwrap(),
            ([format!("a{long}").into(), "b".into()], false)
        );
        assert!(
            read_streams(folder.path(), 10).unwrap().1
                && read(folder.path(), 1 << 40).unwrap().is_empty()
        );
    }

    #[test]
    fn a_resumed_log_goes_on_after_its_last_whole_frame() {
        let folder = tempfile::tempdir().unwrap();
        let open = || Journal::new(folder.path().into(), Size(1 << 20), Overflow::Refuse);
        let (first, second) = (open(), open());
        [b"kept", b"torn"].iter().for_each(|text| first.append(Stream::Stdout, *text).unwrap());
        let file = File::options().write(true).open(segment(folder.path(), 0)).unwrap();
        file.set_len(first.end() - 1).unwrap();
        second.resume().and_then(|()| second.append(Stream::Stdout, b"!")).unwrap();
        assert_eq!(read_streams(folder.path(), 100).unwrap().0[0], b"kept!");
        assert_eq!(second.end(), 13);
    }

    #[test]
    fn the_limit_holds_on_disk_however_small_the_writes() {
        let folder = tempfile::tempdir().unwrap();
        let journal = Journal::new(folder.path().into(), Size(1000), Overflow::Refuse);
        while journal.append(Stream::Stdout, b"x").is_ok() {}
        assert_eq!(segment(folder.path(), 0).metadata().unwrap().len(), 1000);
    }

    #[test]
    fn a_rotating_log_keeps_its_end() {
        let folder = tempfile::tempdir().unwrap();
        let journal = Journal::new(folder.path().into(), Size(100), Overflow::Rotate);
        let all: String = (0..1000).map(|line| format!("{line}\n")).collect();
        all.split_inclusive('\n')
            .for_each(|line| journal.append(Stream::Stdout, line.as_bytes()).unwrap());
        let ([kept, _], _) = read_streams(folder.path(), 1 << 20).unwrap();
        let kept = String::from_utf8(kept).unwrap();
        assert!(all.ends_with(&kept) && (25..60).contains(&kept.len()), "{kept}");
    }
}
