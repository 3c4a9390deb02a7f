//! The API with no client of ours.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{ADMIN, Agent};
use crate::harness::guest;

fn define(agent: &Agent, name: &str, module: &str) -> Value {
    let module = agent.upload(&std::fs::read(guest(module)).unwrap());
    agent.send(&format!("PUT /v1/deployments/{name}"), json!({"module": module})).ok()
}

#[test]
fn a_deployment_lives_its_whole_life() {
    let agent = Agent::start("");
    assert_eq!(agent.try_send("GET /healthz", &[], ()).unwrap().text(), "ok\n");
    assert_eq!([true, false], [0, 1].map(|_| define(&agent, "demo", "saxpy")["changed"] == true));
    let finished = agent.send_as(ADMIN, "POST /v1/deployments/demo/runs?wait=true", "").ok();
    assert!(finished["stdout"] == "sum 100000000 on cpu\n" && finished["exit_code"] == 0);
    assert_eq!(finished["report"], agent.get("/v1/runs/1/report").ok());

    assert_eq!(define(&agent, "demo", "trouble")["revision"], 2);
    let crashed = agent.call("demo", "crash-and-poll");
    assert_eq!(crashed["report"]["device_faults"][0]["kernel"], "write_wildly");
    let accepted = agent.send("POST /v1/deployments/demo/runs", json!({"arguments": ["spin"]}));
    assert!(accepted.status == 202 && accepted.headers["location"] == "/v1/runs/3");
    agent.get("/v1/runs/3/report").refused(409, "not ended");
    assert_eq!(agent.send("POST /v1/runs/3/cancel", json!({})).ok()["status"], "cancelled");

    assert_eq!(agent.send_as(ADMIN, "POST /v1/deployments/demo/rollback", "").ok()["revision"], 1);
    let metrics = agent.get("/metrics").text();
    for line in [
        r#"offhost_runs_total{deployment="demo",device="cpu",kind="job",status="exited"} 2"#,
        r#"offhost_copied_bytes_total{deployment="demo",device="cpu",direction="to_device"} 80000"#,
        r#"offhost_device_faults_total{deployment="demo",device="cpu"} 1"#,
        r#"offhost_device_memory_bytes{device="cpu"} 274877906944"#,
    ] {
        assert!(metrics.contains(line), "{line} in {metrics}");
    }
    agent.send_as(ADMIN, "DELETE /v1/deployments/demo", ()).ok();
    agent.get("/v1/deployments/demo").refused(404, "no deployment");
    assert!(!agent.get("/metrics").text().contains("demo"));
}

#[test]
fn every_error_has_one_shape() {
    let agent = Agent::start("");
    define(&agent, "demo", "saxpy");
    agent.get("/v2/runs").refused(404, "no route");
    agent.send("PATCH /v1/runs", json!({})).refused(405, "PATCH");
    agent.get("/v1/runs/first").refused(400, "first");
    agent.get("/v1/runs/18446744073709551615").refused(404, "no run");
    agent.get("/v1/runs?limit=0").refused(400, "limit");
    agent.get("/v1/runs?after=x").refused(400, "after");
    agent.get("/v1/runs?status=done").refused(400, "done");
    agent.get("/v1/deployments/a%2F..").refused(400, "not a valid name");

    let invoke = |body: &str| agent.send_as(ADMIN, "POST /v1/deployments/demo/runs", body);
    invoke("{").refused(400, "EOF");
    invoke("{} {}").refused(400, "trailing");
    invoke(&format!(r#"{{"stdin": {}"#, "[".repeat(100_000))).refused(400, "");
    assert_eq!(invoke(r#"{"argument": []}"#).refused(400, "unknown field")["field"], "argument");
    assert_eq!(
        invoke(r#"{"arguments": ["a", 1]}"#).refused(400, "string")["field"],
        "arguments[1]"
    );
    invoke(&json!({"arguments": ["x".repeat(200_000)]}).to_string()).refused(413, "128.0 KiB");
    let headers = [("Authorization", &*format!("Bearer {ADMIN}")), ("Expect", "100-continue")];
    agent
        .try_send("POST /v1/deployments/demo/runs", &headers, vec![b' '; 5 << 20])
        .unwrap()
        .refused(413, "4.0 MiB");
    assert_eq!(agent.get("/v1/runs").ok()["items"], json!([]));
}

#[test]
fn lists_come_in_pages() {
    let agent = Agent::start("");
    for name in ["c", "a", "b"] {
        define(&agent, name, "saxpy");
        agent.call(name, "1");
    }
    let walk = |list: &str, field: &str| {
        let (mut seen, mut page) = (Vec::new(), agent.get(&format!("{list}?limit=2")).ok());
        loop {
            seen.push(
                page["items"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|item| item[field].clone())
                    .collect::<Value>(),
            );
            let Some(next) = page["next"].as_str() else { return Value::from(seen) };
            page = agent.get(&format!("{list}?limit=2&after={next}")).ok();
        }
    };
    assert_eq!(walk("/v1/deployments", "name"), json!([["a", "b"], ["c"]]));
    assert_eq!(walk("/v1/runs", "deployment"), json!([["b", "a"], ["c"]]));
}

#[test]
fn an_idempotency_key_starts_one_run() {
    let agent = Agent::start("");
    define(&agent, "demo", "saxpy");
    let invoke = |token: &str, body: &str| {
        let headers =
            [("Authorization", &*format!("Bearer {token}")), ("Idempotency-Key", "it's; one")];
        agent.try_send("POST /v1/deployments/demo/runs?wait=true", &headers, body).unwrap()
    };
    let ids: BTreeSet<_> = std::thread::scope(|scope| {
        let racers = [(); 8].map(|()| scope.spawn(|| invoke(ADMIN, "{}").ok()["id"].as_u64()));
        racers.map(|racer| racer.join().unwrap()).into()
    });
    assert!(ids.len() == 1 && agent.get("/v1/runs").ok()["items"].as_array().unwrap().len() == 1);
    invoke(ADMIN, r#"{"arguments": ["1"]}"#).refused(409, "another request");
    assert!(!ids.contains(&invoke(&agent.issue("other --invoke demo"), "{}").ok()["id"].as_u64()));
}

#[test]
fn the_document_is_whole_and_each_of_its_routes_needs_a_token() {
    let agent = Agent::start("");
    let answer = agent.try_send("GET /v1/openapi.json", &[], ()).unwrap();
    let (document, text) = (answer.ok(), answer.text());
    for reference in text.split(r##""$ref":"#"##).skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(document.pointer(pointer).is_some(), "{pointer}");
    }
    let paths = document["paths"].as_object().unwrap();
    assert!(paths.len() > 15);
    for (path, methods) in
        paths.iter().filter(|(path, _)| !["/healthz", "/v1/proof"].contains(&path.as_str()))
    {
        for method in methods.as_object().unwrap().keys() {
            let route = format!("{} {}", method.to_uppercase(), path.replace(['{', '}'], ""));
            agent.try_send(&route, &[], ()).unwrap().refused(401, "Bearer");
            agent.send_as("wrong", &route, ()).refused(401, "unknown");
        }
    }
}
