//! Runs `offhost` in a scratch folder of its own.

pub mod agent;
pub mod children;
pub mod loads;
pub mod nats;
pub mod pool;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

/// A file that `make test` has built.
pub fn built(path: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target").join(path);
    assert!(path.exists(), "{} is missing; run `make test`", path.display());
    path
}

pub fn guest(name: &str) -> PathBuf {
    let is_example =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples").join(name).exists();
    built(&format!("{}/{name}.wasm", if is_example { "guests" } else { "test-guests" }))
}

/// Points cargo at the standard library that `tools/setup` builds if rustup cannot download it.
pub fn use_wasm_sysroot(command: &mut Command) {
    let tools = fs::read_dir(built("tools")).unwrap().map(|entry| entry.unwrap().path());
    for sysroot in tools.filter(|path| path.to_string_lossy().contains("/sysroot-")) {
        let flags = format!("--sysroot={}", sysroot.display());
        command.env("CARGO_TARGET_WASM32_WASIP1_RUSTFLAGS", flags);
    }
}

/// A machine as a test sees it: a folder, and a device that runs are granted.
pub struct Machine {
    folder: TempDir,
    /// It lies apart, since no folder that holds offhost's state can be granted.
    pub state_home: TempDir,
    device: &'static str,
}

impl Machine {
    pub fn cpu() -> Self {
        let [folder, state_home] = [(); 2].map(|()| TempDir::new().unwrap());
        Self { folder, state_home, device: "cpu" }
    }

    pub fn sim() -> Self {
        Self { device: "sim", ..Self::cpu() }
    }

    /// With the stand-in driver, whose settings these lines are.
    pub fn cuda(settings: &str) -> Self {
        // The benchmark's peer loads through cudarc, which tries the unversioned name first.
        let names = ["libcuda.so", "libcuda.so.1"];
        Self::gpu("cuda:0", &names, settings)
    }

    /// With the stand-in for AMD's runtime, whose settings these lines are.
    pub fn hsa(settings: &str) -> Self {
        Self::gpu(
            "hsa:0",
            &["libhsa-runtime64.so.1"],
            &format!("fault write_wildly 43\n{settings}"),
        )
    }

    /// The stand-in goes by each of `names`, and knows the kernels of every guest.
    fn gpu(device: &'static str, names: &[&str], settings: &str) -> Self {
        let machine = Self { device, ..Self::cpu() };
        let family = machine.family();
        fs::create_dir(machine.path("driver")).unwrap();
        machine.write(&format!("driver/lib{family}.conf"), settings);
        for name in names {
            let library = built(&format!("debug/lib{family}_stand_in.so"));
            std::os::unix::fs::symlink(library, machine.path("driver").join(name)).unwrap();
        }
        let guests = ["guests", "test-guests"].map(|folder| fs::read_dir(built(folder)).unwrap());
        for entry in guests.into_iter().flatten() {
            let guest = fs::read(entry.unwrap().path()).unwrap();
            offhost_image::find_containers(&guest).iter().for_each(|found| machine.teach(found));
        }
        machine
    }

    /// One machine for each back end.
    pub fn each() -> [Self; 4] {
        [Self::cpu(), Self::sim(), Self::cuda(""), Self::hsa("")]
    }

    /// The simulator, and the stand-in for NVIDIA's driver.
    pub fn nvidia() -> [Self; 2] {
        [Self::sim(), Self::cuda("")]
    }

    /// Lets a stand-in load the images of a container. For a cubin it needs PTX there, and for a code
    /// object a CPU build as the first member.
    pub fn teach(&self, container: &[u8]) {
        if self.device.contains(':') {
            let path = self.path(&format!("driver/lib{}.images", self.family()));
            let mut images = fs::File::options().create(true).append(true).open(path).unwrap();
            // Containers that touch would be taken for one.
            images.write_all(&[container, b"apart"].concat()).unwrap();
        }
    }

