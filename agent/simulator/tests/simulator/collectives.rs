//! Shuffles, votes, matches and reductions.

use crate::rig::kernel;

#[test]
fn shuffles_within_segments_as_cuda_describes() {
    for (width, amount) in [32, 8, 2].into_iter().flat_map(|w| [0, 1, 5, 31].map(|a| (w, a))) {
        let expect = |mode: &str, source: &dyn Fn(u32) -> Option<u32>| {
            let bounds = (32 - width) << 8 | if mode == "up" { 0 } else { 31 };
            let code = format!(
                "shfl.sync.{mode}.b32 %r0|%p0, %t, {amount}, {bounds}, -1; @%p0 add.u32 %r0, %r0, 100;"
            );
            kernel(&code).gives(|lane| source(lane).map_or(lane, |source| source + 100));
        };
        expect("up", &|lane| (lane % width >= amount).then(|| lane - amount));
        expect("down", &|lane| (lane % width + amount < width).then_some(lane + amount));
        expect("bfly", &|lane| Some(lane ^ amount).filter(|other| other / width <= lane / width));
        expect("idx", &|lane| Some(lane / width * width + amount % width));
    }
}

#[test]
fn votes_among_the_named_lanes() {
    let vote = |code: &str, expected: [u32; 2]| {
        let code = format!(
            "setp.lt.u32 %p0, %t, 16; selp.b32 %r1, 0xffff, 0xffff0000, %p0; setp.lt.u32 %p0, %t, 20; {code}"
        );
        kernel(&code).gives(|lane| expected[lane as usize / 16]);
    };
    vote("vote.sync.ballot.b32 %r0, %p0, %r1;", [0xffff, 0xf_0000]);
    vote("vote.sync.all.pred %p1, %p0, %r1; selp.b32 %r0, 1, 0, %p1;", [1, 0]);
    vote("vote.sync.any.pred %p1, !%p0, %r1; selp.b32 %r0, 1, 0, %p1;", [0, 1]);
    vote("vote.sync.uni.pred %p1, !%p0, %r1; selp.b32 %r0, 1, 0, %p1;", [1, 0]);
    vote("redux.sync.add.u32 %r0, %t, %r1;", [(0..16).sum(), (16..32).sum()]);
    vote("sub.s32 %r2, %t, 20; redux.sync.min.s32 %r0, %r2, %r1;", [-20_i32 as _, -4_i32 as _]);
    vote("sub.s32 %r2, %t, 20; redux.sync.max.u32 %r0, %r2, %r1;", [-5_i32 as _, !0]);
    vote("redux.sync.and.b32 %r0, %t, %r1;", [0, 16]);
    vote("redux.sync.or.b32 %r0, %t, %r1;", [15, 31]);
    vote("selp.b32 %r2, 1, 0, %p0; match.all.sync.b32 %r0, %r2, %r1;", [0xffff, 0]);
}

#[test]
fn matches_equal_values() {
    kernel("and.b32 %r1, %t, 3; match.any.sync.b32 %r0, %r1, -1;")
        .gives(|t| 0x1111_1111 << (t % 4));
}

#[test]
fn does_not_wait_for_lanes_that_are_gone() {
    kernel("vote.sync.ballot.b32 %r0, 1, -1;").on(1, 37).gives(|t| if t < 32 { !0 } else { 31 });
    let exits = "setp.lt.u32 %p0, %t, 8; @%p0 bra on; bra out; \
        on: redux.sync.xor.b32 %r0, 5, -1; activemask.b32 %r1; add.u32 %r0, %r0, %r1; st.u32 [%own], %r0; out:";
    assert_eq!(kernel(exits).run()[7..9], [0xff, 0]);
}

#[test]
fn lanes_meet_at_different_instructions() {
    let body = "setp.lt.u32 %p0, %t, 16; @%p0 bra low;
        shfl.sync.bfly.b32 %r0, 7, 16, 31, -1; bra end;
        low: shfl.sync.bfly.b32 %r0, %t, 16, 31, -1; end:";
    kernel(body).gives(|t| if t < 16 { 7 } else { t - 16 });
}

#[test]
fn a_collective_with_another_mask_releases_nobody() {
    let body = ".shared .u32 cell; setp.lt.u32 %p0, %t, 16; @%p0 bra aside;
        meet: bar.warp.sync -1; ld.shared.u32 %r0, [cell]; bra end;
        aside: bar.warp.sync 0xffff; st.shared.u32 [cell], 9; bra meet; end:";
    kernel(body).gives(|_| 9);
}

#[test]
fn special_registers_place_the_thread() {
    let expect = |name: &str, expected: fn(u32) -> u32| {
        kernel(&format!("mov.u32 %r0, {name};")).on(3, 64).gives(expected);
    };
    expect("%laneid", |i| i % 32);
    expect("%warpid", |i| i % 64 / 32);
    expect("%nctaid.x", |_| 3);
    expect("%ntid.z", |_| 1);
    expect("WARP_SZ", |_| 32);
    expect("%lanemask_eq", |i| 1 << (i % 32));
    expect("%lanemask_lt", |i| (0..i % 32).map(|lane| 1 << lane).sum());
    expect("%lanemask_le", |i| (0..=i % 32).map(|lane| 1 << lane).sum());
    expect("%lanemask_ge", |i| (i % 32..32).map(|lane| 1 << lane).sum());
    expect("%lanemask_gt", |i| (i % 32 + 1..32).map(|lane| 1 << lane).sum());
}
