//! The tensor cores, against a naive product and the manual's formulas for each fragment.

use rustc_apfloat::Float;
use rustc_apfloat::ieee::Half;

use crate::rig::{Random, kernel};

fn bits_of(kind: &str) -> usize {
    kind.trim_start_matches(char::is_alphabetic).parse().unwrap()
}

fn encode(kind: &str, value: i32) -> u64 {
    match kind {
        "f16" => Half::from_i128(value.into()).value.to_bits() as u64,
        "bf16" => ((value as f32).to_bits() >> 16).into(),
        "f32" | "tf32" => (value as f32).to_bits().into(),
        "f64" => f64::from(value).to_bits(),
        _ => value as u64 & ((1 << bits_of(kind)) - 1),
    }
}

/// A, B, C and A B + C, with numbers so small that each type holds them exactly.
fn matrices([m, n, k]: [usize; 3]) -> [Vec<Vec<i32>>; 4] {
    let random = &mut Random(1);
    let [a, b, c] = [(m, k), (k, n), (m, n)].map(|(rows, columns)| -> Vec<Vec<_>> {
        (0..rows).map(|_| (0..columns).map(|_| random.below(15) as i32 - 7).collect()).collect()
    });
    let cell = |i: usize, j: usize| c[i][j] + (0..k).map(|l| a[i][l] * b[l][j]).sum::<i32>();
    let d = (0..m).map(|i| (0..n).map(|j| cell(i, j)).collect()).collect();
    [a, b, c, d]
}

fn registers(first: usize, count: usize) -> String {
    let names: Vec<_> = (first..first + count).map(|number| format!("%d{number}")).collect();
    format!("{{{}}}", names.join(", "))
}

/// The row and the column of a lane's element, from the lane's group, its place in that, and the
/// element's number.
type Place = fn(usize, usize, usize) -> (usize, usize);

fn check_mma(shape @ [m, n, k]: [usize; 3], factor: &str, sum: &str, of_a: Place, of_b: Place) {
    let of_sum: Place = |group, t, i| (group + i / 2 * 8, t * 2 + i % 2);
    // Each lane has eight words for each of the matrices.
    let (mut data, mut lists) = ([[[0_u64; 8]; 4]; 32], Vec::new());
    let layouts = [(factor, of_a), (factor, of_b), (sum, of_sum), (sum, of_sum)];
    for (index, (matrix, (kind, place))) in matrices(shape).iter().zip(layouts).enumerate() {
        let (count, each) = (matrix.len() * matrix[0].len() / 32, (32 / bits_of(kind)).max(1));
        for (lane, words) in data.iter_mut().enumerate() {
            for i in 0..count {
                let (row, column) = place(lane / 4, lane % 4, i);
                words[index][i / each] |=
                    encode(kind, matrix[row][column]) << (i % each * bits_of(kind));
            }
        }
        lists.push(registers(8 * index, count / each));
    }
    let expected = data.map(|words| words[3]);
    data.iter_mut().for_each(|words| words[3] = [0; 8]);

    let loads: String = (0..32).map(|i| format!("ld.b64 %d{i}, [%d63+{}];", 8 * i)).collect();
    let width = bits_of(sum).max(32);
    let stores: String =
        (24..32).map(|i| format!("st.b{width} [%d63+{}], %d{i};", 8 * i)).collect();
    let [a, b, c, d] = &lists[..] else { unreachable!() };
    let mma = format!("mma.sync.aligned.m{m}n{n}k{k}.row.col.{sum}.{factor}.{factor}.{sum}");
    let body =
        format!("mad.wide.u32 %d63, %t, 256, %data; {loads} {mma} {d}, {a}, {b}, {c}; {stores}");
    kernel(&body).run_on(&mut data).unwrap();
    assert_eq!(data.map(|words| words[3]), expected, "{mma}");
}

#[test]
fn multiplies_halves() {
    let a: Place = |group, t, i| (group + [0, 0, 8, 8][i % 4], t * 2 + i % 2 + i / 4 * 8);
    let b: Place = |group, t, i| (t * 2 + i % 2 + i / 2 * 8, group);
    for (factor, sum) in [("f16", "f16"), ("f16", "f32"), ("bf16", "f32")] {
        check_mma([16, 8, 8], factor, sum, a, b);
        check_mma([16, 8, 16], factor, sum, a, b);
    }
}

#[test]
fn multiplies_tensor_floats_and_doubles() {
    let a: Place = |group, t, i| (group + i % 2 * 8, t + i / 2 * 4);
    let b: Place = |group, t, i| (t + i * 4, group);
    check_mma([16, 8, 4], "tf32", "f32", a, b);
    check_mma([16, 8, 8], "tf32", "f32", a, b);
    check_mma([8, 8, 4], "f64", "f64", a, b);
}