    fn family(&self) -> &'static str {
        self.device.trim_end_matches(":0")
    }

    pub fn device(&self) -> &str {
        self.device
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .current_dir(&self.folder)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        // The tests share a cache, so that each guest is compiled about once.
        command.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR")).env("LD_LIBRARY_PATH", "driver");
        command
            .env("XDG_STATE_HOME", self.state_home.path())
            .env_remove("OFFHOST_DEVICE")
            .env_remove("OFFHOST_TOKEN")
            .env_remove("OFFHOST_TOKEN_FILE");
        command
    }

    pub fn offhost(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(built("release/offhost"));
        command.args(arguments);
        command
    }

    /// `offhost`, with arguments that have no spaces in them.
    pub fn typed(&self, line: &str) -> Command {
        self.offhost(&line.split_whitespace().collect::<Vec<_>>())
    }

    pub fn ask(&self, line: &str) -> Ran {
        self.finish(&mut self.typed(line))
    }

    /// Runs the `a.out` of another machine on this one's device.
    pub fn run_program_of(&self, builder: &Machine, arguments: &str) -> Ran {
        let (program, device) = (builder.path("a.out").display().to_string(), self.device());
        self.ask(&format!("run --no-findings --device {device} {program} -- {arguments}"))
    }

    /// `offhost run` with a report. `rest` is flags, then perhaps `--` and the guest's arguments.
    pub fn prepare(&self, name: &str, rest: &str) -> Command {
        let mut command =
            self.offhost(&["run", "--report", "report.json", "--device", self.device]);
        // These test the table's corners, and so make mistakes freely.
        command.args(
            ["cases", "misuse", "conformance", "regions", "cudart"]
                .contains(&name)
                .then_some("--no-findings"),
        );
        command.arg(guest(name)).args(rest.split_whitespace());
        command
    }

    pub fn run(&self, name: &str, rest: &str) -> Ran {
        self.finish(&mut self.prepare(name, rest))
    }

    pub fn finish(&self, command: &mut Command) -> Ran {
        self.collect(command.spawn().unwrap())
    }

    pub fn collect(&self, child: Child) -> Ran {
        let Output { status, stdout, stderr } = child.wait_with_output().unwrap();
        let report = fs::read(self.path("report.json")).unwrap_or_default();
        let _ = fs::remove_file(self.path("report.json"));
        let [stdout, stderr] =
            [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        assert!(!stderr.contains("panicked at agent/"), "{stderr}");
        Ran {
            status: status.code(),
            stdout,
            stderr,
            report: serde_json::from_slice(&report).unwrap_or_default(),
        }
    }
}

/// Starts a run of the guest `trouble`, and waits until that says it has started.
pub fn start(command: &mut Command) -> Child {
    let mut child = command.spawn().unwrap();
    let mut line = String::new();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert_eq!(line, "started\n");
    child
}

/// Fails the test where a condition never comes true. It says nothing of speed.
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never came true");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[derive(Debug)]
pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub report: Value,
}

impl Ran {
    /// It must have succeeded, with nothing on stderr.
    #[track_caller]
    pub fn clean(self) -> Self {
        assert!(
            self.status == Some(0) && self.stderr.is_empty(),
            "{:?}\n{}{}",
            self.status,
            self.stdout,
            self.stderr
        );
        self
    }

    /// It must have ended with this status, and with each of the words on stderr.
    #[track_caller]
    pub fn ended(self, status: i32, words: &[&str]) -> Self {
        let says_all = words.iter().all(|word| self.stderr.contains(word));
        assert!(self.status == Some(status) && says_all, "{:?}\n{}", self.status, self.stderr);
        self
    }

    pub fn counter(&self, name: &str) -> u64 {
        self.report["counters"][name].as_u64().unwrap()
    }

    /// The number on the line of stdout that starts with `name`.
    pub fn value(&self, name: &str) -> f64 {
        self.stdout
            .lines()
            .find_map(|line| line.strip_prefix(name))
            .unwrap()
            .trim()
            .parse()
            .unwrap()
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}
