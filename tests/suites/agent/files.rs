//! Files that go in and come out, and the limits on both.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};

use serde_json::json;

use super::{ADMIN, Agent, digest};
use crate::harness::eventually;

#[test]
fn files_are_uploaded_once_and_cannot_be_changed() {
    let agent = Agent::start("");
    fs::create_dir_all(agent.machine.path("data/deep")).unwrap();
    agent.machine.write("data/deep/é w", "weights");
    agent.machine.write("single", "one");
    let deploy = || agent.deploy("job", "trouble", "files = ['data/', 'single']").clean().stdout;
    deploy();
    let stored = || {
        fs::metadata(agent.machine.path(&format!("state/blobs/{}", digest(b"weights"))))
            .unwrap()
            .ino()
    };
    let first = stored();
    let read = json!({"arguments": ["read", "/files/data/deep/é w"]});
    assert_eq!(
        agent.send("POST /v1/deployments/job/runs?wait=true", read).ok()["stdout"],
        "weights"
    );
    for attempt in [
        "write /files/single",
        "write /files/new",
        "link /files/single mine",
        "rename /files/single mine",
        "read /files/../lock",
    ] {
        assert_eq!(agent.call("job", attempt)["exit_code"], 1, "{attempt}");
    }

    agent.machine.write("single", "two");
    assert!(deploy().contains("revision 2") && stored() == first);
    assert_eq!(agent.call("job", "read /files/single")["stdout"], "two");
    agent.cli("rollback job").clean();
    assert_eq!(agent.call("job", "read /files/single")["stdout"], "one");
}

#[test]
fn inputs_go_in_and_outputs_come_back() {
    let agent = Agent::start("");
    agent.deploy("job", "trouble", "").clean();
    let bytes: Vec<_> = (0..5_000_000_u32).map(|index| (index % 251) as u8).collect();
    agent.machine.write("in.bin", &bytes);
    agent.cli("invoke job --input in.bin --output got -- copy /in/in.bin /out/a/b&?#.bin").clean();
    assert!(fs::read(agent.machine.path("got/a/b&?#.bin")).unwrap() == bytes);
    assert_eq!(agent.cli("invoke job --input in.bin -- write /in/in.bin").status, Some(1));

    let id = agent.detach("job", "write here");
    assert_eq!(
        agent.cli(&format!("fetch {id} --report report.json")).clean().report["status"],
        "exited"
    );
    assert_eq!(fs::read(agent.machine.path("here")).unwrap(), b"written");
    agent.cli("invoke job -- write here").ended(0, &["`here`; `offhost fetch"]);
    agent.get(&format!("/v1/runs/{id}/file?path=../report.json")).refused(400, "relative path");
    agent.get(&format!("/v1/runs/{id}/file?path=absent")).refused(404, "no file");

    let invoke = |inputs| {
        agent.send(
            "POST /v1/deployments/job/runs?wait=true",
            json!({"arguments": ["read", "/in/a"], "inputs": inputs}),
        )
    };
    let id = invoke(json!({"a": {"base64": "/wA="}})).ok()["id"].clone();
    assert_eq!(agent.get(&format!("/v1/runs/{id}/log?stream=stdout")).bytes, [255, 0]);
    invoke(json!({"../a": {"text": ""}})).refused(400, "relative path");
    invoke(json!({"a": {"text": ""}, "a/b": {"text": ""}})).refused(400, "is a file too");
    invoke(json!({"a": {"base64": "!"}})).refused(400, "Base64");
    invoke(json!({"a": {"digest": digest(b"absent")}})).refused(422, "uploaded");
}

#[test]
fn a_guest_cannot_fill_the_disk_or_take_all_descriptors() {
    let agent = Agent::start("");
    agent.deploy("job", "trouble", "limits.output = '1MiB'").clean();
    for attempt in ["fill 0", "fill 1000000", "stretch"] {
        agent.cli(&format!("invoke job -- {attempt}")).ended(125, &["1.0 MiB", "limits.output"]);
    }
    agent.cli("invoke job -- create-many").ended(125, &["over 10000 files"]);
    agent.cli("invoke job -- open-many").ended(1, &["descriptors"]);
    agent.cli("invoke job -- write \x1bx").ended(0, &["1 output files cannot be fetched"]);
}

