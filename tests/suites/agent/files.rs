//! Files that go in and come out, and the limits on both.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use serde_json::json;

use super::{ADMIN, Agent, digest};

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
    assert_eq!(fs::read(agent.machine.path(&format!("run-{id}/here"))).unwrap(), b"written");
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
    agent.cli("invoke job -- write \x1bx").ended(0, &["such as `\\u{1b}x`"]);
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
fn fetch_follows_no_link_and_overwrites_only_when_told_to() {
    let agent = Agent::start("");
    agent.deploy("job", "trouble", "files = ['m.toml']").clean();
    let (path, read) =
        (|name| agent.machine.path(name), |name| fs::read(agent.machine.path(name)).unwrap());
    fs::create_dir_all(path("project")).unwrap();
    fs::create_dir_all(path("outside")).unwrap();
    ["project/hook", "outside/file"].iter().for_each(|name| agent.machine.write(name, "mine"));
    fs::set_permissions(path("project/hook"), fs::Permissions::from_mode(0o755)).unwrap();
    symlink(path("outside/file"), path("project/link")).unwrap();
    symlink(path("outside"), path("project/door")).unwrap();

    for attempt in ["write link", "copy /files/m.toml door/file"] {
        let id = agent.detach("job", attempt);
        agent.cli(&format!("fetch {id} -o project --overwrite")).ended(125, &["is a link"]);
    }
    agent.cli("invoke job -o project -- write hook").ended(125, &["exists", "--overwrite"]);
    assert_eq!([read("project/hook"), read("outside/file")], [b"mine"; 2]);

    agent.cli("fetch 3 -o project --overwrite").clean();
    assert_eq!(read("project/hook"), b"written");
    assert_eq!(path("project/hook").metadata().unwrap().mode() & 0o111, 0);
}

#[test]
fn empty_folders_go_in_and_come_back() {
    let agent = Agent::start("");
    fs::create_dir_all(agent.machine.path("data/empty")).unwrap();
    agent.deploy("job", "trouble", "files = ['data']").clean();
    for folder in ["/files", "/in"] {
        let ran = agent.cli(&format!("invoke job --input data -- list {folder}/data/empty"));
        assert_eq!(ran.clean().stdout, "0\n");
    }
    agent.cli("invoke job --output got -- make-folder a/b").clean();
    assert!(agent.machine.path("got/a/b").is_dir());
}
