//! What works on one machine works on many.

use std::fs;

use serde_json::json;

use super::{Agent, Nats, Node, Pool, SHARING, WITH_SHARED};
use crate::harness::agent::{ADMIN, digest};
use crate::harness::eventually;

/// Bytes that differ all along, so that no piece can stand in for another.
fn noise(length: usize, seed: u32) -> Vec<u8> {
    (0..length as u32).map(|at| ((at ^ seed).wrapping_mul(2_654_435_761) >> 23) as u8).collect()
}

#[test]
fn a_job_gets_its_arguments_files_and_inputs_and_leaves_its_outputs() {
    let Pool { agent, nats, .. } = &Pool::start("", &[""]);
    let machine = &agent.machine;
    fs::create_dir_all(machine.path("data/empty")).unwrap();
    // One is a whole number of pieces, and one has none.
    let files = [
        ("data/large", noise(8 << 20, 1)),
        ("data/nothing", Vec::new()),
        ("input", noise(5 << 20, 2)),
    ];
    files.iter().for_each(|(name, bytes)| machine.write(name, bytes));
    agent.deploy("job", "trouble", "files = ['data']\nenvironment = { A = 'b' }").clean();

    machine.write("text", "from stdin");
    let echoed = agent.cli("invoke job --stdin text -- echo é").clean().stdout;
    assert_eq!(echoed, "[\"job\", \"echo\", \"é\"] [(\"A\", \"b\")] \"from stdin\"\n");
    assert_eq!(agent.call("job", "list /files/data")["stdout"], "3\n");
    for (name, bytes) in &files {
        let from = if *name == "input" { "/in/input".into() } else { format!("/files/{name}") };
        agent
            .cli(&format!(
                "invoke job --input input --output got --overwrite -- copy {from} a/copy"
            ))
            .clean();
        assert!(fs::read(machine.path("got/a/copy")).unwrap() == *bytes, "{name}");
    }
    let inline =
        json!({"arguments": ["read", "/in/a/b"], "inputs": {"a/b": {"text": "x".repeat(900_000)}}});
    let read = agent.send("POST /v1/deployments/job/runs?wait=true", inline).ok();
    assert_eq!((read["stdout"].as_str().unwrap().len(), &read["node"]), (900_000, &json!("n0")));

    // Nothing stays in transit, on either side.
    eventually(|| nats.stream("OFFHOST_EVENTS")["state"]["messages"] == 0);
    eventually(|| nats.stream("OBJ_offhost_parcels")["state"]["bytes"].as_u64() < Some(10_000));
    assert_eq!(nats.stream("OFFHOST_ORDERS")["state"]["messages"], 0);
    eventually(|| machine.path("n0/runs").read_dir().unwrap().count() == 0);
}

#[test]
fn runs_end_as_they_do_on_one_machine() {
    let Pool { agent, .. } = &Pool::start("", &[""]);
    agent.deploy("job", "trouble", "[limits]\nlog = '3MiB'\noutput = '1MiB'").clean();
    agent.deploy("brief", "trouble", "[limits]\ntimeout = '200ms'").clean();
    agent.cli("invoke job -- exit 3").ended(3, &[]);
    agent.cli("invoke job -- panic").ended(134, &["on purpose"]);
    agent.cli("invoke job -- write-carelessly big 2").ended(125, &["limits.output"]);
    agent.cli("invoke brief -- spin").ended(124, &["limits.timeout"]);
    let flood = agent.cli("invoke job -- flood").ended(125, &["limits.log"]);
    assert!(flood.stdout.len() > 3_000_000 && flood.stdout[8..].bytes().all(|byte| byte == b'x'));

    let keyed = || agent.cli("invoke job --detach --idempotency-key once -- sleep").clean().stdout;
    let id = keyed().trim().parse().unwrap();
    agent.await_start(id);
    assert_eq!(keyed(), format!("{id}\n"));
    agent.cli(&format!("cancel {id}")).clean();
    let cancelled = agent.run(id);
    assert_eq!(
        (&cancelled["status"], &cancelled["end_unknown"]),
        (&json!("cancelled"), &json!(false))
    );
    eventually(|| agent.node("n0")["runs"] == 0);
}

