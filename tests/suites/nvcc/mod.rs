//! CUDA programs, built with `offhost nvcc`.

mod driver;
mod grading;
mod runtime;
mod watching;

use crate::harness::Machine;

/// A machine with a program built as `a.out`.
fn built_from(name: &str, source: &str) -> Machine {
    let machine = Machine::sim();
    machine.write(name, source);
    machine.ask(&format!("nvcc {name}")).clean();
    machine
}
