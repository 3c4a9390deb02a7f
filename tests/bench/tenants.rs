//! A good tenant's latency and the agent's memory, beside each load of a greedy tenant.
//!
//! It prints a row for each load. The arguments, if there are any, pick the loads by name.

#[allow(dead_code, reason = "the suites use the rest")]
#[path = "../suites/harness/mod.rs"]
mod harness;

use std::any::Any;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use harness::agent::Agent;
use harness::loads;
use serde_json::json;

const SAMPLES: usize = 1000;
const REST: Duration = Duration::from_millis(10);
const SMALL: &str = "limits.memory = '20MiB'\nlimits.device_memory = '1MiB'";

struct Load {
    name: &'static str,
    /// Gives what must be kept while the load lasts.
    start: fn(&mut Agent, &str) -> Box<dyn Any>,
    /// What the greedy token does over and over meanwhile.
    repeat: Option<fn(&Agent, &str)>,
}

const LOADS: [Load; 5] = [
    Load { name: "associations", start: |_, _| Box::new(()), repeat: Some(associate_and_view) },
    Load { name: "stalled-readers", start: stall_downloads, repeat: None },
    Load { name: "long-listings", start: send_long_arguments, repeat: Some(list_twelve_times) },
    Load { name: "event-streams", start: watch_sleeping_jobs, repeat: None },
    Load { name: "many-kept-runs", start: fill_history, repeat: Some(search_history) },
];

fn invoke(agent: &Agent, token: &str, route: &str, arguments: &[&str]) -> serde_json::Value {
    let body = json!({"arguments": arguments}).to_string();
    agent.send_as(token, &format!("POST /v1/deployments/{route}"), body).ok()
}

/// The answer has megabytes. Parsing it here would load the cores with the benchmark's own work.
fn associate_and_view(agent: &Agent, token: &str) {
    let body = json!({"arguments": ["take-all", "associations"]}).to_string();
    let answer = agent.send_as(token, "POST /v1/deployments/job/runs?wait=true", body);
    assert_eq!(answer.status, 200);
    let run = answer.headers["location"].to_str().unwrap();
    agent.send_as(token, &format!("GET {run}/mappings?sort=name"), ()).ok();
}

fn stall_downloads(agent: &mut Agent, token: &str) -> Box<dyn Any> {
    let run = invoke(agent, token, "job/runs?wait=true", &["write-carelessly", "large", "8"]);
    Box::new(loads::unread(agent, token, &format!("/v1/runs/{}/file?path=large", run["id"]), 4096))
}

fn send_long_arguments(agent: &mut Agent, token: &str) -> Box<dyn Any> {
    loads::send_long_arguments(agent, token, "service", 1000);
    Box::new(())
}

fn list_twelve_times(agent: &Agent, token: &str) {
    loads::unread(agent, token, "/v1/runs?limit=1000", 12);
}

fn watch_sleeping_jobs(agent: &mut Agent, token: &str) -> Box<dyn Any> {
    let runs = [(); 200].map(|()| invoke(agent, token, "job/runs", &["sleep"]));
    runs.iter().for_each(|run| agent.await_start(run["id"].as_u64().unwrap()));
    Box::new(loads::unread(agent, token, "/v1/overview/events", 500))
}

fn fill_history(agent: &mut Agent, token: &str) -> Box<dyn Any> {
    let run = invoke(agent, token, "service/runs?wait=true", &["count"]);
    loads::fill_history(agent, run["id"].as_u64().unwrap(), 10);
    Box::new(())
}

/// Only an admin or a viewer sees all runs.
fn search_history(agent: &Agent, _: &str) {
    agent.get("/v1/runs?status=timed_out").ok();
}

/// The 99th percentile of a small job's time in milliseconds, and the agent's memory in MiB after
/// half of the jobs and after all.
fn measure(agent: &Agent, token: &str) -> (f64, [u64; 2]) {
    let mut times = Vec::new();
    let memory = [(); 2].map(|()| {
        for _ in 0..SAMPLES / 2 {
            sleep(REST);
            let start = Instant::now();
            assert_eq!(invoke(agent, token, "saxpy/runs?wait=true", &["100"])["exit_code"], 0);
            times.push(start.elapsed());
        }
        agent.figure("status", "RssAnon") >> 10
    });
    times.sort();
    (times[SAMPLES * 99 / 100].as_secs_f64() * 1e3, memory)
}

fn compare(load: &Load) {
    let mut agent = Agent::start("");
    agent.deploy("saxpy", "saxpy", "").clean();
    agent.deploy("job", "trouble", SMALL).clean();
    agent.deploy("service", "trouble", "kind = 'service'\narguments = ['serve']").clean();
    let [good, greedy] =
        ["good --invoke saxpy", "greedy --invoke job,service"].map(|line| agent.issue(line));
    let (idle, [_, idle_memory]) = measure(&agent, &good);

    let _held = (load.start)(&mut agent, &greedy);
    let is_over = AtomicBool::new(false);
    let (loaded, [midway, last]) = scope(|scope| {
        scope.spawn(|| {
            while let Some(repeat) = load.repeat.filter(|_| !is_over.load(Ordering::Relaxed)) {
                repeat(&agent, &greedy);
            }
        });
        let measured = measure(&agent, &good);
        is_over.store(true, Ordering::Relaxed);
        measured
    });
    let (name, ratio) = (load.name, loaded / idle);
    println!(
        "{name:<16} {idle:>6.1} ms {loaded:>7.1} ms {ratio:>6.2} {idle_memory:>9} {midway:>7} {last:>7}"
    );
}

fn main() {
    let names: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    println!("load              p99 idle  p99 beside  ratio  MiB idle  midway     end");
    let is_picked = |load: &&Load| names.is_empty() || names.iter().any(|name| name == load.name);
    LOADS.iter().filter(is_picked).for_each(compare);
}
