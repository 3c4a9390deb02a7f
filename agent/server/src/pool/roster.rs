//! The nodes that the agent knows of. It keeps admission in step with them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use offhost_api::{Name, NodeState, NodeStatus};
use parking_lot::Mutex;

use crate::Result;
use crate::admission::{Admission, Capacity, Standing};
use crate::bus::Heartbeat;

/// A node that was lost or refused is listed for so long.
const LISTED_FOR: Duration = Duration::from_secs(3600);

struct Member {
    version: String,
    heard_at: Instant,
    /// Its latest, unless it is lost or refused.
    heartbeat: Option<Arc<Heartbeat>>,
    /// What it offered when it was last heard, unless it is refused.
    capacity: Option<Arc<Capacity>>,
    /// `Ready`, `Silent`, `Lost` or `Refused`.
    contact: NodeStatus,
    /// What admission was last told.
    standing: Standing,
}

struct Members {
    by_name: BTreeMap<Name, Member>,
    drained: BTreeSet<Name>,
}

pub struct Roster {
    admission: Arc<Admission>,
    members: Mutex<Members>,
}

impl Member {
    fn is_closed(&self, is_drained: bool) -> bool {
        is_drained || self.heartbeat.as_ref().is_some_and(|it| it.is_leaving)
    }
}

impl Roster {
    pub(super) fn new(admission: Arc<Admission>, drained: Vec<Name>) -> Self {
        let members = Members { by_name: BTreeMap::new(), drained: drained.into_iter().collect() };
        Self { admission, members: members.into() }
    }

    pub(super) fn admission(&self) -> &Arc<Admission> {
        &self.admission
    }

    pub(super) fn heartbeat(&self, node: &Name) -> Option<Arc<Heartbeat>> {
        self.members.lock().by_name.get(node)?.heartbeat.clone()
    }

    /// Those of the nodes that are neither lost nor refused.
    pub fn heartbeats(&self) -> Vec<(Name, Arc<Heartbeat>)> {
        let members = self.members.lock();
        members
            .by_name
            .iter()
            .filter_map(|(name, it)| Some((name.clone(), it.heartbeat.clone()?)))
            .collect()
    }

    /// If the node is new or has started afresh, `on_joining` is called before it gets any work.
    pub(super) fn hear(&self, name: &Name, heartbeat: Arc<Heartbeat>, on_joining: impl FnOnce()) {
        let mut members = self.members.lock();
        let is_same =
            |it: &&Member| it.heartbeat.as_ref().is_some_and(|it| it.mailbox == heartbeat.mailbox);
        let standing = members.by_name.get(name).filter(is_same).map(|member| member.standing);
        if standing.is_none() {
            tracing::info!(node = %name, version = heartbeat.version, "a node has joined");
            self.admission.add_node(name, Arc::clone(&heartbeat.capacity));
            on_joining();
        }
        let member = Member {
            version: heartbeat.version.clone(),
            heard_at: Instant::now(),
            capacity: Some(Arc::clone(&heartbeat.capacity)),
            heartbeat: Some(heartbeat),
            contact: NodeStatus::Ready,
            standing: standing.unwrap_or(Standing::Paused),
        };
        members.by_name.insert(name.clone(), member);
        self.tell_admission(&mut members, name);
    }

    pub(super) fn refuse(&self, name: &Name, version: String) {
        let (heard_at, contact, standing) = (Instant::now(), NodeStatus::Refused, Standing::Paused);
        let member =
            Member { version, heard_at, heartbeat: None, capacity: None, contact, standing };
        let mut members = self.members.lock();
        members.by_name.insert(name.clone(), member);
        self.admission.remove_node(name);
    }

    /// A node that was refused stays listed, although it leaves too.
    pub(super) fn see_off(&self, name: &Name) {
        let mut members = self.members.lock();
        if members.by_name.get(name).is_some_and(|member| member.heartbeat.is_some()) {
            tracing::info!(node = %name, "a node has left");
            members.by_name.remove(name);
            self.admission.remove_node(name);
        }
    }

    /// `judge` says whether a node that was last heard at some time is `Silent` or `Lost` by now.
    /// Returns those that have just been lost.
    pub(super) fn review(&self, judge: impl Fn(Instant) -> Option<NodeStatus>) -> Vec<Name> {
        let (mut members, mut changed, mut lost) = (self.members.lock(), Vec::new(), Vec::new());
        members
            .by_name
            .retain(|_, it| it.heartbeat.is_some() || it.heard_at.elapsed() < LISTED_FOR);
        for (name, member) in members.by_name.iter_mut().filter(|(_, it)| it.heartbeat.is_some()) {
            member.contact = judge(member.heard_at).unwrap_or(member.contact);
            if member.contact == NodeStatus::Lost {
                tracing::warn!(node = %name, "a node is lost");
                member.heartbeat = None;
                self.admission.remove_node(name);
                lost.push(name.clone());
            } else if member.contact == NodeStatus::Silent {
                changed.push(name.clone());
            }
        }
        changed.iter().for_each(|name| self.tell_admission(&mut members, name));
        lost
    }

    pub(super) fn set_drained(
        &self,
        name: &Name,
        is_drained: bool,
        store: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let mut members = self.members.lock();
        let is_known = members.by_name.contains_key(name) || members.drained.contains(name);
        require!(is_known, NotFound, "there is no node `{name}`");
        store()?;
        match is_drained {
            true => members.drained.insert(name.clone()),
            false => members.drained.remove(name),
        };
        self.tell_admission(&mut members, name);
        Ok(())
    }

    fn tell_admission(&self, members: &mut Members, name: &Name) {
        let Some(member) = members.by_name.get_mut(name) else { return };
        let standing = match member.contact {
            _ if member.is_closed(members.drained.contains(name)) => Standing::Closed,
            NodeStatus::Ready => Standing::Open,
            _ => Standing::Paused,
        };
        if std::mem::replace(&mut member.standing, standing) != standing {
            self.admission.set_standing(name, standing);
        }
    }

    /// In order of name.
    pub fn states(&self) -> Vec<NodeState> {
        let members = self.members.lock();
        let state = |(name, member): (&Name, &Member)| {
            let capacity = member.capacity.as_ref();
            let load = self.admission.load(Some(name));
            let (runs, reserved_bytes) = load.map_or((0, 0), |load| (load.runs, load.memory));
            let is_closed = member.is_closed(members.drained.contains(name));
            NodeState {
                name: name.clone(),
                status: match member.contact {
                    NodeStatus::Ready if is_closed && runs == 0 => NodeStatus::Drained,
                    NodeStatus::Ready if is_closed => NodeStatus::Draining,
                    contact => contact,
                },
                version: member.version.clone(),
                devices: capacity
                    .iter()
                    .flat_map(|it| &it.devices)
                    .map(|it| it.description.id)
                    .collect(),
                runs,
                max_runs: capacity.map_or(0, |it| it.runs),
                memory_bytes: capacity.map_or(0, |it| it.memory),
                reserved_bytes,
            }
        };
        members.by_name.iter().map(state).collect()
    }
}
