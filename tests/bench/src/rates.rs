//! One kind of work, repeated for a given time. `direct` does the same with CUDA's own calls.

use std::time::{Duration, Instant};

use offhost_guest::{Grid, Result, from, to};

use crate::{Bench, ITEM, Picker, STRIDE};

const COPY_BYTES: usize = 64 << 20;
const ENTRIES: usize = 10_000;

impl Bench {
    /// Prints the mean nanoseconds of one piece of the work.
    pub fn rate(&self, work: &str, time: Duration) -> Result<()> {
        let repeat = |batch: u32, step: &mut dyn FnMut() -> Result<()>| {
            step().and_then(|()| self.device.wait())?;
            let (start, mut count) = (Instant::now(), 0);
            while start.elapsed() < time {
                (0..batch).try_for_each(|_| step())?;
                count += batch;
            }
            self.device.wait()?;
            println!("{work} {:.1}", start.elapsed().as_nanos() as f64 / f64::from(count));
            Ok(())
        };
        let empty = self.program.kernel("empty")?;
        match work {
            "posted" => repeat(100, &mut || empty.launch(Grid::SINGLE, ())),
            "waited" => repeat(100, &mut || empty.run(Grid::SINGLE, ())),
            "table" => {
                let (mut items, mut any) = (vec![[0_u8; STRIDE]; ENTRIES], Picker::default());
                items.iter().try_for_each(|item| self.device.enter(to("p", &item[..ITEM])))?;
                repeat(100, &mut || {
                    let item = &mut items[any.below(ENTRIES)][..ITEM];
                    self.device.exit(from("p", &mut *item))?;
                    self.device.enter(to("p", &*item))
                })?;
                items.iter_mut().try_for_each(|item| self.device.exit(from("p", &mut item[..ITEM])))
            }
            "upload" | "download" => {
                let buffer = self.device.allocate::<u8>(COPY_BYTES as u64)?;
                let mut bytes = vec![1; COPY_BYTES];
                repeat(1, &mut || match work {
                    "upload" => buffer.write(&bytes),
                    _ => buffer.read(&mut bytes),
                })
            }
            _ => panic!("there is no work called {work}"),
        }
    }
}
