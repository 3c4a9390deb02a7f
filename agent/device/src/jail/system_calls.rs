//! The system calls that a jailed process may make, enforced by seccomp.
//!
//! Any other fails with `ENOSYS`, which libraries take as an old kernel and work around.

use std::collections::BTreeMap;

use libc::*;
pub use seccompiler::SeccompCmpOp as Comparison;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule,
    TargetArch,
};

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

const CALLS_IN_A_ROW: usize = 12;

/// A comparison of only these bits.
pub fn bits(mask: c_int) -> Comparison {
    Comparison::MaskedEq(mask as u64)
}

/// A list of system calls, each with any conditions on its arguments.
#[derive(Default)]
pub struct Filter(BTreeMap<c_long, Vec<SeccompRule>>);

impl Filter {
    /// What every jailed process needs.
    pub fn common() -> Self {
        let filter = Self::default()
            .with(COMMON)
            // Threads, but no processes. `clone3` hides its flags, so libc has to fall back on this.
            .with_if(SYS_clone, &[(0, bits(CLONE_THREAD), CLONE_THREAD)])
            // `abort` signals its own process.
            .with_if(SYS_tgkill, &[(0, Comparison::Eq, std::process::id() as c_int)])
            .with_any(SYS_prlimit64, 0, &[0])
            .with_any(SYS_prctl, 0, &[PR_SET_NAME]);
        filter.with_any(SYS_fcntl, 1, &[F_GETFD, F_SETFD, F_GETFL, F_DUPFD_CLOEXEC])
    }

    /// Adds calls with any arguments.
    pub fn with(mut self, calls: &[c_long]) -> Self {
        self.0.extend(calls.iter().map(|&call| (call, Vec::new())));
        self
    }

    /// Adds a call if each listed argument, counted from 0, compares so with its value.
    pub fn with_if(mut self, call: c_long, conditions: &[(u8, Comparison, c_int)]) -> Self {
        let conditions = conditions.iter().cloned().map(|(argument, comparison, value)| {
            let value = u64::from(value as u32);
            SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison, value)
        });
        let rule = conditions.collect::<Result<_, _>>().and_then(SeccompRule::new);
        self.0.entry(call).or_default().push(rule.expect("a rule names some of the six arguments"));
        self
    }

    /// Adds a call if one argument has any of these values.
    pub fn with_any(self, call: c_long, argument: u8, values: &[c_int]) -> Self {
        let add = |filter: Self, &value| filter.with_if(call, &[(argument, Comparison::Eq, value)]);
        values.iter().fold(self, add)
    }

    /// Adds a call if all 64 bits of one argument have this value.
    pub(crate) fn with_wide(
        mut self,
        call: c_long,
        argument: u8,
        value: u64,
    ) -> anyhow::Result<Self> {
        let condition =
            SeccompCondition::new(argument, SeccompCmpArgLen::Qword, Comparison::Eq, value)?;
        self.0.entry(call).or_default().push(SeccompRule::new(vec![condition])?);
        Ok(self)
    }

    /// Refuses all other calls, on this thread and on those that it starts later.
    pub fn enforce(self) -> anyhow::Result<()> {
        self.apply(SeccompAction::Allow, SeccompAction::Errno(ENOSYS as u32))
    }

    /// Gives the listed calls one action, and all others another.
    pub(crate) fn apply(self, listed: SeccompAction, others: SeccompAction) -> anyhow::Result<()> {
        let calls = Vec::from_iter(self.0);
        let compile = |calls: &[(c_long, Vec<SeccompRule>)]| {
            let rules = calls.iter().cloned().collect();
            let filter =
                SeccompFilter::new(rules, others.clone(), listed.clone(), TargetArch::x86_64)?;
            Ok(BpfProgram::try_from(filter)?)
        };
        Ok(seccompiler::apply_filter(&by_halves(&calls, &compile)?)?)
    }
}

/// Joins the filters of short runs of calls into a binary search. Linux runs a new filter once for
/// every call that exists, and for one long list that takes a tenth of a small job's time.
fn by_halves<T>(
    calls: &[(c_long, T)],
    compile: &impl Fn(&[(c_long, T)]) -> anyhow::Result<BpfProgram>,
) -> anyhow::Result<BpfProgram> {
    if calls.len() <= CALLS_IN_A_ROW {
        return compile(calls);
    }
    let (low, high) = calls.split_at(calls.len() / 2);
    let (for_low, for_high) = (by_halves(low, compile)?, by_halves(high, compile)?);
    let step =
        |code: u32, jf: u8, k: u32| seccompiler::sock_filter { code: code as u16, jt: 0, jf, k };
    let choice = vec![
        step(BPF_LD | BPF_W | BPF_ABS, 0, std::mem::offset_of!(seccomp_data, nr) as u32),
        step(BPF_JMP | BPF_JGE | BPF_K, 1, high[0].0 as u32),
        step(BPF_JMP | BPF_JA, 0, for_low.len() as u32),
    ];
    Ok([choice, for_low, for_high].concat())
}
