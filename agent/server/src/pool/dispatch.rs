//! Makes errands: of runs that are to start, and of jobs that an earlier agent started.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use offhost_api::{Content, Digest, Invocation};
use offhost_device::Lease;
use offhost_sandbox::ServiceListener;
use tokio::sync::mpsc;

use super::assignment::{Assignment, Remote};
use super::tracking::Tracking;
use super::{Errand, Pool};
use crate::Result;
use crate::bus::{Attempt, Order, Start, archive, to_json};
use crate::runs::Live;
use crate::storage::RunFolder;

/// Notes which inputs are uploads, since a node may have those already.
pub fn list_uploads(folder: &RunFolder, invocation: &Invocation) -> io::Result<()> {
    let inputs =
        invocation.inputs.iter().map(|(path, it)| (format!("{}/{path}", RunFolder::INPUTS), it));
    let all = inputs.chain(invocation.stdin.iter().map(|it| (RunFolder::STDIN.to_owned(), it)));
    let uploads: BTreeMap<_, _> = all
        .filter_map(|(path, content)| match content {
            Content::Digest(digest) => Some((path, digest)),
            _ => None,
        })
        .collect();
    if uploads.is_empty() { Ok(()) } else { std::fs::write(folder.uploads(), to_json(&uploads)) }
}

/// Without a list, all inputs travel with their run.
pub(super) fn read_uploads(folder: &RunFolder) -> BTreeMap<String, Digest> {
    serde_json::from_slice(&std::fs::read(folder.uploads()).unwrap_or_default()).unwrap_or_default()
}

impl Pool {
    /// Orders the start of a run whose node and devices are stored.
    pub fn dispatch(
        self: &Arc<Self>,
        live: &Arc<Live>,
        lease: Lease,
        service: Option<Box<dyn ServiceListener>>,
    ) -> Result<Errand> {
        let (run, uploads) = (live.record(), read_uploads(&live.folder));
        let mailbox =
            run.node.as_ref().and_then(|it| self.roster.heartbeat(it)).map(|it| it.mailbox.clone());
        let start = Start { run, plan: live.plan.digest().clone(), uploads: uploads.clone() };
        let mut draft = self.bus.draft(&Order::Start(Box::new(start)))?;
        let is_inline = |path: &Path| path.to_str().is_none_or(|path| !uploads.contains_key(path));
        archive::pack(&live.folder.0, &RunFolder::BROUGHT, is_inline, &mut draft)?;

        let errand = self.assign(live, mailbox, Some(lease), service)?;
        match errand.assignment.mailbox {
            Some(_) => errand.assignment.order(draft),
            None => errand.assignment.lost.cancel(),
        }
        Ok(errand)
    }

    /// The job gets a reservation once its node is heard.
    pub fn adopt(self: &Arc<Self>, live: &Arc<Live>) -> Result<Errand> {
        live.journal.resume()?;
        self.assign(live, None, None, None)
    }

    fn assign(
        self: &Arc<Self>,
        live: &Arc<Live>,
        mailbox: Option<String>,
        lease: Option<Lease>,
        service: Option<Box<dyn ServiceListener>>,
    ) -> Result<Errand> {
        let (run, (signals, inbox)) = (live.record(), mpsc::unbounded_channel());
        let (lost, over, orders, last_order, trouble, last_activity) = Default::default();
        // An adopted job has no lease. It may have begun, even if NATS has lost its claim since.
        let tracking = Tracking::new(lease.is_none()).into();
        let assignment = Arc::new(Assignment {
            attempt: Attempt::of(&run),
            node: run.node.ok_or_else(|| problem!(Internal, "it was given no node"))?,
            mailbox,
            lane: live.lane.clone(),
            plan: Arc::clone(&live.plan),
            devices: run.devices,
            folder: live.folder.clone(),
            stop: live.stop.clone(),
            bus: Arc::clone(&self.bus),
            signals,
            lost,
            over,
            orders,
            last_order,
            trouble,
            tracking,
            leases: Vec::from_iter(lease).into(),
            last_activity,
        });
        self.assignments.lock().insert(assignment.attempt.clone(), Arc::clone(&assignment));
        live.set_link(Arc::new(Remote(Arc::clone(&assignment))));
        Ok(Errand::new(Arc::clone(self), Arc::clone(live), assignment, inbox, service))
    }
}
