//! Buffers kernels' `printf` output until the host next waits.
//!
//! A GPU's driver does the same, so the host's own lines since the launch come first. Programs'
//! expected outputs have that order.

use std::io::Write;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

const MAX_BUFFERED_BYTES: usize = 1 << 20;
/// Output is flushed after this long, so that a long or endless kernel's is still seen.
const MAX_DELAY: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct BufferedOutput {
    /// The buffered text, and the time when its first byte was added.
    buffer: Mutex<Option<(Vec<u8>, Instant)>>,
    has_any: AtomicBool,
}

impl BufferedOutput {
    pub fn add(&self, text: &[u8]) {
        let mut buffer = self.buffer.lock().expect("a panic ends the process");
        buffer.get_or_insert_with(|| (Vec::new(), Instant::now())).0.extend(text);
        self.has_any.store(true, Relaxed);
        drop(buffer);
        self.write_if(|bytes, _| bytes > MAX_BUFFERED_BYTES);
    }

    pub fn write(&self) {
        self.write_if(|_, _| true);
    }

    pub fn write_if_stale(&self) {
        self.write_if(|_, since| since.elapsed() > MAX_DELAY);
    }

    fn write_if(&self, is_due: impl Fn(usize, Instant) -> bool) {
        if !self.has_any.load(Relaxed) {
            return;
        }
        let mut buffer = self.buffer.lock().expect("a panic ends the process");
        if let Some((text, _)) = buffer.take_if(|(text, since)| is_due(text.len(), *since)) {
            self.has_any.store(false, Relaxed);
            let mut stdout = std::io::stdout().lock();
            // A kernel has no way to learn of a failed write, so the error is dropped.
            let _ = stdout.write_all(&text).and_then(|()| stdout.flush());
        }
    }
}
