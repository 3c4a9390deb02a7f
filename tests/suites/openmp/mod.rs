//! OpenMP programs, built with `offhost cc`.

mod driver;
mod executables;
mod process;
mod programs;

use std::path::Path;
use std::process::Command;

use crate::harness::{Machine, Ran};

impl Machine {
    /// `offhost`, with arguments that have no spaces in them.
    fn typed(&self, line: &str) -> Command {
        self.offhost(&line.split_whitespace().collect::<Vec<_>>())
    }

    fn ask(&self, line: &str) -> Ran {
        self.finish(&mut self.typed(line))
    }

    /// A machine with a program of this folder, built as `a.out`.
    fn with_program(name: &str) -> Self {
        let machine = Self::cpu();
        for file in [name, "check.h"] {
            let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("openmp").join(file);
            std::fs::copy(source, machine.path(file)).unwrap();
        }
        let driver = if name.ends_with(".c") { "cc" } else { "c++" };
        machine.ask(&format!("{driver} -O2 -fopenmp-version=52 {name}")).clean();
        machine
    }
}
