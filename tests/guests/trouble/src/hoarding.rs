//! Takes as much of one thing as it can get, and says how much that was and why no more.

use offhost_guest::{Device, Result, alloc, include_kernels};

use crate::Outcome;

fn until_refused<T>(mut take: impl FnMut(usize) -> Result<T>) {
    let refusal =
        (0..).find_map(|count| take(count).map(std::mem::forget).err().map(|error| (count, error)));
    refusal.into_iter().for_each(|(count, error)| println!("{count}: {error}"));
}

pub fn hoard(what: &str) -> Outcome {
    let device = Device::open(0)?;
    match what {
        "mappings" => {
            let bytes = vec![0_u8; 4 << 20];
            until_refused(|count| device.enter(alloc("byte", &bytes[count])));
        }
        "associations" => {
            let (buffer, bytes) = (device.allocate::<u8>(1)?, vec![0_u8; 4 << 20]);
            until_refused(|count| buffer.associate("byte", &bytes[count..=count]));
        }
        "allocations" => until_refused(|_| device.allocate::<u8>(1)),
        "events" => until_refused(|_| device.record()),
        "queues" => until_refused(|_| device.create_queue()),
        "programs" => until_refused(|_| device.load(include_kernels!("kernels"))),
        "processes" => {
            until_refused(|_| Device::open(0));
            drop(device);
            loop {
                Device::open(0)?;
            }
        }
        _ => return Err(format!("cannot hoard {what}").into()),
    }
    Ok(())
}

/// Counts the bytes that are not zero in fresh memory of both kinds, and then leaves its own there.
pub fn snoop() -> Outcome {
    const BYTES: usize = 8 << 20;
    let buffer = Device::open(0)?.allocate::<u8>(BYTES as u64)?;
    // The allocator takes new pages to be zero, and does not clear them.
    let mut own = std::hint::black_box(vec![0_u8; BYTES]);
    println!("{}", own.iter().chain(&buffer.to_vec()?).filter(|&&byte| byte != 0).count());
    own.fill(0xA5);
    Ok(buffer.write(&own)?)
}
