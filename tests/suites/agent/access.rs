//! Tokens and TLS.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use rustix::process::Signal;
use serde_json::json;

use super::services::SERVICE;
use super::{ADMIN, Agent, serve_command};
use crate::harness::{Machine, built, eventually, guest};

#[test]
fn the_first_start_makes_a_private_token_that_the_local_client_finds() {
    let machine = Machine::cpu();
    let serve = |machine: &Machine| {
        let mut command = serve_command(machine, "");
        command.env_remove("OFFHOST_TOKEN");
        command
    };
    let (command, file) = (serve(&machine), machine.state_home.path().join("offhost/token"));
    let agent = Agent::with_command(machine, command);
    assert_eq!(file.metadata().unwrap().mode() & 0o777, 0o600);
    assert_eq!(agent.cli_as("", "runs --json").clean().json(), json!([]));
    agent.cli_as(ADMIN, "runs").ended(125, &["unknown or revoked"]);
    assert!(
        !fs::read_to_string(agent.machine.path("agent.log"))
            .unwrap()
            .contains(fs::read_to_string(&file).unwrap().trim())
    );

    fs::set_permissions(&file, fs::Permissions::from_mode(0o644)).unwrap();
    agent.machine.finish(&mut serve(&agent.machine)).ended(125, &["every user may open"]);
}

#[test]
fn each_role_does_only_its_own() {
    let agent = Agent::start("");
    for name in ["open", "closed"] {
        agent.deploy(name, "trouble", "").clean();
    }
    agent.call("open", "write file");
    let [viewer, caller, maker] =
        ["viewer --view", "caller --invoke open", "maker --deploy"].map(|line| agent.issue(line));
    let names = |token: &str, list: &str, field: &str| -> Vec<_> {
        let items = agent.cli_as(token, &format!("{list} --json")).clean().json();
        items.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
    };

    assert_eq!(
        agent.deploy_as(&maker, "open", "saxpy", "").clean().stdout,
        "maker:open is now at revision 1\n"
    );
    agent.deploy_as(&maker, "caller:open", "saxpy", "").ended(125, &["another's name"]);
    agent.cli_as(&maker, "invoke open -- 1").clean();
    agent.cli_as(&caller, "invoke open -- exit 0").clean();
    assert_eq!(names(&viewer, "deployments", "name"), ["closed", "maker:open", "open"]);
    assert_eq!(names(&caller, "deployments", "name"), ["open"]);
    assert_eq!(names(&maker, "deployments", "name"), ["maker:open"]);
    assert_eq!(names(&viewer, "runs", "owner"), ["caller", "maker", "admin"]);
    assert_eq!(names(&caller, "runs", "owner"), ["caller"]);
    assert_eq!(names(&maker, "runs", "owner"), ["maker"]);

    for line in
        ["invoke open", "cancel 1", "rollback open", "undeploy open", "deploy m.toml", "token list"]
    {
        agent.cli_as(&viewer, line).ended(125, &["`view` may not"]);
    }
    for line in [
        "rollback open",
        "undeploy open",
        "revisions open",
        "deploy m.toml",
        "token issue x --view",
    ] {
        agent.cli_as(&caller, line).ended(125, &["`invoke` may not"]);
    }
    for token in [&caller, &maker] {
        agent.cli_as(token, "invoke closed").ended(125, &["no deployment"]);
        agent.send_as(token, "GET /metrics", ()).refused(403, "may not");
        for route in
            ["GET ", "GET /log", "GET /report", "GET /files", "GET /file?path=file", "POST /cancel"]
        {
            agent
                .send_as(token, &route.replacen(' ', " /v1/runs/1", 1), ())
                .refused(404, "no run 1");
        }
    }
    agent.cli_as(&maker, "undeploy admin:open").ended(125, &["no deployment"]);
    agent.cli_as(&maker, "token revoke caller").ended(125, &["may not"]);
}

#[test]
fn knowing_a_digest_gives_no_access_to_the_file() {
    let agent = Agent::start("");
    let (secret, maker) = (agent.upload(b"private weights"), agent.issue("maker --deploy"));
    agent.deploy_as(&maker, "job", "trouble", "").clean();
    let module = agent.get("/v1/deployments/maker:job").ok()["module"].clone();
    agent.send_as(&maker, &format!("GET /v1/blobs/{secret}"), ()).refused(404, "no file");
    agent
        .send_as(
            &maker,
            "PUT /v1/deployments/job",
            json!({"module": module, "files": {"a": secret}}).to_string(),
        )
        .refused(422, "uploaded");
    agent
        .send_as(
            &maker,
            "POST /v1/deployments/job/runs",
            json!({"stdin": {"digest": secret}}).to_string(),
        )
        .refused(422, "uploaded");
}

#[test]
fn a_token_is_stored_hashed_and_can_be_revoked() {
    let agent = Agent::start("");
    let token = agent.issue("viewer --view");
    agent.cli("token issue viewer --deploy").ended(125, &["already"]);
    agent.cli("token issue admin --deploy").ended(125, &["cannot be named"]);
    agent.send("POST /v1/tokens", json!({"name": "x", "role": "admin"})).refused(400, "admin");
    assert_eq!(agent.cli("token list").clean().stdout, "NAME    ROLE  DEPLOYMENTS\nviewer  view\n");

    let stored = ["state/offhost.db", "state/offhost.db-wal", "agent.log"]
        .map(|name| fs::read(agent.machine.path(name)).unwrap());
    let stored = String::from_utf8_lossy(&stored.concat()).into_owned();
    assert!(
        stored.contains(&super::digest(token.as_bytes()))
            && !stored.contains(&token)
            && !stored.contains(ADMIN)
    );
    agent.cli_as(&token, "runs").clean();
    agent.cli("token revoke viewer").clean();
    agent.cli_as(&token, "runs").ended(125, &["revoked"]);
}

