//! What is refused at load, and the limits.

use offhost_simulator::{Memory, Program};

use crate::rig::{HEADER, Kernel, kernel};

#[track_caller]
fn expect(kernel: Kernel<'_>, line: u32, reason: &str) {
    let refusal = kernel.load(&Memory::default()).err().expect(reason);
    assert!(refusal.line == line && refusal.reason.contains(reason), "{refusal}");
}

#[test]
fn refuses_what_it_does_not_know_by_name_and_line() {
    for (body, reason) in [
        ("frobnicate.u32 %r0;", "the instruction `frobnicate.u32` is not supported"),
        ("add.odd.u32 %r0, 1, 2;", "`.odd` is not supported in `add.odd.u32`"),
        ("ld.L2::odd.u32 %r0, [%own];", "`.L2::odd` is not supported"),
        ("add.u32 %r0, 1;", "`add.u32` cannot take these operands"),
        ("add.u32 %r0, 1, 2, 3;", "cannot take these operands"),
        ("add.u32 1, 1, 2;", "cannot take these operands"),
        ("mov.u32 %r64, 1;", "`%r64` is not defined"),
        ("bra nowhere;", "`nowhere` is not defined"),
        ("ld.v4.b64 {%d0, %d1, %d2, %d3}, [%own];", "is not supported"),
        ("mma.sync.aligned.m8n8k4.row.col.f16.f16.f16.f16;", "is not supported"),
        (".reg .b128 wide;", "a variable cannot be `.b128`"),
        ("tex.1d.v4.f32.s32 {%r0, %r1, %r2, %r3}, [%d0, {%t}];", "is for textures and surfaces"),
        (".global .texref picture;", "is for textures and surfaces"),
        ("barrier.cluster.arrive;", "is for clusters"),
        ("ld.shared::cluster.u32 %r0, [%r1];", "is for clusters"),
        ("mov.u32 %r0, %clusterid.x;", "is for clusters"),
        ("call cudaLaunchDeviceV2;", "is for dynamic parallelism"),
    ] {
        expect(kernel(body), 2, reason);
    }
}

#[test]
fn refuses_other_machines_and_broken_text() {
    for (text, reason) in [
        (".version 8.0 .target sm_90 .address_size 64".into(), "cannot run code for sm_90"),
        (".version 8.0 .target sm_80 .address_size 32".into(), "expected `64`, but found `32`"),
        (String::new(), "expected `.version`, but the text ends"),
        (format!("{HEADER} .entry k() {{ ret;"), "the text ends inside a function"),
        (format!("{HEADER} .entry k() {{}} .entry k() {{}}"), "there are two kernels `k`"),
        (format!("{HEADER} .entry k() .explicitcluster {{}}"), "is for clusters"),
        (format!("{HEADER} .entry k(.param .b8 a[32765]) {{}}"), "limited to 32764 bytes"),
        (" ".repeat((64 << 20) + 1), "at most 64 MiB"),
    ] {
        let refusal = Program::load(text.as_bytes(), &Memory::default(), 0).err().expect(reason);
        assert!(refusal.reason.contains(reason), "{refusal}");
    }
}

#[test]
fn has_limits() {
    let repeated = |count, part: fn(u32) -> String| (0..count).map(part).collect::<String>();
    for (body, reason) in [
        ("{".repeat(65), "braces may be nested 64 deep"),
        (".local .b8 room[131073];".into(), "limited to 131072 bytes"),
        (".shared .b8 room[166913];".into(), "shared arrays, of 166912 bytes"),
        (".global .b64 room[0xffffffffffffffff];".into(), "the device has no room"),
        (".global .b8 a[1048576]; .global .b8 b;".into(), "no room for the 1 bytes of `b`"),
        (".global .b8 a[1] = {1, 2};".into(), "more values than elements"),
        (".local .align 3 .b8 a;".into(), "an alignment is a power of two"),
        (repeated(4096, |n| format!(".shared .b8 s{n};")), "the limit of 4096 shared arrays"),
        (repeated(16384, |n| format!(".reg .b8 r{n};")), "may use 16384 registers"),
    ] {
        expect(kernel(&body), 2, reason);
    }
}

#[test]
fn temporaries_and_unused_registers_do_not_count() {
    let chain: String = (0..17_000).map(|n| format!("add.u32 %v{}, %v{n}, 1;", n + 1)).collect();
    let body = format!(".reg .b32 %v<4000000000>; mov.u32 %v0, %t; {chain} mov.u32 %r0, %v17000;");
    kernel(&body).on(1, 2).gives(|t| t + 17_000);
}

#[test]
fn a_refused_module_keeps_no_memory() {
    let memory = Memory::default();
    let before = memory.allocate(1).unwrap();
    assert!(kernel(".global .b8 a; frobnicate;").load(&memory).is_err());
    // Allocations of one size are evenly spaced, so the variable lay halfway.
    let variable = before.midpoint(memory.allocate(1).unwrap());
    assert_eq!([before, variable].map(|address| memory.free(address)), [true, false]);
}
