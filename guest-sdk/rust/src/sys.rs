//! The raw calls of `offhost_v1`, with its records and constants.

#![allow(unsafe_code)]

pub use offhost_abi::*;

macro_rules! import {
    ($($(#[doc = $doc:literal])* fn $name:ident($($parameter:ident: $ty:ty),*);)*) => {
        #[cfg(target_family = "wasm")]
        #[link(wasm_import_module = "offhost_v1")]
        unsafe extern "C" {
            $($(#[doc = $doc])* pub fn $name($($parameter: $ty),*) -> u32;)*
        }

        $(
            // These let a guest's other code be built and tested natively.
            #[cfg(not(target_family = "wasm"))]
            $(#[doc = $doc])*
            ///
            /// # Safety
            ///
            /// The guest memory that the call writes must be valid for writing any bytes.
            pub unsafe fn $name($(_: $ty),*) -> u32 {
                panic!("a guest needs offhost: build it for wasm32-wasip1, and use `offhost run`")
            }
        )*
    };
}

with_calls!(import);

/// Makes a call through a `Connection`. With `=> initial`, the call's last parameter is a result,
/// which is returned.
///
/// The agent checks every address and handle, and writes only to results, to the buffer of a copy
/// from the device, and to items with `FROM`. A result is a local variable. Those buffers and items
/// come only from exclusive borrows of plain data; see `Visitor` and `Buffer::read`.
macro_rules! call {
    ($connection:expr, $name:ident($($argument:expr),*)) => {{
        #[allow(unsafe_code)]
        // SAFETY: see above.
        let code = unsafe { $crate::sys::$name($connection.handle $(, $argument)*) };
        $connection.check(code)
    }};
    ($connection:expr, $name:ident($($argument:expr),*) => $initial:expr) => {{
        let mut result = $initial;
        $crate::sys::call!($connection, $name($($argument,)* (&mut result).into())).map(|()| result)
    }};
}

pub(crate) use call;

/// The guest address of a value, which the agent may then read.
pub(crate) fn address_of<T: ?Sized>(value: *const T) -> u64 {
    value.cast::<u8>().expose_provenance() as u64
}
