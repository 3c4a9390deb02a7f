//! Rewrites, in preprocessed text, the OpenMP directives that clang would silently miscompile.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use regex::bytes::{Captures, Regex};

fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?m-u){text}")).expect("the pattern is valid")
}

/// Matches an OpenMP directive, written as a pragma or as a C++ attribute.
static DIRECTIVE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^[ \t]*#pragma omp .*|\[\[\s*(using\s+)?omp\s*:[^;#]*?\)\s*\]\]"));
static TEAMS: LazyLock<Regex> = LazyLock::new(|| pattern(r"\bteams\b(\s+(?:distribute|loop)\b)?"));
static MACRO: LazyLock<Regex> = LazyLock::new(|| pattern(r"^#(?:define|undef) (\w+)(.*)"));
static OTHER_PRAGMA: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^[ \t]*#pragma +(?:pack|unroll\w*|GCC unroll|clang (?:loop|fp))\b(.*)")
});
static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"\w+"));
static ANY_OR_NONE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\bmatch_(any|none)\b"));
static NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[\s(]*(\d\w*)?[\s)]*$"));
static DEVICE_SELECTORS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(\b(?:target_)?device\s*=\s*\{)([^{}]*)"));
static SELECTOR: LazyLock<Regex> = LazyLock::new(|| pattern(r"(\w+)\s*\(([^()]*)\)"));

/// `guest/strided.c` defines this function. The assembler label prevents C++ name mangling.
const STRIDE_DECLARATION: &[u8] =
    b"long offhost_length_and_stride(long, long) __asm__(\"offhost_length_and_stride\");\n";

/// Takes preprocessed text that still has its `#define`s. Returns new text if any directive
/// changed.
pub fn rewrite(text: &[u8]) -> Result<Option<Vec<u8>>> {
    let (mut rewritten, mut copied) = (STRIDE_DECLARATION.to_vec(), 0);
    for directive in DIRECTIVE.find_iter(text) {
        let original = directive.as_bytes();
        let line = with_strides_kept(&with_cpu_selected(original))?;
        if line != original {
            rewritten.extend([&text[copied..directive.start()], &line].concat());
            copied = directive.end();
        }
    }
    Ok((copied > 0).then(|| without_spent_macros(&[&rewritten, &text[copied..]].concat())))
}

/// Returns whether each `teams` directive is certainly combined with a loop.
pub fn teams_only_loop(text: &[u8]) -> bool {
    let mut mentions =
        DIRECTIVE.find_iter(text).flat_map(|directive| TEAMS.captures_iter(directive.as_bytes()));
    mentions.all(|teams| teams.get(1).is_some())
}

/// Removes the macro definitions, so that the second compilation does not expand anything twice.
/// Those that some pragmas still need, because the preprocessor leaves them unexpanded, are kept.
fn without_spent_macros(text: &[u8]) -> Vec<u8> {
    let mut bodies: HashMap<&[u8], Vec<&[u8]>> = HashMap::new();
    for (_, [name, body]) in MACRO.captures_iter(text).map(|found| found.extract()) {
        bodies.entry(name).or_default().push(body);
    }
    let mut pending: Vec<_> =
        OTHER_PRAGMA.captures_iter(text).map(|found| found.extract::<1>().1[0]).collect();
    let mut needed = HashSet::new();
    while let Some(text) = pending.pop() {
        let names =
            WORD.find_iter(text).map(|word| word.as_bytes()).filter(|&name| needed.insert(name));
        pending.extend(names.filter_map(|name| bodies.get(name)).flatten());
    }
    let kept =
        |line: &Captures<'_>| if needed.contains(&line[1]) { line[0].to_vec() } else { Vec::new() };
    MACRO.replace_all(text, kept).into_owned()
}

/// Removes from a device selector the properties that are true of an x86-64 CPU. Host and device
/// both count as one, but clang would find them false for WebAssembly.
fn with_cpu_selected(directive: &[u8]) -> Cow<'_, [u8]> {
    let is_true = |selector: &[u8], property: &[u8]| {
        let property: Vec<_> =
            property.iter().copied().filter(|byte| !b" \t\"".contains(byte)).collect();
        matches!(
            (selector, &*property),
            (b"kind", b"cpu") | (b"arch", b"x86_64") | (b"isa", b"sse" | b"sse2")
        )
    };
    DEVICE_SELECTORS.replace_all(directive, |set: &Captures<'_>| {
        let (mut others, mut has_true) = (Vec::new(), false);
        for selector in SELECTOR.captures_iter(&set[2]) {
            let (true_ones, rest): (Vec<_>, Vec<_>) = selector[2]
                .split(|&byte| byte == b',')
                .partition(|property| is_true(&selector[1], property));
            has_true |= !true_ones.is_empty();
            if !rest.is_empty() {
                others.push([&selector[1], b"(", &rest.join(&b','), b")"].concat());
            }
        }
        // With `match_any` or `match_none`, one true property decides, and the others do not
        // matter.
        match (has_true, others.is_empty() || ANY_OR_NONE.is_match(directive)) {
            (false, _) => set[0].to_vec(),
            (true, true) => [&set[1], b"kind(any)"].concat(),
            (true, false) => [&set[1], &others.join(&b',')].concat(),
        }
    })
}

