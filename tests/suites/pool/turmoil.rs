//! Many failures in a row, under load.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use rustix::process::Signal;
use serde_json::json;

use super::{Pool, WITH_SHARED};
use crate::harness::eventually;

const FAILURES: usize = 100;
const JOBS_PER_FAILURE: usize = 4;

#[test]
fn through_a_hundred_kills_and_cuts_each_run_ends_once_and_right_or_as_interrupted() {
    let mut pool = Pool::start("--node-timeout 3s", &["--allow-dir shared --max-runs 4"; 3]);
    pool.agent.deploy("job", "trouble", WITH_SHARED).clean();
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[21; 32]);
    let mut below = |limit: u64| random.next_u64() % limit;
    let (mut acknowledged, mut first_endings) = (Vec::new(), Vec::new());

    for _ in 0..FAILURES {
        for _ in 0..JOBS_PER_FAILURE {
            let name = format!("job{}", acknowledged.len());
            let body = json!({"arguments": ["leave-mark", name, below(400).to_string()]});
            let id = pool.agent.send("POST /v1/deployments/job/runs", body).ok()["id"].as_u64();
            acknowledged.push((id.unwrap(), name));
        }
        sleep(Duration::from_millis(below(10) * below(80)));
        // One outage in ten outlasts the node timeout.
        let outage = Duration::from_millis(if below(10) == 0 { 3500 } else { below(300) });
        let node = below(3) as usize;
        match below(5) {
            0 => {
                pool.nodes[node].kill();
                sleep(outage);
                pool.nodes[node].restart();
            }
            1 => {
                pool.agent.signal(Signal::KILL);
                sleep(outage);
                pool.restart_agent();
            }
            2 => {
                pool.nats.kill();
                sleep(outage);
                pool.nats.revive();
            }
            whose => {
                let cable = if whose == 3 { &pool.cables[node] } else { &pool.agent_cable };
                cable.cut();
                sleep(outage);
                cable.mend();
            }
        }
        first_endings
            .extend(pool.agent.get("/v1/overview").ok()["recent"].as_array().unwrap().clone());
    }

    let mut exited = 0;
    for (id, name) in &acknowledged {
        eventually(|| pool.agent.run(*id)["finished_at"].is_string());
        let (run, whole) = (pool.agent.ended(*id), format!("started\n{name}\n"));
        let starts =
            fs::read(pool.agent.machine.path(&format!("shared/{name}"))).map_or(0, |it| it.len());
        if run["status"] == "interrupted" {
            assert!(
                starts <= 1 && whole.starts_with(run["stdout"].as_str().unwrap()),
                "{starts} {run}"
            );
        } else {
            assert!(
                starts == 1 && run["exit_code"] == 0 && run["stdout"] == whole,
                "{starts} {run}"
            );
            assert_eq!(pool.agent.get(&format!("/v1/runs/{id}/file?path=result")).text(), *name);
            exited += 1;
        }
    }
    for first in first_endings {
        let last = pool.agent.run(first["id"].as_u64().unwrap());
        assert!(
            ["status", "finished_at"].iter().all(|field| first[field] == last[field]),
            "{first} {last}"
        );
    }
    println!("{exited} of {} runs exited, and the others were interrupted", acknowledged.len());
    assert!(exited > acknowledged.len() / 2);
}
