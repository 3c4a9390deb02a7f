//! Crashes, stops and full disks.

use std::fs;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::services::SERVICE;
use super::{ADMIN, Agent, digest, serve_command, serve_command_under};
use crate::harness::{Machine, eventually, guest, start};

#[test]
fn after_a_crash_all_is_there_and_goes_on() {
    const FLAGS: &str = "--max-runs 2";
    let mut agent = Agent::start(FLAGS);
    agent.deploy("svc", "trouble", SERVICE).clean();
    agent.deploy("job", "trouble", "environment.REVISION = 'old'").clean();
    let token = agent.issue("caller --invoke job");
    let finished = agent.cli("invoke job --json --idempotency-key once -- write kept").json();
    let (running, asked) =
        (agent.detach("job", "endless-kernel wait"), agent.detach("svc", "sleep"));
    agent.machine.write("typed", "typed");
    let queued: u64 =
        agent.cli("invoke job -d --stdin typed -- echo").clean().stdout.trim().parse().unwrap();
    let waiting = agent.detach("svc", "count");
    agent.deploy("job", "trouble", "environment.REVISION = 'new'").clean();
    agent.await_start(running);
    agent.await_status(asked, "running");

    let children = agent.children("");
    assert!(children.len() >= 2);
    agent.signal(Signal::KILL);
    agent.restart(FLAGS);
    eventually(|| children.iter().all(|child| child.has_ended()));

    assert_eq!(
        agent.cli("invoke job --json --idempotency-key once -- write kept").json(),
        finished
    );
    assert_eq!(agent.get(&format!("/v1/runs/{}/file?path=kept", finished["id"])).text(), "written");
    for id in [1, running, asked] {
        assert_eq!(agent.ended(id)["report"]["status"], "interrupted");
    }
    assert_eq!(agent.ended(running)["stdout"], "started\n");
    assert_eq!(
        agent.ended(queued)["stdout"],
        "[\"job\", \"echo\"] [(\"REVISION\", \"old\")] \"typed\"\n"
    );
    assert_eq!(agent.ended(waiting)["stdout"], "1");
    assert!(agent.cli_as(&token, "invoke job -- echo").clean().stdout.contains("new"));
}

#[test]
fn two_hundred_crashes_under_load_lose_nothing_that_was_acknowledged() {
    const FLAGS: &str = "--max-runs 2";
    let mut agent = Agent::start(FLAGS);
    let module = agent.upload(&fs::read(guest("saxpy")).unwrap());
    agent.send("PUT /v1/deployments/job", json!({"module": module})).ok();
    let bearer = format!("Bearer {ADMIN}");
    let mut total = 0;
    for round in 0..200 {
        // Each gives the answers that it got before the agent died.
        let repeat = |route: &str, body: &dyn Fn(u64) -> Value| -> Vec<Value> {
            let answers = (0..).map_while(|n| {
                agent.try_send(route, &[("Authorization", &bearer)], body(n).to_string()).ok()
            });
            answers
                .filter(|answer| answer.status != 429)
                .take(100)
                .map(|answer| answer.ok())
                .collect()
        };
        let [finished, accepted, deployed] = std::thread::scope(|scope| {
            let callers = [
                scope.spawn(|| repeat("POST /v1/deployments/job/runs?wait=true", &|_| json!({}))),
                scope.spawn(|| repeat("POST /v1/deployments/job/runs", &|_| json!({}))),
                scope.spawn(|| {
                    repeat(
                        "PUT /v1/deployments/other",
                        &|n| json!({"module": module, "arguments": [format!("{round} {n}")]}),
                    )
                }),
            ];
            std::thread::sleep(Duration::from_millis(5 + 13 * round % 97));
            agent.signal(Signal::KILL);
            callers.map(|caller| caller.join().unwrap())
        });
        agent.restart(FLAGS);
        total += finished.len() + accepted.len();
        finished.iter().for_each(|run| assert_eq!(agent.ended(run["id"].as_u64().unwrap()), *run));
        for run in accepted.iter().map(|run| agent.ended(run["id"].as_u64().unwrap())) {
            assert!(
                run["status"] == "interrupted" || run["stdout"] == "sum 100000000 on cpu\n",
                "{run}"
            );
        }
        if let Some(last) = deployed.last() {
            assert!(
                agent.get("/v1/deployments/other").ok()["revision"].as_u64()
                    >= last["revision"].as_u64()
            );
        }
    }
    println!("{total} runs were acknowledged");
    assert!(total > 200);
}

#[test]
fn sigterm_lets_runs_finish_and_keeps_the_queue() {
    const FLAGS: &str = "--max-runs 2 --allow-dir shared";
    let mut agent = Agent::start(FLAGS);
    agent.deploy("svc", "trouble", SERVICE).clean();
    agent.deploy("job", "trouble", "folders = ['SHARED::/shared']").clean();
    let caller = start(&mut agent.command(ADMIN, "invoke job -- await /shared/go"));
    let [queued, unwanted] = [(); 2].map(|()| agent.detach("job", "exit 4"));

    agent.signal(Signal::TERM);
    eventually(|| agent.get("/healthz").status == 503);
    agent.cli("invoke job").ended(125, &["stopping"]);
    agent.get(&format!("/v1/runs/{queued}?wait=true")).refused(503, "stays queued");
    assert!(agent.cli(&format!("cancel {unwanted}")).clean().stdout.contains("cancelled"));
    agent.machine.write("shared/go", "");
    agent.machine.collect(caller).clean();
    assert_eq!(agent.restart("--drain 100ms --allow-dir shared"), Some(0));
    assert!(agent.run(1)["exit_code"] == 0 && agent.ended(queued)["exit_code"] == 4);

    let caller = start(&mut agent.command(ADMIN, "invoke job -- spin"));
    agent.signal(Signal::TERM);
    agent.machine.collect(caller).ended(125, &["interrupted"]);
    assert_eq!(agent.restart(""), Some(0));
}

