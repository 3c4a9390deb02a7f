//! Reads the interface's records from guest memory. Each starts with its own size, so that a guest
//! built for a newer interface can pass longer ones.

use offhost_abi::{Record, limits};

use crate::{GuestMemory, Result};

/// The size that the guest gives a record. A newer guest's may be larger than ours.
#[inline(always)]
pub fn record_size<T: Record>(memory: &GuestMemory<'_>, address: u64) -> Result<u64> {
    let size: u32 = bytemuck::pod_read_unaligned(memory.read(address, 4, T::NAME)?);
    let (least, most) = (size_of::<T>(), limits::RECORD_BYTES);
    require!(
        (least..=most).contains(&(size as usize)),
        InvalidArgument,
        "the `size` of a {} is {size}, but must be from {least} to {most}",
        T::NAME
    );
    Ok(size.into())
}

#[inline]
fn decode<T: Record>(bytes: &[u8]) -> Result<T> {
    let (known, newer) = bytes.split_at(size_of::<T>());
    let size: u32 = bytemuck::pod_read_unaligned(&known[..4]);
    require!(
        size as usize == bytes.len(),
        InvalidArgument,
        "the {}s of one array differ in `size`",
        T::NAME
    );
    require!(
        newer.iter().all(|&byte| byte == 0),
        InvalidArgument,
        "a {} uses fields that this offhost does not know",
        T::NAME
    );
    Ok(bytemuck::pod_read_unaligned(known))
}

/// Reads one record.
#[inline(always)]
pub fn read_record<T: Record>(memory: &GuestMemory<'_>, address: u64) -> Result<T> {
    match of_current_size::<T>(memory, address, 1) {
        Some(bytes) => Ok(bytemuck::pod_read_unaligned(bytes)),
        None => decode(memory.read(address, record_size::<T>(memory, address)?, T::NAME)?),
    }
}

/// The bytes of some records, if they are in bounds and all have this release's size.
#[inline(always)]
fn of_current_size<'a, T>(
    memory: &'a GuestMemory<'_>,
    address: u64,
    count: u32,
) -> Option<&'a [u8]> {
    let bytes = memory.bytes.get(address as usize..).filter(|_| address >= memory.guard_bytes)?;
    let bytes = bytes.get(..size_of::<T>() * count as usize)?;
    let size = (size_of::<T>() as u32).to_le_bytes();
    bytes.chunks_exact(size_of::<T>()).all(|record| record[..4] == size).then_some(bytes)
}

/// Copies an array out, since the call may go on to write over it.
#[inline]
pub fn read_records<'a, T: Record>(
    memory: &GuestMemory<'_>,
    (address, count): (u64, u32),
    limit: usize,
    records: &'a mut Vec<T>,
) -> Result<&'a [T]> {
    records.clear();
    require!(
        count as usize <= limit,
        LimitExceeded,
        "a call may have {limit} {}s, not {count}",
        T::NAME
    );
    if let Some(bytes) = of_current_size::<T>(memory, address, count) {
        records.extend(bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned::<T>));
    } else if count > 0 {
        let size = record_size::<T>(memory, address)?;
        let bytes = memory.read(address, size * u64::from(count), "an array of records")?;
        for index in 0..count as usize {
            records.push(decode(&bytes[index * size as usize..][..size as usize])?);
        }
    }
    Ok(records)
}
