//! The client's end of a channel. Every wait also watches the device process and the run.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;

use offhost_abi::Status;
use offhost_core::{Dispatch, Error, QueueId, Result};
use rustix::event::{PollFd, PollFlags, Timespec};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::channel::{self, Channel, Note, Side};
use crate::layout::{PAYLOAD_BYTES, SLOTS};
use crate::waiting::Spinner;
use crate::{descriptors, launches};

/// The cause of a loss that the run's [`Watch`] asked for.
pub const STOPPED: &str = "stopped before it had finished";

const MAX_MESSAGE_CHARACTERS: usize = 2000;

/// Called every few milliseconds of a wait for a device. Returns whether to go on waiting.
pub type Watch = Arc<dyn Fn() -> bool + Send + Sync>;

/// Control over a device process. The agent is its parent, and a worker has to ask the agent.
pub trait Process: Send + Sync {
    /// Says in words how the process has ended, after it has hung up.
    fn explain_end(&mut self, fault_address: Option<u64>) -> String;

    /// Kills it, and returns at once. A second call does nothing.
    fn kill(&mut self);
}

pub struct Link<P: ?Sized> {
    pub process: Box<P>,
    /// It carries files to the process, and hangs up when that ends.
    pub socket: OwnedFd,
    pub channel: Channel,
    pub watch: Watch,
    spinner: Spinner,
    encoded: Vec<u8>,
    posted: u64,
    completed: u64,
    loss: Option<Error>,
}

impl<P: Process + ?Sized> Link<P> {
    /// Connects to a process that has completed all commands before `position`.
    pub fn new(
        process: Box<P>,
        socket: OwnedFd,
        channel: Channel,
        position: u64,
        watch: Watch,
    ) -> Self {
        let (spinner, encoded, loss) = Default::default();
        Self {
            process,
            socket,
            channel,
            watch,
            spinner,
            encoded,
            posted: position,
            completed: position,
            loss,
        }
    }

    /// The position after the latest command.
    pub fn posted(&self) -> u64 {
        self.posted
    }

    /// The position up to which commands have been carried out. An impossible claim is ignored.
    #[inline]
    pub fn completed(&mut self) -> u64 {
        if self.completed != self.posted {
            let claimed = self.channel.completed();
            if (self.completed..=self.posted).contains(&claimed) {
                self.completed = claimed;
            }
        }
        self.completed
    }

    /// Whether all commands have been carried out.
    #[inline]
    pub fn is_idle(&mut self) -> bool {
        self.completed() == self.posted
    }

    /// Why the process is gone, if it is known to be.
    pub fn loss(&self) -> Option<&Error> {
        self.loss.as_ref()
    }

    /// Hands a command over, and returns the position after it.
    pub fn post(&mut self, command: &impl Serialize) -> Result<u64> {
        self.encoded.clear();
        postcard::to_io(command, &mut self.encoded).expect("a vector takes any command");
        if self.can_mail(self.encoded.len()) {
            self.channel.mail_command(self.posted, &self.encoded, &[]);
            return Ok(self.announce(1));
        }
        self.post_in_ring()
    }

    /// The same for a launch.
    #[inline(always)]
    pub fn post_launch(&mut self, queue: QueueId, dispatch: &Dispatch<'_>) -> Result<u64> {
        let (head, words) = launches::encode(queue, dispatch);
        let (head, tail) = (bytemuck::bytes_of(&head), dispatch.arguments);
        if self.can_mail(8 * words + tail.len()) {
            // With a length that is constant, each copy is a plain store.
            match words {
                1 => self.channel.mail_command(self.posted, &head[..8], tail),
                _ => self.channel.mail_command(self.posted, head, tail),
            }
            return Ok(self.announce(1));
        }
        if words == 1 && 8 + tail.len() <= PAYLOAD_BYTES && self.posted < self.completed + SLOTS {
            self.channel.write_short_command(self.posted, &head[..8], tail);
            return Ok(self.announce(1));
        }
        self.encoded.clear();
        self.encoded.extend_from_slice(&head[..8 * words]);
        self.encoded.extend_from_slice(tail);
        self.post_in_ring()
    }

    /// Whether a command can bypass the ring: nothing is pending, and it fits the mailbox.
    #[inline]
    fn can_mail(&self, bytes: usize) -> bool {
        self.completed == self.posted && channel::fits_mailbox(self.posted, bytes)
    }

