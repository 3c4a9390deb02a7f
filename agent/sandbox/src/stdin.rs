//! A guest's standard input.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;

use wasmtime_wasi::WasiCtxBuilder;
use wasmtime_wasi::cli::InputFile;

/// Where a guest's standard input comes from.
#[derive(Clone, Debug)]
pub enum Stdin {
    /// It has none.
    Empty,
    /// From this process's own.
    Inherited,
    /// From a regular file.
    File(PathBuf),
}

impl Stdin {
    pub(crate) fn connect(&self, wasi: &mut WasiCtxBuilder) -> io::Result<()> {
        match self {
            Self::Empty => wasi,
            Self::Inherited => wasi.inherit_stdin(),
            Self::File(path) => wasi.stdin(InputFile::new(File::open(path)?)),
        };
        Ok(())
    }

    /// Reads all of it, as the body of a request.
    pub fn read_body(&self) -> io::Result<Vec<u8>> {
        let limit = offhost_abi::limits::REQUEST_BYTES as u64;
        let mut body = Vec::new();
        let length = match self {
            Self::Empty => 0,
            Self::Inherited => io::stdin().take(limit + 1).read_to_end(&mut body)?,
            Self::File(path) => File::open(path)?.take(limit + 1).read_to_end(&mut body)?,
        };
        let too_long = || format!("a request may have {}", bytesize::ByteSize(limit));
        if length as u64 > limit { Err(io::Error::other(too_long())) } else { Ok(body) }
    }
}