#[test]
fn with_a_certificate_it_speaks_only_tls() {
    let machine = Machine::cpu();
    let make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout key.pem -out cert.pem \
                -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    machine.finish(machine.command("openssl").args(make.split_whitespace())).ended(0, &[]);
    machine
        .finish(&mut serve_command(&machine, "--tls-certificate cert.pem --tls-key cert.pem"))
        .ended(125, &["private key"]);

    let agent = Agent::on(machine, "--tls-certificate cert.pem --tls-key key.pem");
    assert_eq!(agent.cli("runs --json --ca-file cert.pem").clean().json(), json!([]));
    agent.cli("runs").ended(125, &["certificate"]);
    agent
        .cli(&format!("runs --url {}", agent.url.replace("https", "http")))
        .ended(125, &["cannot reach"]);
}

#[test]
fn a_viewer_and_a_link_see_no_values_of_an_environment() {
    let agent = Agent::start("");
    agent.deploy("job", "trouble", "environment.PASSWORD = 'made-up'").clean();
    let pass = agent.send("POST /v1/passes", json!({})).ok()["secret"].take();
    for token in [&agent.issue("viewer --view"), pass.as_str().unwrap(), ADMIN] {
        let text = agent.send_as(token, "GET /v1/deployments/job/revisions", ()).text();
        assert!(
            text.contains("PASSWORD") && text.contains("made-up") == (token == ADMIN),
            "{text}"
        );
    }
}

#[test]
fn revoking_a_token_ends_its_work_for_good() {
    const FLAGS: &str = "--max-runs 4";
    let mut agent = Agent::start(FLAGS);
    let token = agent.issue("tenant --deploy");
    agent.deploy_as(&token, "service", "trouble", SERVICE).clean();
    agent.deploy_as(&token, "job", "trouble", "").clean();
    (0..6).for_each(|_| drop(agent.cli_as(&token, "invoke job -d -- sleep").clean()));
    assert_eq!(agent.run(7)["status"], "queued");

    agent.cli("token revoke tenant").clean();
    (1..=7).for_each(|id| assert_eq!(agent.ended(id)["status"], "cancelled"));
    agent.signal(Signal::KILL);
    agent.restart(FLAGS);
    agent.deploy("job", "trouble", "").clean();
    assert_eq!(agent.call("job", "exit 0")["id"], 8);

    agent.issue("tenant --deploy");
    eventually(|| agent.get("/v1/runs/9").json()["status"] == "running");
}

#[test]
fn the_link_that_signs_in_is_not_printed_into_a_log() {
    let mut agent = Agent::start("");
    let mut line = String::new();
    BufReader::new(agent.process.stdout.take().unwrap()).read_line(&mut line).unwrap();
    assert!(line.contains(&agent.url) && !line.contains("pass"), "{line}");
}

#[test]
fn no_token_crosses_a_network_in_plain_http_unasked() {
    let machine = Machine::cpu();
    let guest = guest("saxpy");
    // Each runs in an empty network namespace, where nothing can be reached.
    for (line, words_if_allowed) in [
        ("serve --state state --listen 0.0.0.0:0".into(), "listening"),
        (format!("run {} --dashboard=0.0.0.0:0", guest.display()), "dashboard at"),
        ("runs --url http://192.0.2.1".into(), "cannot reach"),
    ] {
        let mut command = machine.command("unshare");
        command.args(["--map-root-user", "--net"]).arg(built("release/offhost"));
        command.args(line.split_whitespace()).env("OFFHOST_TOKEN", ADMIN);
        let first_words = |flag: Option<&str>| {
            let mut child = command.args(flag).spawn().unwrap();
            let mut words = String::new();
            BufReader::new(child.stderr.as_mut().unwrap()).read_line(&mut words).unwrap();
            child.kill().and_then(|()| child.wait()).unwrap();
            words
        };
        let [refused, allowed] = [None, Some("--allow-plain-http")].map(first_words);
        assert!(
            refused.contains("unprotected") && refused.contains("--allow-plain-http"),
            "{refused}"
        );
        assert!(allowed.contains(words_if_allowed), "{allowed}");
    }
}

#[test]
fn the_client_sends_no_token_to_a_local_listener_that_only_relays_to_the_agent() {
    let agent = Agent::start("");
    let impostor = TcpListener::bind("127.0.0.1:0").unwrap();
    let line = format!("runs --url {}", impostor.local_addr().unwrap());
    let client = agent.command(ADMIN, &line).spawn().unwrap();

    let (mut stream, _) = impostor.accept().unwrap();
    let lines = BufReader::new(&stream).lines().map(Result::unwrap);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    assert!(!head.concat().contains(ADMIN), "{head:?}");
    let proof = agent.try_send(head[0].trim_end_matches(" HTTP/1.1"), &[], ()).unwrap().ok();
    let proof = proof.to_string();
    write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{proof}", proof.len()).unwrap();
    agent.machine.collect(client).ended(125, &["the token was not sent"]);
}
