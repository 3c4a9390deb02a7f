//! A worker's jail. It is what still holds if a guest breaks out of wasmtime.

use std::os::fd::OwnedFd;

use anyhow::Result;
use libc::*;
use offhost_api::JailPolicy;
use offhost_api::worker::FolderAccess;
use offhost_device::jail::{self, FileRules, Filter, Rights};
use rustix::thread::CapabilitySet;

/// What WASI needs for the granted folders. Landlock decides which paths they may be used on.
#[rustfmt::skip]
const FILES: &[c_long] = &[
    SYS_openat, SYS_openat2, SYS_mkdirat, SYS_unlinkat, SYS_renameat, SYS_renameat2, SYS_linkat,
    SYS_symlinkat, SYS_readlink, SYS_readlinkat, SYS_utimensat, SYS_fstatfs, SYS_readv, SYS_preadv,
    SYS_pwrite64, SYS_pwritev, SYS_pwritev2, SYS_ftruncate, SYS_fsync, SYS_fdatasync, SYS_fadvise64,
];

/// It can use the sockets that it was given, and make no other. An image reaches a device process
/// as a file in memory.
const MESSAGES: &[c_long] =
    &[SYS_sendmsg, SYS_sendto, SYS_recvfrom, SYS_poll, SYS_ppoll, SYS_memfd_create];

/// These can only take rights away.
const LANDLOCK: &[c_long] =
    &[SYS_landlock_create_ruleset, SYS_landlock_add_rule, SYS_landlock_restrict_self];

/// Builds all of the jail except the rules for files, which have to wait for the job.
pub fn enter(policy: JailPolicy) -> Result<()> {
    // When root grants a folder, the guest must be able to use it whoever owns it.
    jail::give_up_privileges(CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER)?;
    // Where this fails, the devices' jails warn of it.
    let _ = jail::limit_threads();
    let terminal_queries = [TCGETS, TCGETS2, TIOCGWINSZ].map(|request| request as c_int);
    let filter = Filter::common()
        .with(FILES)
        .with(MESSAGES)
        .with(LANDLOCK)
        .with_any(SYS_fcntl, 1, &[F_SETFL, F_ADD_SEALS])
        .with_any(SYS_ioctl, 1, &terminal_queries)
        .with_any(SYS_prctl, 0, &[PR_SET_NO_NEW_PRIVS, PR_GET_NO_NEW_PRIVS]);
    jail::accept_gaps(policy, [("seccomp", filter.enforce())]).map(drop)
}

/// Leaves the main thread, and the threads that it starts, only the granted folders.
pub fn confine_to(grants: &[FolderAccess], folders: &[OwnedFd], policy: JailPolicy) -> Result<()> {
    let enforce = || {
        let mut rules = FileRules::new()?;
        for (grant, folder) in grants.iter().zip(folders) {
            let rights = if grant.read_only { Rights::Read } else { Rights::Manage };
            rules = rules.allow_folder(folder, rights)?;
        }
        rules.enforce()
    };
    jail::accept_gaps(policy, [("Landlock", enforce())]).map(drop)
}

/// Leaves the calling thread no files. Where Landlock is missing, [`confine_to`] says so.
pub fn confine_helper_thread() {
    let _ = FileRules::new().and_then(FileRules::enforce);
}
