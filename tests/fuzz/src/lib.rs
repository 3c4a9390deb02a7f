//! What the fuzz targets do with their bytes. `tests/fuzz/run` runs them, and CI a seeded few.
//!
//! Some targets fuzz private modules of other crates, which are compiled here from their own files.

pub mod calls;
pub mod parsers;
pub mod ring;
#[path = "../../../agent/simulator/tests/simulator/hostile.rs"]
pub mod simulator;

/// Bytes as a series of choices. Past their end, every choice is the first.
struct Dice<'a>(&'a [u8]);

impl Dice<'_> {
    fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[usize::from(self.byte()) % choices.len()]
    }

    /// Mostly small and aligned, so that ranges meet; now and then an extreme.
    fn number(&mut self) -> u64 {
        match self.byte() {
            usual @ ..224 => u64::from(usual % 32) * 8,
            224..248 => self.byte().into(),
            248..252 => 1 << (self.byte() % 64),
            _ => u64::MAX - u64::from(self.byte()),
        }
    }
}
