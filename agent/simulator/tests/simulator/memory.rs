//! Loads, stores, atomics, copies and the heap.

use offhost_simulator::Memory;

use crate::rig::{Kernel, POISON, Random, cases, check, kernel};

pub const HEAP: &str = ".extern .func (.param .b64 address) malloc(.param .b64 bytes);
    .extern .func free(.param .b64 address);";

/// Leaves the address in `%d0`.
pub fn malloc(bytes: u64) -> String {
    format!(
        "{{ .param .b64 a; .param .b64 b; st.param.b64 [a], {bytes}; call (b), malloc, (a); ld.param.b64 %d0, [b]; }}"
    )
}

pub const FREE: &str = "{ .param .b64 a; st.param.b64 [a], %d0; call free, (a); }";

#[test]
fn copies_each_width_with_each_pattern_of_addresses() {
    let random = &mut Random(1);
    let before: Vec<u8> = (0..4096).map(|_| random.next() as u8).collect();
    for (kind, registers, size) in [
        ("u8", "%h0", 1),
        ("b16", "%h0", 2),
        ("f32", "%r0", 4),
        ("b64", "%d0", 8),
        ("v2.s8", "{%h0, %h1}", 2),
        ("v4.s16", "{%h0, %h1, %h2, %h3}", 8),
        ("v4.b32", "{%r0, %r1, %r2, %r3}", 16),
        ("v2.f64", "{%d0, %d1}", 16),
    ] {
        for (first, step) in [(0, 0), (0, 1), (1, 1), (0, 2), (50, -1)] {
            let body = format!(
                "mad.lo.s32 %r9, %t, {step}, {first}; mad.wide.s32 %d9, %r9, {size}, %data;
                 ld.global.{kind} {registers}, [%d9];
                 mad.wide.s32 %d9, %t, {size}, %data; st.{kind} [%d9+2048], {registers};"
            );
            let (mut data, mut expected) = (before.clone(), before.clone());
            kernel(&body).on(1, 40).run_on(&mut data).unwrap();
            for t in 0..40 {
                let from = (first + t as i32 * step) as usize * size;
                expected.copy_within(from..from + size, 2048 + t * size);
            }
            assert!(data == expected, "{body}");
        }
    }
}

#[test]
fn a_load_extends_its_value() {
    let cases = &cases(64, &[], Random::next);
    check("ld.s8 %z, [%d0]", 64, cases, |[a, ..]| a as i8 as _);
    check("ld.u16 %z, [%d0]", 64, cases, |[a, ..]| a as u16 as _);
    check("ld.s32 %z, [%d0]", 64, cases, |[a, ..]| a as i32 as _);
    for (kind, high) in [("s32", !0), ("u32", 0)] {
        let body = format!("st.u32 [%own], -2; ld.{kind} %d0, [%own]; mov.b64 {{_, %r0}}, %d0;");
        kernel(&body).gives(|_| high);
    }
}

#[test]
fn generic_addresses_reach_each_space() {
    for space in ["shared", "local"] {
        let body = format!(
            ".{space} .u32 cells[32]; mov.u64 %d0, cells; mad.wide.u32 %d0, %t, 4, %d0;
             cvta.{space}.u64 %d1, %d0; st.u32 [%d1], %t;
             cvta.to.{space}.u64 %d2, %d1; ld.{space}.u32 %r0, [%d2];
             isspacep.{space} %p0, %d1; isspacep.global %p1, %d1;
             @%p0 add.u32 %r0, %r0, 100; @%p1 trap;"
        );
        kernel(&body).gives(|t| t + 100);
    }
    kernel("cvta.param.u64 %d0, data; ld.u64 %d1, [%d0]; sub.u64 %d1, %own, %d1; cvt.u32.u64 %r0, %d1;")
        .gives(|t| 4 * t);
    let dynamic = kernel("st.shared.u32 [a+60], 4; ld.shared.u32 %r0, [b+60]; mov.u32 %r1, %dynamic_smem_size; add.u32 %r0, %r0, %r1;")
        .with(".extern .shared .b8 a[]; .extern .shared .b8 b[];");
    Kernel { shared_bytes: 64, ..dynamic }.gives(|_| 68);
}

#[test]
fn variables_have_their_first_values() {
    let bytes: Vec<_> =
        (0..8).map(|i| format!("{:#x}(generic(numbers)+4)", 0xff_u64 << (8 * i))).collect();
    let declarations = format!(
        ".global .align 8 .u8 pointer[8] = {{{}}}; .const .f32 numbers[3] = {{0f3F800000, -2.5}};",
        bytes.join(", ")
    );
    let with = |body| kernel(body).with(&declarations);
    with("ld.global.u64 %d0, [pointer]; ld.f32 %r0, [%d0];").gives(|_| (-2.5_f32).to_bits());
    with("ld.const.f32 %r0, [numbers+8];").gives(|_| 0);
}

#[test]
fn memory_that_was_never_written_is_not_zero() {
    for space in ["shared", "local"] {
        // Each block leaves a zero for the next one to find.
        let body =
            format!(".{space} .u32 cell; ld.{space}.u32 %r0, [cell]; st.{space}.u32 [cell], 0;");
        kernel(&body).on(8, 32).gives(|_| POISON);
    }
    kernel(&format!("{} ld.u32 %r0, [%d0]; {FREE}", malloc(4))).with(HEAP).gives(|_| POISON);
    let (memory, mut word) = (Memory::default(), [0; 4]);
    memory.read(memory.allocate(4).unwrap(), &mut word).unwrap();
    assert_eq!(word, POISON.to_le_bytes());
}

