//! Writes `docs/interface.md`.

use offhost_abi::limits;
use offhost_abi::schema::{CALLS, Constant, ConstantSet, ENUMERATIONS, FLAG_SETS, Item, RECORDS};

use crate::compact;

pub fn generate() -> String {
    let calls: String = CALLS.iter().map(call).collect();
    let records: String = RECORDS.iter().map(record).collect();
    let sets: String = ENUMERATIONS.iter().chain(FLAG_SETS).map(set).collect();
    let limits = constants(limits::ALL);
    format!(
        "<!-- Generated from guest-sdk/abi by `make regenerate`; do not edit. -->
# The guest interface

A guest is a core WebAssembly module that exports `memory` and `_start`. It may import WASI preview 1,
and these calls from the module `offhost_v1`. [Mapping](mapping.md) says what the `map_` calls mean.

- Every call returns a [`Status`](#status) as an `i32`. A refused call changes nothing.
- A `u32` is an `i32` in Wasm, and every other parameter an `i64`. `In<T>` is the guest address of what
  the call reads, and `Out<T>` and `OutBytes` of what it writes when it succeeds.
- Records are laid out as in C, little-endian, and need no alignment. Set `size` before the call,
  for an `Out` record too. A record may be larger than offhost knows if the rest of it is zero.
- Calls that take a queue take effect in its order. Queue 0 always exists.
- Guest memory is touched only during a call. Memory that is freed or unmapped is reused only after the
  work already posted has finished.

## Calls

| Call | Parameters | Does |
|---|---|---|
{calls}
## Records
{records}
## Constants
{sets}
## Limits

These apply to each open device. A call that exceeds one fails with `LimitExceeded`.

{limits}"
    )
}

fn call(call: &Item) -> String {
    let parameters =
        call.fields.iter().map(|field| format!("`{}: {}`", field.name, compact(field.ty)));
    format!("| `{}` | {} |{} |\n", call.name, parameters.collect::<Vec<_>>().join(", "), call.doc)
}

fn record(record: &Item) -> String {
    let fields = record.fields.iter();
    let rows =
        fields.map(|f| format!("| `{}` | `{}` | {} |\n", f.name, compact(f.ty), f.doc.trim()));
    let table = format!("| Field | Type | Meaning |\n|---|---|---|\n{}", rows.collect::<String>());
    format!("\n### {}\n\n{}\n\n{table}", record.name, record.doc.trim())
}

fn set(set: &ConstantSet) -> String {
    format!("\n### {}\n\n{}\n\n{}", set.name, set.doc.trim(), constants(set.constants))
}

fn constants(constants: &[Constant]) -> String {
    let rows = constants.iter().map(|c| format!("| `{}` | {} |{} |\n", c.name, c.value, c.doc));
    format!("| Name | Value | Meaning |\n|---|---|---|\n{}", rows.collect::<String>())
}
