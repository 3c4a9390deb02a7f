//! What NATS adds to a job, how a pool scales, and what a job and an idle node cost the agent and NATS.

#[allow(dead_code, reason = "the suites use the rest")]
#[path = "../suites/harness/mod.rs"]
mod harness;

use std::thread::sleep;
use std::time::{Duration, Instant};

use harness::agent::Agent;
use harness::nats::Nats;
use harness::pool::Node;
use serde_json::json;

const ROUNDS: usize = 301;
const REST: Duration = Duration::from_millis(20);
const SLEEPERS: u32 = 1000;
const IDLE_NODES: usize = 50;
const IDLE_TIME: Duration = Duration::from_secs(20);

/// Its parts are connected directly, without the tests' cables.
struct Pool {
    _nodes: Vec<Node>,
    agent: Agent,
    nats: Nats,
}

impl Pool {
    fn start(nodes: usize, flags: &str) -> Self {
        let nats = Nats::start("");
        let agent = Agent::start(&format!("--nats {} --queue 4096", nats.address()));
        let start =
            |number| Node::start(&agent.machine, &nats.address(), &format!("n{number}"), flags);
        let nodes: Vec<_> = (0..nodes).map(start).collect();
        nodes.iter().for_each(|node| agent.await_node(&node.name, "ready"));
        agent.deploy("job", "trouble", "").clean();
        Self { _nodes: nodes, agent, nats }
    }

    /// The seconds that `work` takes, and the CPU seconds of the agent and of NATS meanwhile.
    fn measure(&self, work: impl FnOnce()) -> [f64; 3] {
        let start = Instant::now();
        let read = || {
            [
                start.elapsed().as_secs_f64(),
                cpu_seconds(self.agent.process.id()),
                cpu_seconds(self.nats.process.id()),
            ]
        };
        let (before, (), after) = (read(), work(), read());
        [0, 1, 2].map(|figure| after[figure] - before[figure])
    }
}

fn cpu_seconds(process: u32) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    let user_and_system = stat.rsplit(')').next().unwrap().split_whitespace().skip(11).take(2);
    user_and_system.map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum()
}

fn latency() {
    let (local, pool) = (Agent::start(""), Pool::start(1, ""));
    println!("\nrow                 local     pool    added");
    for (row, manifest, arguments) in
        [("job", "", "exit 0"), ("request", "kind = 'service'\narguments = ['serve']", "count")]
    {
        let mut sides = [&local, &pool.agent].map(|agent| (agent, Vec::new()));
        sides.iter().for_each(|(agent, _)| _ = agent.deploy(row, "trouble", manifest).clean());
        for _ in 0..ROUNDS {
            for (agent, times) in &mut sides {
                sleep(REST);
                let start = Instant::now();
                assert_eq!(agent.call(row, arguments)["exit_code"], 0);
                times.push(start.elapsed());
            }
        }
        let [local, pool] =
            sides.map(|(_, mut times)| times.select_nth_unstable(ROUNDS / 2).1.as_secs_f64() * 1e3);
        println!("{row:<14} {local:>7.2} ms {pool:>5.2} ms {:>5.2} ms", pool - local);
    }
}

fn scaling() {
    println!("\nrow                  time   ratio   CPU for a job: agent      NATS");
    let mut with_one = None;
    for nodes in [1, 4] {
        let pool = Pool::start(nodes, "--max-runs 20");
        let [seconds, agent, nats] = pool.measure(|| {
            let submit = |_| {
                pool.agent
                    .send("POST /v1/deployments/job/runs", json!({"arguments": ["nap", "1000"]}))
                    .ok()
            };
            for run in (0..SLEEPERS).map(submit).collect::<Vec<_>>() {
                assert_eq!(pool.agent.ended(run["id"].as_u64().unwrap())["exit_code"], 0);
            }
        });
        let (ratio, [agent, nats]) = (
            *with_one.get_or_insert(seconds) / seconds,
            [agent, nats].map(|cpu| cpu * 1e3 / f64::from(SLEEPERS)),
        );
        println!(
            "sleepers/{nodes:<7} {seconds:>6.1} s {ratio:>7.2} {agent:>19.2} ms {nats:>6.2} ms"
        );
    }
}

fn idling() {
    let pool = Pool::start(IDLE_NODES, "--warm 0");
    let [seconds, agent, nats] = pool.measure(|| sleep(IDLE_TIME));
    let [agent, nats] = [agent, nats].map(|cpu| cpu * 1e3 / seconds / IDLE_NODES as f64);
    println!("\nrow           CPU for a node and second: agent      NATS");
    println!("idle/{IDLE_NODES:<7} {agent:>30.3} ms {nats:>6.3} ms");
}

fn main() {
    latency();
    scaling();
    idling();
}
