//! Child processes that run the agent's own binary in another role, and die with the agent.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, mpsc};

use rustix::process::{Resource, Rlimit, Signal};

type Order = (Command, mpsc::Sender<io::Result<Child>>);

/// The parent-death signal follows the thread that spawned, so all spawn from one that never ends.
static SPAWNER: LazyLock<mpsc::Sender<Order>> = LazyLock::new(|| {
    let (orders, received) = mpsc::channel::<Order>();
    // If the thread cannot start, the channel closes and `spawn` says so.
    let _ = std::thread::Builder::new().name("spawner".into()).spawn(move || {
        for (mut command, answer) in received {
            let _ = answer.send(command.spawn());
        }
    });
    orders
});

/// This binary with the arguments `role` and the agent's process id, and with no environment.
pub fn command(role: &str) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("offhost").arg(role).arg(std::process::id().to_string());
    command.env_clear().current_dir("/");
    // A terminal's Ctrl-C is for the agent alone, which then ends the run in order.
    command.process_group(0);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

/// Starts a [`command`]. The child must call [`bind_to_parent`].
pub fn spawn(command: Command) -> io::Result<Child> {
    let (answer, answered) = mpsc::channel();
    let _ = SPAWNER.send((command, answer));
    answered.recv().map_err(|_| io::Error::other("no thread could be started to spawn it"))?
}

/// Makes this process die with `parent`, and leave no core dump.
pub fn bind_to_parent(parent: u32) -> io::Result<()> {
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    if std::os::unix::process::parent_id() != parent {
        return Err(io::Error::other("the agent has gone"));
    }
    limit(Resource::Core, 0)
}

/// Lowers one of this process's limits for good.
pub fn limit(resource: Resource, most: u64) -> io::Result<()> {
    let most = Some(most.min(rustix::process::getrlimit(resource).maximum.unwrap_or(most)));
    Ok(rustix::process::setrlimit(resource, Rlimit { current: most, maximum: most })?)
}