#[test]
fn a_second_agent_and_a_newer_state_are_refused() {
    let mut agent = Agent::start("");
    agent.machine.finish(&mut serve_command(&agent.machine, "")).ended(125, &["another agent"]);
    agent.signal(Signal::TERM);
    agent.process.wait().unwrap();

    // SQLite keeps `user_version` at this offset, and the log would hold a newer first page.
    let path = agent.machine.path("state/offhost.db");
    let _ = fs::remove_file(agent.machine.path("state/offhost.db-wal"));
    fs::File::options()
        .write(true)
        .open(&path)
        .unwrap()
        .write_all_at(&99_u32.to_be_bytes(), 60)
        .unwrap();
    let before = fs::read(&path).unwrap();
    agent
        .machine
        .finish(&mut serve_command(&agent.machine, ""))
        .ended(125, &["newer offhost", "version 99"]);
    assert!(fs::read(&path).unwrap() == before);
}

/// A state folder of 16 MiB, which exists for as long as a process that holds its mount.
struct SmallDisk(Child);

impl SmallDisk {
    fn with_agent() -> (Self, Agent) {
        let machine = Machine::cpu();
        ["shared", "state"].iter().for_each(|name| fs::create_dir(machine.path(name)).unwrap());
        let mount = "mount -t tmpfs -o size=16m small state && echo started && exec cat";
        let mut holder = machine.command("unshare");
        holder.args(["--map-root-user", "--mount", "sh", "-c", mount]).stdin(Stdio::piped());
        let disk = Self(start(&mut holder));
        let command = disk.serve_command(&machine, "--allow-dir shared");
        (disk, Agent::with_command(machine, command))
    }

    fn serve_command(&self, machine: &Machine, flags: &str) -> Command {
        let holder = format!("--target={}", self.0.id());
        let wrapper = ["nsenter", &holder, "--user", "--mount", "--wd", "--preserve-credentials"];
        serve_command_under(&wrapper, machine, flags)
    }

    /// Takes all that is free, and gives the file that holds it.
    fn fill(&self) -> String {
        let path = format!("/proc/{}/cwd/state/ballast", self.0.id());
        let mut file = fs::File::options().create(true).append(true).open(&path).unwrap();
        while file.write_all(&[0; 4096]).is_ok() {}
        path
    }
}

#[test]
fn a_job_that_fills_the_disk_fails_and_gives_the_room_back() {
    let (_disk, agent) = SmallDisk::with_agent();
    agent.deploy("job", "trouble", "").clean();
    agent.cli("invoke job -- write-carelessly large 100").ended(125, &["disk is full"]);
    agent.cli("invoke job -- write-carelessly large 2").ended(0, &["`large`"]);
}

#[test]
fn on_a_full_disk_the_agent_starts_and_removing_runs_makes_room() {
    let (disk, mut agent) = SmallDisk::with_agent();
    agent.deploy("job", "trouble", "").clean();
    (0..2).for_each(|_| assert_eq!(agent.call("job", "write-carelessly large 3")["exit_code"], 0));
    disk.fill();
    agent.signal(Signal::KILL);
    agent.restart_with(disk.serve_command(&agent.machine, ""));
    agent.cli("remove 1").clean();
    agent.cli("invoke job -- exit 0").clean();

    agent.signal(Signal::KILL);
    disk.fill();
    agent.restart_with(disk.serve_command(&agent.machine, "--keep-for 1s"));
    eventually(|| agent.get("/v1/runs/2").status == 404);
    eventually(|| agent.cli("invoke job -- exit 0").status == Some(0));
}

#[test]
fn a_full_disk_is_an_error_and_corrupts_nothing() {
    let (disk, agent) = SmallDisk::with_agent();
    agent.deploy("job", "trouble", "folders = ['SHARED::/shared']").clean();
    let (finished, running) =
        (agent.call("job", "write kept"), agent.detach("job", "await /shared/go"));
    agent.await_start(running);

    let ballast = disk.fill();
    agent
        .send_as(ADMIN, &format!("PUT /v1/blobs/{}", digest(b"more")), "more")
        .refused(507, "disk is full");
    agent.send("POST /v1/deployments/job/runs", json!({})).refused(507, "disk is full");
    agent.deploy("job", "trouble", "exclusive = true").ended(125, &["disk is full"]);
    agent.machine.write("shared/go", "");
    let ended = agent.ended(running);
    assert!(
        ended["status"] == "failed" && ended["notes"][0].as_str().unwrap().contains("disk is full"),
        "{ended}"
    );

    fs::remove_file(ballast).unwrap();
    assert_eq!(agent.call("job", "exit 0")["revision"], 1);
    assert_eq!(agent.ended(1), finished);
    eventually(|| agent.get("/v1/runs?status=failed").ok()["items"][0]["id"] == running);
}
