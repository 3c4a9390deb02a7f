//! Runs `offhost serve`, and talks to it through its own client and by plain HTTP.

use std::fs;
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use ureq::AsSendBody;
use ureq::http::{HeaderMap, Request};

use super::children::{ChildProcess, children_of};
use super::{Machine, Ran, eventually, guest};

pub const ADMIN: &str = "the-admin-token";

/// An agent on a port of its own, which is killed when this is dropped.
pub struct Agent {
    pub machine: Machine,
    pub url: String,
    pub process: Child,
    http: ureq::Agent,
}

pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub bytes: Vec<u8>,
}

impl Answer {
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.bytes).unwrap_or_else(|_| panic!("{}", self.text()))
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }

    #[track_caller]
    pub fn ok(&self) -> Value {
        assert!(self.status < 300, "{} {}", self.status, self.text());
        self.json()
    }

    /// It must be an error in the one shape, with these words in its message.
    #[track_caller]
    pub fn refused(&self, status: u16, words: &str) -> Value {
        let error = self.json()["error"].take();
        let says = error["message"].as_str().is_some_and(|message| message.contains(words));
        assert!(
            self.status == status && says && error["code"].is_string(),
            "{} {}",
            self.status,
            self.text()
        );
        error
    }
}

pub fn digest(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

pub fn serve_command(machine: &Machine, flags: &str) -> Command {
    let mut command =
        machine.offhost(&["serve", "--listen", "127.0.0.1:0", "--state", "state", "--log-json"]);
    // A reservation is only a number, so the tests need not depend on the machine's memory.
    command.args((!flags.contains("--memory")).then_some("--memory=256GiB"));
    command.args(flags.split_whitespace()).env("OFFHOST_TOKEN", ADMIN);
    command
}

/// The same, started by `wrapper`, which must end by executing its remaining arguments.
pub fn serve_command_under(wrapper: &[&str], machine: &Machine, flags: &str) -> Command {
    let (serve, mut command) = (serve_command(machine, flags), machine.command(wrapper[0]));
    command.args(&wrapper[1..]).arg(serve.get_program()).args(serve.get_args());
    command.env("OFFHOST_TOKEN", ADMIN);
    command
}

fn launch(machine: &Machine, command: &mut Command) -> (Child, String) {
    let log = machine.path("agent.log");
    let mut process = command.stderr(fs::File::create(&log).unwrap()).spawn().unwrap();
    let mut url = None;
    eventually(|| {
        let text = fs::read_to_string(&log).unwrap();
        assert!(process.try_wait().unwrap().is_none(), "{text}");
        let mut entries = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        url = entries.find_map(|entry| entry["url"].as_str().map(str::to_owned));
        url.is_some()
    });
    (process, url.unwrap())
}

impl Agent {
    pub fn start(flags: &str) -> Self {
        Self::on(Machine::cpu(), flags)
    }

    /// The machine has a folder `shared`, for `--allow-dir`.
    pub fn on(machine: Machine, flags: &str) -> Self {
        fs::create_dir_all(machine.path("shared")).unwrap();
        let command = serve_command(&machine, flags);
        Self::with_command(machine, command)
    }

    pub fn with_command(machine: Machine, mut command: Command) -> Self {
        let (process, url) = launch(&machine, &mut command);
        let http =
            ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
        Self { machine, url, process, http }
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    /// Waits for its end, starts another on the same state, and gives the first one's exit status.
    pub fn restart(&mut self, flags: &str) -> Option<i32> {
        self.restart_with(serve_command(&self.machine, flags))
    }

    pub fn restart_with(&mut self, mut command: Command) -> Option<i32> {
        let status = self.process.wait().unwrap();
        self.check_log();
        (self.process, self.url) = launch(&self.machine, &mut command);
        status.code()
    }

    fn check_log(&self) {
        let log = fs::read_to_string(self.machine.path("agent.log")).unwrap();
        assert!(!log.contains("panicked") || std::thread::panicking(), "{log}");
    }

    pub fn command(&self, token: &str, line: &str) -> Command {
        let mut command = self.machine.offhost(&line.split_whitespace().collect::<Vec<_>>());
        command.env("OFFHOST_URL", &self.url).env("OFFHOST_TOKEN", token);
        command
    }

    pub fn cli_as(&self, token: &str, line: &str) -> Ran {
        self.machine.finish(&mut self.command(token, line))
    }

    pub fn cli(&self, line: &str) -> Ran {
        self.cli_as(ADMIN, line)
    }

    /// Deploys a guest under a name, with more lines of manifest from line 3 on.
    pub fn deploy_as(&self, token: &str, name: &str, module: &str, rest: &str) -> Ran {
        let rest = rest.replace("SHARED", self.machine.path("shared").to_str().unwrap());
        self.machine
            .write("m.toml", format!("name = {name:?}\nmodule = {:?}\n{rest}", guest(module)));
        self.cli_as(token, "deploy m.toml")
    }

    pub fn deploy(&self, name: &str, module: &str, rest: &str) -> Ran {
        self.deploy_as(ADMIN, name, module, rest)
    }

    pub fn issue(&self, line: &str) -> String {
        self.cli(&format!("token issue {line}")).clean().stdout.trim().to_owned()
    }

    /// Starts a run without waiting, and gives its number.
    pub fn detach(&self, name: &str, arguments: &str) -> u64 {
        self.cli(&format!("invoke {name} --detach -- {arguments}"))
            .clean()
            .stdout
            .trim()
            .parse()
            .unwrap()
    }

    pub fn try_send(
        &self,
        route: &str,
        headers: &[(&str, &str)],
        body: impl AsSendBody,
    ) -> Result<Answer, ureq::Error> {
        let (method, path) = route.split_once(' ').unwrap();
        let request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request =
            headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let (parts, body) = self.http.run(request.body(body).unwrap())?.into_parts();
        let bytes = body.into_with_config().limit(1 << 30).read_to_vec()?;
        Ok(Answer { status: parts.status.as_u16(), headers: parts.headers, bytes })
    }

    /// `route` is a method and a path.
    pub fn send_as(&self, token: &str, route: &str, body: impl AsSendBody) -> Answer {
        self.try_send(route, &[("Authorization", &format!("Bearer {token}"))], body).unwrap()
    }

    pub fn send(&self, route: &str, body: Value) -> Answer {
        self.send_as(ADMIN, route, body.to_string())
    }

    pub fn get(&self, path: &str) -> Answer {
        self.send_as(ADMIN, &format!("GET {path}"), ())
    }

    pub fn upload(&self, bytes: &[u8]) -> String {
        self.send_as(ADMIN, &format!("PUT /v1/blobs/{}", digest(bytes)), bytes).ok();
        digest(bytes)
    }

    /// Invokes by HTTP, and waits.
    pub fn call(&self, name: &str, arguments: &str) -> Value {
        let arguments: Vec<_> = arguments.split_whitespace().collect();
        self.send(
            &format!("POST /v1/deployments/{name}/runs?wait=true"),
            json!({"arguments": arguments}),
        )
        .ok()
    }

    pub fn run(&self, id: u64) -> Value {
        self.get(&format!("/v1/runs/{id}")).ok()
    }

    pub fn ended(&self, id: u64) -> Value {
        self.get(&format!("/v1/runs/{id}?wait=true")).ok()
    }

    pub fn await_status(&self, id: u64, status: &str) {
        eventually(|| self.run(id)["status"] == status);
    }

    /// Waits until the guest `trouble` says that it has started.
    pub fn await_start(&self, id: u64) {
        eventually(|| {
            self.get(&format!("/v1/runs/{id}/log?stream=stdout")).text().starts_with("started")
        });
    }

    /// A number from one of its files in /proc, such as `RssAnon` from `status`.
    pub fn figure(&self, file: &str, name: &str) -> u64 {
        let text = fs::read_to_string(format!("/proc/{}/{file}", self.process.id())).unwrap();
        let line = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        line.unwrap().trim_end_matches("kB").trim().parse().unwrap()
    }

    /// Kills it, and changes its database. `restart` must follow.
    pub fn kill_and_edit(&mut self, sql: &str) {
        self.signal(Signal::KILL);
        self.process.wait().unwrap();
        self.machine
            .finish(self.machine.command("sqlite3").args(["state/offhost.db", sql]))
            .clean();
    }

    pub fn children(&self, role: &str) -> Vec<ChildProcess> {
        children_of(self.process.id(), role)
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
        self.check_log();
    }
}
