//! Manifests, revisions and their errors.

use std::fs;

use serde_json::json;

use super::{ADMIN, Agent};
use crate::harness::{Machine, built, guest};

#[test]
fn a_deployment_lives_through_redeploy_rollback_and_undeploy() {
    let agent = Agent::start("");
    fs::create_dir(agent.machine.path("my größe")).unwrap();
    agent.machine.write("my größe/offhost.toml", "name = 'demo'\nmodule = 'demo.wasm'");
    let deploy = |module| {
        fs::copy(guest(module), agent.machine.path("my größe/demo.wasm")).unwrap();
        agent.machine.finish(agent.command(ADMIN, "deploy").arg("my größe")).clean().stdout
    };
    assert_eq!(deploy("saxpy"), "demo is now at revision 1\n");
    assert_eq!(deploy("saxpy"), "demo is unchanged at revision 1\n");
    agent.cli("rollback demo").ended(125, &["no revision before"]);
    assert_eq!(deploy("trouble"), "demo is now at revision 2\n");
    agent.cli("invoke demo -- exit 3").ended(3, &[]);

    assert_eq!(agent.cli("rollback demo").clean().stdout, "demo is now at revision 1\n");
    assert_eq!(agent.cli("invoke demo -- 10").clean().stdout, "sum 100 on cpu\n");
    assert!(agent.cli("revisions demo").clean().stdout.contains("\n1 (current)"));
    assert_eq!(deploy("trouble"), "demo is now at revision 3\n");
    assert_eq!(agent.cli("rollback demo --to 2 --json").clean().json()["revision"], 2);
    assert_eq!(agent.cli("deployments --json").clean().json()[0]["revision"], 2);

    let sleeper = agent.detach("demo", "sleep");
    assert_eq!(agent.cli("undeploy demo").clean().stdout, "demo is undeployed\n");
    assert_eq!(agent.run(sleeper)["status"], "cancelled");
    agent.cli("invoke demo").ended(125, &["no deployment `demo`"]);
    assert_eq!(agent.cli("deployments --json").clean().json(), json!([]));
    assert_eq!(agent.cli("runs demo").clean().stdout.lines().count(), 4);
}

