//! An agent on which a test makes trouble beside a good run.

use std::fs;
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use super::Agent;
use crate::harness::eventually;

pub const LIMITS: &str =
    "[limits]\nmemory = '64MiB'\ndevice_memory = '64MiB'\nlog = '1MiB'\noutput = '1MiB'";

/// An agent on which `bad` has a minute, and `endless` is soon stopped.
pub struct Arena(pub Agent);

impl Arena {
    pub fn new() -> Self {
        // With nothing kept warm, any process that is left over shows.
        let agent = Agent::start("--allow-dir shared --warm 0");
        agent.deploy("good", "trouble", "folders = ['SHARED::/shared']").clean();
        agent.deploy("bad", "trouble", &format!("{LIMITS}\ntimeout = '60s'")).clean();
        agent.deploy("endless", "trouble", &format!("{LIMITS}\ntimeout = '500ms'")).clean();
        Self(agent)
    }

    /// The good run holds a mapping throughout, and its launches start with the trouble.
    pub fn beside_a_good_run<T>(&self, trouble: impl FnOnce(&Agent) -> T) -> T {
        let Self(agent) = self;
        let _ = fs::remove_file(agent.machine.path("shared/go"));
        let good = agent.detach("good", "count-after /shared/go 100000");
        agent.await_start(good);
        agent.machine.write("shared/go", "");
        let outcome = trouble(agent);
        assert_eq!(agent.ended(good)["stdout"], "started\n100000\n");
        eventually(|| agent.children("").is_empty());
        outcome
    }

    #[track_caller]
    pub fn expect(&self, deployment: &str, arguments: &str, status: &str, words: &str) -> Value {
        let run = self.beside_a_good_run(|agent| agent.call(deployment, arguments));
        let text = run.to_string();
        assert!(run["status"] == status && text.contains(words), "{arguments}: {text:.3000}");
        run
    }
}

/// A process that must be left alone, and is killed when this is dropped.
pub struct Canary(Child);

impl Canary {
    pub fn start() -> Self {
        Self(Command::new("cat").stdin(Stdio::piped()).spawn().unwrap())
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }

    pub fn is_alive(&mut self) -> bool {
        self.0.try_wait().unwrap().is_none()
    }
}

impl Drop for Canary {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
