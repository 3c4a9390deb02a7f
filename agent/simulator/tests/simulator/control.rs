//! Divergence, barriers, calls and the shapes of launches.

use offhost_simulator::{Launch, Memory, Program};

use crate::rig::{HEADER, kernel};

const FIBONACCI: &str = ".func (.param .b32 result) fibonacci(.param .b32 n) {
    .reg .b32 %r<5>; .reg .pred %p;
    ld.param.b32 %r0, [n]; setp.lt.u32 %p, %r0, 2; @%p bra done;
    { .param .b32 a; .param .b32 b;
      sub.u32 %r1, %r0, 1; st.param.b32 [a], %r1; call (b), fibonacci, (a); ld.param.b32 %r2, [b];
      sub.u32 %r3, %r0, 2; st.param.b32 [a], %r3; call (b), fibonacci, (a); ld.param.b32 %r4, [b]; }
    add.u32 %r0, %r2, %r4;
    done: st.param.b32 [result], %r0; ret;
}
.func (.param .b32 result) seven(.param .b32 n) { st.param.b32 [result], 7; }
.global .u64 table[2] = {seven, fibonacci};";

#[test]
fn lanes_loop_for_different_times_and_meet_again() {
    let body = "mov.u32 %r0, 0; mov.u32 %r1, %t;
        again: add.u32 %r0, %r0, %r1; sub.s32 %r1, %r1, 1; setp.gt.s32 %p0, %r1, 0; @%p0 bra again;
        activemask.b32 %r2; xor.b32 %r0, %r0, %r2;";
    kernel(body).on(1, 64).gives(|t| !(0..=t).sum::<u32>());
}

#[test]
fn a_register_keeps_its_value_round_a_loop() {
    // `%r9` is written under a guard, and `%r10` is read before it is written.
    let body = "mov.u32 %r2, 0;
        again: add.u32 %r20, %r2, 50; setp.eq.u32 %p0, %r20, 50;
        @%p0 mov.u32 %r9, 5; selp.u32 %r11, 0, %r10, %p0; add.u32 %r10, %r11, %r9; mov.u32 %r0, %r10;
        add.u32 %r21, %r2, 1; add.u32 %r22, %r21, 1; add.u32 %r23, %r22, %r21; sub.u32 %r2, %r23, %r22;
        setp.lt.u32 %p1, %r2, 4; @%p1 bra again;";
    kernel(body).gives(|_| 20);
}

#[test]
fn branches_through_a_table() {
    let body = "rem.u32 %r1, %t, 3; ways: .branchtargets a, b, c; brx.idx %r1, ways;
        c: mov.u32 %r0, 30; bra end; a: mov.u32 %r0, 10; bra end; b: mov.u32 %r0, 20; end:";
    kernel(body).gives(|t| 10 + t % 3 * 10);
}

#[test]
fn calls_recursively_and_through_pointers() {
    let body = "and.b32 %r1, %t, 1; mad.wide.u32 %d0, %r1, 8, table; ld.global.u64 %d1, [%d0];
        shr.u32 %r2, %t, 2;
        { .param .b32 a; .param .b32 b; type: .callprototype (.param .b32 _) _ (.param .b32 _);
          st.param.b32 [a], %r2; call (b), %d1, (a), type; ld.param.b32 %r0, [b]; }";
    let numbers = [0, 1, 1, 2, 3, 5, 8, 13, 21, 34];
    let expected = |t| if t % 2 == 0 { 7 } else { numbers[t as usize / 4] };
    kernel(body).with(FIBONACCI).on(1, 40).gives(expected);
}

#[test]
fn a_callee_reaches_its_callers_variables_after_the_stack_has_grown() {
    let callee = ".func bump(.param .align 8 .b8 pair[16]) {
        .local .b8 room[4096]; .reg .b64 %d; .reg .b32 %r<2>;
        ld.param.b64 %d, [pair]; ld.param.b32 %r0, [pair+8]; ld.u32 %r1, [%d];
        add.u32 %r1, %r1, %r0; st.u32 [%d], %r1; }";
    let body = ".local .u32 cell; st.local.u32 [cell], %t; cvta.local.u64 %d0, cell;
        { .param .align 8 .b8 a[16]; st.param.b64 [a], %d0; st.param.b32 [a+8], 3; call bump, (a); }
        ld.local.u32 %r0, [cell];";
    kernel(body).with(callee).gives(|t| t + 3);
}

#[test]
fn a_lock_passes_among_lanes_warps_and_blocks() {
    let body = "spin: atom.cas.b32 %r0, [%data], 0, 1; setp.ne.u32 %p0, %r0, 0; @%p0 bra spin;
        ld.volatile.u32 %r1, [%data+4]; add.u32 %r1, %r1, 1; st.volatile.u32 [%data+4], %r1;
        membar.gl; atom.exch.b32 %r0, [%data], 0;";
    assert_eq!(kernel(body).on(3, 64).run()[..2], [0, 192]);
}

#[test]
fn lanes_that_spin_on_two_ways_do_not_starve_a_third() {
    let body = "setp.eq.u32 %p0, %t, 31; @%p0 bra set; setp.lt.u32 %p1, %t, 16;
        spin: ld.volatile.u32 %r0, [%data]; setp.ne.u32 %p2, %r0, 0; @%p2 exit; @%p1 bra spin; bra spin;
        set: st.volatile.u32 [%data], 1;";
    assert_eq!(kernel(body).run()[0], 1);
}