    fn post_in_ring(&mut self) -> Result<u64> {
        // The core's limits keep every command to under half of the ring.
        let slots = channel::slots_for(self.encoded.len());
        if self.posted + slots > self.completed + SLOTS {
            // Waiting for room for many commands keeps the two sides off each other's cache lines.
            self.wait_for(self.posted + slots - SLOTS / 2)?;
        }
        self.channel.write_command(self.posted, &self.encoded);
        Ok(self.announce(slots))
    }

    #[inline]
    fn announce(&mut self, slots: u64) -> u64 {
        self.posted += slots;
        self.channel.doorbell(Side::Device).ring_lightly();
        self.posted
    }

    /// Posts a command and waits for its reply. A refusal gets the status `refused`.
    pub fn request<T: DeserializeOwned>(
        &mut self,
        command: &impl Serialize,
        refused: Status,
    ) -> Result<T> {
        let position = self.post(command)?;
        self.wait_for(position)?;
        let reply = self.channel.read_note(Note::Reply);
        match postcard::from_bytes::<std::result::Result<T, &str>>(&reply) {
            Ok(Ok(value)) => Ok(value),
            Ok(Err(cause)) => {
                Err(Error::new(refused, format_args!("{cause:.MAX_MESSAGE_CHARACTERS$}")))
            }
            Err(_) => Err(self.lose("its process sent a reply that makes no sense")),
        }
    }

    /// Sends a file for the next command.
    pub fn send_file(&mut self, file: BorrowedFd<'_>) -> Result<()> {
        let Err(error) = descriptors::try_send(&self.socket, file) else { return Ok(()) };
        self.check()?;
        Err(self.lose(&format!("its process takes no files: {error}")))
    }

    #[inline]
    pub fn wait_for(&mut self, position: u64) -> Result<()> {
        if self.completed >= position {
            return Ok(());
        }
        self.channel.set_awaited(position);
        let shares_core = self.channel.prepare_to_wait();
        self.spinner.wait(shares_core, || self.channel.completed() >= position);
        if self.completed() == self.posted {
            self.channel.prefetch_mailbox();
        }
        if self.completed >= position { Ok(()) } else { self.sleep_for(position) }
    }

    #[cold]
    fn sleep_for(&mut self, position: u64) -> Result<()> {
        while self.completed() < position {
            let checked = self.check();
            // A process may finish the command and then end.
            if self.completed() < position {
                checked?;
            }
            let arrived = || self.channel.completed() >= position;
            self.channel.doorbell(Side::Client).sleep_briefly(arrived);
        }
        Ok(())
    }

    /// Fails if the process has ended or lies, or the run is to stop.
    pub fn check(&mut self) -> Result<()> {
        self.check_process()?;
        // A guest that polls is waiting too.
        self.channel.doorbell(Side::Device).ring();
        if (self.watch)() { Ok(()) } else { Err(self.lose(STOPPED)) }
    }

    pub fn check_process(&mut self) -> Result<()> {
        if let Some(loss) = &self.loss {
            return Err(loss.clone());
        }
        if self.has_hung_up() {
            let exit_message = self.channel.read_note(Note::ExitMessage);
            let cause = match exit_message.is_empty() {
                true => self.process.explain_end(self.channel.fault_address()),
                false => String::from_utf8_lossy(&exit_message).into_owned(),
            };
            return Err(self.lose(&cause));
        }
        if !(self.completed..=self.posted).contains(&self.channel.completed()) {
            return Err(self.lose("its process wrote nonsense over the command ring"));
        }
        Ok(())
    }

    fn has_hung_up(&self) -> bool {
        let mut polled = [PollFd::new(&self.socket, PollFlags::empty())];
        let _ = rustix::event::poll(&mut polled, Some(&Timespec::default()));
        polled[0].revents().contains(PollFlags::HUP)
    }

    /// Gives the device up for this cause, unless it is lost already.
    #[cold]
    pub fn lose(&mut self, cause: &str) -> Error {
        self.process.kill();
        self.loss.get_or_insert(error!(DeviceLost, "{cause:.MAX_MESSAGE_CHARACTERS$}")).clone()
    }
}
