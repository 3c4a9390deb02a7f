//! Reads the interface's records from guest memory. Each starts with its own size, so that a guest
//! built for a newer interface can pass longer ones.

use offhost_abi::{Record, limits};

use crate::{Error, GuestMemory, Result, SharedBytes};

/// The size that the guest gives a record. A newer guest's may be larger than ours.
#[inline(always)]
pub fn record_size<T: Record>(memory: &GuestMemory<'_>, address: u64) -> Result<u64> {
    let size: u32 = memory.bytes_at(address, 4, T::NAME)?.value();
    match (size_of::<T>()..=limits::RECORD_BYTES).contains(&(size as usize)) {
        true => Ok(size.into()),
        false => Err(impossible_size::<T>(size)),
    }
}

#[cold]
#[inline(never)]
fn impossible_size<T: Record>(size: u32) -> Error {
    let (name, least, most) = (T::NAME, size_of::<T>(), limits::RECORD_BYTES);
    error!(InvalidArgument, "the `size` of a {name} is {size}, but must be from {least} to {most}")
}

#[inline(always)]
fn size_field(record: &impl Record) -> usize {
    bytemuck::pod_read_unaligned::<u32>(&bytemuck::bytes_of(record)[..4]) as usize
}

fn decode<T: Record>(bytes: SharedBytes<'_>) -> Result<T> {
    let record: T = bytes.value();
    require!(
        size_field(&record) == bytes.len(),
        InvalidArgument,
        "the {}s of one array differ in `size`",
        T::NAME
    );
    require!(
        bytes.part(size_of::<T>()..bytes.len()).to_vec().iter().all(|&byte| byte == 0),
        InvalidArgument,
        "a {} uses fields that this offhost does not know",
        T::NAME
    );
    Ok(record)
}

/// Reads one record.
pub fn read_record<T: Record>(memory: &GuestMemory<'_>, address: u64) -> Result<T> {
    decode(memory.bytes_at(address, record_size::<T>(memory, address)?, T::NAME)?)
}

/// The same for the frequent calls. A record that is returned is copied twice more, which makes a
/// re-map a tenth slower.
#[inline(always)]
pub fn read_record_into<T: Record>(
    memory: &GuestMemory<'_>,
    address: u64,
    record: &mut T,
) -> Result<()> {
    if let Some(bytes) = room_for::<T>(memory, address, 1) {
        bytes.read(bytemuck::bytes_of_mut(record));
        if size_field(record) == size_of::<T>() {
            return Ok(());
        }
    }
    read_record(memory, address).map(|read| *record = read)
}

/// The bytes that some records take if they have this release's size, unless those are out of bounds.
#[inline(always)]
fn room_for<'a, T>(memory: &GuestMemory<'a>, address: u64, count: u32) -> Option<SharedBytes<'a>> {
    let begin = Some(address as usize).filter(|_| address >= memory.guard_bytes)?;
    memory.bytes.get(begin..begin.checked_add(size_of::<T>() * count as usize)?)
}

/// Copies an array out.
#[inline(always)]
pub fn read_records<'a, T: Record>(
    memory: &GuestMemory<'_>,
    (address, count): (u64, u32),
    limit: usize,
    records: &'a mut Vec<T>,
) -> Result<&'a [T]> {
    records.clear();
    if let Some(bytes) = room_for::<T>(memory, address, count).filter(|_| count as usize <= limit) {
        bytes.append_to(records);
    }
    let is_current = |record| size_field(record) == size_of::<T>();
    if records.len() < count as usize || !records.iter().all(is_current) {
        read_each_record(memory, (address, count), limit, records)?;
    }
    Ok(records)
}

/// For records of another size, and for the cause of a refusal.
#[cold]
#[inline(never)]
fn read_each_record<T: Record>(
    memory: &GuestMemory<'_>,
    (address, count): (u64, u32),
    limit: usize,
    records: &mut Vec<T>,
) -> Result<()> {
    records.clear();
    require!(
        count as usize <= limit,
        LimitExceeded,
        "a call may have {limit} {}s, not {count}",
        T::NAME
    );
    let size = record_size::<T>(memory, address)?;
    let bytes = memory.bytes_at(address, size * u64::from(count), "an array of records")?;
    bytes.chunks(size as usize).try_for_each(|record| decode(record).map(|it| records.push(it)))
}
