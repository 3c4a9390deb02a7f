//! The system calls that a device process may make, beyond those of every jail.

use libc::*;
use seccompiler::SeccompAction;

use super::hidden_amd_gpus;
use crate::Family;
use crate::jail::Comparison::{Eq, Ne};
use crate::jail::{Filter, bits};

#[rustfmt::skip]
const GPU_DRIVER: &[c_long] = &[
    // Its threads wait for the GPU and for each other.
    SYS_poll, SYS_ppoll, SYS_select, SYS_pselect6, SYS_pipe2, SYS_pipe, SYS_eventfd2,
    SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_wait, SYS_sched_get_priority_max,
    SYS_sched_get_priority_min, SYS_sched_getparam, SYS_sched_getscheduler,
    // It places and pins host memory.
    SYS_get_mempolicy, SYS_set_mempolicy, SYS_mbind, SYS_mlock, SYS_munlock, SYS_mincore,
    SYS_memfd_create, SYS_ftruncate,
    // It finds its files.
    SYS_readlink, SYS_readlinkat, SYS_lstat, SYS_statfs, SYS_fstatfs, SYS_getcwd, SYS_dup,
];

/// NVIDIA's driver listens on a local socket. It can neither connect nor accept.
const LISTENING: &[c_long] = &[SYS_bind, SYS_listen, SYS_setsockopt, SYS_getsockopt, SYS_shutdown];

/// A call that does nothing, with the error number that lets a driver go on.
fn feigned(family: Family) -> Option<(c_long, c_int)> {
    match family {
        Family::Cpu | Family::Sim => None,
        // NVIDIA's driver removes its socket's name before it binds, and `cuInit` fails with error
        // 304 unless that works or there is no such file.
        Family::Cuda => Some((SYS_unlink, ENOENT)),
        // AMD's runtime starts no thread unless it can set that thread's cores by its id, and a
        // filter cannot tell such an id from another process's.
        Family::Hsa => Some((SYS_sched_setaffinity, 0)),
    }
}

/// These make a socket signal another process.
const FIOSETOWN: c_int = 0x8901;
const SIOCSPGRP: c_int = 0x8902;

fn allowed(family: Family) -> Filter {
    // Landlock judges opens, but before its third version it missed a read that truncates.
    let filter = Filter::common()
        .with_if(SYS_openat, &[(2, bits(O_TRUNC), 0)])
        .with_if(SYS_openat, &[(2, bits(O_ACCMODE), O_WRONLY)]);
    if family.is_on_host() {
        // Shared memory of the process's own making could pass for the guest's, which the agent's
        // bound leaves out.
        return filter
            .with_if(SYS_mmap, &[(3, bits(MAP_SHARED), 0)])
            .with_if(SYS_mmap, &[(3, bits(MAP_ANONYMOUS), 0)]);
    }
    let filter = filter
        .with(GPU_DRIVER)
        .with_any(SYS_fcntl, 1, &[F_SETFL, F_ADD_SEALS, F_GET_SEALS])
        .with_if(SYS_ioctl, &[(1, Ne, FIOSETOWN), (1, Ne, SIOCSPGRP)])
        .with_any(SYS_prctl, 0, &[PR_GET_NAME]);
    match family {
        Family::Cuda => filter
            .with(LISTENING)
            .with_if(SYS_socket, &[(0, Eq, AF_UNIX), (1, bits(0xF), SOCK_SEQPACKET)])
            .with_any(SYS_sched_setaffinity, 0, &[0]),
        _ => filter.with_if(SYS_open, &[(1, bits(O_TRUNC), 0)]),
    }
}

pub fn confine(family: Family, hides_gpus: bool) -> anyhow::Result<()> {
    let mut filter = allowed(family);
    if let Some((call, error)) = feigned(family) {
        Filter::default()
            .with(&[call])
            .apply(SeccompAction::Errno(error as u32), SeccompAction::Allow)?;
        // Of two filters the stricter counts, so the main one may let the call pass.
        filter = filter.with(&[call]);
    }
    if family == Family::Hsa && hides_gpus {
        divert_for_hidden_amd_gpus()?;
    }
    filter.enforce()
}

/// Sends two calls to the handler of [`hidden_amd_gpus`].
fn divert_for_hidden_amd_gpus() -> anyhow::Result<()> {
    hidden_amd_gpus::install_handler();
    Filter::default()
        .with_if(SYS_openat, &[(0, Eq, AT_FDCWD), (2, bits(O_ACCMODE), O_RDWR)])
        .with_wide(SYS_ioctl, 1, hidden_amd_gpus::SET_MEMORY_POLICY)?
        .apply(SeccompAction::Trap, SeccompAction::Allow)
}
