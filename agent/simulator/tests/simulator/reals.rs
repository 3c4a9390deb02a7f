//! Floating-point instructions. Singles and doubles are compared with the CPU in each of its rounding
//! modes, and the types of 16 bits with LLVM's software arithmetic.

use std::hint::black_box;

use rustc_apfloat::ieee::{BFloat, Double, Half, Single};
use rustc_apfloat::{Float, FloatConvert, Round};

use crate::rig::{cases, check};

/// In the order of their codes in the CPU's control register.
const MODES: [(&str, Round); 4] = [
    ("rn", Round::NearestTiesToEven),
    ("rm", Round::TowardNegative),
    ("rp", Round::TowardPositive),
    ("rz", Round::TowardZero),
];

/// Runs one of the CPU's instructions on `{a}`, `{b}` and `{n}` in a rounding mode. Gives `{a}`.
macro_rules! on_cpu {
    ($mode:expr, $instruction:expr, $a:expr, $b:expr) => {{
        let (mut a, controls): (u64, [u32; 2]) = ($a, [0x1f80 | ($mode as u32) << 13, 0x1f80]);
        // SAFETY: it touches only its operands, and puts the default mode back before it ends.
        unsafe {
            std::arch::asm!(
                "ldmxcsr [{controls}] /* {a} {b} {n} */",
                $instruction,
                "ldmxcsr [{controls} + 4]",
                controls = in(reg) &controls,
                a = inout(xmm_reg) a,
                b = in(xmm_reg) $b,
                n = in(reg) $b,
            );
        }
        a
    }};
}

fn reals<F: Float>() -> Vec<[u64; 4]> {
    let bits = |value: F| value.to_bits() as u64;
    let (one, least_normal) = (bits(F::from_u128(1).value), bits(F::smallest_normalized()));
    let half_place = one - F::PRECISION as u64 * least_normal;
    let edges =
        [0, 1, least_normal - 1, least_normal, half_place, one, one + 1, bits(F::largest())];
    let edges = edges.into_iter().chain([bits(F::INFINITY), bits(F::NAN)]);
    let edges: Vec<_> = edges.flat_map(|edge| [edge, edge | bits(-F::ZERO)]).collect();
    // Numbers of like size with few bits set cancel and tie more often than others.
    cases(F::BITS as u32, &edges, |random| match random.below(3) {
        0 => random.next(),
        kind => {
            let fraction = random.next() & (random.next() << (F::PRECISION / 2 * (kind - 1)));
            let exponent = one + least_normal * random.below(12) as u64;
            exponent | fraction & (bits(-F::ZERO) | (least_normal - 1))
        }
    })
}

fn soft<F: Float>(bits: u64) -> F {
    F::from_bits((bits & u64::MAX >> (64 - F::BITS)).into())
}

/// With the NaN that a GPU gives.
fn bits_of<F: Float>(value: F) -> u64 {
    if value.is_nan() { (1 << (F::BITS - 1)) - 1 } else { value.to_bits() as u64 }
}

fn single(bits: u64) -> f32 {
    f32::from_bits(bits as u32)
}

fn single_bits(value: f32) -> u64 {
    bits_of(soft::<Single>(value.to_bits().into()))
}

/// The payload of a double's NaN is left open.
#[track_caller]
fn check_double(code: &str, cases: &[[u64; 4]], expected: impl Fn([u64; 4]) -> u64) {
    let code =
        format!("{code}; testp.number.f64 %p0, %z; selp.b64 %z, %z, 0x7fffffffffffffff, %p0");
    check(&code, 64, cases, |case| bits_of(soft::<Double>(expected(case))));
}

