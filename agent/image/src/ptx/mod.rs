//! PTX: reads the declarations at module level, and leaves the instructions to the driver.

mod tokens;

use tokens::Tokens;

use crate::architecture::{Architecture, Sm};
use crate::error::Cause;
use crate::symbols::{Kernel, MAX_ARGUMENT_BYTES, Parameter, Signature, Symbols};

pub fn is_ptx(bytes: &[u8]) -> bool {
    Tokens::new(bytes).accept(b".version")
}

pub fn sm(bytes: &[u8]) -> Result<Sm, Cause> {
    let mut targets = Tokens::new(bytes).skip_while(|&token| token != b".target").take(10);
    let target = targets.find(|token| token.starts_with(b"sm_")).ok_or("it has no .target")?;
    match str::from_utf8(target)?.parse()? {
        Architecture::Nvidia(sm) => Ok(sm),
        other => Err(format!("its .target is {other}").into()),
    }
}

pub fn symbols(bytes: &[u8]) -> Result<Symbols, Cause> {
    // The driver stops at the first NUL, so it must see the same text as this parser.
    let end = memchr::memchr(0, bytes).unwrap_or(bytes.len());
    if bytes[end..].iter().any(|&byte| byte != 0) {
        return Err(format!("it has a NUL byte at {end}").into());
    }

    let mut tokens = Tokens::new(&bytes[..end]);
    let mut symbols = Symbols::default();
    let mut external = false;
    while let Some(token) = tokens.next() {
        match token {
            b".extern" => external = true,
            b".entry" => entry(&mut tokens, &mut symbols)?,
            b".global" | b".const" if !external => variables(&mut tokens, &mut symbols)?,
            b"{" => _ = skip_to(&mut tokens, b"{", b"}")?,
            b"(" => _ = skip_to(&mut tokens, b"(", b")")?,
            b";" => external = false,
            _ => {}
        }
    }
    Ok(symbols)
}

fn entry(tokens: &mut Tokens<'_>, symbols: &mut Symbols) -> Result<(), Cause> {
    let name = name(tokens)?;
    let mut parameters = Vec::new();
    let mut end = 0u64;
    if tokens.accept(b"(") && !tokens.accept(b")") {
        loop {
            if !tokens.accept(b".param") {
                return Err(format!("kernel `{name}` has a broken parameter list").into());
            }
            let element = Element::read(tokens)?;
            let (_, size) = declarator(tokens, &element)?;
            let offset = end.next_multiple_of(element.alignment);
            end = offset.saturating_add(size.unwrap_or(0));
            let clamp = |bytes| u32::try_from(bytes).unwrap_or(u32::MAX);
            parameters.push(Parameter { offset: clamp(offset), size: clamp(size.unwrap_or(0)) });
            if end > MAX_ARGUMENT_BYTES.into() || size == Some(0) || tokens.accept(b")") {
                break;
            }
            tokens.accept(b",");
        }
    }
    let mut kernel =
        Kernel { signature: Some(Signature::new(name, parameters)?), ..Kernel::default() };
    // Without a body this only declares a kernel that is defined elsewhere.
    loop {
        match tokens.next().ok_or_else(|| format!("kernel `{name}` is cut short"))? {
            b".pragma" => _ = tokens.find(|&token| token == b";"),
            b".reqntid" => kernel.required_block = Some(block(tokens)?),
            b";" => return Ok(()),
            b"{" => break,
            _ => {}
        }
    }
    skip_to(tokens, b"{", b"}")?;
    symbols.add_kernel(name, kernel)
}

/// Parses a block's shape, which has one to three extents.
fn block(tokens: &mut Tokens<'_>) -> Result<[u32; 3], Cause> {
    let mut extents = [1; 3];
    for extent in &mut extents {
        *extent = number(tokens)?.try_into()?;
        if !tokens.accept(b",") {
            break;
        }
    }
    Ok(extents)
}

