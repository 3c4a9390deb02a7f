//! What is kept, and that the limits on it hold on the disk.

use std::fs;

use serde_json::json;

use super::services::SERVICE;
use super::{ADMIN, Agent};
use crate::harness::{eventually, guest, loads};

fn count(agent: &Agent, folder: &str) -> usize {
    fs::read_dir(agent.machine.path(folder)).unwrap().count()
}

/// What `du` says, in KiB.
fn disk_usage(agent: &Agent, folder: &str) -> u64 {
    let ran = agent.machine.finish(agent.machine.command("du").args(["-sk", folder]));
    ran.stdout.split_whitespace().next().unwrap().parse().unwrap()
}

#[test]
fn what_is_past_retention_goes_and_what_is_in_use_stays() {
    let agent = Agent::start("--keep-runs 2 --keep-uploads 5s");
    agent.machine.write("kept", "text");
    agent.deploy("job", "trouble", "files = ['kept']").clean();
    let (unused, other) = (agent.upload(b"unused"), agent.issue("other --invoke job"));
    agent.cli_as(&other, "invoke job -- exit 0").clean();
    eventually(|| {
        assert_eq!(agent.call("job", "read /files/kept")["stdout"], "text");
        count(&agent, "state/blobs") == 2
    });
    agent.get(&format!("/v1/blobs/{unused}")).refused(404, "no file");
    eventually(|| count(&agent, "state/runs") == 3);
    let runs = agent.cli("runs --json").clean().json();
    let owners: Vec<_> = runs.as_array().unwrap().iter().map(|run| &run["owner"]).collect();
    assert_eq!(owners, ["admin", "admin", "other"]);

    agent.cli("undeploy job").clean();
    eventually(|| count(&agent, "state/blobs") + count(&agent, "state/trees") == 0);
}

#[test]
fn requests_evict_no_job() {
    let agent = Agent::start("--keep-runs 3");
    agent.deploy("job", "trouble", "").clean();
    let fetched = agent.call("job", "exit 0");
    agent.deploy("service", "trouble", SERVICE).clean();
    (0..20).for_each(|_| assert_eq!(agent.call("service", "count")["exit_code"], 0));
    eventually(|| agent.get("/v1/runs").ok()["items"].as_array().unwrap().len() == 5);
    assert_eq!(agent.ended(1), fetched);
}

#[test]
fn unfetched_results_stay_and_new_work_is_refused_until_they_are_fetched() {
    let agent = Agent::start("--keep-runs 2");
    agent.deploy("job", "trouble", "").clean();
    let viewer = agent.issue("viewer --view");
    (0..3).for_each(|_| assert_eq!(agent.call("job", "write result")["exit_code"], 0));
    agent.cli_as(&viewer, "fetch 1 --output seen").clean();
    agent.send("POST /v1/deployments/job/runs", json!({})).refused(429, "unfetched jobs");

    agent.cli("fetch 2").clean();
    assert_eq!(agent.call("job", "write result")["exit_code"], 0);
    agent.send("POST /v1/deployments/job/runs", json!({})).refused(429, "unfetched jobs");
    let statuses = || [1, 2, 3, 4].map(|id| agent.get(&format!("/v1/runs/{id}")).status);
    eventually(|| statuses() == [200, 404, 200, 200]);
}

#[test]
fn a_client_that_reads_each_result_is_never_refused() {
    let agent = Agent::start("--keep-runs 2");
    agent.deploy("job", "trouble", "").clean();
    for number in 0..6 {
        agent.cli("invoke job -- exit 0").clean();
        agent.cli(&format!("invoke job --output {number} -- write result")).clean();
    }
}

#[test]
fn fetching_each_result_gets_no_one_past_the_limit_on_bytes() {
    let agent = Agent::start("--keep-bytes 3MiB");
    agent.deploy("job", "trouble", "").clean();
    for _ in 0..6 {
        agent.cli("invoke job --output got --overwrite -- write-carelessly large 2").clean();
        assert!(disk_usage(&agent, "state/runs") < 5 << 10);
    }
}

