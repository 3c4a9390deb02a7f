//! The agent's side of a channel, whose process writes whatever it likes.
//!
//! A real process is started and then stopped, and the fuzzer writes to the shared memory in its place.

use std::fs::{self, File};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex};

use offhost_core::{Device, Dispatch, Result, Until, Work};
use offhost_device::{CopyTiming, JailPolicy, Remote, Settings, Standby};
use offhost_image::Format;
use rustix::process::{Pid, Signal, kill_process};

use crate::Dice;

// As in `agent/device/src/channel.rs`.
const MAILBOX: u64 = 256;
const REPLY: u64 = 4 << 10;
const WORDS: [u64; 9] = [0, 128, MAILBOX, 384, 512, REPLY, 64 << 10, 128 << 10, 384 << 10];

struct Impostor {
    script: Vec<u8>,
    memory: File,
    channel: u64,
    completed: u64,
}

impl Impostor {
    fn roll<T>(&mut self, choose: impl FnOnce(&mut Dice<'_>) -> T) -> T {
        let mut dice = Dice(&self.script);
        let (choice, left) = (choose(&mut dice), dice.0.len());
        self.script.drain(..self.script.len() - left);
        choice
    }

    fn write(&self, offset: u64, bytes: &[u8]) {
        self.memory.write_all_at(bytes, self.channel + offset).unwrap();
    }

    /// Leaves a reply and claims progress, and perhaps spoils a word. Says whether it can go on.
    fn act(&mut self) -> bool {
        let reply: Vec<_> = self.roll(|dice| (0..dice.byte() % 24).map(|_| dice.byte()).collect());
        self.write(REPLY, &[&(reply.len() as u64).to_le_bytes()[..], &reply].concat());
        self.completed += self.roll(|dice| dice.pick(&[1, 1, 1, 2, 3, 0]));
        self.write(MAILBOX, &(self.completed << 8).to_le_bytes());
        if let (200.., offset, value) =
            self.roll(|dice| (dice.byte(), dice.pick(&WORDS), dice.number()))
        {
            self.write(offset, &value.to_le_bytes());
        }
        !self.script.is_empty()
    }
}

fn channel_address() -> u64 {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let line = maps.lines().find(|line| line.contains("offhost-channel")).unwrap();
    u64::from_str_radix(line.split('-').next().unwrap(), 16).unwrap()
}

fn stop_own_children() {
    for task in fs::read_dir("/proc/self/task").unwrap().flatten() {
        let children = fs::read_to_string(task.path().join("children")).unwrap_or_default();
        for child in children.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?)) {
            let _ = kill_process(child, Signal::STOP);
        }
    }
}

/// Every call must return, with an answer or an error.
pub fn play(bytes: &[u8]) {
    let standby =
        Standby::start("cpu".parse().unwrap(), JailPolicy::Required, Arc::new(|| true)).unwrap();
    stop_own_children();
    let memory = File::options().read(true).write(true).open("/proc/self/mem").unwrap();
    let impostor =
        Impostor { script: bytes.to_vec(), memory, channel: channel_address(), completed: 1 };
    let mut word = [0; 8];
    impostor.memory.read_exact_at(&mut word, impostor.channel + MAILBOX).unwrap();
    assert_eq!(
        u64::from_le_bytes(word),
        impostor.completed << 8,
        "the channel's layout has changed"
    );
    let impostor = Arc::new(Mutex::new(impostor));
    let (watched, output) = (Arc::clone(&impostor), std::io::stderr());
    let settings = Settings {
        memory_bytes: 1 << 16,
        budget: offhost_core::Budget::unlimited(),
        cores: 1,
        time_kernels: true,
        time_copies: CopyTiming::Off,
        output: [output.as_fd(); 2],
        watch: Arc::new(move || watched.lock().unwrap().act()),
    };
    let Ok(mut remote) = standby.open(settings) else { return };
    let mut has_kernel = false;
    while remote.loss().is_none() && !impostor.lock().unwrap().script.is_empty() {
        let choices =
            impostor.lock().unwrap().roll(|dice| (dice.byte(), dice.number(), dice.number()));
        let _ = call(&mut remote, choices, &mut has_kernel);
    }
    remote.close();
}

fn call(
    remote: &mut Remote,
    (choice, offset, length): (u8, u64, u64),
    has_kernel: &mut bool,
) -> Result<()> {
    let mut bytes = vec![0; length as usize % 4096];
    // The core passes on only addresses that do not wrap.
    let address = remote.reserve(0).unwrap_or(0).wrapping_add(offset) % (1 << 63);
    let dispatch =
        Dispatch { kernel: 0, grid: [1; 3], block: [1; 3], shared_bytes: 0, arguments: &bytes };
    match choice % 12 {
        0 => remote.load(0, Format::Elf, b"image"),
        1 => remote.unload(0).map(|()| *has_kernel = false),
        2 => remote.global(0, "g").map(drop),
        3..6 if *has_kernel => remote.post(0, Work::Launch(dispatch)),
        3..6 => remote.kernel(0, 0, "k", None).map(|_| *has_kernel = true),
        6 => remote.upload(0, address, &bytes).map(drop),
        7 => remote.download(0, address, &mut bytes).map(drop),
        8 => remote.post(1, Work::Record(0)),
        9 => remote.reached(0).map(drop),
        10 => remote.elapsed(0, 0).map(drop),
        _ => remote.wait(Until::Idle),
    }
}
