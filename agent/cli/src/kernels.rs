//! `offhost kernels` compiles kernels for a guest that has no build script, such as one in C.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;

use crate::console;

#[derive(Args)]
pub struct Kernels {
    /// A C file that includes <offhost_kernel.h>
    source: PathBuf,
    /// The container to write, for the guest to embed
    output: PathBuf,
    /// Build no GPU images, for kernels that call the C library
    #[arg(long)]
    cpu_only: bool,
    /// Add machine code for this NVIDIA GPU
    #[arg(long, value_name = "sm_NN")]
    cubin: Vec<String>,
    /// Build for this AMD processor instead of the default ones
    #[arg(long, value_name = "gfxNNN")]
    amd: Vec<String>,
    /// Define a macro
    #[arg(short = 'D', value_name = "NAME[=VALUE]")]
    definitions: Vec<String>,
    /// Search this folder for headers
    #[arg(short = 'I', value_name = "DIR")]
    header_folders: Vec<PathBuf>,
}

impl Kernels {
    /// Returns the exit status. As with a compiler, it is 1 if the source does not compile.
    pub fn execute(self) -> Result<u8> {
        let compiled = match self.build().compile() {
            Ok(compiled) => compiled,
            Err(error) => {
                console::say_lines(error);
                return Ok(1);
            }
        };
        compiled.warnings.iter().for_each(console::say_lines);
        std::fs::write(&self.output, compiled.container)
            .with_context(|| format!("cannot write {:?}", self.output))?;
        Ok(0)
    }

    fn build(&self) -> offhost_build::Kernels {
        let mut build = offhost_build::Kernels::new(&self.source);
        for architecture in &self.cubin {
            build = build.cubin(architecture);
        }
        for processor in &self.amd {
            build = build.amd(processor);
        }
        for definition in &self.definitions {
            let (name, value) = definition.split_once('=').unwrap_or((definition, "1"));
            build = build.define(name, value);
        }
        for folder in &self.header_folders {
            build = build.include(folder);
        }
        if self.cpu_only { build.cpu_only() } else { build }
    }
}
