//! The agent at a glance.

use std::collections::HashMap;

use offhost_api::{Description, DeviceState, NodeState, Overview, Run, RunningRun, Status};

use crate::Result;
use crate::access::Principal;
use crate::agent::Agent;

const LISTED_RUNS: usize = 100;
const RECENT_RUNS: usize = 25;
const LISTED_DEPLOYMENTS: usize = 200;

/// The devices, with what all runs use of them. Every token may know these totals.
pub fn devices(agent: &Agent) -> Vec<DeviceState> {
    let mut used = HashMap::<_, u64>::new();
    for live in agent.runs.all().iter().filter(|live| live.state().1 == Status::Running) {
        for memory in live.link().device_memory() {
            let total = used.entry((live.node(), memory.id)).or_default();
            *total = total.saturating_add(memory.used_bytes);
        }
    }
    let own = agent.machine.iter().map(|it| (None, it.capacity.clone(), it.warm_processes()));
    let heartbeats = agent.pool.iter().flat_map(|pool| pool.roster.heartbeats());
    let nodes =
        heartbeats.map(|(name, it)| (Some(name), it.capacity.clone(), it.warm_processes.clone()));

    let mut states = Vec::new();
    for (node, capacity, warm) in own.chain(nodes) {
        let Some(load) = agent.admission.load(node.as_ref()) else { continue };
        for ((device, own), warm_processes) in capacity.devices.iter().zip(&load.devices).zip(warm)
        {
            let Description { id, name, architecture, memory_bytes, .. } =
                device.description.clone();
            let (memory_bytes, reserved_bytes) = match id.family.is_on_host() {
                true => (capacity.memory, load.memory),
                false => (memory_bytes, own.memory),
            };
            states.push(DeviceState {
                node: node.clone(),
                id,
                name,
                architecture,
                memory_bytes,
                reserved_bytes,
                used_bytes: used.get(&(node.clone(), id)).copied().unwrap_or(0),
                working_runs: own.working,
                warm_processes,
            });
        }
    }
    states
}

/// An agent with no pool has none.
pub fn nodes(agent: &Agent) -> Option<Vec<NodeState>> {
    agent.pool.as_ref().map(|pool| pool.roster.states())
}

/// All that `who` may see of the agent, with each list cut to its first items.
pub fn take(agent: &Agent, who: &Principal) -> Result<Overview> {
    let (mut running, mut queued) = (Vec::new(), Vec::new());
    for live in agent.runs.all().into_iter().filter(|live| who.sees_runs_of(&live.lane.owner)) {
        match live.state().1 {
            Status::Running => running.push(live),
            Status::Queued => queued.push(live),
            _ => {}
        }
    }
    let with_memory = running.iter().take(LISTED_RUNS).map(|live| RunningRun {
        run: live.abridged_record(),
        memory: live.link().device_memory(),
    });
    let recent = agent.storage.store.recently_ended(who.confined_to(), RECENT_RUNS)?;
    let is_shown = |name: &_| who.sees_deployment(name);
    Ok(Overview {
        nodes: nodes(agent),
        devices: devices(agent),
        running: with_memory.collect(),
        running_count: running.len(),
        queued: queued.iter().take(LISTED_RUNS).map(|live| live.abridged_record()).collect(),
        queue_length: queued.len(),
        recent: recent.iter().map(Run::abridged).collect(),
        deployments: agent.deployments.list(LISTED_DEPLOYMENTS, is_shown),
        deployment_count: agent.deployments.count(is_shown),
    })
}