#[test]
fn an_error_names_the_file_the_line_and_the_field() {
    let agent = Agent::start("--memory 2GiB --allow-dir shared:ro");
    for (rest, cause) in [
        ("modul = 'x'", "m.toml:3: `modul`: unknown field `modul`"),
        ("\n[limits]\nmemroy = 1", "m.toml:5: `limits.memroy`: unknown field"),
        ("[limits]\nmemory = 'lots'", "m.toml:4: `limits.memory`: expected a size"),
        ("[limits]\nmemory = 512", "m.toml:4: `limits.memory`: the module starts with"),
        (
            "[limits]\nmemory = '3GiB'",
            "m.toml:4: `limits.memory`: 3.0 GiB is more than the agent's --memory",
        ),
        (
            "[limits]\ndevice_memory = '2GiB'",
            "m.toml:4: `limits.device_memory`: 2.0 GiB does not fit",
        ),
        ("limits.timeout = '2days'", "m.toml:3: `limits.timeout`: the agent's --max-timeout"),
        ("limits.cores = 0", "m.toml:3: `limits.cores`"),
        ("kind = 'daemon'", "m.toml:3: `kind`: unknown variant"),
        ("arguments = [1]", "m.toml:3: `arguments[0]`: invalid type"),
        ("arguments = [\"\\u0000\"]", "m.toml:3: `arguments`: it holds a zero byte"),
        ("devices = [\n'cpu',\n'gpu']", "`devices[1]`: gpu names no device"),
        (
            "devices = [\n'cpu',\n'cuda:9']",
            "m.toml:5: `devices[1]`: the agent has no device `cuda:9`",
        ),
        ("files = ['absent']", "m.toml:3: `files[0]`: cannot read"),
        ("files = ['m.toml', './m.toml']", "m.toml:3: `files[1]`: two files"),
        (
            "folders = ['/elsewhere::/x:ro']",
            "m.toml:3: `folders[0]`: \"/elsewhere\" is under no folder",
        ),
        ("folders = ['SHARED::/x']", "add `:ro`"),
        ("folders = ['SHARED::/out:ro']", "is taken"),
        ("name = 'twice'", "m.toml:3: duplicate key"),
        ("kind = job", "m.toml:3: "),
    ] {
        agent.deploy("demo", "saxpy", rest).ended(125, &[cause]);
    }
    agent
        .deploy("../demo", "saxpy", "")
        .ended(125, &["m.toml:1: `name`: \"../demo\" is not a valid name"]);

    let foreign =
        wat::parse_str(r#"(module (import "env" "f" (func)) (func (export "_start")))"#).unwrap();
    agent.machine.write("foreign.wasm", foreign);
    for (module, cause) in [
        ("absent.wasm", "cannot read"),
        ("m.toml", "not a binary WebAssembly"),
        ("foreign.wasm", "env::f"),
    ] {
        agent.machine.write("m.toml", format!("name = 'demo'\nmodule = '{module}'"));
        agent.cli("deploy m.toml").ended(125, &["m.toml:2: `module`: ", cause]);
    }
    agent.machine.write("m.toml", "name = 'demo'");
    agent.cli("deploy m.toml").ended(125, &["m.toml:1: missing field `module`"]);
    assert_eq!(agent.cli("deployments --json").clean().json(), json!([]));
}

#[test]
fn a_manifest_is_the_same_however_it_was_saved() {
    let agent = Agent::start("");
    agent.deploy("demo", "saxpy", "[limits]\nmemory = '1GiB'\ntimeout = '1m'\n").clean();
    let clean = fs::read_to_string(agent.machine.path("m.toml")).unwrap();
    let respelt = clean.replace("'1GiB'", "'1024 mib' # plenty").replace("'1m'", "60");
    for text in [format!("\u{feff}{}", clean.replace('\n', "\r\n")), respelt] {
        agent.machine.write("m.toml", text);
        assert!(agent.cli("deploy m.toml").clean().stdout.contains("unchanged"));
    }

    let folder = agent.machine.path("mes données");
    fs::create_dir(&folder).unwrap();
    fs::copy(guest("saxpy"), folder.join("größe 1.wasm")).unwrap();
    let moved = clean.replace(guest("saxpy").to_str().unwrap(), "größe 1.wasm");
    fs::write(folder.join("offhost.toml"), moved).unwrap();
    let ran = agent.machine.finish(agent.command(ADMIN, "deploy").arg(folder));
    assert!(ran.clean().stdout.contains("unchanged"));
}

#[test]
fn the_script_deploys_every_example() {
    for machine in [Machine::cpu(), Machine::cuda(""), Machine::hsa("")] {
        let agent = Agent::on(machine, "");
        let mut script = agent.machine.command(built("../deploy/examples"));
        script.env("OFFHOST_URL", &agent.url).env("OFFHOST_TOKEN", ADMIN);
        let examples = fs::read_dir(built("../examples")).unwrap().count();
        for outcome in ["is now", "is unchanged"] {
            let printed = agent.machine.finish(&mut script).clean().stdout;
            assert_eq!(printed.matches(outcome).count(), examples, "{printed}");
            // 6 (1 + 1/2 + 1/3).
            assert!(
                printed.ends_with("sum 100000000 on cpu\nthe product starts with 11\n"),
                "{printed}"
            );
        }
        let product = agent.call("matvec", "0 0 1");
        assert_eq!(product["devices"], json!([agent.machine.device()]));
        assert_eq!(
            product["stdout"].as_str().unwrap().lines().last(),
            Some(&*(1.0 / 4098.0_f64).to_string())
        );
        assert_eq!(product["report"]["counters"]["bytes_to_device"], 24);

        agent.cli("invoke heat --output pictures -- plate.png 10").clean();
        assert!(
            fs::read(agent.machine.path("pictures/plate.png")).unwrap().starts_with(b"\x89PNG")
        );
    }
}
