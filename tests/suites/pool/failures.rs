//! One failure at a time.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Agent, Nats, Node, Pool, QUICK, SERVICE, SHARING, WITH_SHARED};
use crate::harness::eventually;

/// Deploys `job`, and starts a run of it that prints its count once there is a file `shared/gate`.
fn start_gated(agent: &Agent) -> u64 {
    agent.deploy("job", "trouble", WITH_SHARED).clean();
    let id = agent.detach("job", "count-after /shared/gate 5");
    agent.await_start(id);
    id
}

#[track_caller]
fn assert_whole(agent: &Agent, id: u64) {
    let run = agent.ended(id);
    assert!(run["exit_code"] == 0 && run["stdout"] == "started\n5\n", "{run}");
    assert_eq!(run["report"]["counters"]["launches"], 5);
}

#[track_caller]
fn assert_interrupted(run: Value, words: &str) {
    assert!(run["status"] == "interrupted" && run["notes"].to_string().contains(words), "{run}");
}

#[test]
fn a_dead_nodes_runs_are_interrupted_and_what_it_had_not_begun_goes_elsewhere() {
    let mut pool = Pool::start(QUICK, &[SHARING]);
    let begun = start_gated(&pool.agent);
    pool.nodes[0].kill();
    let waiting = pool.agent.detach("job", "leave-mark once 0");
    pool.add_node(SHARING);
    assert_interrupted(pool.agent.ended(begun), "its node `n0` was lost");
    assert_eq!(pool.agent.ended(begun)["stdout"], "started\n");
    let moved = pool.agent.ended(waiting);
    assert!(moved["exit_code"] == 0 && moved["node"] == "n1", "{moved}");
    pool.agent.await_node("n0", "lost");

    pool.nodes[0].restart();
    pool.agent.await_node("n0", "ready");
    assert_eq!(pool.agent.call("job", "exit 0")["node"], "n0");
    assert_eq!(fs::read(pool.agent.machine.path("shared/once")).unwrap(), b"x");
}

#[test]
fn a_node_that_restarts_has_its_runs_interrupted_without_the_wait() {
    let mut pool = Pool::start("--node-timeout 10m", &[SHARING]);
    let id = start_gated(&pool.agent);
    pool.nodes[0].restart();
    pool.agent.await_status(id, "interrupted");
}

#[test]
fn a_node_that_is_cut_off_stops_its_runs_and_joins_again() {
    let pool = Pool::start(QUICK, &[SHARING]);
    let id = start_gated(&pool.agent);
    pool.cables[0].cut();
    assert_interrupted(pool.agent.ended(id), "was lost");
    eventually(|| pool.nodes[0].workers() == 0);
    pool.cables[0].mend();
    assert_eq!(pool.agent.call("job", "exit 0")["exit_code"], 0);
    assert_interrupted(pool.agent.run(id), "was lost");
}

#[test]
fn a_node_that_wakes_up_never_begins_what_went_elsewhere() {
    let mut pool = Pool::start(QUICK, &[SHARING]);
    pool.agent.deploy("job", "trouble", WITH_SHARED).clean();
    pool.agent.call("job", "exit 0");
    pool.nodes[0].signal(Signal::STOP);
    let id = pool.agent.detach("job", "leave-mark once 0");
    pool.add_node(SHARING);
    assert_eq!(pool.agent.ended(id)["node"], "n1");
    pool.nodes[0].signal(Signal::CONT);
    pool.agent.await_node("n0", "ready");
    assert_eq!(pool.agent.call("job", "exit 0")["node"], "n0");
    assert_eq!(fs::read(pool.agent.machine.path("shared/once")).unwrap(), b"x");
}

#[test]
fn a_node_that_is_told_to_stop_finishes_its_jobs_unless_it_is_told_twice() {
    let mut pool = Pool::start("", &[SHARING, SHARING]);
    let ids = [start_gated(&pool.agent), pool.agent.detach("job", "sleep")];
    pool.agent.await_start(ids[1]);
    pool.nodes.iter().for_each(|node| node.signal(Signal::TERM));
    ["n0", "n1"].iter().for_each(|name| pool.agent.await_node(name, "draining"));
    pool.agent.machine.write("shared/gate", "");
    assert_whole(&pool.agent, ids[0]);
    pool.nodes[1].signal(Signal::TERM);
    assert_interrupted(pool.agent.ended(ids[1]), "its node `n1` stopped");
    assert!(pool.nodes.iter_mut().all(|node| node.process.wait().unwrap().success()));
    eventually(|| pool.agent.get("/v1/nodes").ok()["items"] == json!([]));
}

