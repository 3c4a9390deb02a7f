//! Services.

use serde_json::json;

use super::{ADMIN, Agent};
use crate::harness::{Machine, eventually};

pub const SERVICE: &str = "kind = 'service'\narguments = ['serve']\n";

#[test]
fn a_service_keeps_its_mappings_between_requests() {
    for machine in Machine::each() {
        let agent = Agent::on(machine, "");
        agent
            .deploy(
                "svc",
                "trouble",
                &format!("{SERVICE}devices = ['cuda or hsa or cpu']\nlimits.log = 1000"),
            )
            .clean();
        assert_eq!(agent.cli("invoke svc -- count").clean().stdout, "1");
        let second = agent.call("svc", "count");
        assert!(second["stdout"] == "2" && second["kind"] == "request" && second["instance"] == 1);
        let counters = &second["report"]["counters"];
        assert!(
            counters["launches"] == 1
                && counters["bytes_to_device"] == 0
                && counters["mappings_created"] == 0
        );

        agent.machine.write("body", "sent back");
        assert_eq!(agent.cli("invoke svc --stdin body").ended(7, &[]).stdout, "sent back");
        assert!(agent.cli("invoke svc -- reply 1001").ended(1, &[]).stdout.contains("limits.log"));
        agent.cli("invoke svc --input body").ended(125, &["only arguments and stdin"]);
        agent.cli("invoke svc -- echo").clean();
        assert!(agent.cli("logs svc").clean().stdout.starts_with(r#"["svc", "serve"]"#));
    }
}

#[test]
fn small_requests_need_no_folder_and_are_still_runs_like_any_other() {
    let mut agent = Agent::start("");
    agent.deploy("svc", "trouble", &format!("{SERVICE}limits.log = '100KB'")).clean();
    let route = "POST /v1/deployments/svc/runs?wait=true";
    let echo = |text: String| {
        let answer = agent.send(route, json!({"stdin": {"text": text}})).ok();
        assert!(answer["stdout"] == text && answer["exit_code"] == 7, "{answer}");
        (answer["id"].as_u64().unwrap(), text)
    };
    let echoes: Vec<_> = std::thread::scope(|scope| {
        let echo_many = |client| Vec::from_iter((0..100).map(|n| echo(format!("{client}:{n}"))));
        let clients = [0, 1, 2, 3].map(|client| scope.spawn(move || echo_many(client)));
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    });
    assert!(agent.machine.path("state/runs").read_dir().unwrap().count() < 100);
    assert_eq!(agent.call("svc", "reply 50000")["stdout"].as_str().unwrap().len(), 50_000);
    assert!(agent.call("svc", "reply 200000")["stdout"].as_str().unwrap().contains("limits.log"));

    // One that takes long is listed meanwhile, and can be cancelled.
    std::thread::scope(|scope| {
        let sleeper = scope.spawn(|| agent.call("svc", "sleep"));
        let running = || agent.get("/v1/runs?kind=request&status=running").ok()["items"].take();
        eventually(|| running()[0].is_object());
        agent.cli(&format!("cancel {}", running()[0]["id"]));
        assert_eq!(sleeper.join().unwrap()["status"], "cancelled");
    });

    agent.signal(rustix::process::Signal::KILL);
    agent.restart("");
    for (id, text) in echoes {
        assert_eq!(agent.get(&format!("/v1/runs/{id}/log?stream=stdout")).text(), text);
        assert_eq!(agent.get(&format!("/v1/runs/{id}/report")).ok()["exit_code"], 7);
    }
}

#[test]
fn a_service_runs_as_a_program_with_stdin_as_its_request() {
    let machine = Machine::cpu();
    machine.write("body", "sent back");
    let mut command = machine.prepare("trouble", "-- serve");
    let ran = machine.finish(command.stdin(std::fs::File::open(machine.path("body")).unwrap()));
    assert_eq!(ran.ended(7, &[]).stdout, "sent back");
}

#[test]
fn a_request_that_fails_costs_only_itself_and_a_restart() {
    let agent = Agent::start("");
    agent.deploy("svc", "trouble", &format!("{SERVICE}limits.timeout = '2s'")).clean();
    for (request, status, cause) in [
        ("panic", 134, "on purpose"),
        ("crash", 125, "kernel `write_wildly`"),
        ("exit 0", 125, "without a reply"),
        ("spin", 124, "limits.timeout"),
        ("sleep", 124, "limits.timeout"),
    ] {
        agent.cli(&format!("invoke svc -- {request}")).ended(status, &[cause]);
        assert_eq!(agent.call("svc", "count")["stdout"], "1");
    }

    let [running, withdrawn, next] =
        ["sleep", "count", "count"].map(|request| agent.detach("svc", request));
    agent.await_status(running, "running");
    [withdrawn, running].iter().for_each(|id| _ = agent.cli(&format!("cancel {id}")).clean());
    assert!(agent.run(withdrawn)["started_at"].is_null() && agent.ended(next)["stdout"] == "1");

    agent.cli(&format!("cancel {}", agent.run(next)["instance"])).clean();
    assert_eq!(agent.call("svc", "count")["stdout"], "1");
}

#[test]
fn a_revision_that_does_not_start_leaves_the_old_one_answering() {
    let agent = Agent::start("");
    agent.deploy("svc", "trouble", SERVICE).clean();
    assert_eq!(agent.call("svc", "count")["stdout"], "1");
    for (rest, cause) in [
        ("arguments = ['read', 'absent']", "exited with status 1 before it asked for a request"),
        ("arguments = ['panic']", "on purpose"),
        ("arguments = ['sleep']\nlimits.timeout = 0.2", "timed out"),
    ] {
        agent
            .deploy("svc", "trouble", &format!("kind = 'service'\n{rest}"))
            .ended(125, &["m.toml:2", cause]);
    }
    assert_eq!(agent.call("svc", "count")["stdout"], "2");
    eventually(|| agent.cli("runs --status running --json").json().as_array().unwrap().len() == 1);
}

#[test]
fn a_new_revision_takes_over_and_the_old_one_finishes_its_requests() {
    let agent = Agent::start("--allow-dir shared");
    let revision = |greeting| {
        format!("{SERVICE}folders = ['SHARED::/shared']\nenvironment.GREETING = '{greeting} '")
    };
    agent.deploy("svc", "trouble", &revision("old")).clean();
    let [held, queued] = ["await /shared/go", "count"].map(|request| agent.detach("svc", request));
    agent.deploy("svc", "trouble", &revision("new")).clean();
    assert_eq!(agent.call("svc", "count")["stdout"], "new 1");
    agent.machine.write("shared/go", "");
    assert!(agent.ended(held)["stdout"] == "done" && agent.ended(queued)["stdout"] == "old 1");
    assert_eq!(agent.ended(1)["exit_code"], 0);

    agent.cli("rollback svc").clean();
    assert_eq!(agent.call("svc", "count")["stdout"], "old 1");
    agent.cli("undeploy svc").clean();
    eventually(|| agent.get("/v1/devices").ok()["items"][0]["reserved_bytes"] == 0);
    assert_eq!(agent.cli("runs --status running --json").clean().json(), json!([]));
}

#[test]
fn where_only_one_fits_the_old_revision_makes_way_and_returns_if_need_be() {
    let agent = Agent::start("--memory 1GiB");
    agent.deploy("svc", "trouble", SERVICE).clean();
    agent.deploy("svc", "trouble", &format!("{SERVICE}environment.GREETING = 'new '")).clean();
    agent
        .deploy("svc", "trouble", "kind = 'service'\narguments = ['panic']")
        .ended(125, &["on purpose"]);
    assert_eq!(agent.call("svc", "count")["stdout"], "new 1");
    agent.deploy("job", "saxpy", "").clean();
    agent.cli("invoke job").ended(125, &["does not fit beside the services"]);
}

#[test]
fn a_service_that_cannot_start_is_tried_again_until_it_can() {
    let agent = Agent::start("--allow-dir shared");
    let folder = agent.machine.path("shared/needed");
    std::fs::create_dir(&folder).unwrap();
    let deploy =
        || agent.deploy("svc", "trouble", &format!("{SERVICE}folders = ['SHARED/needed::/x']"));
    deploy().clean();
    std::fs::remove_dir(&folder).unwrap();
    agent.cli("invoke svc -- exit 0").ended(125, &[]);
    agent.cli("invoke svc -- count").ended(125, &["cannot open the folder"]);
    std::fs::create_dir(&folder).unwrap();
    assert_eq!(agent.call("svc", "count")["stdout"], "1");
    assert!(deploy().clean().stdout.contains("unchanged"));
}

#[test]
fn no_two_owners_share_an_instance() {
    let agent = Agent::start("");
    agent.deploy("svc", "trouble", SERVICE).clean();
    let [one, other] = ["one", "other"].map(|name| agent.issue(&format!("{name} --invoke svc")));
    let counts = [ADMIN, &one, &one, &other, ADMIN]
        .map(|token| agent.cli_as(token, "invoke svc -- count").clean().stdout);
    assert_eq!(counts, ["1", "1", "2", "1", "2"]);
    agent.cli_as(&other, "invoke svc -- panic").ended(134, &[]);
    assert_eq!(agent.cli_as(&one, "invoke svc -- count").clean().stdout, "3");
    agent.cli_as(&one, "logs 1").ended(125, &["no run 1"]);
}

#[test]
fn a_service_that_was_accepted_keeps_its_place() {
    const FLAGS: &str = "--memory 1GiB";
    let mut agent = Agent::start(FLAGS);
    let sized = |mebibytes| {
        format!("{SERVICE}limits = {{ memory = '{mebibytes}MiB', device_memory = '1MiB' }}")
    };
    let [early, late] = ["early", "late"].map(|name| agent.issue(&format!("{name} --deploy")));
    agent.deploy_as(&early, "svc", "trouble", &sized(500)).clean();
    agent.deploy_as(&late, "svc", "trouble", &sized(250)).clean();
    let count = |agent: &Agent| agent.cli_as(&early, "invoke svc -- count").clean().stdout;

    agent.cli_as(&early, "invoke svc -- panic").ended(134, &[]);
    assert_eq!(count(&agent), "1");
    agent.deploy_as(&early, "svc", "trouble", &sized(800)).ended(125, &["`limits`", "no room"]);
    assert_eq!(count(&agent), "2");
    agent
        .cli_as(&agent.issue("visitor --invoke late:svc"), "invoke late:svc")
        .ended(125, &["an instance of its own"]);
    agent.signal(rustix::process::Signal::KILL);
    agent.restart(FLAGS);
    assert_eq!(count(&agent), "1");
}

#[test]
fn a_deploy_that_waits_for_room_stops_neither_the_old_revision_nor_an_undeploy() {
    let agent = Agent::start("--memory 2500MiB");
    agent.deploy("svc", "trouble", SERVICE).clean();
    agent.deploy("job", "trouble", "").clean();
    agent.detach("job", "sleep");
    let module = agent.get("/v1/deployments/svc").ok()["module"].clone();
    let next = json!({"module": module, "kind": "service", "arguments": ["serve"], "environment": {"A": "b"}});
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| agent.send("PUT /v1/deployments/svc", next));
        std::thread::sleep(std::time::Duration::from_millis(500));
        assert_eq!(agent.call("svc", "count")["stdout"], "1");
        agent.cli("undeploy svc").clean();
        waiting.join().unwrap().refused(503, "stopping");
    });
}