fn variables(tokens: &mut Tokens<'_>, symbols: &mut Symbols) -> Result<(), Cause> {
    let element = Element::read(tokens)?;
    loop {
        let (name, mut size) = declarator(tokens, &element)?;
        loop {
            match tokens.next().ok_or_else(|| format!("variable `{name}` is cut short"))? {
                b"{" => {
                    let count = skip_to(tokens, b"{", b"}")? + 1;
                    size = size.or(Some(count.saturating_mul(element.size)));
                }
                separator @ (b"," | b";") => {
                    if let Some(size @ 1..) = size {
                        symbols.add_global(name, size)?;
                        symbols.add_static_bytes(size);
                    }
                    if separator == b";" {
                        return Ok(());
                    }
                    break;
                }
                _ => {}
            }
        }
    }
}

/// The type of a variable or parameter, without its array bounds.
struct Element {
    /// It is 0 for textures and other opaque types.
    size: u64,
    alignment: u64,
}

impl Element {
    fn read(tokens: &mut Tokens<'_>) -> Result<Self, Cause> {
        let (mut scalar, mut lanes, mut alignment, mut pointer) = (0, 1, None, false);
        while let Some(directive) = tokens.peek().filter(|token| token.starts_with(b".")) {
            tokens.next();
            match directive {
                // After `.ptr`, the alignment is that of the memory pointed to.
                b".align" if pointer => _ = number(tokens)?,
                b".align" => alignment = Some(number(tokens)?),
                b".ptr" => pointer = true,
                b".attribute" if tokens.accept(b"(") => _ = skip_to(tokens, b"(", b")")?,
                b".v2" => lanes = 2,
                b".v4" => lanes = 4,
                b".b8" | b".s8" | b".u8" => scalar = 1,
                b".b16" | b".s16" | b".u16" | b".f16" => scalar = 2,
                b".b32" | b".s32" | b".u32" | b".f32" | b".f16x2" => scalar = 4,
                b".b64" | b".s64" | b".u64" | b".f64" => scalar = 8,
                b".b128" => scalar = 16,
                _ => {}
            }
        }
        let size = scalar * lanes;
        match alignment.unwrap_or(size.max(1)) {
            alignment if alignment.is_power_of_two() => Ok(Self { size, alignment }),
            other => Err(format!("the alignment {other} is not a power of two").into()),
        }
    }
}

/// Parses a name and its array bounds. Returns the name and its size, which is `None` for `name[]`.
fn declarator<'a>(
    tokens: &mut Tokens<'a>,
    element: &Element,
) -> Result<(&'a str, Option<u64>), Cause> {
    let name = name(tokens)?;
    let mut size = Some(element.size);
    while tokens.accept(b"[") {
        let bound = (tokens.peek() != Some(b"]")).then(|| number(tokens)).transpose()?;
        size = size.zip(bound).map(|(size, bound)| size.saturating_mul(bound));
        if !tokens.accept(b"]") {
            return Err(format!("`{name}` has a broken array bound").into());
        }
    }
    Ok((name, size))
}

fn name<'a>(tokens: &mut Tokens<'a>) -> Result<&'a str, Cause> {
    match tokens.next() {
        Some(name @ [b'A'..=b'Z' | b'a'..=b'z' | b'_' | b'$' | b'%', ..]) => {
            Ok(str::from_utf8(name)?)
        }
        Some(other) => Err(format!("expected a name at `{:.40}`", lossy(other)).into()),
        None => Err("it ends where a name should be".into()),
    }
}

fn number(tokens: &mut Tokens<'_>) -> Result<u64, Cause> {
    let text = lossy(tokens.next().ok_or("it ends where a number should be")?);
    let digits = text.trim_end_matches('U');
    let parsed = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => u64::from_str_radix(&digits[2..], 16),
        [b'0', b'b' | b'B', ..] => u64::from_str_radix(&digits[2..], 2),
        [b'0', ..] => u64::from_str_radix(digits, 8),
        _ => digits.parse(),
    };
    Ok(parsed.map_err(|_| format!("expected a number at `{text:.40}`"))?)
}

fn lossy(token: &[u8]) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(token)
}

