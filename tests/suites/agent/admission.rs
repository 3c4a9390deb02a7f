//! The queue.

use serde_json::json;

use super::Agent;
use super::services::SERVICE;
use crate::harness::{Machine, eventually};

#[test]
fn a_run_waits_for_memory_and_its_deadline_waits_with_it() {
    let agent = Agent::start("--memory 1536MiB");
    agent.deploy("long", "trouble", "").clean();
    agent.deploy("short", "trouble", "limits.timeout = '1s'").clean();
    let (first, second) = (agent.detach("long", "sleep"), agent.detach("short", "exit 5"));
    std::thread::sleep(std::time::Duration::from_millis(1200));
    assert_eq!(agent.run(second)["status"], "queued");
    agent.cli(&format!("cancel {first}")).clean();
    assert_eq!(agent.ended(second)["exit_code"], 5);
}

#[test]
fn a_full_queue_refuses_the_busy_and_still_takes_the_others_first() {
    let agent = Agent::start("--max-runs 1 --queue 8");
    for name in ["busy", "quiet"] {
        agent.deploy(name, "trouble", "").clean();
    }
    let [running, next, queued @ ..] = [(); 5].map(|()| agent.detach("busy", "sleep"));
    let refusal = agent.send("POST /v1/deployments/busy/runs", json!({}));
    refusal.refused(429, "--queue");
    assert!(refusal.headers.contains_key("retry-after"));

    let quiet = agent.detach("quiet", "exit 0");
    let other = agent
        .cli_as(&agent.issue("other --invoke busy"), "invoke busy -d --json -- exit 0")
        .clean()
        .json();
    for id in [running, next] {
        agent.await_status(id, "running");
        agent.cli(&format!("cancel {id}")).clean();
    }
    for id in [quiet, other["id"].as_u64().unwrap()] {
        assert_eq!(agent.ended(id)["exit_code"], 0);
    }
    assert!(queued.iter().all(|&id| agent.run(id)["finished_at"].is_null()));
}

#[test]
fn runs_spread_over_the_gpus_and_then_fall_back() {
    // Each has room for two warm contexts of 142 MiB, and for two runs with theirs, but not for three.
    let agent = Agent::on(Machine::cuda(&format!("devices 2\nmemory {}", 2200_u64 << 20)), "");
    agent.deploy("job", "trouble", "devices = ['cuda or cpu']").clean();
    let places = [(); 5].map(|()| agent.run(agent.detach("job", "sleep"))["devices"][0].clone());
    assert_eq!(places, ["cuda:0", "cuda:1", "cuda:0", "cuda:1", "cpu"]);
    agent
        .deploy("job", "trouble", "devices = ['cuda:1', 'cpu']\nlimits.device_memory = '2GiB'")
        .ended(125, &["does not fit"]);
}

#[test]
fn a_gpu_in_exclusive_process_mode_has_no_warm_process_and_one_run_at_a_time() {
    let agent = Agent::on(Machine::cuda("exclusive 1"), "");
    agent.deploy("job", "trouble", "devices = ['cuda']").clean();
    let (first, second) = (agent.detach("job", "sleep"), agent.detach("job", "crash-and-recover"));
    agent.await_start(first);
    assert_eq!(agent.run(second)["status"], "queued");
    agent.cli(&format!("cancel {first}")).clean();
    assert_eq!(agent.ended(second)["exit_code"], 0);
    assert_eq!(agent.get("/v1/devices").ok()["items"][2]["warm_processes"], 0);
}

#[test]
fn an_exclusive_run_has_its_device_alone() {
    let agent = Agent::start("");
    agent.deploy("svc", "trouble", SERVICE).clean();
    agent.deploy("shared", "trouble", "").clean();
    agent.deploy("alone", "trouble", "exclusive = true").clean();
    let before = agent.detach("shared", "sleep");
    let exclusive = agent.detach("alone", "sleep");
    let later = [agent.detach("shared", "exit 0"), agent.detach("svc", "count")];
    assert_eq!(agent.run(exclusive)["status"], "queued");

    agent.cli(&format!("cancel {before}")).clean();
    agent.await_start(exclusive);
    eventually(|| agent.get("/v1/devices").ok()["items"][0]["working_runs"] == 1);
    assert!(later.iter().all(|&id| agent.run(id)["status"] == "queued"));
    agent.cli(&format!("cancel {exclusive}")).clean();
    assert!(later.iter().all(|&id| agent.ended(id)["exit_code"] == 0));
}

#[test]
fn a_run_goes_only_to_a_device_for_which_its_module_has_an_image() {
    let agent = Agent::on(Machine::hsa(""), "");
    // This example has images for NVIDIA's GPUs alone.
    agent.deploy("job", "histogram", "devices = ['hsa']").ended(125, &["no image for `hsa`"]);
    agent.deploy("job", "histogram", "devices = ['hsa or sim']").clean();
    let run = agent.call("job", "");
    assert!(run["devices"][0] == "sim" && run["exit_code"] == 0, "{run}");
}
