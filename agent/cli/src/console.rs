//! This process's standard streams.

use std::fmt::{self, Write as _};
use std::io::{self, IsTerminal};
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicU8, Ordering};

use offhost_api::Stream;
use offhost_sandbox::{Log, Stop};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;

/// A pipe that polls as writable accepts this many bytes without blocking.
const ATOMIC_WRITE_BYTES: usize = 4096;
const STOP_CHECK_EVERY: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

/// Passes a guest's output through. Only on a terminal are control sequences escaped.
pub struct Console;

fn file(stream: Stream) -> BorrowedFd<'static> {
    match stream {
        Stream::Stdout => rustix::stdio::stdout(),
        Stream::Stderr => rustix::stdio::stderr(),
    }
}

impl Log for Console {
    /// A reader that has stalled must not hold the run past its deadline.
    fn write(&self, stream: Stream, bytes: &[u8], stop: &Stop) -> io::Result<()> {
        static LAST_SHOWN: AtomicU8 = AtomicU8::new(0);
        let file = file(stream);
        let shown = bytes.last().filter(|_| file.is_terminal());
        let tamed = shown.map(|&last| tame(bytes, LAST_SHOWN.swap(last, Ordering::Relaxed)));
        let mut bytes = tamed.as_deref().unwrap_or(bytes);
        while !bytes.is_empty() {
            let piece = &bytes[..bytes.len().min(ATOMIC_WRITE_BYTES)];
            let ready = rustix::event::poll(
                &mut [PollFd::new(&file, PollFlags::OUT)],
                Some(&STOP_CHECK_EVERY),
            );
            match ready
                .and_then(|ready| if ready > 0 { rustix::io::write(file, piece) } else { Ok(0) })
            {
                Ok(0) if stop.is_requested() => return Err(io::ErrorKind::TimedOut.into()),
                Ok(written) => bytes = &bytes[written..],
                Err(Errno::INTR | Errno::AGAIN) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    fn is_terminal(&self, stream: Stream) -> bool {
        file(stream).is_terminal()
    }
}

/// Displays a stranger's text with its control characters escaped, so that it cannot move the
/// cursor, start a line or reorder one.
pub struct Plain<T>(pub T);

impl<T: fmt::Display> fmt::Display for Plain<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.to_string().chars().try_for_each(|character| match character {
            '"' | '\'' | '\\' => f.write_char(character),
            _ => write!(f, "{}", character.escape_debug()),
        })
    }
}

/// Puts one of offhost's own messages on stderr.
pub fn say(message: impl fmt::Display) {
    say_unless_stalled(message, &Stop::default());
}

/// The same for a message that has lines of its own, and quotes any stranger's text.
pub fn say_lines(message: impl fmt::Display) {
    let lines: String = message.to_string().lines().map(|it| format!("{}\n", Plain(it))).collect();
    let _ = Console.write(Stream::Stderr, format!("offhost: {lines}").as_bytes(), &Stop::default());
}

/// The same for a run, whose guest may have filled a pipe that no one reads.
pub fn say_unless_stalled(message: impl fmt::Display, stop: &Stop) {
    let _ =
        Console.write(Stream::Stderr, format!("offhost: {}\n", Plain(message)).as_bytes(), stop);
}

/// Prints a listing, as JSON or as text.
pub fn list(listing: &(impl serde::Serialize + fmt::Display), json: bool) -> anyhow::Result<()> {
    print(&if json { serde_json::to_string_pretty(listing)? + "\n" } else { listing.to_string() })
}

/// Writes to standard output. A closed pipe is not an error.
pub fn print(text: &str) -> anyhow::Result<()> {
    match Console.write(Stream::Stdout, text.as_bytes(), &Stop::default()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub fn table<const N: usize>(heads: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let mut table = comfy_table::Table::new();
    table.load_preset(comfy_table::presets::NOTHING).set_header(heads);
    table.add_rows(rows.map(|row| row.map(|cell| Plain(cell).to_string())));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt() + "\n"
}

/// Escapes all terminal control sequences except those for colours. `previous` is the byte before
/// it.
fn tame(bytes: &[u8], mut previous: u8) -> Vec<u8> {
    let is_colour = |rest: &[u8]| {
        let numbers = rest.strip_prefix(b"\x1b[").unwrap_or_default();
        numbers.iter().take(64).find(|byte| !matches!(byte, b'0'..=b'9' | b';')) == Some(&b'm')
    };
    let mut tamed = Vec::with_capacity(bytes.len());
    for (index, &byte) in bytes.iter().enumerate() {
        match (std::mem::replace(&mut previous, byte), byte) {
            (_, b'\n' | b'\r' | b'\t') => tamed.push(byte),
            (_, ..b' ' | 0x7F) if !is_colour(&bytes[index..]) => tamed.extend([b'^', byte ^ 0x40]),
            // The second byte of a C1 control, whose first may be out already. This makes it `¿`.
            (0xC2, 0x80..0xA0) => tamed.push(0xBF),
            _ => tamed.push(byte),
        }
    }
    tamed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_may_colour_a_terminal_and_do_no_more() {
        let shown = tame("\x1b[1;31mé\x1b[0m\t\x1b[2J\x1b]52;c\x07\u{9b}\x1b[1".as_bytes(), 0);
        assert_eq!(String::from_utf8(shown).unwrap(), "\x1b[1;31mé\x1b[0m\t^[[2J^[]52;c^G¿^[[1");
        assert_eq!(tame(&[0x9B], 0xC2), [0xBF]);
    }

    #[test]
    fn control_characters_are_shown_and_letters_are_kept() {
        let shown = Plain("größe \"a\\b\"\x1b[2J\n\u{202e}").to_string();
        assert_eq!(shown, r#"größe "a\b"\u{1b}[2J\n\u{202e}"#);
    }
}