#[test]
fn a_run_can_be_watched_while_it_lasts_and_afterwards() {
    let Pool { agent, .. } = &Pool::start("", &["", ""]);
    agent.deploy("job", "trouble", "trace = true").clean();
    let id = agent.detach("job", "stall-after 3");
    agent.await_start(id);
    let check = || {
        assert_eq!(agent.get(&format!("/v1/runs/{id}/activity")).ok()["counters"]["launches"], 104);
        assert!(agent.get(&format!("/v1/runs/{id}/trace")).text().contains("increment"));
        agent.get(&format!("/v1/runs/{id}/mappings")).ok()["items"].take()
    };
    let live = check();
    assert!(live[0]["bytes"].as_u64() > Some(0), "{live}");
    let used =
        |device: &serde_json::Value| (device["used_bytes"] != 0).then(|| device["node"].clone());
    eventually(|| {
        let devices = agent.get("/v1/overview").ok()["devices"].take();
        devices.as_array().unwrap().iter().filter_map(used).eq([agent.run(id)["node"].take()])
    });
    let metrics = agent.get("/metrics").text();
    assert!(metrics.contains("offhost_nodes{status=\"ready\"} 2"), "{metrics}");
    assert!(
        metrics.contains("offhost_device_working_runs{node=\"n0\",device=\"cpu\"} 1"),
        "{metrics}"
    );

    agent.cli(&format!("cancel {id}")).clean();
    assert_eq!(check()[0]["bytes"], live[0]["bytes"]);
}

#[test]
fn a_file_reaches_a_node_once_and_is_checked_and_the_cache_keeps_its_limit() {
    let mut pool = Pool::start("", &["--cache 14MiB"]);
    let files = [1, 2, 3].map(|seed| noise(5 << 20, seed));
    pool.agent.deploy("job", "trouble", "").clean();
    let has_travelled = |pool: &Pool, bytes: &[u8]| {
        let (before, input) = (pool.cables[0].bytes(), json!({"digest": pool.agent.upload(bytes)}));
        let body = json!({"arguments": ["list", "/in"], "inputs": {"a": input, "b": input}});
        assert_eq!(
            pool.agent.send("POST /v1/deployments/job/runs?wait=true", body).ok()["stdout"],
            "2\n"
        );
        eventually(|| pool.agent.machine.path("n0/runs").read_dir().unwrap().count() == 0);
        (pool.cables[0].bytes() - before) / bytes.len() as u64
    };
    assert_eq!([0, 1, 0, 2].map(|which| has_travelled(&pool, &files[which])), [1, 1, 0, 1]);
    let cached =
        files.each_ref().map(|it| pool.agent.machine.path(&format!("n0/blobs/{}", digest(it))));
    eventually(|| cached.each_ref().map(|path| path.exists()) == [true, false, true]);

    fs::write(&cached[0], "damaged").unwrap();
    pool.nodes[0].restart();
    eventually(|| pool.nodes[0].log().matches("joined").count() == 2);
    assert_eq!([2, 0].map(|which| has_travelled(&pool, &files[which])), [0, 1]);
    assert!(fs::read(&cached[0]).unwrap() == files[0]);
}

#[test]
fn a_file_that_is_damaged_at_its_source_fails_the_run() {
    let Pool { agent, .. } = &Pool::start("", &[SHARING]);
    agent.deploy("job", "trouble", WITH_SHARED).clean();
    let upload = agent.upload(b"good");
    agent.machine.write(&format!("state/blobs/{upload}"), "evil");
    let body =
        json!({"arguments": ["write", "/shared/ran"], "stdin": {"digest": upload}}).to_string();
    let run = agent.send_as(ADMIN, "POST /v1/deployments/job/runs?wait=true", body).ok();
    assert!(run["notes"][0].as_str().unwrap().contains("has another digest"), "{run}");
    assert!(run["status"] == "failed" && !agent.machine.path("shared/ran").exists());
}

#[test]
fn results_that_nats_has_no_room_for_fail_only_their_run() {
    let nats = Nats::with_storage("1600MB", "");
    let agent = Agent::start(&format!("--nats {}", nats.address()));
    let _node = Node::start(&agent.machine, &nats.address(), "only", "");
    agent.deploy("job", "trouble", "").clean();
    agent.cli("invoke job -- write-carelessly big 150").ended(125, &["that NATS has room for"]);
    assert_eq!(agent.call("job", "write-carelessly big 20")["exit_code"], 0);

    // A file need not fit, as its pieces make way for each other.
    let input = json!({"digest": agent.upload(&vec![7; 300 << 20])});
    let body = json!({"arguments": ["list", "/in"], "inputs": {"large": input}});
    assert_eq!(agent.send("POST /v1/deployments/job/runs?wait=true", body).ok()["stdout"], "1\n");
}
