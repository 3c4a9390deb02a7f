//! Builds Rust guests against the bindings that `offhost-build` generates.

use crate::harness::{Machine, Ran, use_wasm_sysroot};

/// Each is a statement, and what the compiler must say about it.
const MISTAKES: [(&str, &str); 8] = [
    ("k.scale(grid, 1, 2_i32, &floats)", "expected `f32`, found `i32`"),
    ("k.scale(grid, 1_usize, 2.0, &floats)", "expected `u32`, found `usize`"),
    ("k.scale(grid, 1, &floats)", "takes 4 arguments but 3 arguments were supplied"),
    ("k.nothing(grid, 1)", "takes 1 argument but 2 arguments were supplied"),
    ("k.scale(grid, 1, 2.0, to(\"x\", &[1_i32]))", "the kernel takes a pointer to `f32` here"),
    ("k.scale(grid, 1, 2.0, &vec![1.0_f32])", "the kernel takes a pointer to `f32` here"),
    ("k.numbers(grid, 0, 0, 0, 0, to(\"t\", b\"a\"), &floats)", "takes a pointer to `f64` here"),
    ("k.load_(grid, 0, 0, 0_u64)", "the kernel takes a pointer here, but this is `u64`"),
];

/// A project from `offhost new`, with the kernels of `kernels.c`.
struct Project(Machine);

impl Project {
    fn new() -> Self {
        let machine = Machine::cpu();
        machine.ask("new project").clean();
        machine.write("project/src/kernels.c", include_str!("kernels.c"));
        Self(machine)
    }

    fn cargo(&self, line: &str, c_compiler: &str) -> Ran {
        let mut cargo = self.0.command("cargo");
        cargo.args(line.split(' ')).current_dir(self.0.path("project"));
        use_wasm_sysroot(cargo.env("OFFHOST_CC", c_compiler).env_remove("CARGO_TARGET_DIR"));
        self.0.finish(&mut cargo)
    }

    fn write_main(&self, statement: &str) {
        let main = format!(
            "use offhost_guest::*;
            mod kernels {{ offhost_guest::include_bindings!(\"kernels\"); }}
            fn main() -> Result<()> {{
                let (device, grid) = (Device::open(0)?, Grid::SINGLE);
                let (k, floats) = (kernels::Kernels::load(&device)?, device.allocate::<f32>(1)?);
                {statement}
            }}"
        );
        self.0.write("project/src/main.rs", main);
    }
}

#[test]
fn arguments_of_every_kind_arrive() {
    let project = Project::new();
    project.0.write("project/src/main.rs", include_str!("guest.rs"));
    for (c_compiler, device) in [("cc", "cpu"), ("cc", "sim"), ("clang-22", "cpu")] {
        let line = format!("run --quiet -- --no-findings --device {device}");
        let ran = project.cargo(&line, c_compiler).clean();
        assert_eq!(ran.stdout, format!("passed on {device}\n"));
    }
}

#[test]
fn a_wrong_argument_does_not_compile() {
    let project = Project::new();
    project.write_main("k.scale(grid, 1, 2.0, &floats)");
    project.cargo("check --quiet", "cc").clean();
    for (statement, message) in MISTAKES {
        project.write_main(statement);
        project.cargo("check --quiet", "cc").ended(101, &[message]);
    }
}
