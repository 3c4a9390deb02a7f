//! The layout of the memory that the agent shares with a device process.
//!
//! Commands go through a ring of cache lines. Each starts with a word that holds its position and
//! the command's length, so a short command reaches the other core in one transfer. A position
//! counts slots since the start and never wraps. Each side keeps its own cursors in private.
//!
//! A short command to an idle process goes through the mailbox instead. That line also holds the
//! completed position, so one line travels there and back, in half the time that two take.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use offhost_abi::limits;
use offhost_core::KernelId;

use crate::shared::{HUGE_PAGE, SharedMemory};
use crate::waiting::Bell;

pub const SLOTS: u64 = 4096;
const SLOT_BYTES: usize = 64;
const PAYLOAD_BYTES: usize = SLOT_BYTES - 8;

pub const STAGING_BYTES: usize = 8 << 20;

// Words that different cores write lie 128 bytes apart, since cache lines are fetched in pairs.
/// The completed position, above a byte with the length of a command in waiting; then that command.
const MAILBOX: usize = 256;
const AWAITED: usize = 384;
const FAULT_ADDRESS: usize = 512;
const NOTE_BYTES: usize = 60 << 10;
const RING: usize = 128 << 10;
const KERNEL_TIMES: usize = RING + SLOTS as usize * SLOT_BYTES;
const STAGING: usize = (KERNEL_TIMES + 8 * limits::SYMBOLS).next_multiple_of(HUGE_PAGE);

/// One end. Its value is where its bell lies, followed by the core on which it last ran.
#[derive(Clone, Copy)]
pub enum Side {
    Agent = 0,
    Device = 128,
}

/// Bytes from the device process. Its value is where their length lies, followed by them.
#[derive(Clone, Copy)]
pub enum Note {
    Reply = 4 << 10,
    LastWords = 64 << 10,
}

pub struct Channel(SharedMemory);

/// Room for any command.
pub type CommandBuffer = [u8; SLOTS as usize * PAYLOAD_BYTES];

#[inline]
pub fn slots_for(bytes: usize) -> u64 {
    bytes.div_ceil(PAYLOAD_BYTES) as u64
}

fn slot(position: u64) -> usize {
    RING + (position % SLOTS) as usize * SLOT_BYTES
}

/// Never the same for two rounds in a row, nor for the first round and fresh memory.
fn stamp(position: u64) -> u32 {
    (position + 1) as u32
}

/// Whether a command at `position` may go through the mailbox. Now and then a whole round may not,
/// so that no slot keeps its stamp until that comes round again.
#[inline]
pub fn fits_mailbox(position: u64, bytes: usize) -> bool {
    bytes <= PAYLOAD_BYTES && (position / SLOTS) as u16 != u16::MAX
}

impl Channel {
    pub fn create() -> io::Result<(Self, OwnedFd)> {
        let (memory, file) = SharedMemory::create("offhost-channel", STAGING + STAGING_BYTES)?;
        Ok((Self(memory), file))
    }

    pub fn map(file: OwnedFd) -> io::Result<Self> {
        SharedMemory::map(file).map(Self)
    }

    /// Publishes a command, which is not empty, in free slots from `position` on.
    #[inline]
    pub fn write_command(&self, position: u64, command: &[u8]) {
        // Backwards, so that the first slot's header comes last.
        for (index, part) in command.chunks(PAYLOAD_BYTES).enumerate().rev() {
            let position = position + index as u64;
            self.0.write(slot(position) + 8, part);
            let header = u64::from(stamp(position)) << 32 | command.len() as u64;
            self.0.word(slot(position)).store(header, Release);
        }
    }

    /// The same for one that fits the mailbox, when all before it have been completed.
    #[inline(always)]
    pub fn mail_command(&self, position: u64, head: &[u8], tail: &[u8]) {
        self.0.write(MAILBOX + 8, head);
        self.0.write(MAILBOX + 8 + head.len(), tail);
        self.0.word(MAILBOX).store(position << 8 | (head.len() + tail.len()) as u64, Release);
    }

    /// For the side whose turn it is to write there, while it gets ready.
    #[inline]
    pub fn claim_mailbox(&self) {
        self.0.claim(MAILBOX);
    }

    #[inline]
    fn mailed_bytes(&self) -> usize {
        (self.0.word(MAILBOX).load(Acquire) as u8).into()
    }

    #[inline]
    pub fn has_command(&self, position: u64) -> bool {
        self.mailed_bytes() != 0
            || (self.0.word(slot(position)).load(Acquire) >> 32) as u32 == stamp(position)
    }

    /// Copies the command to the start of `buffer`, and gives its length.
    #[inline(always)]
    pub fn read_command(&self, position: u64, buffer: &mut CommandBuffer) -> usize {
        let mailed = self.mailed_bytes();
        if mailed != 0 {
            self.0.read(MAILBOX + 8, &mut buffer[..PAYLOAD_BYTES]);
            self.claim_mailbox();
            return mailed;
        }
        let length = buffer.len().min(self.0.word(slot(position)).load(Acquire) as u32 as usize);
        let parts = buffer.as_chunks_mut::<PAYLOAD_BYTES>().0.iter_mut();
        for (position, part) in (position..position + slots_for(length)).zip(parts) {
            self.0.read(slot(position) + 8, part);
        }
        length
    }