#[test]
#[allow(unsafe_code)]
fn rounds_singles_and_doubles_as_the_cpu_does() {
    let (singles, doubles) = (&reals::<Single>(), &reals::<Double>());
    for (mode, (name, round)) in MODES.into_iter().enumerate() {
        macro_rules! compare {
            ($($opcode:literal $operands:literal as $cpu:literal),*) => {$(
                check(&format!("{}.{name}.f32 %z, {}", $opcode, $operands), 32, singles, |[a, b, ..]| {
                    let a = if $opcode == "rcp" { 1_f32.to_bits().into() } else { a };
                    single_bits(single(on_cpu!(mode, concat!($cpu, "ss {a}, {b}"), a, b)))
                });
                check_double(&format!("{}.{name}.f64 %z, {}", $opcode, $operands), doubles, |[a, b, ..]| {
                    let a = if $opcode == "rcp" { 1_f64.to_bits() } else { a };
                    on_cpu!(mode, concat!($cpu, "sd {a}, {b}"), a, b)
                });
            )*};
        }
        compare!("add" "%a, %b" as "add", "sub" "%a, %b" as "sub", "mul" "%a, %b" as "mul");
        compare!("div" "%a, %b" as "div", "rcp" "%b" as "div", "sqrt" "%b" as "sqrt");
        check(&format!("cvt.{name}.f32.f64 %z, %b"), 32, doubles, |[_, b, ..]| {
            single_bits(single(on_cpu!(mode, "cvtsd2ss {a}, {b}", 0, b)))
        });
        for (to, from) in [("f32", "s64"), ("f32", "s32"), ("f64", "s64"), ("f64", "u32")] {
            let bits = if to == "f32" { 32 } else { 64 };
            check(&format!("cvt.{name}.{to}.{from} %z, %b"), bits, doubles, |[_, b, ..]| {
                let b = match from {
                    "s32" => b as i32 as u64,
                    "u32" => b as u32 as u64,
                    _ => b,
                };
                match to {
                    "f32" => on_cpu!(mode, "cvtsi2ss {a}, {n}", 0, b),
                    _ => on_cpu!(mode, "cvtsi2sd {a}, {n}", 0, b),
                }
            });
        }
        check(&format!("fma.{name}.f32 %z, %a, %b, %c"), 32, singles, |[a, b, c, _]| {
            bits_of(soft::<Single>(a).mul_add_r(soft(b), soft(c), round).value)
        });
        // A fused operation with a factor of one is an addition, and with no addend a product.
        check_double(&format!("fma.{name}.f64 %z, %a, 1.0, %b"), doubles, |[a, b, ..]| {
            on_cpu!(mode, "addsd {a}, {b}", a, b)
        });
        let zero = if name == "rm" { "0.0" } else { "-0.0" };
        check_double(&format!("fma.{name}.f64 %z, %a, %b, {zero}"), doubles, |[a, b, ..]| {
            on_cpu!(mode, "mulsd {a}, {b}", a, b)
        });
    }
}

#[test]
fn a_fused_operation_rounds_once() {
    check_double("fma.rn.f64 %z, %a, %b, %c", &reals::<Double>(), |[a, b, c, _]| {
        bits_of(soft::<Double>(a).mul_add(soft(b), soft(c)).value)
    });
    // The square of 1 + 2^-52 has a last term, which only an exact product keeps.
    let (factor, sum) = (1.0 + f64::EPSILON, -1.0 - 2.0 * f64::EPSILON);
    check_double("fma.rz.f64 %z, %a, %a, %b", &[[factor, sum, 0.0, 0.0].map(f64::to_bits)], |_| {
        (f64::EPSILON * f64::EPSILON).to_bits()
    });
    // The product is a tie, which an addend far below a double's last place must break.
    check("fma.rn.bf16 %z, %a, %b, %c", 16, &[[0x3f88, 0x3f88, 0x0080, 0]], |_| 0x3f91);
}