#[test]
fn the_heap_has_a_limit() {
    for bytes in [256 << 20, u64::MAX] {
        let body =
            format!("{} setp.eq.u64 %p0, %d0, 0; selp.u32 %r0, 1, 0, %p0; {FREE}", malloc(bytes));
        kernel(&body).with(HEAP).gives(|_| 1);
    }
}

#[test]
fn the_host_copies_any_range_of_an_allocation() {
    let (memory, random, mut model) = (Memory::default(), &mut Random(1), [0_u8; 100]);
    let address = memory.allocate(103).unwrap() + 3;
    memory.describe(address, 100, "`a`").unwrap();
    memory.write(address, &model).unwrap();
    for turn in 0..400 {
        let start = random.below(101);
        let (at, length) = (address + start as u64, random.below(101 - start));
        let (range, mut found) = (&mut model[start..start + length], vec![0; length]);
        memory.read(at, &mut found).unwrap();
        assert_eq!(found, range);
        if turn % 2 == 0 {
            range.fill_with(|| random.next() as u8);
            memory.write(at, range).unwrap();
        } else {
            range.fill(turn as u8);
            memory.fill(at, length as u64, turn as u8).unwrap();
        }
    }
    assert_eq!([memory.write(address - 1, &[0]), memory.fill(address, 101, 0)], [None; 2]);
    assert_eq!([memory.free(address - 3), memory.free(address - 3)], [true, false]);
    assert_eq!(memory.allocate(u64::MAX), None);
}

#[test]
fn an_atomic_changes_its_cell_and_gives_the_old_value() {
    let cases = &cases(32, &[0, 1, 2, 1 << 31, !0], Random::next);
    let expect = |name: &str, operands: &str, expected: fn(u32, u32, u32) -> u32| {
        let code = format!(
            "atom.{name} %r0, [%d0], {operands}; ld.u32 %r1, [%d0]; mov.b64 %z, {{%r1, %r0}}"
        );
        check(&code, 64, cases, |[a, b, c, _]| {
            a << 32 | u64::from(expected(a as _, b as _, c as _))
        });
    };
    expect("and.b32", "%b", |a, b, _| a & b);
    expect("or.b32", "%b", |a, b, _| a | b);
    expect("xor.b32", "%b", |a, b, _| a ^ b);
    expect("exch.b32", "%b", |_, b, _| b);
    expect("cas.b32", "%b, %c", |a, b, c| if a == b { c } else { a });
    expect("relaxed.gpu.global.add.s32", "%b", |a, b, _| a.wrapping_add(b));
    expect("inc.u32", "%b", |a, b, _| if a >= b { 0 } else { a + 1 });
    expect("dec.u32", "%b", |a, b, _| if a == 0 || a > b { b } else { a - 1 });
    expect("min.s32", "%b", |a, b, _| (a as i32).min(b as _) as _);
    expect("max.u32", "%b", |a, b, _| a.max(b));
}

#[test]
fn atomics_add_reals() {
    let sum = |kind: &str, bits, [a, b, expected]: [u64; 3]| {
        let code = format!("red.add.{kind} [%d0], %b; ld.b64 %z, [%d0]");
        check(&code, bits, &[[a, b, 0, 0]], |_| expected);
    };
    sum("f64", 64, [1.5, 2.25, 3.75].map(f64::to_bits));
    sum("noftz.f16x2", 32, [0x3c00_0001, 0x4000_0001, 0x4200_0002]);
    sum("f32", 32, [1, 1, 0]);
    let shared = ".shared .f32 cell; st.shared.b32 [cell], 0; red.shared.add.f32 [cell], 0f00000001; ld.shared.b32 %r0, [cell];";
    kernel(shared).gives(|_| 32);
}

#[test]
fn no_update_is_lost_between_cores() {
    let counts = kernel("red.add.u32 [%data], 1; red.add.f32 [%data+4], 1.0;").on(100, 64).run();
    assert_eq!(counts[..2], [6400, 6400_f32.to_bits()]);
}

#[test]
fn an_asynchronous_copy_fills_the_rest_with_zeros() {
    let copy = |last_operand: &str, expected: fn(u32) -> u32| {
        let body = format!(
            ".shared .align 4 .b8 cells[128]; st.u32 [%own], 0x44332211; mad.lo.u32 %r1, %t, 4, cells;
             rem.u32 %r2, %t, 5; setp.eq.u32 %p0, %r2, 0;
             cp.async.ca.shared.global [%r1], [%own], 4 {last_operand};
             cp.async.commit_group; cp.async.wait_group 0; ld.shared.u32 %r0, [%r1];"
        );
        kernel(&body).gives(expected);
    };
    copy("", |_| 0x4433_2211);
    copy(", %r2", |t| [0, 0x11, 0x2211, 0x33_2211, 0x4433_2211][t as usize % 5]);
    copy(", %p0", |t| if t % 5 == 0 { 0 } else { 0x4433_2211 });
}
