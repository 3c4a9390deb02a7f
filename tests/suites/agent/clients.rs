//! Tools that we did not write use the committed OpenAPI document against a live agent.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{ADMIN, Agent};
use crate::harness::{built, guest};

fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

fn python_tool(agent: &Agent, name: &str) -> Command {
    let mut command = agent.machine.command(built("tools/python/bin").join(name));
    command.env("PATH", built("tools/python/bin")).env("NO_PROXY", "*");
    command
}

#[test]
fn a_generated_python_client_deploys_invokes_and_fetches() {
    let agent = Agent::start("");
    let mut generate = python_tool(&agent, "openapi-python-client");
    generate.args(["generate", "--meta", "none", "--path"]);
    agent.machine.finish(generate.arg(in_checkout("agent/api/openapi.json"))).ended(0, &[]);

    let mut example = python_tool(&agent, "python");
    example.arg(in_checkout("deploy/client.py")).arg(guest("heat")).arg("heat.png");
    example.env("PYTHONPATH", ".").env("OFFHOST_URL", &agent.url).env("OFFHOST_TOKEN", ADMIN);
    assert!(agent.machine.finish(&mut example).clean().stdout.starts_with("steps 500\n"));
    let picture = BufReader::new(File::open(agent.machine.path("heat.png")).unwrap());
    assert_eq!(png::Decoder::new(picture).read_info().unwrap().info().size(), (512, 512));
}

#[test]
fn schemathesis_finds_no_answer_that_contradicts_the_document() {
    let agent = Agent::start("--warm 0");
    // These give the routes something to find: a job with a file, a trace and mappings.
    agent.deploy("heat", "heat", "arguments = ['plate.png', '10']\ntrace = true").clean();
    assert_eq!(agent.call("heat", "")["exit_code"], 0);

    let mut command = python_tool(&agent, "schemathesis");
    command.arg("run").arg(in_checkout("agent/api/openapi.json")).args(["--url", &agent.url]);
    command.args(["--header", &format!("Authorization: Bearer {ADMIN}")]);
    command.args("--seed 1 --max-examples 10 --phases examples,coverage,fuzzing".split(' '));
    // A slow machine must not fail it.
    command.args(["--request-timeout", "120", "--suppress-health-check", "all"]);
    // The stream of the overview never ends.
    command.args(["--exclude-path", "/v1/overview/events", "--no-color"]);
    // A schema cannot say all that makes a request valid, such as that a digest matches its upload.
    command.args(["--exclude-checks", "positive_data_acceptance"]);
    let ran = agent.machine.finish(&mut command);
    assert!(ran.status == Some(0), "{}{}", ran.stdout, ran.stderr);
}
