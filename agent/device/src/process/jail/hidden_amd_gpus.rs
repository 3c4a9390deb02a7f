//! Lets AMD's runtime start although Landlock keeps it from the machine's other GPUs.
//!
//! The runtime expects a GPU to be hidden by a device cgroup, as in a container, and two calls end
//! differently under Landlock. seccomp turns each into a signal, whose handler makes the call again
//! in a form that passes the filter, and changes that one error. This is no wall: Landlock and the
//! driver judge the second call as they would have the first.
//!
//! | Call | Fails with | The runtime needs |
//! |---|---|---|
//! | opening another GPU's render node | `EACCES` | `EPERM` |
//! | setting the memory policy of such a GPU, which the driver still lists | `ESRCH` | success |

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ptr;

use libc::*;

/// `AMDKFD_IOC_SET_MEMORY_POLICY` of Linux's `kfd_ioctl.h`.
pub const SET_MEMORY_POLICY: u64 = 0x4020_4B04;
/// Linux ignores the upper half of an ioctl's number, and the filter does not.
const REPEATED: u64 = 1 << 32;

/// Call it before the filter goes up that raises the signal.
pub fn install_handler() {
    // SAFETY: a zeroed `sigaction` is valid, and the handler only makes a system call.
    unsafe {
        let mut action: sigaction = std::mem::zeroed();
        action.sa_sigaction = repeat_call as *const () as usize;
        action.sa_flags = SA_SIGINFO;
        sigaction(SIGSYS, &action, ptr::null_mut());
    }
}

extern "C" fn repeat_call(_signal: c_int, _info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: with `SA_SIGINFO` Linux passes the thread's registers, which hold the call's number and
    // arguments. The call is the one that the thread meant to make, and `errno` is its own.
    unsafe {
        let registers = &mut (*context.cast::<ucontext_t>()).uc_mcontext.gregs;
        let [call, first, second, third, fourth] =
            [REG_RAX, REG_RDI, REG_RSI, REG_RDX, REG_R10].map(|name| registers[name as usize]);
        let (errno, errno_before) = (__errno_location(), *__errno_location());
        let result = if call == SYS_openat {
            syscall(SYS_open, second, third, fourth)
        } else {
            ioctl(first as c_int, SET_MEMORY_POLICY | REPEATED, third).into()
        };
        registers[REG_RAX as usize] = match (result, *errno) {
            (-1, EACCES) if call == SYS_openat => (-EPERM).into(),
            (-1, ESRCH) if call == SYS_ioctl => 0,
            (-1, error) => (-error).into(),
            _ => result,
        };
        *errno = errno_before;
    }
}
