//! A GPU's `printf`, whose arguments lie packed in the device's memory.

use fish_printf::locale::C_LOCALE;
use fish_printf::{Arg, sprintf_locale};

use crate::syntax::Integer;

/// The longest format, and the longest string that `%s` prints.
const MAX_TEXT_BYTES: usize = 1 << 16;
/// The greatest width or precision.
const MAX_FIELD: i64 = 4096;
/// A call prints nothing more once it has printed this much.
const MAX_OUTPUT_BYTES: usize = 1 << 20;

/// Fills a buffer with the bytes at an address, which is a multiple of the buffer's length.
pub type Reader<'a, E> = &'a mut dyn FnMut(u64, &mut [u8]) -> Result<(), E>;

struct Arguments<'a, E> {
    read: Reader<'a, E>,
    next: u64,
    count: u64,
}

/// Formats one `printf`, given the addresses of its format and of its arguments. Each argument is
/// aligned to its size.
///
/// Returns the text and the number of arguments, which is what CUDA's `printf` returns.
pub fn format<E>(read: Reader<'_, E>, format: u64, arguments: u64) -> Result<(Vec<u8>, u64), E> {
    let format = read_text(read, format, usize::MAX)?;
    let (mut rest, mut text) = (&format[..], Vec::new());
    let mut arguments = Arguments { read, next: arguments, count: 0 };
    while let Some(&byte) = rest.split_off_first().filter(|_| text.len() < MAX_OUTPUT_BYTES) {
        match byte {
            b'%' => text.extend(arguments.convert(&mut rest)?),
            _ => text.push(byte),
        }
    }
    Ok((text, arguments.count))
}

/// Reads a C string, without its terminating zero.
pub(crate) fn read_text<E>(
    read: Reader<'_, E>,
    address: u64,
    most_bytes: usize,
) -> Result<Vec<u8>, E> {
    let (mut text, mut byte) = (Vec::new(), [0]);
    while text.len() < most_bytes.min(MAX_TEXT_BYTES) {
        read(address.wrapping_add(text.len() as u64), &mut byte)?;
        match byte {
            [0] => break,
            [byte] => text.push(byte),
        }
    }
    Ok(text)
}

fn take_while<'a>(rest: &mut &'a [u8], bytes: &[u8]) -> &'a [u8] {
    let length = rest.iter().take_while(|byte| bytes.contains(byte)).count();
    rest.split_off(..length).unwrap_or_default()
}

impl<E> Arguments<'_, E> {
    fn take(&mut self, bytes: u64) -> Result<u64, E> {
        let (address, mut value) = (self.next.wrapping_add(bytes - 1) & !(bytes - 1), [0; 8]);
        (self.read)(address, &mut value[..bytes as usize])?;
        (self.next, self.count) = (address.wrapping_add(bytes), self.count + 1);
        Ok(u64::from_le_bytes(value))
    }

    /// Parses a width or a precision.
    fn field(&mut self, rest: &mut &[u8]) -> Result<i64, E> {
        if !take_while(rest, b"*").is_empty() {
            return Ok(i64::from(self.take(4)? as i32).clamp(-MAX_FIELD, MAX_FIELD));
        }
        let digits = take_while(rest, b"0123456789");
        Ok(digits
            .iter()
            .fold(0, |number, digit| (number * 10 + i64::from(digit - b'0')).min(MAX_FIELD)))
    }

    /// Formats one conversion. `rest` starts just after its percent sign.
    fn convert(&mut self, rest: &mut &[u8]) -> Result<Vec<u8>, E> {
        let mut flags = String::from_utf8_lossy(take_while(rest, b"-+ #0")).into_owned();
        let width = self.field(rest)?;
        flags.extend((width < 0).then_some('-'));
        let has_precision = !take_while(rest, b".").is_empty();
        let precision = has_precision
            .then(|| self.field(rest))
            .transpose()?
            .and_then(|it| usize::try_from(it).ok());
        let bits = match take_while(rest, b"hlzjtL") {
            b"" => 32,
            b"h" => 16,
            b"hh" => 8,
            _ => 64,
        };
        let width = width.unsigned_abs() as usize;
        let padded = |text: Vec<u8>| {
            let spaces = vec![b' '; width.saturating_sub(text.len())];
            Ok(if flags.contains('-') { [text, spaces] } else { [spaces, text] }.concat())
        };

        let conversion = rest.split_off_first().copied().unwrap_or(b'%');
        let mut integer = |is_signed| {
            Ok::<_, E>(Integer { bits, is_signed }.extend(self.take(bits.max(32) as u64 / 8)?))
        };
        let value = match conversion {
            b'd' | b'i' => Arg::SInt(integer(true)?.cast_signed(), 64),
            b'o' | b'u' | b'x' | b'X' => Arg::UInt(integer(false)?),
            b'a' | b'A' | b'e' | b'E' | b'f' | b'F' | b'g' | b'G' => {
                Arg::Float(f64::from_bits(self.take(8)?))
            }
            b'c' => return padded(vec![self.take(4)? as u8]),
            b'p' | b's' => {
                return padded(match (conversion, self.take(8)?) {
                    (b'p', 0) => "(nil)".into(),
                    (b'p', address) => format!("{address:#x}").into(),
                    (_, 0) => "(null)".into(),
                    (_, address) => read_text(self.read, address, precision.unwrap_or(usize::MAX))?,
                });
            }
            b'%' => return Ok(vec![b'%']),
            unknown => return Ok(vec![b'%', unknown]),
        };
        let width = if width > 0 { width.to_string() } else { String::new() };
        let precision = precision.map(|digits| format!(".{digits}")).unwrap_or_default();
        let (plain, mut text) =
            (format!("%{flags}{width}{precision}{}", char::from(conversion)), String::new());
        Ok(sprintf_locale(&mut text, &*plain, &C_LOCALE, &mut [value])
            .map_or(plain, |_| text)
            .into())
    }
}