#[test]
fn jobs_go_on_while_the_agent_restarts_and_keep_their_room() {
    for signal in [Signal::KILL, Signal::TERM] {
        let mut pool =
            Pool::start(&format!("{QUICK} --drain 100ms"), &[&format!("{SHARING} --max-runs 2")]);
        let (ending, lasting) = (start_gated(&pool.agent), pool.agent.detach("job", "sleep"));
        let waiting = pool.agent.detach("job", "sleep");
        pool.agent.await_start(lasting);
        pool.agent.signal(signal);
        pool.agent.process.wait().unwrap();
        pool.agent.machine.write("shared/gate", "");
        eventually(|| pool.nodes[0].workers() == 1);

        pool.restart_agent();
        assert_whole(&pool.agent, ending);
        pool.agent.await_start(waiting);
        assert_eq!(pool.agent.run(pool.agent.detach("job", "sleep"))["status"], "queued");
        pool.agent.cli(&format!("cancel {lasting}")).clean();
        assert_eq!(pool.agent.ended(lasting)["stdout"], "started\n");
    }
}

#[test]
fn jobs_and_services_go_on_while_nats_restarts() {
    let mut pool = Pool::start("", &[SHARING]);
    pool.agent.deploy("service", "trouble", SERVICE).clean();
    assert_eq!(pool.agent.call("service", "count")["stdout"], "1");
    let id = start_gated(&pool.agent);
    pool.nats.kill();
    pool.agent.machine.write("shared/gate", "");
    let meanwhile = pool.agent.detach("job", "exit 0");
    eventually(|| pool.nodes[0].workers() == 1);
    pool.nats.revive();
    assert_whole(&pool.agent, id);
    assert_eq!(pool.agent.ended(meanwhile)["exit_code"], 0);
    assert_eq!(pool.agent.call("service", "count")["stdout"], "2");
}

#[test]
fn the_pool_recovers_from_a_nats_that_has_lost_its_storage() {
    let mut pool = Pool::start("", &[SHARING]);
    let id = start_gated(&pool.agent);
    pool.nats.kill();
    pool.nats.lose_storage();
    pool.nats.revive();
    assert_eq!(pool.agent.call("job", "exit 0")["exit_code"], 0);
    pool.agent.machine.write("shared/gate", "");
    assert_whole(&pool.agent, id);
}

#[test]
fn an_agent_that_is_cut_off_loses_no_run() {
    let pool = Pool::start(QUICK, &[SHARING]);
    let id = start_gated(&pool.agent);
    pool.agent_cable.cut();
    pool.agent.machine.write("shared/gate", "");
    std::thread::sleep(std::time::Duration::from_secs(8));
    pool.agent_cable.mend();
    assert_whole(&pool.agent, id);
}

#[test]
fn a_cluster_of_three_nats_servers_can_lose_one() {
    let mut servers = Nats::cluster();
    let urls = servers.each_ref().map(Nats::address).join(",");
    let agent = Agent::start(&format!("--nats {urls}"));
    let nodes = ["a", "b", "c"].map(|name| Node::start(&agent.machine, &urls, name, SHARING));
    nodes.iter().for_each(|node| agent.await_node(&node.name, "ready"));
    let before = [(); 3].map(|()| start_gated(&agent));

    let events = servers[0].stream("OFFHOST_EVENTS");
    assert_eq!(events["config"]["num_replicas"], 3);
    servers.iter_mut().find(|server| events["cluster"]["leader"] == server.name()).unwrap().kill();
    agent.machine.write("shared/gate", "");
    let after = [(); 6].map(|()| agent.detach("job", "count-after /shared/gate 5"));
    before.iter().chain(&after).for_each(|&id| assert_whole(&agent, id));
}

#[test]
fn a_job_whose_node_dies_while_it_fetches_the_files_goes_elsewhere() {
    let mut pool = Pool::start(QUICK, &[""]);
    pool.agent.deploy("job", "trouble", "").clean();
    let input = pool.agent.upload(&vec![7; 10 << 20]);
    let body = json!({"arguments": ["list", "/in"], "inputs": {"large": {"digest": input}}});
    pool.cables[0].cut_after(5 << 20);
    let id = pool.agent.send("POST /v1/deployments/job/runs", body).ok()["id"].as_u64().unwrap();
    eventually(|| pool.cables[0].bytes() >= 5 << 20);
    pool.nodes[0].kill();
    pool.add_node("");
    let run = pool.agent.ended(id);
    assert!(run["stdout"] == "1\n" && run["node"] == "n1", "{run}");
}