    /// The position up to which the process claims to have carried commands out.
    #[inline]
    pub fn completed(&self) -> u64 {
        self.0.word(MAILBOX).load(Acquire) >> 8
    }

    /// Publishes progress, and wakes the agent if that is all it waits for.
    #[inline]
    pub fn complete(&self, position: u64) {
        self.0.word(MAILBOX).store(position << 8, Release);
        let bell = self.bell(Side::Agent);
        if bell.is_needed() && self.0.word(AWAITED).load(Acquire) <= position {
            bell.ring();
        }
    }

    /// Says what the agent is about to sleep for.
    pub fn set_awaited(&self, position: u64) {
        self.0.word(AWAITED).store(position, Release);
    }

    #[inline]
    pub fn bell(&self, side: Side) -> Bell<'_> {
        Bell(self.0.half_word(side as usize))
    }

    /// Notes the core that `side` runs on, and says whether both sides were last seen there.
    #[inline]
    pub fn shares_core(&self, side: Side) -> bool {
        let core = |side: Side| self.0.half_word(side as usize + 4);
        let here = crate::waiting::current_core();
        if core(side).load(Relaxed) != here {
            core(side).store(here, Relaxed);
        }
        core(Side::Agent).load(Relaxed) == core(Side::Device).load(Relaxed)
    }

    /// Leaves as much of `bytes` as fits.
    pub fn write_note(&self, note: Note, bytes: &[u8]) {
        let bytes = &bytes[..bytes.len().min(NOTE_BYTES - 8)];
        self.0.write(note as usize + 8, bytes);
        self.0.word(note as usize).store(bytes.len() as u64, Release);
    }

    pub fn read_note(&self, note: Note) -> Vec<u8> {
        let length = self.0.word(note as usize).load(Acquire) as usize;
        let mut bytes = vec![0; length.min(NOTE_BYTES - 8)];
        self.0.read(note as usize + 8, &mut bytes);
        bytes
    }

    /// Safe to call in a signal handler.
    pub fn set_fault_address(&self, address: u64) {
        self.0.word(FAULT_ADDRESS).store(!address, Release);
    }

    pub fn fault_address(&self) -> Option<u64> {
        Some(!self.0.word(FAULT_ADDRESS).load(Acquire)).filter(|&address| address != u64::MAX)
    }

    /// Kept here rather than sent, so that it costs no round trip and outlives a crash.
    #[inline]
    pub fn add_kernel_time(&self, kernel: KernelId, nanoseconds: u64) {
        let total = self.0.word(KERNEL_TIMES + 8 * kernel as usize);
        total.store(total.load(Relaxed).saturating_add(nanoseconds), Relaxed);
    }

    pub fn take_kernel_time(&self, kernel: KernelId) -> u64 {
        self.0.word(KERNEL_TIMES + 8 * kernel as usize).swap(0, Relaxed)
    }

    /// Where staging starts in this process.
    pub fn staging_address(&self) -> u64 {
        self.0.address(STAGING)
    }

    pub fn write_staging(&self, offset: usize, bytes: &[u8]) {
        self.0.write(STAGING + offset, bytes);
    }

    pub fn read_staging(&self, offset: usize, bytes: &mut [u8]) {
        self.0.read(STAGING + offset, bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_of_any_length_survive_many_rounds_of_the_ring() {
        let (agent, file) = Channel::create().unwrap();
        let device = Channel::map(file).unwrap();
        let (mut position, mut read) = (0, Box::new([0; _]));
        for round in 0..2000_usize {
            let command: Vec<_> = (0..=round * 37 % 1500).map(|i| (i + round) as u8).collect();
            assert!(!device.has_command(position));
            match fits_mailbox(position, command.len()) {
                true => agent.mail_command(position, &command[..1], &command[1..]),
                false => agent.write_command(position, &command),
            }
            assert!(device.has_command(position) && agent.completed() == position);
            let length = device.read_command(position, &mut read);
            assert_eq!(read[..length], command);
            position += slots_for(command.len());
            device.complete(position);
        }
        assert!(position > 3 * SLOTS);
    }

    #[test]
    fn a_note_with_an_impossible_length_is_cut() {
        let (channel, _) = Channel::create().unwrap();
        channel.0.word(Note::Reply as usize).store(u64::MAX, Relaxed);
        assert!(channel.read_note(Note::Reply).len() < NOTE_BYTES);
    }

    #[test]
    fn the_other_side_cannot_resize_the_memory() {
        let (_, file) = Channel::create().unwrap();
        assert_eq!(rustix::fs::ftruncate(&file, 0), Err(rustix::io::Errno::PERM));
    }
}