#[test]
fn a_barrier_orders_warps_and_ignores_those_that_have_exited() {
    let body = ".shared .u32 cells[100]; setp.ge.u32 %p0, %t, 100; @%p0 exit;
        mad.lo.u32 %r1, %t, 4, cells; st.shared.u32 [%r1], %i; bar.sync 0;
        mad.lo.u32 %r1, %t, -4, cells; ld.shared.u32 %r0, [%r1+396];";
    kernel(body).on(2, 160).gives(|i| if i % 160 < 100 { i / 160 * 160 + 99 - i % 160 } else { 0 });
}

#[test]
fn numbered_barriers_pair_a_producer_with_a_consumer() {
    let body = ".shared .u32 cell; mov.u32 %r0, 0; mov.u32 %r1, 0; shr.u32 %r2, %t, 5;
        ways: .branchtargets consume, idle, produce; brx.idx %r2, ways;
        consume: barrier.sync 1, 64; ld.shared.u32 %r3, [cell]; add.u32 %r0, %r0, %r3; bar.arrive 2, 64;
        setp.lt.u32 %p0, %r3, 4; @%p0 bra consume; bra idle;
        produce: add.u32 %r1, %r1, 1; st.shared.u32 [cell], %r1; bar.arrive 1, 64; barrier.sync 2, 64;
        setp.lt.u32 %p0, %r1, 4; @%p0 bra produce;
        idle: bar.sync 0;";
    kernel(body).on(1, 96).gives(|t| if t < 32 { 10 } else { 0 });
}

#[test]
fn a_barrier_counts_and_combines_predicates() {
    let reduce = |code: &str, expected| {
        kernel(&format!("setp.lt.u32 %p0, %t, 45; {code}")).on(1, 70).gives(|_| expected);
    };
    reduce("bar.red.popc.u32 %r0, 0, !%p0;", 25);
    reduce("bar.red.and.pred %p1, 0, %p0; selp.u32 %r0, 1, 0, %p1;", 0);
    reduce("barrier.red.or.aligned.pred %p1, 3, 96, %p0; selp.u32 %r0, 1, 0, %p1;", 1);
}

#[test]
fn an_mbarrier_completes_one_phase_after_another() {
    let body = ".shared .b64 gate; .shared .u32 count; setp.eq.u32 %p0, %t, 0;
        @%p0 mbarrier.init.shared.b64 [gate], 128; @%p0 st.shared.u32 [count], 0; bar.sync 0;
        red.shared.add.u32 [count], 1;
        cp.async.mbarrier.arrive.shared.b64 [gate]; cp.async.mbarrier.arrive.noinc.shared.b64 [gate];
        mbarrier.arrive_drop.shared.b64 %d0, [gate];
        first: mbarrier.test_wait.shared.b64 %p1, [gate], %d0; @!%p1 bra first;
        red.shared.add.u32 [count], 1; mbarrier.arrive.shared.b64 _, [gate];
        second: mbarrier.test_wait.parity.shared.b64 %p1, [gate], 1; @!%p1 bra second;
        ld.shared.u32 %r0, [count];";
    kernel(body).on(1, 64).gives(|_| 128);
}

#[test]
fn a_block_may_wait_for_an_earlier_one() {
    let body = "setp.eq.u32 %p0, %i, 0; mov.u32 %r0, 0; @%p0 bra go;
        wait: ld.acquire.gpu.u32 %r0, [%own+-4]; setp.eq.u32 %p0, %r0, 0; @%p0 bra wait;
        go: add.u32 %r0, %r0, 1;";
    kernel(body).on(40, 1).gives(|i| i + 1);
}

#[test]
fn each_thread_of_three_dimensions_runs_once() {
    let axes = ["ctaid.z", "ctaid.y", "ctaid.x", "tid.z", "tid.y", "tid.x"];
    let steps = axes.map(|axis| {
        format!("mov.u32 %r1, %n{axis}; mov.u32 %r2, %{axis}; mad.lo.u32 %r0, %r0, %r1, %r2;")
    });
    let text = format!(
        "{HEADER} .global .u32 counts[2520]; .entry k(.param .u8 unused, .param .u32 step) {{
         .reg .b32 %r<3>; .reg .b64 %d; mov.u32 %r0, 0; {}
         ld.param.u32 %r1, [step]; mad.wide.u32 %d, %r0, 4, counts; red.add.u32 [%d], %r1; }}",
        steps.concat()
    );
    let memory = Memory::default();
    let program = Program::load(text.as_bytes(), &memory, 1 << 20).unwrap();
    let (grid, block, arguments) = ([2, 3, 4], [3, 5, 7], &[0, 0, 0, 0, 9, 0, 0, 0]);
    let launch = Launch { grid, block, shared_bytes: 0, arguments, cores: 3, output: &|_| () };
    program.launch(&program.kernel("k").unwrap(), &launch, &memory).unwrap();

    let (mut counts, (address, bytes)) = ([0_u32; 2520], program.variable("counts").unwrap());
    memory.read(address, bytemuck::cast_slice_mut(&mut counts)).unwrap();
    assert_eq!((counts, bytes), ([9; 2520], program.variable_bytes(&memory)));
    program.unload(&memory);
    assert_eq!(memory.read(address, &mut [0]), None);
}
