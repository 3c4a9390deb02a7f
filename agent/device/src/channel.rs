//! Reads and writes the [memory](crate::layout) that a device process shares with its client.
//!
//! Commands go through a ring of cache lines. Each starts with a word that holds its position and
//! the command's length, so a short command reaches the other core in one transfer. A position
//! counts slots since the start and never wraps. Each side keeps its own cursors in private.
//!
//! A short command to an idle process goes through the mailbox instead. That line also holds the
//! completed position, so one line travels there and back, in half the time that two take.

use std::cell::RefCell;
use std::io;
use std::mem::offset_of;
use std::os::fd::OwnedFd;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use offhost_core::{EventId, KernelId, Nanoseconds, News, SharedBytes};
use rustix::time::{ClockId, clock_gettime};

use crate::layout::{self, CRASH_FRAMES, Layout, NOTE_BYTES, PAYLOAD_BYTES, SLOTS, Slot, Waiter};
use crate::protocol::CodePlace;
use crate::shared::SharedMemory;
use crate::waiting::{Doorbell, Spinner, TICK, current_core};

const MAILBOX: usize = offset_of!(Layout, mailbox);
const AWAITED: usize = offset_of!(Layout, awaited);
const HELPER_CORE: usize = offset_of!(Layout, helper_core);
const LAUNCH_COUNT: usize = offset_of!(Layout, launch_count);
const FAULT_ADDRESS: usize = offset_of!(Layout, fault_address);
const STAGING: usize = offset_of!(Layout, staging);
const PAYLOAD: usize = offset_of!(Slot, payload);

/// How far ahead a writer takes the ring's lines from the other core.
const PREFETCHED_SLOTS: u64 = 8;
/// How long a reader lets the writer get ahead, which is some microseconds.
const PAUSES_BEHIND_WRITER: u32 = 128;

/// One end of the channel. Its value is the offset of its [`Waiter`].
#[derive(Clone, Copy)]
#[repr(usize)]
pub enum Side {
    Client = offset_of!(Layout, client),
    Device = offset_of!(Layout, device),
}

/// A kind of message from the device process. Its value is the offset of its [`layout::Note`].
#[derive(Clone, Copy)]
#[repr(usize)]
pub enum Note {
    Reply = offset_of!(Layout, reply),
    ExitMessage = offset_of!(Layout, exit_message),
    FirstFlaw = offset_of!(Layout, first_flaw),
}

#[derive(Clone)]
pub struct Channel(SharedMemory);

/// Room for any command.
pub type CommandBuffer = [u8; SLOTS as usize * PAYLOAD_BYTES];

#[inline]
pub fn slots_for(bytes: usize) -> u64 {
    bytes.div_ceil(PAYLOAD_BYTES) as u64
}

fn slot(position: u64) -> usize {
    offset_of!(Layout, ring) + (position % SLOTS) as usize * size_of::<Slot>()
}

fn crash_frame(depth: usize) -> usize {
    offset_of!(Layout, crash_frames) + depth * size_of::<u64>()
}

fn kernel_time(kernel: KernelId) -> usize {
    offset_of!(Layout, kernel_times) + kernel as usize * size_of::<u64>()
}

fn event_time(event: EventId) -> usize {
    offset_of!(Layout, event_times) + event as usize * size_of::<u64>()
}

/// Marks a slot as holding this position. It differs from that of the round before, and from 0.
fn stamp(position: u64) -> u32 {
    (position + 1) as u32
}

/// Whether a command at `position` may go through the mailbox. One round in 65,536 must use the
/// ring. That refreshes every stamp before it could wrap around and look new.
#[inline]
pub fn fits_mailbox(position: u64, bytes: usize) -> bool {
    bytes <= PAYLOAD_BYTES && (position / SLOTS) as u16 != u16::MAX
}

