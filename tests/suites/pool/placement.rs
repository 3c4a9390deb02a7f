//! Which node a run goes to, and when.

use std::collections::BTreeSet;

use rustix::process::Signal;

use super::{Node, Pool, SHARING, WITH_SHARED};
use crate::harness::{Machine, eventually};

#[test]
fn a_job_waits_for_the_first_node_and_goes_only_where_its_device_and_its_folder_are() {
    let mut pool = Pool::start("", &[]);
    pool.agent.deploy("early", "trouble", "").clean();
    pool.agent.deploy("service", "trouble", super::SERVICE).ended(125, &["the pool has none"]);
    let early = pool.agent.detach("early", "exit 0");
    assert_eq!(pool.agent.run(early)["status"], "queued");
    pool.add_node("--memory 2GiB");
    assert_eq!(pool.agent.ended(early)["exit_code"], 0);

    let (on_gpu, large) = ("devices = ['cuda']", "[limits]\nmemory = '3GiB'");
    pool.agent
        .deploy("gpu", "trouble", on_gpu)
        .ended(125, &["m.toml:3", "pool has no device `cuda`, only cpu, sim"]);
    pool.agent.deploy("folder", "trouble", WITH_SHARED).ended(125, &["no node's --allow-dir"]);
    pool.agent.deploy("large", "trouble", large).ended(125, &["node's --memory of 2"]);

    pool.add_node(SHARING);
    let (agent, with_gpu) = (&pool.agent, Machine::cuda(""));
    let _node = Node::start(&with_gpu, &pool.nats.address(), "with-gpu", "--memory 2GiB");
    agent.await_node("with-gpu", "ready");
    for (manifest, arguments, node) in [
        (on_gpu, "count-to 3", "with-gpu"),
        ("devices = ['cuda or cpu']", "count-to 3", "with-gpu"),
        (WITH_SHARED, "write /shared/file", "n1"),
        (large, "exit 0", "n1"),
    ] {
        agent.deploy("job", "trouble", manifest).clean();
        let run = agent.call("job", arguments);
        assert!(run["exit_code"] == 0 && run["node"] == node, "{run}");
    }
    agent
        .deploy("job", "trouble", &format!("{WITH_SHARED}{on_gpu}"))
        .ended(125, &["a node that has the rest"]);
    let listed = agent.cli("nodes").clean().stdout;
    let line = listed.lines().last().unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(
        line.starts_with("with-gpu ready cpu,")
            && line.contains("cuda:0")
            && line.ends_with(" 0.1.0"),
        "{listed}"
    );
}

#[test]
fn tokens_take_turns_across_the_pool() {
    let Pool { agent, .. } = &Pool::start("", &["--max-runs 1", "--max-runs 1"]);
    agent.deploy("job", "trouble", "").clean();
    let [greedy, modest] =
        ["greedy", "modest"].map(|name| agent.issue(&format!("{name} --invoke job")));
    for token in [&greedy, &greedy, &greedy, &greedy, &greedy, &modest] {
        agent.cli_as(token, "invoke job --detach -- sleep").clean();
    }
    assert_ne!(agent.run(1)["node"], agent.run(2)["node"]);
    for (ended, next) in [(1, 3), (2, 6), (6, 4)] {
        agent.cli(&format!("cancel {ended}")).clean();
        agent.await_start(next);
    }
    assert_eq!(agent.run(5)["status"], "queued");
}

#[test]
fn an_exclusive_run_has_its_node_to_itself_and_holds_up_no_other() {
    let pool = Pool::start("", &["", ""]);
    let agent = &pool.agent;
    agent.deploy("alone", "trouble", "exclusive = true").clean();
    agent.deploy("job", "trouble", "").clean();
    let alone = agent.detach("alone", "sleep");
    let others = [(); 2].map(|()| agent.detach("job", "sleep"));
    assert_eq!(others.map(|id| pool.node_of(id)), [1 - pool.node_of(alone); 2]);
    let next = agent.detach("alone", "exit 0");
    assert_eq!(agent.run(next)["status"], "queued");
    agent.cli(&format!("cancel {alone}")).clean();
    assert_eq!(agent.ended(next)["node"], agent.run(alone)["node"]);
}

#[test]
fn a_drained_node_finishes_its_jobs_and_takes_no_more_even_after_restarts() {
    let mut pool = Pool::start("", &[SHARING]);
    pool.agent.deploy("job", "trouble", WITH_SHARED).clean();
    let running = pool.agent.detach("job", "await /shared/gate");
    pool.agent.await_start(running);
    let user = pool.agent.issue("user --deploy");
    pool.agent.cli_as(&user, "nodes drain n0").ended(125, &["may not drain"]);
    pool.agent.cli("nodes drain n7").ended(125, &["no node `n7`"]);
    assert_eq!(pool.agent.cli("nodes drain n0 --json").clean().json()[0]["status"], "draining");

    let waiting = pool.agent.detach("job", "exit 0");
    pool.agent.machine.write("shared/gate", "");
    assert_eq!(pool.agent.ended(running)["exit_code"], 0);
    pool.agent.await_node("n0", "drained");
    pool.nodes[0].restart();
    pool.agent.signal(Signal::KILL);
    pool.restart_agent();
    eventually(|| pool.nodes[0].log().matches("joined").count() == 2);
    pool.agent.await_node("n0", "drained");
    assert_eq!(pool.agent.run(waiting)["status"], "queued");
    pool.agent.cli("nodes resume n0").clean();
    assert_eq!(pool.agent.ended(waiting)["exit_code"], 0);
}

#[test]
fn an_agent_hears_all_nodes_before_it_places_what_was_queued() {
    let mut pool = Pool::start("", &["", "", ""]);
    pool.agent.deploy("job", "trouble", "").clean();
    pool.nats.kill();
    pool.agent.await_node("n0", "silent");
    let ids = [(); 3].map(|()| pool.agent.detach("job", "sleep"));
    pool.agent.signal(Signal::KILL);
    pool.nats.revive();
    pool.restart_agent();
    ids.iter().for_each(|&id| pool.agent.await_start(id));
    assert_eq!(BTreeSet::from(ids.map(|id| pool.node_of(id))).len(), 3);
}
