//! The kernel header's maths, against the guest's own.

use offhost_guest::{Grid, Result, include_kernels, to, to_from};

use crate::Rig;

/// A name, how many representable numbers the result may lie from the guest's, and the guest's. That
/// is the header's bound, with 1 for the guest's own error, or 2 for its hyperbolic functions.
type Function = (&'static str, u64, fn(f64, f64) -> f64);

const FUNCTIONS: [Function; 30] = [
    ("sqrt", 0, |x, _| x.sqrt()),
    ("fabs", 0, |x, _| x.abs()),
    ("floor", 0, |x, _| x.floor()),
    ("ceil", 0, |x, _| x.ceil()),
    ("trunc", 0, |x, _| x.trunc()),
    ("round", 0, |x, _| x.round()),
    ("rint", 0, |x, _| x.round_ties_even()),
    ("fmin", 0, f64::min),
    ("fmax", 0, f64::max),
    ("copysign", 0, f64::copysign),
    // The guest rounds a float twice.
    ("fma", 1, |x, y| x.mul_add(y, -x)),
    ("rsqrt", 3, |x, _| 1.0 / x.sqrt()),
    ("exp", 3, |x, _| x.exp()),
    ("exp2", 3, |x, _| x.exp2()),
    ("expm1", 4, |x, _| x.exp_m1()),
    ("log", 3, |x, _| x.ln()),
    ("log2", 4, |x, _| x.log2()),
    ("log10", 4, |x, _| x.log10()),
    ("log1p", 3, |x, _| x.ln_1p()),
    ("pow", 3, f64::powf),
    ("sinh", 5, |x, _| x.sinh()),
    ("cosh", 5, |x, _| x.cosh()),
    ("tanh", 6, |x, _| x.tanh()),
    ("sin", 3, |x, _| x.sin()),
    ("cos", 3, |x, _| x.cos()),
    ("tan", 5, |x, _| x.tan()),
    ("asin", 5, |x, _| x.asin()),
    ("acos", 5, |x, _| x.acos()),
    ("atan", 4, |x, _| x.atan()),
    ("atan2", 4, f64::atan2),
];

/// Every pair of special values, and then pairs of many sizes.
fn arguments() -> Vec<(f64, f64)> {
    let special = [0.0, 0.5, 1.0, 2.5, 3.0, 1e-310, 1e-40, 1e30, 1e300, f64::INFINITY, f64::NAN];
    let special: Vec<_> = special.into_iter().flat_map(|x| [x, -x]).collect();
    let pairs = special.iter().flat_map(|&x| special.iter().map(move |&y| (x, y)));
    let sized = |i: i32| (f64::from(i).sin() * 2_f64.powi(i % 48 - 8), f64::from(i).cos() * 20.0);
    // C leaves open which of two zeros is the lesser.
    pairs
        .filter(|&(x, y)| x.abs() > 1e-300 || y.abs() > 1e-300)
        .chain((1..2000).map(sized))
        .collect()
}

macro_rules! compare {
    ($program:expr, $type:ident) => {
        let (xs, ys): (Vec<_>, Vec<_>) =
            arguments().into_iter().map(|(x, y)| (x as $type, y as $type)).unzip();
        for (name, steps, function) in FUNCTIONS {
            let (name, mut results) = (format!("{name}_{}", stringify!($type)), xs.clone());
            let arguments = (xs.len() as u32, to_from("x", &mut results), to("y", &ys));
            $program.kernel(&name)?.launch(Grid::covering(xs.len()), arguments)?;
            for ((&x, &y), got) in xs.iter().zip(&ys).zip(results) {
                let expected = function(x.into(), y.into()) as $type;
                let is_near = u64::from(got.to_bits().abs_diff(expected.to_bits())) <= steps;
                let agrees =
                    if expected.is_nan() { got.is_nan() } else { is_near && !got.is_nan() };
                assert!(agrees, "{name}({x:e}, {y:e}) is {expected:e}, not {got:e}");
            }
        }
    };
}

pub fn functions_keep_their_bounds(rig: &Rig) -> Result<()> {
    let program = rig.device.load(include_kernels!("maths"))?;
    compare!(program, f64);
    compare!(program, f32);
    Ok(())
}