impl Channel {
    pub fn create() -> io::Result<(Self, OwnedFd)> {
        let file = SharedMemory::create_file("offhost-channel", size_of::<Layout>())?;
        Ok((Self(SharedMemory::map(&file)?), file))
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
            self.0.write(slot(position) + PAYLOAD, part);
            let header = u64::from(stamp(position)) << 32 | command.len() as u64;
            self.0.word(slot(position)).store(header, Release);
        }
    }

    /// The same for one of two parts that together fit one slot.
    #[inline(always)]
    pub fn write_short_command(&self, position: u64, head: &[u8], tail: &[u8]) {
        self.0.write(slot(position) + PAYLOAD, head);
        self.0.write(slot(position) + PAYLOAD + head.len(), tail);
        let header = u64::from(stamp(position)) << 32 | (head.len() + tail.len()) as u64;
        self.0.word(slot(position)).store(header, Release);
        self.0.prefetch_for_writing(slot(position + PREFETCHED_SLOTS));
    }

    /// The same for one that fits the mailbox, when all before it have been completed.
    #[inline(always)]
    pub fn mail_command(&self, position: u64, head: &[u8], tail: &[u8]) {
        self.0.write(MAILBOX + PAYLOAD, head);
        self.0.write(MAILBOX + PAYLOAD + head.len(), tail);
        self.0.word(MAILBOX).store(position << 8 | (head.len() + tail.len()) as u64, Release);
    }

    /// Prefetches the mailbox for writing.
    #[inline]
    pub fn prefetch_mailbox(&self) {
        self.0.prefetch_for_writing(MAILBOX);
    }

    /// The length of the command in the mailbox, or 0.
    #[inline]
    pub fn mailed_bytes(&self) -> usize {
        (self.0.word(MAILBOX).load(Acquire) as u8).into()
    }

    #[inline]
    pub fn has_command(&self, position: u64) -> bool {
        self.mailed_bytes() != 0
            || (self.0.word(slot(position)).load(Acquire) >> 32) as u32 == stamp(position)
    }

    /// Copies the command to the start of `buffer`, and returns its length.
    #[inline(always)]
    pub fn read_command(&self, position: u64, buffer: &mut CommandBuffer) -> usize {
        let mailed = self.mailed_bytes();
        if mailed != 0 {
            self.0.read(MAILBOX + PAYLOAD, &mut buffer[..PAYLOAD_BYTES]);
            self.prefetch_mailbox();
            return mailed;
        }
        let length = buffer.len().min(self.0.word(slot(position)).load(Acquire) as u32 as usize);
        let parts = buffer.as_chunks_mut::<PAYLOAD_BYTES>().0.iter_mut();
        for (position, part) in (position..position + slots_for(length)).zip(parts) {
            self.0.read(slot(position) + PAYLOAD, part);
        }
        length
    }

    /// The position up to which the process claims to have carried commands out.
    #[inline]
    pub fn completed(&self) -> u64 {
        self.0.word(MAILBOX).load(Acquire) >> 8
    }

    /// Publishes progress, and wakes the client if it waits for no more than this.
    #[inline]
    pub fn complete(&self, position: u64) {
        self.0.word(MAILBOX).store(position << 8, Release);
        let doorbell = self.doorbell(Side::Client);
        if doorbell.has_sleeper() && self.0.word(AWAITED).load(Acquire) <= position {
            doorbell.ring();
        }
    }

    /// For a process that has caught up with a stream of commands. Polling the next slot would take
    /// its line from the client for each command, so this pauses unless the client waits.
    pub fn let_client_get_ahead(&self, position: u64) {
        for _ in 0..PAUSES_BEHIND_WRITER {
            if self.0.word(AWAITED).load(Relaxed) >= position {
                return;
            }
            std::hint::spin_loop();
        }
    }

    /// Publishes the position that the client is about to wait for.
    pub fn set_awaited(&self, position: u64) {
        self.0.word(AWAITED).store(position, Release);
    }

    /// Waits for a position beside other threads that do the same. It may return before that.
    pub fn wait_briefly_for(&self, position: u64) {
        thread_local!(static SPINNER: RefCell<Spinner> = RefCell::default());
        let has_arrived = || self.completed() >= position;
        let shares_core = self.prepare_to_wait();
        if !SPINNER.with_borrow_mut(|spinner| spinner.wait(shares_core, has_arrived)) {
            let start = std::time::Instant::now();
            while !has_arrived() && start.elapsed() < TICK {
                // The threads wait for different positions, so any progress wakes them all.
                self.set_awaited(0);
                self.doorbell(Side::Client).sleep_briefly(has_arrived);
            }
        }
    }

    #[inline]
    pub fn doorbell(&self, side: Side) -> Doorbell<'_> {
        Doorbell(self.0.half_word(side as usize))
    }

    /// Notes the core that `side` runs on, and returns whether both sides were last seen there.
    #[inline]
    pub fn shares_core(&self, side: Side) -> bool {
        let here = current_core();
        if self.core_of(side).load(Relaxed) != here {
            self.core_of(side).store(here, Relaxed);
        }
        self.core_of(Side::Client).load(Relaxed) == self.core_of(Side::Device).load(Relaxed)
    }

    /// For the client: wakes the device process, and returns whether any of that one's threads
    /// wants this core.
    #[inline]
    pub fn prepare_to_wait(&self) -> bool {
        self.doorbell(Side::Device).ring();
        self.shares_core(Side::Client)
            || self.0.half_word(HELPER_CORE).load(Relaxed)
                == !self.core_of(Side::Client).load(Relaxed)
    }

    /// For a helper thread of the device process: returns whether it runs on the client's core, and
    /// lets the client know. `claimed` is the helper's own record of what it has said.
    pub fn helper_shares_core(&self, claimed: &mut u32) -> bool {
        let (here, published) = (current_core(), self.0.half_word(HELPER_CORE));
        let is_shared = self.core_of(Side::Client).load(Relaxed) == here;
        let claim = if is_shared { !here } else { 0 };
        if std::mem::replace(claimed, claim) != claim {
            published.store(claim, Relaxed);
        }
        is_shared
    }

    #[inline]
    fn core_of(&self, side: Side) -> &AtomicU32 {
        self.0.half_word(side as usize + offset_of!(Waiter, core))
    }

    /// Writes as much of `bytes` as fits.
    pub fn write_note(&self, note: Note, bytes: &[u8]) {
        let bytes = &bytes[..bytes.len().min(NOTE_BYTES)];
        self.0.write(note as usize + offset_of!(layout::Note, bytes), bytes);
        self.0.word(note as usize).store(bytes.len() as u64, Release);
    }

    pub fn read_note(&self, note: Note) -> Vec<u8> {
        let length = self.0.word(note as usize).load(Acquire) as usize;
        let mut bytes = vec![0; length.min(NOTE_BYTES)];
        self.0.read(note as usize + offset_of!(layout::Note, bytes), &mut bytes);
        bytes
    }

    pub fn first_flaw(&self) -> Option<News<CodePlace>> {
        postcard::from_bytes(&self.read_note(Note::FirstFlaw)).ok()?
    }

    /// Safe to call in a signal handler.
    pub fn set_fault_address(&self, address: u64) {
        self.0.word(FAULT_ADDRESS).store(!address, Release);
    }

    pub fn fault_address(&self) -> Option<u64> {
        Some(!self.0.word(FAULT_ADDRESS).load(Acquire)).filter(|&address| address != u64::MAX)
    }

    /// Returns false if there is no room for so deep a frame. Safe to call in a signal handler.
    pub fn set_crash_frame(&self, depth: usize, address: u64) -> bool {
        (depth < CRASH_FRAMES)
            .then(|| self.0.word(crash_frame(depth)).store(address, Release))
            .is_some()
    }

    pub fn crash_frames(&self) -> Vec<u64> {
        let addresses =
            (0..CRASH_FRAMES).map(|depth| self.0.word(crash_frame(depth)).load(Acquire));
        addresses.take_while(|&address| address != 0).collect()
    }

    /// Kept here rather than sent, so that it costs no round trip and outlives a crash.
    #[inline]
    pub fn add_kernel_time(&self, kernel: KernelId, nanoseconds: u64) {
        let total = self.0.word(kernel_time(kernel));
        total.store(total.load(Relaxed).saturating_add(nanoseconds), Relaxed);
    }

    pub fn take_kernel_time(&self, kernel: KernelId) -> u64 {
        self.0.word(kernel_time(kernel)).swap(0, Relaxed)
    }

    /// Notes that an event is reached now. Like a kernel's time, this outlives a crash.
    pub fn record_event(&self, event: EventId) {
        let now = clock_gettime(ClockId::Monotonic);
        let nanoseconds = now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64;
        self.0.word(event_time(event)).store(nanoseconds, Relaxed);
    }

    /// When an event was last reached, if it ever was.
    pub fn event_time(&self, event: EventId) -> Option<Nanoseconds> {
        Some(self.0.word(event_time(event)).load(Relaxed)).filter(|&time| time != 0)
    }

    pub fn time_between(&self, start: EventId, end: EventId) -> Nanoseconds {
        let [start, end] = [start, end].map(|event| self.event_time(event).unwrap_or(0));
        end.saturating_sub(start)
    }

    #[inline]
    pub fn count_launch(&self) {
        self.0.word(LAUNCH_COUNT).store(self.launch_count().wrapping_add(1), Relaxed);
    }

    #[inline]
    pub fn launch_count(&self) -> u64 {
        self.0.word(LAUNCH_COUNT).load(Relaxed)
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

    pub fn staging(&self, offset: usize, length: usize) -> SharedBytes<'_> {
        self.0.bytes(STAGING + offset, length)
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
        assert!(channel.read_note(Note::Reply).len() <= NOTE_BYTES);
    }

    #[test]
    fn the_other_side_cannot_resize_the_memory() {
        let (_, file) = Channel::create().unwrap();
        assert_eq!(rustix::fs::ftruncate(&file, 0), Err(rustix::io::Errno::PERM));
    }
}