fn narrow_type<F: FloatConvert<Single>>(name: &str)
where
    Single: FloatConvert<F>,
    Double: FloatConvert<F>,
{
    let cases = &reals::<F>();
    let expect = |code: &str, expected: &dyn Fn(F, F, F) -> F| {
        let expected = |[a, b, c, _]: [u64; 4]| bits_of(expected(soft(a), soft(b), soft(c)));
        check(&code.replace('T', name), 16, cases, expected);
        check(&code.replace('T', &format!("{name}x2")), 32, cases, |case| {
            expected(case) | expected(case.map(|bits| bits >> 16)) << 16
        });
    };
    expect("add.T %z, %a, %b", &|a, b, _| (a + b).value);
    expect("sub.T %z, %a, %b", &|a, b, _| (a - b).value);
    expect("mul.T %z, %a, %b", &|a, b, _| (a * b).value);
    expect("fma.rn.T %z, %a, %b, %c", &|a, b, c| a.mul_add(b, c).value);
    expect("fma.rn.relu.T %z, %a, %b, %c", &|a, b, c| a.mul_add(b, c).value.maximum(F::ZERO));
    expect("max.NaN.T %z, %a, %b", &|a, b, _| a.maximum(b));
    check(&format!("setp.lt.{name}x2 %p0|%z, %a, %b"), 1, cases, |[a, b, ..]| {
        (soft::<F>(a >> 16) < soft(b >> 16)).into()
    });
    check(&format!("set.eq.u32.{name}x2 %z, %a, %a"), 32, cases, |[a, ..]| {
        [0, 16].map(|at| if soft::<F>(a >> at).is_nan() { 0 } else { 0xffff << at }).iter().sum()
    });
    check(&format!("cvt.f32.{name} %z, %a"), 32, cases, |[a, ..]| {
        bits_of::<Single>(soft::<F>(a).convert(&mut false).value)
    });
    for (mode, round) in MODES {
        let narrowed = |a| bits_of::<F>(soft::<Single>(a).convert_r(round, &mut false).value);
        check(
            &format!("cvt.{mode}.{name}x2.f32 %z, %a, %b"),
            32,
            &reals::<Single>(),
            |[a, b, ..]| narrowed(a) << 16 | narrowed(b),
        );
        check(&format!("cvt.{mode}.{name}.f64 %z, %a"), 16, &reals::<Double>(), |[a, ..]| {
            bits_of::<F>(soft::<Double>(a).convert_r(round, &mut false).value)
        });
        check(&format!("cvt.{mode}.{name}.u64 %z, %a"), 16, &reals::<Double>(), |[a, ..]| {
            bits_of(F::from_u128_r(a.into(), round).value)
        });
    }
}

#[test]
fn halves_agree_with_software() {
    narrow_type::<Half>("f16");
    check("cvt.rn.satfinite.f16.f32 %z, 0fFF800000", 16, &[[0; 4]], |_| 0xfbff);
}

#[test]
fn bfloats_agree_with_software() {
    narrow_type::<BFloat>("bf16");
}

#[track_caller]
fn expect(code: &str, bits: u32, expected: impl Fn(f32, f32) -> u64) {
    check(code, bits, &reals::<Single>(), |[a, b, ..]| expected(single(a), single(b)));
}

#[test]
fn flushes_and_saturates() {
    let flushed = |a: f32| if a.is_subnormal() { 0_f32.copysign(a) } else { a };
    expect("mul.ftz.f32 %z, %a, %b", 32, |a, b| single_bits(flushed(flushed(a) * flushed(b))));
    expect("add.ftz.f32 %z, %a, %b", 32, |a, b| single_bits(flushed(flushed(a) + flushed(b))));
    expect("setp.eq.ftz.f32 %z, %a, %b", 1, |a, b| (flushed(a) == flushed(b)).into());
    expect("cvt.rpi.ftz.s32.f32 %z, %a", 32, |a, _| flushed(a).ceil() as i32 as _);
    let saturated = |a: f32| single_bits(if a > 0.0 { a.min(1.0) } else { 0.0 });
    expect("add.sat.f32 %z, %a, %b", 32, |a, b| saturated(a + b));
    expect("cvt.sat.f32.f32 %z, %a", 32, |a, _| saturated(a));
}

#[test]
fn compares_and_classifies() {
    type Holds = fn(&f32, &f32) -> bool;
    let comparisons: [(_, Holds); 6] = [
        ("eq", f32::eq),
        ("ne", |a, b| a.lt(b) || a.gt(b)),
        ("lt", f32::lt),
        ("le", f32::le),
        ("gt", f32::gt),
        ("ge", f32::ge),
    ];
    for (name, holds) in comparisons {
        expect(&format!("setp.{name}.f32 %z, %a, %b"), 1, |a, b| holds(&a, &b).into());
        let wide = format!("cvt.f64.f32 %a, %a; cvt.f64.f32 %b, %b; setp.{name}u.f64 %z, %a, %b");
        expect(&wide, 1, |a, b| (holds(&a, &b) || a.is_nan() || b.is_nan()).into());
    }
    expect("setp.nan.f32 %z, %a, %b", 1, |a, b| (a.is_nan() || b.is_nan()).into());
    expect("set.num.f32.f32 %z, %a, %a", 32, |a, _| single_bits((!a.is_nan()).into()));
    expect("testp.finite.f32 %z, %a", 1, |a, _| a.is_finite().into());
    expect("testp.infinite.f32 %z, %a", 1, |a, _| a.is_infinite().into());
    expect("testp.notanumber.f32 %z, %a", 1, |a, _| a.is_nan().into());
    expect("testp.normal.f32 %z, %a", 1, |a, _| (a.is_normal() || a == 0.0).into());
    expect("testp.subnormal.f32 %z, %a", 1, |a, _| a.is_subnormal().into());
    expect("slct.u32.f32 %z, 1, 0, %a", 32, |a, _| (a >= 0.0).into());
}

