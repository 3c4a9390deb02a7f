//! What NATS adds to a job, how a pool scales, and what a large one costs the agent and NATS.

#[allow(dead_code, reason = "the suites use the rest")]
#[path = "../suites/harness/mod.rs"]
mod harness;

use std::io::Write;
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use harness::agent::{ADMIN, Agent};
use harness::nats::Nats;
use harness::pool::Node;
use serde_json::json;

const ROUNDS: usize = 301;
const REST: Duration = Duration::from_millis(20);
const SLEEPERS: u32 = 1000;
const PHANTOMS: u32 = 1000;
const WAITING_TOKENS: usize = 100;

/// Its parts are connected directly, without the tests' cables.
struct Pool {
    _nodes: Vec<Node>,
    agent: Agent,
    nats: Nats,
}

impl Pool {
    fn start(nodes: usize, flags: &str) -> Self {
        let nats = Nats::start("");
        let agent =
            Agent::start(&format!("--nats {} --queue 4096 --node-timeout 10m", nats.address()));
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
        // Each node fetches and compiles the module before the clock starts.
        let first_runs: Vec<_> = (0..nodes).map(|_| pool.agent.detach("job", "nap 1000")).collect();
        first_runs.into_iter().for_each(|id| _ = pool.agent.ended(id));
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

/// Publishes a real node's heartbeat under many names, once a second, until `work` is done.
fn with_phantoms(pool: &Pool, work: impl FnOnce()) {
    let key = |name: String| name.bytes().map(|byte| format!("{byte:02x}")).collect::<String>();
    let subject = |name| format!("$KV.offhost_presence.node.{}", key(name));
    let last = json!({"last_by_subj": subject("n0".into())}).to_string();
    let stored = pool.nats.request("$JS.API.STREAM.MSG.GET.KV_offhost_presence", &last);
    let heartbeat = BASE64_STANDARD.decode(stored["message"]["data"].as_str().unwrap()).unwrap();
    let heartbeat = String::from_utf8(heartbeat).unwrap();
    pool.agent.cli("nodes drain n0").clean();

    let mut connection = TcpStream::connect(pool.nats.address()).unwrap();
    write!(connection, "CONNECT {{\"verbose\":false}}\r\n").unwrap();
    let is_done = AtomicBool::new(false);
    scope(|scope| {
        scope.spawn(|| {
            let start = Instant::now();
            for beat in (0..).take_while(|_| !is_done.load(Relaxed)) {
                let (subject, length) = (subject(format!("p{}", beat % PHANTOMS)), heartbeat.len());
                connection
                    .write_all(format!("PUB {subject} {length}\r\n{heartbeat}\r\n").as_bytes())
                    .unwrap();
                sleep(
                    (Duration::from_secs(beat.into()) / PHANTOMS).saturating_sub(start.elapsed()),
                );
            }
        });
        sleep(Duration::from_secs(2));
        work();
        is_done.store(true, Relaxed);
    });
}

/// The phantoms take orders and run nothing, so this measures only the agent and NATS.
fn large_pool() {
    let pool = Pool::start(1, "--max-runs 1");
    let tokens: Vec<_> =
        (0..WAITING_TOKENS).map(|n| pool.agent.issue(&format!("t{n} --invoke job"))).collect();
    let submit =
        |token: &str| _ = pool.agent.send_as(token, "POST /v1/deployments/job/runs", "").ok();
    println!("\nrow             CPU with {PHANTOMS} nodes: agent      NATS");
    with_phantoms(&pool, || {
        let [seconds, agent, nats] = pool.measure(|| sleep(Duration::from_secs(10)));
        let idle = [agent, nats].map(|cpu| cpu / seconds);
        let show = |row: &str, [agent, nats]: [f64; 2]| {
            println!("{row:<30} {:>8.2} ms {:>6.2} ms", agent * 1e3, nats * 1e3)
        };
        show("heartbeats/second", idle);
        let each = |count: u32, work: &dyn Fn(u32)| {
            let [seconds, agent, nats] = pool.measure(|| (0..count).for_each(work));
            [agent - idle[0] * seconds, nats - idle[1] * seconds]
                .map(|cpu| cpu.max(0.0) / f64::from(count))
        };
        show("starting/job", each(PHANTOMS, &|n| submit(&tokens[n as usize % tokens.len()])));
        tokens.iter().for_each(|token| submit(token));
        show("queueing/job", each(200, &|_| submit(ADMIN)));
        show("overview", each(100, &|_| _ = pool.agent.get("/v1/overview").status));
    });
}

fn main() {
    latency();
    scaling();
    large_pool();
}
