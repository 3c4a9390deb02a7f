//! The work of `overheads.c`, row for row, through the Rust SDK.
//!
//! It prints "name/size nanoseconds" for each row: the median of five passes. An argument divides
//! the repeats and the largest sizes, for a quick run. Two name a kind of work for `rates.rs`, and
//! its milliseconds.

mod rates;

use std::time::{Duration, Instant};

use offhost_guest::{
    Array, Device, Grid, Mappable, Program, Result, alloc, from, include_kernels, to, to_from,
};

const PASSES: usize = 5;
const REPEATS: usize = 40_000;
const STRIDE: usize = 64;
const ITEM: usize = 48;

struct Bench {
    device: Device,
    program: Program,
    divisor: usize,
}

fn main() -> Result<()> {
    let mut arguments: Vec<_> = std::env::args().skip(1).collect();
    let number = arguments.pop().map_or(1, |text| text.parse().expect("a whole number"));
    let device = Device::open(0)?;
    let bench =
        Bench { program: device.load(include_kernels!("kernels"))?, device, divisor: number };
    if let Some(work) = arguments.pop() {
        return bench.rate(&work, Duration::from_millis(number as u64));
    }

    let empty = bench.program.kernel("empty")?;
    bench.time("launch_empty", 0, REPEATS, || empty.run(Grid::SINGLE, ()))?;
    for entries in [100, 10_000, 1_000_000 / bench.divisor] {
        bench.table(entries)?;
    }
    bench.attached()?;
    bench.transfer(4 << 10, 2000)?;
    bench.transfer(64 << 20, 3)?;
    bench.saxpy(1 << 20, 200)?;
    bench.saxpy((1 << 25) / bench.divisor, 5)
}

/// The generator of `overheads.c`.
struct Picker(u64);

impl Default for Picker {
    fn default() -> Self {
        Self(88_172_645_463_325_252)
    }
}

impl Picker {
    fn below(&mut self, count: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (((self.0 >> 32) * count as u64) >> 32) as usize
    }
}

impl Bench {
    /// Gives the number of times that the work was done.
    fn time(
        &self,
        name: &str,
        size: usize,
        repeats: usize,
        mut work: impl FnMut() -> Result<()>,
    ) -> Result<usize> {
        let repeats = repeats.div_ceil(self.divisor);
        let mut passes = [0.0; PASSES];
        for pass in &mut passes {
            let start = Instant::now();
            (0..repeats).try_for_each(|_| work())?;
            *pass = start.elapsed().as_nanos() as f64 / repeats as f64;
        }
        passes.sort_by(f64::total_cmp);
        println!("{name}/{size} {:.1}", passes[PASSES / 2]);
        Ok(PASSES * repeats)
    }

    fn table(&self, entries: usize) -> Result<()> {
        let Self { device, program, .. } = self;
        let mut items = vec![[0_u8; STRIDE]; entries];
        let enter = |item: &[u8; STRIDE]| device.enter(to("p", &item[..ITEM]));
        let leave = |item: &mut [u8; STRIDE]| device.exit(from("p", &mut item[..ITEM]));
        let mut any = Picker::default();
        items.iter().try_for_each(enter)?;

        self.time("present", entries, REPEATS, || {
            device.is_present(&items[any.below(entries)][8]).map(|found| assert!(found))
        })?;
        self.time("remap", entries, REPEATS, || {
            let item = &mut items[any.below(entries)];
            enter(item).and_then(|()| leave(item))
        })?;
        self.time("unmap_map", entries, REPEATS, || {
            let item = &mut items[any.below(entries)];
            leave(item).and_then(|()| enter(item))
        })?;
        let four = program.kernel("four")?;
        self.time("launch_four", entries, REPEATS, || {
            // Rust lends an item only once, so a draw that repeats one is made again.
            loop {
                let picks =
                    [any.below(entries), any.below(entries), any.below(entries), entries / 2];
                if let Ok(picked) = items.get_disjoint_mut(picks) {
                    let [p, q, r, s] = picked.map(|item| to_from("p", &mut item[..ITEM]));
                    return four.run(Grid::SINGLE, (p, q, r, s));
                }
            }
        })?;

        items.iter_mut().try_for_each(leave)?;
        assert!(!device.is_present(&items[entries / 2][0])?);
        Ok(())
    }

    fn attached(&self) -> Result<()> {
        #[derive(Mappable)]
        #[repr(C)]
        struct Counter {
            count: Array<u64>,
        }
        let count = self.program.kernel("count")?;
        let mut counter = Counter { count: vec![0].into() };
        self.device.enter(to("box", &counter))?;
        let launch = || count.run(Grid::SINGLE, (alloc("box", &counter),));
        let launches = self.time("launch_attached", 1, REPEATS, launch)?;
        self.device.exit(to_from("box", &mut counter))?;
        assert_eq!(counter.count[0], launches as u64);
        Ok(())
    }

    fn transfer(&self, bytes: usize, repeats: usize) -> Result<()> {
        let touch = self.program.kernel("touch")?;
        let mut p = vec![1_u8; bytes];
        let round_trip = || touch.run(Grid::SINGLE, (to_from("p", &mut p), bytes as u64));
        let trips = self.time("round_trip", bytes, repeats, round_trip)?;
        assert_eq!(p[bytes - 1], (1 + trips) as u8);
        Ok(())
    }

    fn saxpy(&self, n: usize, repeats: usize) -> Result<()> {
        let saxpy = self.program.kernel("saxpy")?;
        let x = self.device.map(to("x", vec![1.0_f32; n]))?;
        let y = self.device.map(to_from("y", vec![0.0_f32; n]))?;
        let runs =
            self.time("saxpy", n, repeats, || saxpy.run(Grid::covering(n), (&y, &x, n as u64)))?;
        assert_eq!(y.unmap()?[n - 1], 2.0 * runs as f32);
        Ok(())
    }
}
