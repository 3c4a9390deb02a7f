//! Services and their replicas.

use serde_json::{Value, json};

use super::{Agent, Pool, QUICK, SERVICE};
use crate::harness::eventually;

/// The nodes of the instances that are running, in order.
fn homes(agent: &Agent) -> Vec<String> {
    let runs = agent.get("/v1/runs?kind=instance&status=running").ok();
    let home = |run: &Value| run["node"].as_str().unwrap_or("here").to_owned();
    let mut homes: Vec<_> = runs["items"].as_array().unwrap().iter().map(home).collect();
    homes.sort();
    homes
}

#[test]
fn a_service_on_a_node_answers_as_it_does_on_one_machine() {
    let Pool { agent, .. } = &Pool::start("", &[""]);
    agent.deploy("service", "trouble", &format!("{SERVICE}[limits]\nlog = '6MiB'")).clean();
    assert_eq!([(); 3].map(|()| agent.call("service", "count")["stdout"].take()), ["1", "2", "3"]);
    for body in ["small".to_owned(), "large".repeat(1_000_000)] {
        agent.machine.write("body", &body);
        assert!(agent.cli("invoke service --stdin body").ended(7, &[]).stdout == body);
    }
    let refused = agent.call("service", "reply 7000000");
    assert!(refused["stdout"].as_str().unwrap().contains("limits.log"), "{refused}");

    let crashed = agent.call("service", "panic");
    assert!(
        crashed["status"] == "trapped" && crashed["notes"].to_string().contains("on purpose"),
        "{crashed}"
    );
    assert_eq!(agent.call("service", "count")["stdout"], "1");
    agent
        .deploy("broken", "trouble", "kind = 'service'\narguments = ['exit', '4']")
        .ended(125, &["status 4"]);
    let slow = "kind = 'service'\narguments = ['spin']\n[limits]\ntimeout = '200ms'";
    agent.deploy("slow", "trouble", slow).ended(125, &["timed out after 200ms"]);
    let retired = agent.call("service", "count")["instance"].as_u64().unwrap();
    agent.deploy("service", "trouble", SERVICE).clean();
    assert_eq!(agent.ended(retired)["exit_code"], 0);
    agent.cli("undeploy service").clean();
    eventually(|| agent.node("n0")["runs"] == 0);
}

#[test]
fn replicas_are_spread_and_replaced_when_a_node_dies_or_is_drained() {
    let mut pool = Pool::start(QUICK, &["", "", ""]);
    pool.agent.deploy("service", "trouble", &format!("{SERVICE}replicas = 2")).clean();
    assert_eq!(homes(&pool.agent), ["n0", "n1"]);

    pool.nodes[0].kill();
    pool.agent.await_node("n0", "silent");
    assert_eq!(pool.agent.call("service", "count")["node"], "n1");
    assert_eq!(pool.agent.node("n0")["status"], "silent");
    eventually(|| homes(&pool.agent) == ["n1", "n2"]);
    pool.agent.cli("nodes drain n1").clean();
    eventually(|| homes(&pool.agent) == ["n2", "n2"]);
    pool.agent.await_node("n1", "drained");
    assert_eq!(pool.agent.call("service", "count")["exit_code"], 0);

    pool.agent.cli("nodes resume n1").clean();
    eventually(|| homes(&pool.agent) == ["n1", "n2"]);
    ["n1", "n2"].iter().for_each(|name| _ = pool.agent.cli(&format!("nodes drain {name}")).clean());
    pool.agent.deploy("service", "trouble", SERVICE).ended(125, &["not drained"]);
}

#[test]
fn replicas_answer_side_by_side_also_on_one_machine() {
    let agent = Agent::start("--max-runs 3");
    let with = |replicas| format!("{SERVICE}replicas = {replicas}");
    agent.deploy("job", "trouble", "replicas = 2").ended(125, &["m.toml:3", "only a service"]);
    agent.deploy("service", "trouble", &with(0)).ended(125, &["m.toml:5", "from 1 to"]);
    agent.deploy("service", "trouble", &with(4)).ended(125, &["m.toml:5", "no room"]);
    agent.deploy("service", "trouble", &with(2)).clean();
    let stuck = agent.detach("service", "sleep");
    agent.await_status(stuck, "running");
    let answered = agent.call("service", "count");
    assert!(answered["stdout"] == "1" && answered["instance"] != agent.run(stuck)["instance"]);

    agent.cli(&format!("cancel {stuck}")).clean();
    agent.deploy("service", "trouble", &with(3)).clean();
    assert_eq!(homes(&agent).len(), 3);
    assert_eq!(agent.cli("nodes --json").clean().json(), json!([]));
}

#[test]
fn a_new_agent_stops_the_old_ones_instances_and_starts_its_own() {
    let mut pool = Pool::start("", &["--max-runs 1 --warm 0"]);
    pool.agent.deploy("service", "trouble", SERVICE).clean();
    assert_eq!(pool.agent.call("service", "count")["stdout"], "1");
    pool.agent.signal(rustix::process::Signal::KILL);
    pool.restart_agent();
    assert_eq!(pool.agent.call("service", "count")["stdout"], "1");
    assert!(pool.agent.run(1)["status"] == "interrupted" && pool.nodes[0].workers() == 1);
}
