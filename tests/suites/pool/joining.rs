//! Who may join a pool, and how they reach NATS.

use rustix::process::Signal;
use serde_json::json;

use super::{Agent, Nats, Node, Pool, node_command};
use crate::harness::agent::serve_command;
use crate::harness::{Machine, eventually};

fn assert_works(machine: Machine, url: &str, flags: &str) {
    let agent = Agent::on(machine, &format!("--nats {url} {flags}"));
    let node = Node::start(&agent.machine, url, "only", flags);
    agent.deploy("job", "trouble", "").clean();
    assert_eq!(agent.call("job", "exit 0")["node"], "only");
    assert!(!node.log().contains("s3"), "{}", node.log());
}

#[test]
fn plain_connections_beyond_loopback_are_refused() {
    // The refusal comes before any connection, and no name under .invalid resolves.
    let (machine, url) = (Machine::cpu(), "nats://user:s3cret@nats.invalid");
    for mut command in
        [serve_command(&machine, &format!("--nats {url}")), node_command(&machine, url, "n", "")]
    {
        let refused = machine
            .finish(&mut command)
            .ended(125, &["nats.invalid unprotected", "--allow-plain-nats"]);
        assert!(!refused.stderr.contains("s3cret"));
    }
    machine.ask("node --name n").ended(125, &["--nats"]);
    machine.ask("node --nats http://localhost").ended(125, &["--nats takes URLs"]);
    machine.ask("serve --nats localhost:1 --node-timeout 1s").ended(125, &["from 2s to 10m"]);

    // Linux takes this address for the machine itself, but it is not a loopback address.
    let nats = Nats::start("");
    assert_works(machine, &nats.address().replace("127.0.0.1", "0.0.0.0"), "--allow-plain-nats");
}

#[test]
fn a_password_or_a_token_lets_a_node_in() {
    for (settings, secret) in
        [("user: me, password: \"s3/@t\"", "me:s3%2F%40t"), ("token: s3cret", "s3cret")]
    {
        let (nats, machine) =
            (Nats::start(&format!("authorization {{ {settings} }}")), Machine::cpu());
        let url = |secret| format!("nats://{secret}@{}", nats.address());
        machine
            .finish(&mut node_command(&machine, &url("wrong"), "n", ""))
            .ended(125, &["authorization violation"]);
        assert_works(machine, &url(secret), "");
    }
}

#[test]
fn tls_checks_both_sides() {
    let machine = Machine::cpu();
    for name in ["server", "client"] {
        let make = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -keyout {name}.key \
             -out {name}.pem -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        );
        machine.finish(machine.command("openssl").args(make.split_whitespace())).ended(0, &[]);
    }
    let [chain, key, authority] =
        ["server.pem", "server.key", "client.pem"].map(|name| machine.path(name));
    let nats = Nats::start(&format!(
        "tls {{ cert_file: {chain:?}, key_file: {key:?}, ca_file: {authority:?}, verify: true }}"
    ));
    let (url, identity) = (
        format!("tls://{}", nats.address()),
        "--nats-certificate client.pem --nats-key client.key",
    );
    let refused = |flags: &str, words: &str| {
        machine.finish(&mut node_command(&machine, &url, "n", flags)).ended(125, &[words]);
    };
    refused(identity, "certificate");
    refused("--nats-ca server.pem", "Certificate");
    refused("--nats-ca absent.pem", "absent.pem");
    refused("--nats-credentials server.pem", "cannot use the credentials");
    refused(&format!("{identity} --allow-dir ."), "the key for NATS");
    assert_works(machine, &url, &format!("--nats-ca server.pem {identity}"));
}

#[test]
fn a_node_of_another_version_is_refused_by_name() {
    let pool = Pool::start("", &[""]);
    let key: String = "old.node".bytes().map(|byte| format!("{byte:02x}")).collect();
    let heartbeat = json!({"version": "0.0.9", "anything": "else"}).to_string();
    pool.nats.request(&format!("$KV.offhost_presence.node.{key}"), &heartbeat);
    pool.agent.await_node("old.node", "refused");
    assert_eq!(pool.agent.node("old.node")["version"], "0.0.9");
    let log = std::fs::read_to_string(pool.agent.machine.path("agent.log")).unwrap();
    assert!(
        log.contains(
            "the node `old.node` is refused, as it is offhost 0.0.9, and the agent is 0.1.0"
        ),
        "{log}"
    );
    assert_eq!(pool.agent.node("n0")["status"], "ready");
}

#[test]
fn a_pool_has_one_agent_and_one_node_of_each_name() {
    let mut pool = Pool::start("", &[""]);
    let (other, url) = (Machine::cpu(), pool.nats.address());
    other
        .finish(&mut serve_command(&other, &format!("--nats {url}")))
        .ended(125, &["another agent"]);
    other
        .finish(&mut node_command(&other, &url, "n0", ""))
        .ended(125, &["another node that is named `n0`"]);
    other.finish(&mut node_command(&other, &url, "state", "")).ended(125, &["it is an agent's"]);
    pool.agent.deploy("job", "trouble", "").clean();
    let id = pool.agent.detach("job", "sleep");
    pool.agent.await_start(id);

    // The agent is moved to another machine, with a new timeout, while the old one hangs.
    pool.agent.signal(Signal::STOP);
    let moved = Machine::cpu();
    moved
        .finish(moved.command("cp").arg("-a").arg(pool.agent.machine.path("state")).arg("."))
        .clean();
    let moved = Agent::on(moved, &format!("--nats {url} --node-timeout 20s"));
    pool.agent.signal(Signal::CONT);
    assert_eq!(pool.agent.process.wait().unwrap().code(), Some(125));
    assert_eq!(moved.cli(&format!("cancel {id} --json")).clean().json()["end_unknown"], false);
    eventually(|| {
        pool.nats.stream("KV_offhost_presence")["config"]["max_age"] == 20_000_000_000_u64
    });
}

#[test]
fn a_node_waits_for_its_agent() {
    let (nats, machine) = (Nats::start(""), Machine::cpu());
    let _node = Node::start(&machine, &nats.address(), "early", "");
    eventually(|| machine.path("early/identity").exists());
    Agent::start(&format!("--nats {}", nats.address())).await_node("early", "ready");
}