/// Works around clang ignoring a stride that is not a constant. The stride is packed into the
/// section's length, and replaced by 2.
fn with_strides_kept(directive: &[u8]) -> Result<Vec<u8>> {
    let (mut rewritten, mut rest) = (Vec::new(), directive);
    while let Some(open) = rest.iter().position(|&byte| byte == b'[') {
        rewritten.extend(rest.split_off(..=open).unwrap_or_default());
        let parts = subscript_parts(rest).unwrap_or_default();
        if let [first, length, stride] = parts[..]
            && !NUMBER.is_match(stride)
        {
            let written = rest.split_off(..parts.join(&b':').len()).unwrap_or_default();
            ensure!(
                !length.trim_ascii().is_empty(),
                "clang would ignore the stride of the section [{}]; give it a length",
                written.escape_ascii()
            );
            let call: &[u8] = b": offhost_length_and_stride((";
            rewritten.extend([first, call, length, b"), (", stride, b")) : 2"].concat());
        }
    }
    Ok([&rewritten, rest].concat())
}

/// Splits a subscript at its colons, up to its closing bracket.
fn subscript_parts(text: &[u8]) -> Option<Vec<&[u8]>> {
    let (mut parts, mut start) = (Vec::new(), 0);
    let (mut depth, mut open_conditions) = (0usize, 0);
    for (index, byte) in text.iter().enumerate() {
        match byte {
            b']' if depth == 0 => {
                parts.push(&text[start..index]);
                return Some(parts);
            }
            b'(' | b'[' | b'{' => depth += 1,
            b')' | b']' | b'}' => depth = depth.checked_sub(1)?,
            b'?' if depth == 0 => open_conditions += 1,
            b':' if depth > 0 || is_in_scope_operator(text, index) => {}
            b':' if open_conditions > 0 => open_conditions -= 1,
            b':' => {
                parts.push(&text[start..index]);
                start = index + 1;
            }
            _ => {}
        }
    }
    None
}

/// Distinguishes the `::` of `Grid::rows` from that of `0::step`, where a length is left out.
fn is_in_scope_operator(text: &[u8], colon: usize) -> bool {
    let first = if text[..colon].ends_with(b":") { colon - 1 } else { colon };
    let mut words = text[..first].rsplit(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_');
    let follows_name = words.next().and_then(<[u8]>::first).is_some_and(|c| !c.is_ascii_digit());
    text[first..].starts_with(b"::") && (follows_name || text[..first].ends_with(b">"))
}

/// Returns whether preprocessed text has any `target` directive.
pub fn has_target(text: &[u8]) -> bool {
    let is_directive = |line: &&str| line.trim_start().starts_with("#pragma omp");
    String::from_utf8_lossy(text).lines().filter(is_directive).any(|line| line.contains("target"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewritten(directive: &str) -> Option<String> {
        let text = rewrite(format!("#pragma omp {directive}\n").as_bytes()).unwrap()?;
        let line = String::from_utf8(text[STRIDE_DECLARATION.len()..].to_vec()).unwrap();
        Some(line["#pragma omp ".len()..].trim_end().into())
    }

    #[test]
    fn only_strides_that_are_no_numbers_move() {
        assert_eq!(rewritten("target update to(a[0:n:2][1:G::n], b[i ? 1 : 2:3])"), None);
        assert_eq!(
            rewritten("target update to(a[1:2][f(b[0]):c ? 1 : 2:G::step])").unwrap(),
            "target update to(a[1:2][f(b[0]): offhost_length_and_stride((c ? 1 : 2), (G::step)) : 2])"
        );
        let error = rewrite(b"#pragma omp target update to(a[0::step])").unwrap_err();
        assert!(error.to_string().contains("[0::step]; give it a length"));
    }

    #[test]
    fn selectors_for_the_cpu_hold() {
        let variant = |set: &str| format!("declare variant(f) match(device = {{{set}}})");
        assert_eq!(rewritten(&variant("kind(gpu), arch(nvptx)")), None);
        assert_eq!(rewritten(&variant("arch(\"x86_64\"), kind(cpu)")), Some(variant("kind(any)")));
        assert_eq!(rewritten(&variant("kind(cpu,nohost)")), Some(variant("kind(nohost)")));
    }
}
