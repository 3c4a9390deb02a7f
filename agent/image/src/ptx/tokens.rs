//! Splits PTX into words, strings and punctuation, and drops its comments.

/// The tokens of a PTX text. A word may start with a dot, and ends before the next one.
#[derive(Clone)]
pub struct Tokens<'a>(&'a [u8]);

impl<'a> Tokens<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self(text)
    }

    pub fn peek(&self) -> Option<&'a [u8]> {
        self.clone().next()
    }

    /// Takes the next token if it is `expected`.
    pub fn accept(&mut self, expected: &[u8]) -> bool {
        let found = self.peek() == Some(expected);
        if found {
            self.next();
        }
        found
    }

    /// Returns the length up to and including the first `closer` at or after `from`.
    fn through(&self, from: usize, closer: &[u8]) -> usize {
        let found = memchr::memmem::find(&self.0[from..], closer);
        found.map_or(self.0.len(), |at| from + at + closer.len())
    }
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'%')
}

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        loop {
            self.0 = self.0.trim_ascii_start();
            let (length, is_comment) = match self.0 {
                [] => return None,
                [b'/', b'/', ..] => (self.through(2, b"\n"), true),
                [b'/', b'*', ..] => (self.through(2, b"*/"), true),
                [b'"', ..] => (self.through(1, b"\""), false),
                [first, rest @ ..] if *first == b'.' || is_word(*first) => {
                    (1 + rest.iter().take_while(|&&byte| is_word(byte)).count(), false)
                }
                _ => (1, false),
            };
            let token = self.0.split_off(..length)?;
            if !is_comment {
                return Some(token);
            }
        }
    }
}
