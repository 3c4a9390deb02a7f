//! Decompression into a buffer of the stated size, which the data must fill exactly.

use crate::error::Cause;

#[derive(Clone, Copy)]
pub enum Method {
    Lz4,
    Zlib,
    Zstd,
}

#[derive(Clone, Copy)]
pub struct Packing {
    pub method: Method,
    pub unpacked_bytes: u64,
}

impl Packing {
    pub fn unpack(self, packed: &[u8]) -> Result<Vec<u8>, Cause> {
        let stated = self.unpacked_bytes as usize;
        let mut bytes = vec![0; stated];
        let length = match self.method {
            Method::Lz4 => {
                lz4_flex::decompress_into(packed, &mut bytes).map_err(|error| error.to_string())
            }
            Method::Zlib => {
                let input = std::iter::once(packed);
                miniz_oxide::inflate::decompress_slice_iter_to_slice(&mut bytes, input, true, false)
                    .map_err(|status| format!("{status:?}"))
            }
            Method::Zstd => ruzstd::decoding::FrameDecoder::new()
                .decode_all(packed, &mut bytes)
                .map_err(|error| error.to_string()),
        };
        let problem = match length {
            Ok(length) if length == stated => return Ok(bytes),
            Ok(length) => format!("it has {length}"),
            Err(cause) => cause,
        };
        Err(format!("an image does not decompress to the stated {stated} bytes: {problem}").into())
    }
}