/// Skips to the bracket that closes the `open` just read. Returns the number of commas skipped.
fn skip_to(tokens: &mut Tokens<'_>, open: &[u8], close: &[u8]) -> Result<u64, Cause> {
    let (mut depth, mut commas) = (1u64, 0);
    while depth > 0 {
        let token = tokens.next().ok_or_else(|| format!("a `{}` is never closed", lossy(open)))?;
        depth = depth + u64::from(token == open) - u64::from(token == close);
        commas += u64::from(token == b",");
    }
    Ok(commas)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const MODULE: &str = r#"
        // .entry commented_out()
        .version 8.0
        .target sm_80, debug
        .address_size 64
        .file 1 "a { file.cu"
        .extern .func (.param .b32 result) vprintf (.param .b64 format, .param .b64 values);
        .extern .global .u32 elsewhere;
        .visible .global .align 4 .u32 counter = 7, other;
        .visible .const .align 8 .f64 table[2][0x10];
        .global .align 1 .b8 text[] = {104, 105, 0};
        .global .texref picture;
        .entry declared(.param .u32 n);
        .visible .entry mixed(
            .param .align 1 .b8 bytes[3],
            .param .u32 n,
            .param .u8 flag,
            .param .u64 .ptr .global .align 1 p, /* 8-aligned */
            .param .align 32 .b8 wide[32]
        ) .maxntid 256, 1, 1 { { ld.global.u32 %r1, [counter]; } ret; }
        .visible .entry bare .reqntid 32, 4 { ret; }
    "#;

    fn layout(symbols: &Symbols, kernel: &str) -> Vec<(u32, u32)> {
        let signature = symbols.kernels[kernel].signature.as_ref().unwrap();
        signature.parameters().iter().map(|p| (p.offset, p.size)).collect()
    }

    #[test]
    fn kernels_have_their_parameters() {
        for text in [MODULE.to_owned(), MODULE.replace('\n', "\r\n"), format!("{MODULE}\0")] {
            let symbols = symbols(text.as_bytes()).unwrap();
            assert_eq!(symbols.kernels.len(), 2);
            assert_eq!(layout(&symbols, "mixed"), [(0, 3), (4, 4), (8, 1), (16, 8), (32, 32)]);
            assert_eq!(layout(&symbols, "bare"), []);
            assert_eq!(symbols.kernels["bare"].required_block, Some([32, 4, 1]));
            assert_eq!(sm(text.as_bytes()).unwrap().number, 80);
        }
    }

    #[test]
    fn globals_have_their_sizes() {
        let symbols = symbols(MODULE.as_bytes()).unwrap();
        let mut sizes: Vec<_> = symbols.globals.iter().map(|(n, g)| (&**n, g.size)).collect();
        sizes.sort();
        assert_eq!(sizes, [("counter", 4), ("other", 4), ("table", 256), ("text", 3)]);
    }

    #[test]
    fn damage_is_named() {
        for (text, cause) in [
            (".entry k(.param .u32 n) { ret;", "a `{` is never closed"),
            (".entry k(.param .b8 n[40000]) {}", "take more than 32764 bytes"),
            (".entry k(.param .align 3 .b8 n[3]) {}", "not a power of two"),
            (".entry k(.u32 n) {}", "kernel `k` has a broken parameter list"),
            (".entry k() {} .entry k() {}", "kernel `k` is defined twice"),
            (".entry k() {}\0.entry hidden() {}", "a NUL byte at 13"),
        ] {
            let error = symbols(text.as_bytes()).unwrap_err().to_string();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::with_cases(2000)
        })]

        #[test]
        fn an_edited_module_parses_within_limits_or_says_why(
            at in 0..MODULE.len(),
            cut in 0..40usize,
            insert in r#"[ -~]{0,4}|[0-9]{19}"#,
        ) {
            let text = [&MODULE[..at], &insert, &MODULE[(at + cut).min(MODULE.len())..]].concat();
            match symbols(text.as_bytes()) {
                Ok(symbols) => for kernel in symbols.kernels.values() {
                    prop_assert!(kernel.signature.as_ref().unwrap().packed_size() <= 32_764);
                },
                Err(cause) => prop_assert!(!cause.to_string().is_empty()),
            }
        }
    }
}
