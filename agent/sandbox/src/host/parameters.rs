//! Reads parameters and records from the guest, and writes results to it.

use std::marker::PhantomData;

use bytemuck::Pod;
use offhost_abi::{
    DeviceInfo, In, MappingInfo, Out, OutBytes, ParameterInfo, Record, RequestInfo, SymbolInfo,
    limits,
};
use offhost_core::{GuestMemory, Result};

/// A type in a call's declaration.
pub trait Parameter {
    /// What Wasm passes.
    type Raw;
    /// What the call's implementation takes.
    type Checked;

    fn check(raw: Self::Raw, memory: &GuestMemory<'_>) -> Result<Self::Checked>;
}

/// Types that need no check yet, since a length or a handle table comes with them.
macro_rules! unchecked {
    ($([$($generic:ident)?] $ty:ty => $raw:ty;)*) => {$(
        impl<$($generic)?> Parameter for $ty {
            type Raw = $raw;
            type Checked = $raw;

            #[inline]
            fn check(raw: $raw, _: &GuestMemory<'_>) -> Result<$raw> {
                Ok(raw)
            }
        }
    )*};
}

unchecked! {
    [] u32 => u32;
    [] u64 => u64;
    [] OutBytes => u64;
    [T] In<T> => u64;
}

/// A place for a result. It is checked before the call acts, so that a refusal changes nothing.
pub struct Slot<T>(u64, PhantomData<T>);

impl<T: Pod> Slot<T> {
    #[inline]
    pub fn set(self, memory: &mut GuestMemory<'_>, value: T) -> Result<()> {
        let bytes = memory.write(self.0, size_of::<T>() as u64, "the result")?;
        bytes.copy_from_slice(bytemuck::bytes_of(&value));
        Ok(())
    }
}

macro_rules! results {
    ($($ty:ty => $size:expr;)*) => {$(
        impl Parameter for Out<$ty> {
            type Raw = u64;
            type Checked = Slot<$ty>;

            #[inline]
            fn check(address: u64, memory: &GuestMemory<'_>) -> Result<Slot<$ty>> {
                memory.range(address, $size(memory, address)?, "the result")?;
                Ok(Slot(address, PhantomData))
            }
        }
    )*};
}

results! {
    u32 => number_size::<u32>;
    u64 => number_size::<u64>;
    DeviceInfo => record_size::<DeviceInfo>;
    SymbolInfo => record_size::<SymbolInfo>;
    ParameterInfo => record_size::<ParameterInfo>;
    MappingInfo => record_size::<MappingInfo>;
    RequestInfo => record_size::<RequestInfo>;
}

#[inline]
fn number_size<T>(_: &GuestMemory<'_>, _: u64) -> Result<u64> {
    Ok(size_of::<T>() as u64)
}

/// The size that the guest gives a record. A newer guest's may be larger than ours.
#[inline(always)]
fn record_size<T: Record>(memory: &GuestMemory<'_>, address: u64) -> Result<u64> {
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

#[inline(always)]
pub fn read_record<T: Record>(memory: &GuestMemory<'_>, address: u64) -> Result<T> {
    match as_we_know_them::<T>(memory, address, 1) {
        Some(bytes) => Ok(bytemuck::pod_read_unaligned(bytes)),
        None => decode(memory.read(address, record_size::<T>(memory, address)?, T::NAME)?),
    }
}

/// The bytes of some records, if they are in bounds and all have this release's size.
#[inline(always)]
fn as_we_know_them<'a, T>(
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
    if let Some(bytes) = as_we_know_them::<T>(memory, address, count) {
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
