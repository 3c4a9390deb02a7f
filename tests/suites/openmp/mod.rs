//! OpenMP programs, built with `offhost cc`.

mod agreement;
mod driver;
mod executables;
mod explaining;
mod gpus;
mod language;
mod process;
mod programs;
mod pthreads;
mod shortcuts;
mod table;
mod threads;
mod unified;

use std::path::Path;
use std::process::Command;

use crate::harness::Machine;

const FLAGS: &str = "-O2 -fopenmp-version=52 -Wno-openmp-mapping";

impl Machine {
    /// A machine with a program of this folder, not yet built.
    fn with_source(name: &str) -> Self {
        let machine = Self::cpu();
        for file in [name, "check.h"] {
            let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("openmp").join(file);
            std::fs::copy(source, machine.path(file)).unwrap();
        }
        machine
    }

    /// A machine with a program of this folder, built as `a.out`.
    fn with_program(name: &str) -> Self {
        let machine = Self::with_source(name);
        machine.build(name, "");
        machine
    }

    fn build(&self, name: &str, more: &str) {
        let driver = if name.ends_with(".c") { "cc" } else { "c++" };
        self.ask(&format!("{driver} {FLAGS} {name} {more}")).clean();
    }

    /// Builds a CMake project with the toolchain file of `cc` or `nvcc`, and runs its tests.
    pub fn build_and_test_with_cmake(&self, driver: &str, project: &str) {
        self.write(
            "offhost.cmake",
            self.ask(&format!("{driver} --cmake-toolchain")).clean().stdout,
        );
        self.write("CMakeLists.txt", format!("cmake_minimum_required(VERSION 3.21)\n{project}"));
        for line in ["-B build --toolchain offhost.cmake", "--build build --target all test"] {
            self.finish(self.command("cmake").args(line.split(' '))).clean();
        }
    }

    /// Builds a program with clang itself, and gives the command that runs it.
    fn native(&self, name: &str, more: &str) -> Command {
        let compiler = if name.ends_with(".c") { "clang-22" } else { "clang++-22" };
        let line =
            format!("{FLAGS} -fopenmp -Wl,-rpath,/usr/lib/llvm-22/lib {name} {more} -lm -o native");
        if !self.path("native").exists() {
            self.finish(self.command(compiler).args(line.split_whitespace())).clean();
        }
        self.command(self.path("native"))
    }
}
