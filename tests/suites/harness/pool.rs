//! Runs NATS, an agent and nodes, all in one scratch folder.

use std::fs;
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::agent::Agent;
use super::children::children_of;
use super::nats::{Cable, Nats};
use super::{Machine, eventually};

/// An `offhost node`, which is killed when this is dropped.
pub struct Node {
    pub name: String,
    pub process: Child,
    command: Command,
    log: std::path::PathBuf,
}

/// Its state is in a folder of its own name.
pub fn node_command(machine: &Machine, url: &str, name: &str, flags: &str) -> Command {
    let mut command =
        machine.typed(&format!("node --nats {url} --name {name} --state {name} {flags}"));
    command.args((!flags.contains("--memory")).then_some("--memory=256GiB"));
    command
}

impl Node {
    pub fn start(machine: &Machine, url: &str, name: &str, flags: &str) -> Self {
        let (mut command, log) =
            (node_command(machine, url, name, flags), machine.path(&format!("{name}.log")));
        command.stderr(fs::File::options().create(true).append(true).open(&log).unwrap());
        Self { name: name.into(), process: command.spawn().unwrap(), command, log }
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    pub fn kill(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }

    pub fn restart(&mut self) {
        self.kill();
        self.process = self.command.spawn().unwrap();
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    /// With `--warm 0`, each is a guest.
    pub fn workers(&self) -> usize {
        children_of(self.process.id(), "worker").iter().filter(|child| !child.has_ended()).count()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.kill();
        assert!(!self.log().contains("panicked") || std::thread::panicking(), "{}", self.log());
    }
}

/// The nodes are named `n0`, `n1` and so on. Each of them and the agent has a cable of its own.
pub struct Pool {
    pub nodes: Vec<Node>,
    pub cables: Vec<Cable>,
    pub agent: Agent,
    pub agent_cable: Cable,
    pub nats: Nats,
    agent_flags: String,
}

impl Pool {
    /// There is a node for each of `node_flags`.
    pub fn start(agent_flags: &str, node_flags: &[&str]) -> Self {
        let nats = Nats::start("");
        let agent_cable = nats.cable();
        let agent_flags = format!("--nats {} {agent_flags}", agent_cable.url);
        let (agent, nodes, cables) = (Agent::start(&agent_flags), Vec::new(), Vec::new());
        let mut pool = Self { nodes, cables, agent, agent_cable, nats, agent_flags };
        node_flags.iter().for_each(|flags| pool.add_node(flags));
        pool
    }

    pub fn add_node(&mut self, flags: &str) {
        let (name, cable) = (format!("n{}", self.nodes.len()), self.nats.cable());
        self.nodes.push(Node::start(&self.agent.machine, &cable.url, &name, flags));
        self.cables.push(cable);
        self.agent.await_node(&name, "ready");
    }

    /// Waits for the agent's end, and starts another.
    pub fn restart_agent(&mut self) {
        self.agent.restart(&self.agent_flags);
    }

    /// The position of the node that a run was given.
    pub fn node_of(&self, id: u64) -> usize {
        self.agent.run(id)["node"].as_str().unwrap()[1..].parse().unwrap()
    }
}

impl Agent {
    /// Null if it is not listed.
    pub fn node(&self, name: &str) -> Value {
        let nodes = self.get("/v1/nodes").ok();
        nodes["items"]
            .as_array()
            .unwrap()
            .iter()
            .find(|node| node["name"] == name)
            .cloned()
            .unwrap_or_default()
    }

    pub fn await_node(&self, name: &str, status: &str) {
        eventually(|| self.node(name)["status"] == status);
    }
}
