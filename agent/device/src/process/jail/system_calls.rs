//! The system calls that a device process may make, enforced by seccomp.
//!
//! Any other fails with `ENOSYS`, which libraries take as an old kernel and work around.

use std::collections::BTreeMap;

use libc::*;
use seccompiler::SeccompCmpOp::{self, Eq, MaskedEq, Ne};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule,
    TargetArch,
};

use super::hidden_amd_gpus;
use crate::Family;

/// These reach nothing but the process's own memory, threads and open files.
#[rustfmt::skip]
const COMMON: &[c_long] = &[
    // Memory.
    SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise,
    // Threads and signals.
    SYS_futex, SYS_sched_yield, SYS_sched_getaffinity, SYS_getcpu, SYS_rseq, SYS_set_robust_list,
    SYS_exit, SYS_exit_group, SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn,
    SYS_sigaltstack, SYS_restart_syscall,
    // Time, and facts of the process and the machine.
    SYS_clock_gettime, SYS_clock_getres, SYS_gettimeofday, SYS_time, SYS_nanosleep,
    SYS_clock_nanosleep, SYS_times, SYS_getrusage, SYS_getrandom, SYS_getpid, SYS_gettid,
    SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_uname, SYS_sysinfo,
    // Open files, and the agent's socket.
    SYS_read, SYS_pread64, SYS_write, SYS_writev, SYS_lseek, SYS_close, SYS_dup2, SYS_fstat,
    SYS_getdents64, SYS_recvmsg,
    // The loader's searches. They tell that a path exists, but not what it holds.
    SYS_newfstatat, SYS_statx, SYS_stat, SYS_access,
];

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

/// A call that is allowed if each listed argument compares so with its value.
type Conditional = (c_long, Vec<(u8, SeccompCmpOp, c_int)>);

/// Compares only these bits.
fn bits(mask: c_int) -> SeccompCmpOp {
    MaskedEq(mask as u64)
}

fn conditional(family: Family) -> Vec<Conditional> {
    let mut calls = vec![
        // Threads, but no processes. `clone3` hides its flags, so libc has to fall back on this.
        (SYS_clone, vec![(0, bits(CLONE_THREAD), CLONE_THREAD)]),
        // `abort` signals its own process.
        (SYS_tgkill, vec![(0, Eq, std::process::id() as c_int)]),
        (SYS_prlimit64, vec![(0, Eq, 0)]),
        (SYS_prctl, vec![(0, Eq, PR_SET_NAME)]),
        // Landlock judges opens, but before its third version it missed a read that truncates.
        (SYS_openat, vec![(2, bits(O_TRUNC), 0)]),
        (SYS_openat, vec![(2, bits(O_ACCMODE), O_WRONLY)]),
    ];
    let mut file_controls = vec![F_GETFD, F_SETFD, F_GETFL, F_DUPFD_CLOEXEC];
    if !family.is_on_host() {
        file_controls.extend([F_SETFL, F_ADD_SEALS, F_GET_SEALS]);
        calls.extend([
            (SYS_ioctl, vec![(1, Ne, FIOSETOWN), (1, Ne, SIOCSPGRP)]),
            (SYS_prctl, vec![(0, Eq, PR_GET_NAME)]),
        ]);
    }
    if family == Family::Cuda {
        calls.extend([
            (SYS_socket, vec![(0, Eq, AF_UNIX), (1, bits(0xF), SOCK_SEQPACKET)]),
            (SYS_sched_setaffinity, vec![(0, Eq, 0)]),
        ]);
    }
    if family == Family::Hsa {
        calls.push((SYS_open, vec![(1, bits(O_TRUNC), 0)]));
    }
    calls.extend(file_controls.into_iter().map(|control| (SYS_fcntl, vec![(1, Eq, control)])));
    calls
}

pub fn confine(family: Family, hides_gpus: bool) -> anyhow::Result<()> {
    let mut rules = match family {
        Family::Cpu | Family::Sim => always(&[COMMON]),
        Family::Cuda => always(&[COMMON, GPU_DRIVER, LISTENING]),
        Family::Hsa => always(&[COMMON, GPU_DRIVER]),
    };
    if let Some((call, error)) = feigned(family) {
        apply(always(&[&[call]]), SeccompAction::Errno(error as u32), SeccompAction::Allow)?;
        // Of two filters the stricter counts, so the main one may let the call pass.
        rules.insert(call, Vec::new());
    }
    if family == Family::Hsa && hides_gpus {
        divert_for_hidden_amd_gpus()?;
    }
    rules.extend(only_if(conditional(family))?);
    apply(rules, SeccompAction::Allow, SeccompAction::Errno(ENOSYS as u32))
}

/// Sends two calls to the handler of [`hidden_amd_gpus`].
fn divert_for_hidden_amd_gpus() -> anyhow::Result<()> {
    hidden_amd_gpus::install_handler();
    let mut rules = only_if([(SYS_openat, vec![(0, Eq, AT_FDCWD), (2, bits(O_ACCMODE), O_RDWR)])])?;
    let request = hidden_amd_gpus::SET_MEMORY_POLICY;
    let is_policy = SeccompCondition::new(1, SeccompCmpArgLen::Qword, Eq, request)?;
    rules.insert(SYS_ioctl, vec![SeccompRule::new(vec![is_policy])?]);
    apply(rules, SeccompAction::Trap, SeccompAction::Allow)
}

type Rules = BTreeMap<c_long, Vec<SeccompRule>>;

fn always(lists: &[&[c_long]]) -> Rules {
    lists.concat().into_iter().map(|call| (call, Vec::new())).collect()
}

fn only_if(calls: impl IntoIterator<Item = Conditional>) -> anyhow::Result<Rules> {
    let mut rules = Rules::new();
    for (call, conditions) in calls {
        let conditions = conditions.into_iter().map(|(argument, comparison, value)| {
            let value = u64::from(value as u32);
            SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison, value)
        });
        let rule = SeccompRule::new(conditions.collect::<Result<_, _>>()?)?;
        rules.entry(call).or_default().push(rule);
    }
    Ok(rules)
}

fn apply(rules: Rules, listed: SeccompAction, others: SeccompAction) -> anyhow::Result<()> {
    let filter = SeccompFilter::new(rules, others, listed, TargetArch::x86_64)?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}
