//! A run's totals over time, from which a viewer derives rates.

use std::time::Duration;

use offhost_api::{Counters, Sample};

const MAX_SAMPLES: usize = 240;
const FIRST_PERIOD: Duration = Duration::from_millis(50);
/// A full history is thinned out until its period is this long. After that it drops its oldest sample.
const LONGEST_PERIOD: Duration = Duration::from_millis(1600);

pub struct History {
    pub samples: Vec<Sample>,
    period: Duration,
}

impl Default for History {
    fn default() -> Self {
        Self { samples: vec![Sample::default()], period: FIRST_PERIOD }
    }
}

impl History {
    /// Returns the time until the next sample is due.
    pub fn add(&mut self, elapsed: Duration, counters: &Counters) -> Duration {
        if self.samples.len() == MAX_SAMPLES && self.period < LONGEST_PERIOD {
            self.samples = self.samples.iter().copied().step_by(2).collect();
            self.period *= 2;
        } else if self.samples.len() == MAX_SAMPLES {
            self.samples.remove(0);
        }
        let &Counters { launches, bytes_to_device, bytes_from_device, .. } = counters;
        self.samples.push(Sample {
            microseconds: elapsed.as_micros() as u64,
            launches,
            bytes_to_device,
            bytes_from_device,
        });
        self.period
    }
}