#[test]
fn works_on_signs_and_extremes() {
    expect("abs.f32 %z, %a", 32, |a, _| a.abs().to_bits().into());
    expect("neg.f32 %z, %a", 32, |a, _| (-a).to_bits().into());
    expect("copysign.f32 %z, %a, %b", 32, |a, b| b.copysign(a).to_bits().into());
    let numbers = |a: f32, b: f32| [a, b].into_iter().filter(|it| !it.is_nan());
    let bits = |extreme: Option<f32>| single_bits(extreme.unwrap_or(f32::NAN));
    expect("min.f32 %z, %a, %b", 32, |a, b| bits(numbers(a, b).min_by(f32::total_cmp)));
    expect("max.f32 %z, %a, %b", 32, |a, b| bits(numbers(a, b).max_by(f32::total_cmp)));
}

#[test]
fn rounds_to_whole_numbers() {
    let modes: [fn(f32) -> f32; 4] = [f32::round_ties_even, f32::floor, f32::ceil, f32::trunc];
    for ((mode, _), whole) in MODES.into_iter().zip(modes) {
        expect(&format!("cvt.{mode}i.f32.f32 %z, %a"), 32, |a, _| single_bits(whole(a)));
        expect(&format!("cvt.{mode}i.s32.f32 %z, %a"), 32, |a, _| whole(a) as i32 as _);
        expect(&format!("cvt.{mode}i.u8.f32 %z, %a"), 32, |a, _| whole(a) as u8 as _);
        expect(&format!("cvt.{mode}i.u64.f32 %z, %a"), 64, |a, _| match a.is_nan() {
            true => 1 << 63,
            false => whole(a) as _,
        });
    }
    check("cvt.rzi.s32.f64 %z, %a", 32, &reals::<Double>(), |[a, ..]| match f64::from_bits(a) {
        a if a.is_nan() => 1 << 31,
        a => a as i32 as _,
    });
    for (given, rounded) in
        [(0x3f80_0fff, 0x3f80_0000), (0xbf80_1000, 0xbf80_2000), (0x7f80_0000, 0x7f80_0000)]
    {
        check("cvt.rna.tf32.f32 %z, %a", 32, &[[given; 4]], |_| rounded);
    }
}

#[test]
fn approximations_are_close() {
    type Function = fn(f32) -> f32;
    let functions: [(_, Function); 8] = [
        ("sin", f32::sin),
        ("cos", f32::cos),
        ("lg2", f32::log2),
        ("ex2", f32::exp2),
        ("tanh", f32::tanh),
        ("rsqrt", |a| a.powf(-0.5)),
        ("sqrt", f32::sqrt),
        ("rcp", f32::recip),
    ];
    for (name, function) in functions {
        let case = |a: f32| [a, function(black_box(a)), 0.0, 0.0].map(|it| it.to_bits().into());
        let cases: Vec<_> = (1..64_u8).map(|step| case(f32::from(step) / 9.0)).collect();
        let code =
            format!("{name}.approx.f32 %z, %a; sad.u32 %z, %z, %b, 0; setp.le.u32 %z, %z, 2");
        check(&code, 1, &cases, |_| 1);
    }
    check("lg2.approx.f32 %z, 0f00000000", 32, &[[0; 4]], |_| single_bits(f32::NEG_INFINITY));
    check("ex2.approx.ftz.f32 %z, -130.0", 32, &[[0; 4]], |_| 0);
}
