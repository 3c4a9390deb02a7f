//! The projects that `offhost new` creates: their bindings, their C build, and their upgrades.

mod bindings;
mod upgrades;

use crate::harness::Machine;

#[test]
fn a_c_project_builds_for_every_device() {
    let machine = Machine::cpu();
    machine.ask("new hello --c").clean();
    let make = || machine.finish(machine.command("make").args(["-s", "-C", "hello"]));
    make().clean();
    for device in ["cpu", "sim"] {
        let ran = machine.ask(&format!("run --device {device} hello/hello.wasm")).clean();
        assert_eq!(ran.stdout, "sum 100000000\n");
    }
    machine.write("hello/kernels.c", "#include <offhost_kernel.h>\nOH_KERNEL(k) { oops; }\n");
    make().ended(2, &["kernels.c:2", "oops"]);
}