#[test]
fn multiplies_integers() {
    let a: Place = |group, t, i| (group + i / 4 % 2 * 8, t * 4 + i % 4 + i / 8 * 16);
    let b: Place = |group, t, i| (t * 4 + i % 4 + i / 4 * 16, group);
    for shape in [[8, 8, 16], [16, 8, 16], [16, 8, 32]] {
        check_mma(shape, "s8", "s32", a, b);
    }
    let a: Place = |group, t, i| (group + i / 8 % 2 * 8, t * 8 + i % 8 + i / 16 * 32);
    let b: Place = |group, t, i| (t * 8 + i % 8 + i / 8 * 32, group);
    for shape in [[8, 8, 32], [16, 8, 32], [16, 8, 64]] {
        check_mma(shape, "s4", "s32", a, b);
    }
    for (modifier, expected) in [("", 0x8000_000f), (".satfinite", 0x7fff_ffff)] {
        let body = format!(
            "mma.sync.aligned.m8n8k16.row.col{modifier}.s32.u8.s8.s32 {{%r0, %r1}}, {{0x01010101}}, {{0x01010101}}, {{0x7fffffff, 0}};"
        );
        kernel(&body).gives(|_| expected);
    }
}

#[test]
fn wmma_multiplies_matrices_in_memory() {
    const STRIDE: usize = 48;
    for (shape @ [m, n, k], factor, sum, counts) in [
        ([16, 16, 16], "f16", "f32", [8, 8, 8]),
        ([32, 8, 16], "f16", "f16", [8, 8, 4]),
        ([8, 32, 16], "bf16", "f32", [2, 8, 8]),
        ([32, 8, 16], "s8", "s32", [4, 1, 8]),
        ([16, 16, 8], "tf32", "f32", [4, 4, 8]),
        ([8, 8, 4], "f64", "f64", [1, 1, 2]),
    ] {
        for order in ["row", "col"] {
            let mut expected = [[0_u8; 8192]; 4];
            let kinds = [factor, factor, sum, sum];
            for ((bytes, matrix), kind) in expected.iter_mut().zip(matrices(shape)).zip(kinds) {
                let size = bits_of(kind) / 8;
                for (i, j) in
                    (0..matrix.len()).flat_map(|i| (0..matrix[0].len()).map(move |j| (i, j)))
                {
                    let index = if order == "row" { i * STRIDE + j } else { j * STRIDE + i };
                    bytes[index * size..][..size]
                        .copy_from_slice(&encode(kind, matrix[i][j]).to_le_bytes()[..size]);
                }
            }
            let [a, b, c] = [0, 1, 2].map(|index| registers(8 * index, counts[index]));
            let form = format!("sync.aligned.{order}.m{m}n{n}k{k}");
            let types =
                if factor == "f16" { sum.into() } else { format!("{sum}.{factor}.{factor}") };
            let body = format!(
                "wmma.load.a.{form}.{factor} {a}, [%data], {STRIDE};
                 wmma.load.b.{form}.{factor} {b}, [%data+8192], {STRIDE};
                 wmma.load.c.{form}.global.{sum} {c}, [%data+16384], {STRIDE};
                 wmma.mma.sync.aligned.{order}.{order}.m{m}n{n}k{k}.{types}.{sum} {c}, {a}, {b}, {c};
                 wmma.store.d.{form}.{sum} [%data+24576], {c}, {STRIDE};"
            );
            let mut data = expected;
            data[3].fill(0);
            kernel(&body).run_on(data.as_flattened_mut()).unwrap();
            assert!(data == expected, "{body}");
        }
    }
}

#[test]
fn loads_and_transposes_tiles() {
    // Each half holds its own number, and the lanes name the rows backwards.
    let fill = ".shared .align 16 .b16 rows[256]; mad.lo.u32 %r8, %t, 16, rows;
        mad.lo.u32 %r4, %t, 0x80008, 0x10000; add.u32 %r5, %r4, 0x20002; add.u32 %r6, %r5, 0x20002;
        add.u32 %r7, %r6, 0x20002; st.shared.v4.b32 [%r8], {%r4, %r5, %r6, %r7};
        mad.lo.u32 %r8, %t, -16, rows;";
    let half = |tile: u32, row: u32, column: u32| (31 - 8 * tile - row) * 8 + column;
    let plain = |tile, t| half(tile, t / 4, t % 4 * 2) | half(tile, t / 4, t % 4 * 2 + 1) << 16;
    let turned = |tile, t| half(tile, t % 4 * 2, t / 4) | half(tile, t % 4 * 2 + 1, t / 4) << 16;
    let load = |rest: &str| format!("{fill} ldmatrix.sync.aligned.m8n8.{rest}, [%r8+496];");
    kernel(&load("x1.shared.b16 {%r0}")).gives(|t| plain(0, t));
    kernel(&load("x4.shared.b16 {%r1, %r2, %r3, %r0}")).gives(|t| plain(3, t));
    kernel(&load("x2.trans.shared.b16 {%r1, %r0}")).gives(|t| turned(1, t));
    let transposed =
        load("x1.shared.b16 {%r1}") + "movmatrix.sync.aligned.m8n8.trans.b16 %r0, %r1;";
    kernel(&transposed).gives(|t| turned(0, t));
}

#[test]
fn lanes_that_have_parted_gather_for_a_matrix() {
    let body = "setp.lt.u32 %p0, %t, 9; @%p0 bra aside;
        back: mov.u32 %r1, 0x50005; movmatrix.sync.aligned.m8n8.trans.b16 %r0, %r1; bra end;
        aside: bra back; end:";
    kernel(body).gives(|_| 0x50005);
}
