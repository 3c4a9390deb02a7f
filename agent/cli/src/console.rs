//! This process's standard streams.

use std::fmt::{self, Write as _};
use std::io::{self, IsTerminal};
use std::os::fd::BorrowedFd;

use offhost_sandbox::{Log, Stop, Stream};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;

/// What a pipe that is ready takes without blocking.
const ATOMIC_WRITE_BYTES: usize = 4096;
const STOP_CHECK_EVERY: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

/// Passes a guest's output through unchanged.
pub struct Console;

fn file(stream: Stream) -> BorrowedFd<'static> {
    match stream {
        Stream::Out => rustix::stdio::stdout(),
        Stream::Err => rustix::stdio::stderr(),
    }
}

impl Log for Console {
    /// A reader that has stalled must not hold the run past its deadline.
    fn write(&self, stream: Stream, mut bytes: &[u8], stop: &Stop) -> io::Result<()> {
        let file = file(stream);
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

/// Text from a guest or an image, made unable to move the cursor, start a line or reorder one.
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

/// The same for a run, whose guest may have filled a pipe that no one reads.
pub fn say_unless_stalled(message: impl fmt::Display, stop: &Stop) {
    let _ = Console.write(Stream::Err, format!("offhost: {}\n", Plain(message)).as_bytes(), stop);
}

/// Prints a listing, as JSON or as text. A reader that has had enough is no error.
pub fn list(listing: &(impl serde::Serialize + fmt::Display), json: bool) -> anyhow::Result<()> {
    let text =
        if json { serde_json::to_string_pretty(listing)? + "\n" } else { listing.to_string() };
    match Console.write(Stream::Out, text.as_bytes(), &Stop::default()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_shown_and_letters_are_kept() {
        let shown = Plain("größe \"a\\b\"\x1b[2J\n\u{202e}").to_string();
        assert_eq!(shown, r#"größe "a\b"\u{1b}[2J\n\u{202e}"#);
    }
}
