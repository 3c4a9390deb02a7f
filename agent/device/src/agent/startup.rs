//! Starts a device process, and gives it its first command.

use std::os::fd::{AsFd, OwnedFd};

use offhost_abi::Status;
use offhost_core::Result;
use serde::de::DeserializeOwned;

use super::child::DeviceProcess;
use super::diagnostics::Diagnostics;
use crate::channel::Channel;
use crate::link::{Link, Watch};
use crate::protocol::{Start, Task};
use crate::{Family, JailPolicy, descriptors, nodes};

const DEBUG_HINT: &str = "`--log debug` shows what the driver prints, and what the jail refuses it";

/// Returns the link to the process, the file of its channel, and its reply to the task.
pub fn start<T: DeserializeOwned>(
    family: Family,
    task: Task,
    jail: JailPolicy,
    watch: Watch,
) -> Result<(Link<DeviceProcess>, OwnedFd, T)> {
    let spawned = Channel::create().and_then(|(channel, file)| {
        let (process, socket) = DeviceProcess::spawn(family, task.location())?;
        descriptors::try_send(&socket, file.as_fd())?;
        Ok((Link::new(Box::new(process), socket, channel, 0, watch), file))
    });
    let (mut link, channel_file) =
        spawned.map_err(|error| error!(DeviceUnavailable, "no process for it: {error}"))?;

    let start = Start { family, task, jail, is_traced: link.process.diagnostics.is_some() };
    let reply = link.request(&start, Status::DeviceUnavailable);
    link.process.diagnostics.iter_mut().for_each(Diagnostics::log);
    match reply {
        Ok(reply) => Ok((link, channel_file, reply)),
        // The process refuses where its driver is installed and does not start.
        Err(error) if error.status() == Status::DeviceUnavailable => {
            Err(match nodes::find_obstacle(family) {
                Some(obstacle) => error!(DeviceUnavailable, "{obstacle}. The driver says: {error}"),
                None => error!(DeviceUnavailable, "{error}; {DEBUG_HINT}"),
            })
        }
        Err(error) => Err(error),
    }
}
