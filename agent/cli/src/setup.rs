//! `offhost setup`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use offhost_openmp::setup::{self, Purpose};

use crate::{console, places};

#[derive(Args)]
pub struct Setup {
    /// What programs will be built for [default: all]
    #[arg(value_name = "TARGET")]
    targets: Vec<Target>,
    /// Install there. offhost finds only the usual folder, and `tools` beside its own
    #[arg(long, value_name = "DIR")]
    folder: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Target {
    /// The CPU device
    Cpu,
    /// Also NVIDIA's GPUs and the simulator
    Nvidia,
    /// Also AMD's GPUs
    Amd,
}

impl Setup {
    pub fn execute(self) -> anyhow::Result<()> {
        let mut folders = places::for_openmp();
        folders.data = self.folder.map(std::path::absolute).transpose()?.or(folders.data);
        let targets =
            if self.targets.is_empty() { Target::value_variants() } else { &self.targets };
        let purpose = |target: &Target| match target {
            Target::Cpu => Purpose::Cpu,
            Target::Nvidia => Purpose::Nvidia,
            Target::Amd => Purpose::Amd,
        };
        setup::install(&Vec::from_iter(targets.iter().map(purpose)), &folders, |step| {
            console::say(step)
        })?;
        console::say("all is ready; try `offhost new hello --openmp`");
        Ok(())
    }
}