#[test]
fn a_run_whose_folder_is_gone_does_not_read_as_one_that_left_no_files() {
    let agent = Agent::start("");
    agent.deploy("job", "trouble", "").clean();
    agent.call("job", "write result");
    fs::rename(agent.machine.path("state/runs/1"), agent.machine.path("elsewhere")).unwrap();
    agent.cli("fetch 1").ended(125, &["no longer kept"]);
}

#[test]
fn a_key_outlives_its_run() {
    const INVOKE: &str = "invoke job --idempotency-key once -- exit 0";
    let agent = Agent::start("--keep-for 3s");
    agent.deploy("job", "trouble", "").clean();
    agent.cli(INVOKE).clean();
    eventually(|| count(&agent, "state/runs") == 0);
    agent.cli(INVOKE).ended(125, &["started run 1, which is no longer kept"]);
}

#[test]
fn only_those_who_may_start_a_run_may_remove_it_and_only_once_it_has_ended() {
    let agent = Agent::start("");
    agent.deploy("job", "trouble", "").clean();
    let [viewer, other] = ["viewer --view", "other --invoke job"].map(|line| agent.issue(line));
    agent.detach("job", "sleep");
    agent.cli("remove 1").ended(125, &["cancel it first"]);
    agent.cli("cancel 1").clean();
    agent.cli_as(&viewer, "remove 1").ended(125, &["may not"]);
    agent.cli_as(&other, "remove 1").ended(125, &["no run 1"]);
    agent.cli("remove 1").clean();
}

#[test]
fn arguments_and_oddly_named_files_count_as_kept_bytes() {
    let agent = Agent::start("--keep-bytes 1MiB");
    agent.deploy("service", "trouble", SERVICE).clean();
    loads::send_long_arguments(&agent, ADMIN, "service", 30);
    eventually(|| count(&agent, "state/runs") <= 10);

    agent.deploy("job", "trouble", "").clean();
    let invoke = || {
        let arguments = json!({"arguments": ["write-carelessly", "a\tb", "2"]});
        agent.send("POST /v1/deployments/job/runs?wait=true", arguments)
    };
    let id = invoke().ok()["id"].take();
    invoke().refused(429, "--keep-bytes");
    agent.cli(&format!("fetch {id} --output got")).clean();
    assert_eq!(agent.machine.path("got/a\tb").metadata().unwrap().len(), 2 << 20);
}

#[test]
fn many_names_for_one_upload_count_as_stored() {
    let agent = Agent::start("--max-stored 16MiB");
    let module = agent.upload(&fs::read(guest("saxpy")).unwrap());
    let file = agent.upload(&[1; 100 << 10]);
    // ext4 allows 65,000 links to a file.
    let refusal = (0..20).find_map(|revision| {
        let names = (0..10_000).map(|number| (format!("{revision}-{number}"), json!(file)));
        let definition = json!({"module": module, "files": serde_json::Map::from_iter(names)});
        Some(agent.send("PUT /v1/deployments/job", definition)).filter(|it| it.status != 200)
    });
    refusal.unwrap().refused(413, "--max-stored");
    assert!(disk_usage(&agent, "state/trees") < 16 << 10);
}

#[test]
fn the_inputs_of_waiting_runs_count_as_stored() {
    let agent = Agent::start("--max-stored 16MiB --max-runs 1");
    agent.deploy("job", "trouble", "").clean();
    let blocker = agent.detach("job", "sleep");
    let invocation = json!({"arguments": ["ignore"], "stdin": {"text": "x".repeat(3 << 20)}});
    let invoke = || agent.send("POST /v1/deployments/job/runs", invocation.clone());
    (0..6).map(|_| invoke()).find(|it| it.status != 202).unwrap().refused(413, "--max-stored");
    agent.cli(&format!("cancel {blocker}")).clean();
    eventually(|| invoke().status == 202);
}
