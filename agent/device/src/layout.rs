//! The layout of the memory that a device process shares with its client.
//!
//! These structs only describe offsets. No reference to one is ever made, since the other process
//! can write to the memory at any time.

use offhost_abi::limits;
use offhost_core::EVENT_IDS;

/// The number of slots in the command ring.
pub const SLOTS: u64 = 4096;
/// The bytes of a command that one slot holds.
pub const PAYLOAD_BYTES: usize = 56;
/// The most bytes in a [`Note`].
pub const NOTE_BYTES: usize = 60 << 10;
/// The most frames of a crash's backtrace.
pub const CRASH_FRAMES: usize = 128;
/// The size of the buffer through which copies pass.
pub const STAGING_BYTES: usize = 8 << 20;

/// All of the memory.
#[repr(C)]
pub struct Layout {
    /// The agent while it starts the process, and then the worker.
    pub client: Apart<Waiter>,
    /// The device process.
    pub device: Apart<Waiter>,
    /// Its header is the completed position, shifted left by 8, plus the length of a command that
    /// waits in its payload.
    pub mailbox: Apart<Slot>,
    /// The position that the client last waited for.
    pub awaited: Apart<u64>,
    /// The bitwise complement of the client's core while a helper of the CPU's pool runs there too,
    /// and otherwise 0.
    pub helper_core: Apart<u32>,
    /// How many launches the process has carried out.
    pub launch_count: Apart<u64>,
    /// The bitwise complement of the address at which the process crashed, so that 0 means none.
    pub fault_address: Apart<u64>,
    /// The code addresses of the calls that were then in progress, innermost first, and then zeros.
    pub crash_frames: [u64; CRASH_FRAMES],
    /// The reply to the latest command that has one.
    pub reply: Note,
    /// Why the process has ended itself.
    pub exit_message: Note,
    /// Under analysis, the first wrong access of the kernel that is running.
    pub first_flaw: Note,
    /// The header of each slot is its position's stamp, shifted left by 32, plus the command's length.
    pub ring: Apart<[Slot; SLOTS as usize]>,
    /// The nanoseconds that each kernel has run.
    pub kernel_times: [u64; limits::SYMBOLS],
    /// When `cpu` or `sim` last reached each event, in nanoseconds of the monotonic clock.
    pub event_times: [u64; EVENT_IDS],
    /// The buffer for copies.
    pub staging: Staging,
}

/// Keeps fields that different cores write 128 bytes apart, since cache lines are fetched in pairs.
#[repr(C, align(128))]
pub struct Apart<T>(pub T);

/// What one side publishes so that the other can wait and wake efficiently.
#[repr(C)]
pub struct Waiter {
    /// A futex that is not 0 while this side sleeps.
    pub doorbell: u32,
    /// The core on which this side last ran.
    pub core: u32,
}

/// One cache line with a command, or a part of one.
#[repr(C)]
pub struct Slot {
    /// Written last, to publish the payload.
    pub header: u64,
    /// The command's bytes.
    pub payload: [u8; PAYLOAD_BYTES],
}

/// Bytes from the device process.
#[repr(C)]
pub struct Note {
    /// How many there are.
    pub length: u64,
    /// The bytes.
    pub bytes: [u8; NOTE_BYTES],
}

/// It is aligned so that it can use huge pages.
#[repr(C, align(2097152))]
pub struct Staging(pub [u8; STAGING_BYTES]);