#[test]
fn host_folders_stay_under_their_roots() {
    let agent = Agent::start("--allow-dir shared");
    let path = |name| agent.machine.path(name);
    fs::create_dir(path("shared/inner")).unwrap();
    fs::create_dir(path("outside")).unwrap();
    agent.machine.write("outside/canary", "alive");
    symlink(path("outside"), path("shared/link")).unwrap();
    for way_out in ["SHARED/../outside", "SHARED/link"] {
        agent
            .deploy("job", "trouble", &format!("folders = ['{way_out}::/x']"))
            .ended(125, &["leads out"]);
    }

    agent.deploy("job", "trouble", "folders = ['SHARED/inner::/x']").clean();
    agent.cli("invoke job -- write /x/new").clean();
    assert!(path("shared/inner/new").exists());
    symlink(path("outside/canary"), path("shared/inner/lure")).unwrap();
    let id = agent.call("job", "rename /x/lure /out/lure")["id"].clone();
    agent.get(&format!("/v1/runs/{id}/file?path=lure")).refused(404, "no file");

    fs::rename(path("shared/inner"), path("shared/old")).unwrap();
    fs::rename(path("shared/link"), path("shared/inner")).unwrap();
    agent.cli("invoke job -- read /x/canary").ended(125, &["leads out"]);
    let mut around_the_state =
        agent.machine.offhost(&["serve", "--listen=127.0.0.1:0", "--state=other", "--allow-dir=."]);
    agent.machine.finish(&mut around_the_state).ended(125, &["overlaps the agent's state"]);
}

#[test]
fn uploads_are_checked_and_limited() {
    let agent = Agent::start("--max-upload 1MiB --max-stored 2MiB");
    agent.send_as(ADMIN, &format!("PUT /v1/blobs/{}", digest(b"a")), "b").refused(400, "SHA-256");
    agent.send_as(ADMIN, "PUT /v1/blobs/..%2Flock", "b").refused(400, "not a SHA-256");
    agent.machine.write("large", vec![1; 50 << 20]);
    agent
        .deploy("job", "saxpy", "files = ['large']")
        .ended(125, &["m.toml:3: `files`", "--max-upload"]);
    agent.upload(&vec![2; 1 << 20]);
    agent.machine.write("large", vec![3; 1 << 20]);
    agent.deploy("job", "saxpy", "files = ['large']").ended(125, &["--max-stored"]);
    assert_eq!(fs::read_dir(agent.machine.path("state/scratch")).unwrap().count(), 0);
}

#[test]
fn what_is_past_retention_goes_and_what_is_in_use_stays() {
    let agent = Agent::start("--keep-runs 2 --keep-uploads 5s");
    agent.machine.write("kept", "text");
    agent.deploy("job", "trouble", "files = ['kept']").clean();
    let (unused, other) = (agent.upload(b"unused"), agent.issue("other --invoke job"));
    agent.cli_as(&other, "invoke job -- exit 0").clean();
    let count = |folder| fs::read_dir(agent.machine.path(folder)).unwrap().count();
    eventually(|| {
        assert_eq!(agent.call("job", "read /files/kept")["stdout"], "text");
        count("state/blobs") == 2
    });
    agent.get(&format!("/v1/blobs/{unused}")).refused(404, "no file");
    eventually(|| count("state/runs") == 3);
    let owners = agent
        .cli("runs --json")
        .clean()
        .json()
        .as_array()
        .unwrap()
        .iter()
        .map(|run| run["owner"].clone())
        .collect::<Vec<_>>();
    assert_eq!(owners, ["admin", "admin", "other"]);

    agent.cli("undeploy job").clean();
    eventually(|| count("state/blobs") + count("state/trees") == 0);
}
