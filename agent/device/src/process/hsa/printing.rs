//! Prints kernels' `printf` output, which AMD's runtime does not do.
//!
//! Kernels write records to a ring buffer in host memory. Their side, and the layout, are in
//! `guest-sdk/openmp/runtime/gpu/print_buffer.h`.

use std::io::Write;
use std::sync::Mutex;

use offhost_simulator::printf;

use super::host_memory::HostMemory;
use crate::process::backend::Outcome;

const RECORDS: usize = 4096;
const RECORD_BYTES: usize = 1024;

/// Offsets in the ring. Its last word holds its own address, which is copied into each image.
const PRINTED: usize = 8;
const LOST: usize = 16;
const FIRST_RECORD: usize = 24;
const OWN_ADDRESS: usize = FIRST_RECORD + RECORDS * RECORD_BYTES;

/// Offsets in a record, which starts with its sequence number.
const ARGUMENTS: u64 = 8;
const FORMAT: u64 = 264;

/// This is a static because the runtime's own thread flushes it too, when it reports a fault.
static RING: Mutex<Option<Ring>> = Mutex::new(None);

struct Ring {
    memory: HostMemory,
    printed: u64,
    lost: u64,
}

/// Creates the ring on first use. Returns the host address of the word that holds the ring's
/// address.
pub fn open(allocate: impl FnOnce(usize) -> Outcome<HostMemory>) -> Outcome<u64> {
    let mut ring = RING.lock().expect("a panic ends the process");
    if let Some(ring) = &*ring {
        return Ok(ring.memory.address(OWN_ADDRESS));
    }
    let memory = allocate(OWN_ADDRESS + 8)?;
    memory.write(0, &vec![0; OWN_ADDRESS]);
    memory.store(OWN_ADDRESS, memory.address(0));
    Ok(ring.insert(Ring { memory, printed: 0, lost: 0 }).memory.address(OWN_ADDRESS))
}

/// Prints the records that are complete.
pub fn flush() {
    if let Some(ring) = &mut *RING.lock().expect("a panic ends the process") {
        // A kernel has no way to learn of a failed write, so the error is dropped.
        let _ = ring.print(&mut std::io::stdout().lock());
    }
}

impl Ring {
    fn print(&mut self, stdout: &mut impl Write) -> std::io::Result<()> {
        // The loop is bounded, so that a kernel which keeps printing cannot stall a wait.
        for _ in 0..RECORDS {
            let start = FIRST_RECORD + self.printed as usize % RECORDS * RECORD_BYTES;
            if self.memory.load(start) != self.printed + 1 {
                break;
            }
            let words = (start..start + RECORD_BYTES).step_by(8);
            let record: Vec<_> = words.flat_map(|at| self.memory.load(at).to_le_bytes()).collect();
            self.printed += 1;
            self.memory.store(PRINTED, self.printed);
            stdout.write_all(&text_of(&record))?;
        }
        let lost = self.memory.load(LOST);
        if lost > self.lost {
            let count = lost - std::mem::replace(&mut self.lost, lost);
            let cause = format!("kernels may call it {RECORDS} times between two waits");
            writeln!(std::io::stderr(), "offhost: {count} calls of printf were dropped; {cause}")?;
        }
        stdout.flush()
    }
}

fn text_of(record: &[u8]) -> Vec<u8> {
    let read = &mut |offset: u64, bytes: &mut [u8]| {
        let rest = record.get(offset as usize..).and_then(|rest| rest.get(..bytes.len()));
        rest.map(|held| bytes.copy_from_slice(held)).ok_or(())
    };
    printf::format(read, FORMAT, ARGUMENTS)
        .map_or_else(|()| "(a damaged printf)\n".into(), |(text, _)| text)
}
