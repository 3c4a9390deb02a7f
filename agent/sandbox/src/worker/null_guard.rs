//! Makes a null pointer trap, by taking all access from the lowest pages of a guest's memory.
//!
//! Wasmtime turns a load or a store that faults into a trap. It does not expect a fault in its own
//! code for `memory.copy` and `memory.fill`, and passes that on to the signal handler that came
//! before its own. That is [`on_unclaimed_fault`], which lets the instruction finish and has the
//! guest stopped at its next check of the epoch. offhost's own calls never touch these pages.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::{io, mem, ptr};

use offhost_abi::NULL_GUARD_BYTES;
use rustix::mm::{MprotectFlags, mprotect};
use wasmtime::unix::StoreExt;
use wasmtime::{Engine, Memory, Store};

/// The protected pages of the guest that runs on this thread.
#[derive(Clone, Copy)]
struct Pages {
    start: *mut u8,
    engine: *const Engine,
}

// With a constant start and no destructor, a signal handler may use these.
thread_local! {
    static PAGES: Cell<Option<Pages>> = const { Cell::new(None) };
    static FAULT: Cell<Option<u64>> = const { Cell::new(None) };
}

static EARLIER_HANDLER: OnceLock<libc::sigaction> = OnceLock::new();

/// Watches the pages until it is dropped. The guest must run on the thread that made it, and must
/// not run afterwards.
pub struct NullGuard {
    /// `PAGES` points to it.
    _engine: Box<Engine>,
}

impl NullGuard {
    /// The memory is that of a wasm64 guest, which never moves. One without a page needs no guard.
    pub fn raise<T>(store: &mut Store<T>, memory: Memory) -> io::Result<Option<Self>> {
        if (memory.data_size(&*store) as u64) < NULL_GUARD_BYTES {
            return Ok(None);
        }
        let engine = Box::new(store.engine().clone());
        let pages = Pages { start: memory.data_ptr(&*store), engine: &raw const *engine };
        pages.allow(MprotectFlags::empty())?;
        PAGES.set(Some(pages));
        let before_wasmtime = |signal, facts, _| {
            note_fault(signal, facts);
            false
        };
        // SAFETY: the handler only reads its argument, and uses this thread's cells.
        unsafe { store.set_signal_handler(before_wasmtime) };
        Ok(Some(Self { _engine: engine }))
    }
}

impl Drop for NullGuard {
    fn drop(&mut self) {
        PAGES.set(None);
        FAULT.set(None);
    }
}

impl Pages {
    fn allow(self, access: MprotectFlags) -> rustix::io::Result<()> {
        // SAFETY: the pages are the guest's own, and its store lives. Wasmtime only ever unmaps
        // them. An access through a slice of that memory faults, is let through, and then succeeds.
        unsafe { mprotect(self.start.cast(), NULL_GUARD_BYTES as usize, access) }
    }
}

/// The address at which this thread's guest has touched its guard, if it has.
pub fn fault() -> Option<u64> {
    FAULT.get()
}

/// Returns the pages if the fault lies in them.
fn note_fault(signal: c_int, facts: *const libc::siginfo_t) -> Option<Pages> {
    let pages = PAGES.get().filter(|_| signal == libc::SIGSEGV)?;
    // SAFETY: Linux gives a handler valid facts, and those of a SIGSEGV hold an address.
    let address = unsafe { (*facts).si_addr() }.addr();
    let offset = address.wrapping_sub(pages.start.addr()) as u64;
    (offset < NULL_GUARD_BYTES).then(|| {
        FAULT.set(Some(offset));
        pages
    })
}

/// Call it before the first engine is made, so that wasmtime's handler comes after this one.
pub fn install_handler() {
    EARLIER_HANDLER.get_or_init(|| {
        // SAFETY: zeros are a valid `sigaction`, and the handler has the form that its flags state.
        unsafe {
            let [mut ours, mut earlier]: [libc::sigaction; 2] = mem::zeroed();
            ours.sa_sigaction = (on_unclaimed_fault as *const ()).addr();
            ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
            libc::sigaction(libc::SIGSEGV, &ours, &mut earlier);
            earlier
        }
    });
}

extern "C" fn on_unclaimed_fault(signal: c_int, facts: *mut libc::siginfo_t, _: *mut c_void) {
    if let Some(pages) = note_fault(signal, facts)
        && pages.allow(MprotectFlags::READ | MprotectFlags::WRITE).is_ok()
    {
        // SAFETY: the guard keeps the engine for as long as `PAGES` is set. This is one atomic add.
        unsafe { &*pages.engine }.increment_epoch();
    } else if let Some(earlier) = EARLIER_HANDLER.get() {
        // It is a real crash. The instruction faults again, and then meets the earlier handler.
        // SAFETY: this is the action that Linux reported.
        unsafe { libc::sigaction(signal, earlier, ptr::null_mut()) };
    }
}
