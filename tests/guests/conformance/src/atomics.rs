//! Atomics, with all threads contending for one cell.

use std::fmt::Debug;

use offhost_guest::{Grid, Mappable, Program, Result, from, include_kernels, to, to_from};

use crate::Rig;

const COUNT: u32 = 20_000;
const BLOCKS: u32 = 16;
const GRID: Grid = Grid::line(BLOCKS, 96);

/// Checks the kernel against `fold`, and gives what the updates of global memory gave back.
fn contend<T: Mappable + Copy + Debug + PartialEq>(
    (program, name): (&Program, &str),
    values: &[T],
    start: T,
    fold: fn(T, T) -> T,
) -> Result<Vec<T>> {
    let (mut cells, mut olds) = ([start; 2], values.to_vec());
    let outputs = (to_from("cells", &mut cells), from("olds", &mut olds));
    let arguments = (to("values", values), values.len() as u32, outputs.0, outputs.1);
    program.kernel(name)?.launch(GRID, arguments)?;
    assert_eq!(cells, [values.iter().copied().fold(start, fold); 2], "{name}");
    Ok(olds)
}

/// Where all add the same step, each must have seen another multiple of it.
fn count<T>(kernel: (&Program, &str), step: T, add: fn(T, T) -> T) -> Result<()>
where
    T: Mappable + Copy + Debug + Default + PartialOrd,
{
    let mut olds = contend(kernel, &[step; COUNT as usize], T::default(), add)?;
    olds.sort_by(|a, b| a.partial_cmp(b).unwrap());
    let multiples = std::iter::successors(Some(T::default()), |&sum| Some(add(sum, step)));
    assert!(olds.into_iter().eq(multiples.take(COUNT as usize)), "{}", kernel.1);
    Ok(())
}

macro_rules! integers {
    ($program:expr; $($type:ident)*) => {$({
        macro_rules! kernel {
            ($operation:literal) => { ($program, concat!($operation, "_", stringify!($type))) };
        }
        // All bits vary, the sign's too.
        let scatter = |i: u64| i.wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(32) as $type;
        let scattered: Vec<_> = (1..=COUNT.into()).map(scatter).collect();
        let step = $type::MAX / (COUNT + 1) as $type;
        count(kernel!("add"), step, $type::wrapping_add)?;
        count(kernel!("swap"), step, $type::wrapping_add)?;
        contend(kernel!("min"), &scattered, $type::MAX, Ord::min)?;
        contend(kernel!("max"), &scattered, $type::MIN, Ord::max)?;
        contend(kernel!("xor"), &scattered, 1, |a, b| a ^ b)?;
        // Each of some bits is changed by one thread alone.
        let bits: Vec<$type> = (0..$type::BITS).step_by(3).map(|bit| 1 << bit).collect();
        contend(kernel!("or"), &bits, 3, |a, b| a | b)?;
        contend(kernel!("and"), &bits.iter().map(|bit| !bit).collect::<Vec<_>>(), !3, |a, b| a & b)?;

        // Exchanges only move values about. Each block's cell starts as 0, and ends after the rest.
        let mut before = [&scattered[..], &[0; BLOCKS as usize + 1]].concat();
        let mut after = before.clone();
        let (values, cell) = after.split_at_mut((COUNT + BLOCKS) as usize);
        let arguments = (to_from("values", values), COUNT, to_from("cell", cell));
        $program.kernel(kernel!("exchange").1)?.launch(GRID, arguments)?;
        assert!(after != before);
        before.sort_unstable();
        after.sort_unstable();
        assert!(after == before, "{}", kernel!("exchange").1);
    })*};
}

pub fn no_update_is_lost(rig: &Rig) -> Result<()> {
    let program = &rig.device.load(include_kernels!("atomics"))?;
    integers!(program; i32 u32 i64 u64);
    count((program, "add_f32"), 0.25_f32, |a, b| a + b)?;
    count((program, "add_f64"), 1e9_f64 + 0.25, |a, b| a + b)
}
