//! Splits PTX into words, strings and punctuation, and drops its comments.

use crate::error::{Result, refuse};

/// An opcode with all its modifiers is one token. A directive starts with a dot, and ends before
/// the next dot.
pub struct Tokens<'a> {
    /// The next token. It is empty at the end of the text.
    pub next: &'a str,
    /// The line of `next`.
    pub line: u32,
    rest: &'a str,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut tokens = Self { next: "", line: 1, rest: text };
        tokens.take();
        tokens
    }

    pub fn take(&mut self) -> &'a str {
        self.skip_space();
        let token;
        (token, self.rest) = self.rest.split_at(token_length(self.rest));
        std::mem::replace(&mut self.next, token)
    }

    /// Takes the next token if it is `expected`.
    pub fn accept(&mut self, expected: &str) -> bool {
        let is_there = self.next == expected;
        if is_there {
            self.take();
        }
        is_there
    }

    pub fn expect(&mut self, expected: &str) -> Result<()> {
        if self.accept(expected) { Ok(()) } else { self.unexpected(&format!("`{expected}`")) }
    }

    pub fn unexpected<T>(&self, expected: &str) -> Result<T> {
        match self.next {
            "" => refuse!(self.line, "expected {expected}, but the text ends"),
            found => {
                refuse!(self.line, "expected {expected}, but found `{}`", found.escape_debug())
            }
        }
    }

    pub fn has_name(&self) -> bool {
        self.next.starts_with(|first: char| first.is_ascii_alphabetic() || "_$%".contains(first))
    }

    pub fn name(&mut self) -> Result<&'a str> {
        if self.has_name() { Ok(self.take()) } else { self.unexpected("a name") }
    }

    /// Parses an integer. A negative one is returned in two's complement.
    pub fn integer(&mut self) -> Result<u64> {
        let is_negative = self.accept("-");
        let Some(value) = integer(self.next) else { return self.unexpected("an integer") };
        self.take();
        Ok(if is_negative { value.wrapping_neg() } else { value })
    }

    /// Parses items that are separated by commas, up to and including `closer`.
    pub fn list<T>(
        &mut self,
        closer: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.accept(closer) {
            if !items.is_empty() && !self.accept(",") {
                return self.unexpected(&format!("`,` or `{closer}`"));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Skips tokens up to and including `closer`.
    pub fn skip_through(&mut self, closer: &str) -> Result<()> {
        while !self.next.is_empty() && self.next != closer {
            self.take();
        }
        self.expect(closer)
    }

    pub fn skip_rest_of_line(&mut self, line: u32) {
        while !self.next.is_empty() && self.line == line {
            self.take();
        }
    }

    fn skip_space(&mut self) {
        loop {
            let text = self.rest.trim_start_matches([' ', '\t', '\r', '\n', '\0', '\u{feff}']);
            let after = |closer| text[2..].split_once(closer).map_or("", |(_, after)| after);
            let rest = match text.as_bytes() {
                [b'/', b'/', ..] => after("\n"),
                [b'/', b'*', ..] => after("*/"),
                _ => text,
            };
            let skipped = &self.rest[..self.rest.len() - rest.len()];
            self.line += skipped.bytes().filter(|&byte| byte == b'\n').count() as u32;
            self.rest = rest;
            if rest.len() == text.len() {
                return;
            }
        }
    }
}

fn token_length(text: &str) -> usize {
    let is_word = |byte: u8| byte.is_ascii_alphanumeric() || b"_$%".contains(&byte);
    let bytes = text.as_bytes();
    match bytes {
        [] => 0,
        [b'"', ..] => text[1..].find(['"', '\n']).map_or(text.len(), |end| end + 2),
        [b'.', rest @ ..] => 1 + rest.iter().take_while(|&&byte| is_word(byte)).count(),
        [first, ..] if is_word(*first) => {
            let is_decimal =
                first.is_ascii_digit() && !bytes.get(1).is_some_and(u8::is_ascii_alphabetic);
            let mut length = 0;
            loop {
                length += match bytes[length..] {
                    [b':', b':', ..] => 2,
                    [b'e' | b'E', b'+' | b'-', ..] if is_decimal => 2,
                    [byte, ..] if is_word(byte) || byte == b'.' => 1,
                    _ => return length,
                };
            }
        }
        _ => text.ceil_char_boundary(1),
    }
}

pub fn integer(word: &str) -> Option<u64> {
    let word = word.strip_suffix('U').unwrap_or(word);
    let (digits, radix) = match word.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&word[2..], 16),
        [b'0', b'b' | b'B', ..] => (&word[2..], 2),
        [b'0', _, ..] => (word, 8),
        _ => (word, 10),
    };
    u64::from_str_radix(digits, radix).ok()
}
