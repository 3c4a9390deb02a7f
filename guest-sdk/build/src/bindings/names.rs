//! Turns C names into Rust identifiers.

use std::collections::HashSet;

/// Rust's keywords, and the prelude's variants, which a parameter cannot shadow.
const RESERVED: &str = "_ abstract as async await become box break const continue crate do dyn \
    else enum extern false final fn for gen if impl in let loop macro match mod move mut override \
    priv pub ref return self Self static struct super trait true try type typeof unsafe unsized \
    use virtual where while yield Err None Ok Some";

/// The names in use in one scope of the generated code.
pub struct Scope(HashSet<String>);

impl Scope {
    /// `taken` lists, with spaces between them, the names that the generated code needs for itself.
    pub fn new(taken: &str) -> Self {
        Self(RESERVED.split_whitespace().chain(taken.split_whitespace()).map(Into::into).collect())
    }

    /// Returns the C name, with underscores appended until it is free in this scope.
    pub fn declare(&mut self, c_name: &str) -> String {
        let mut name = c_name.replace(|c: char| !c.is_alphanumeric(), "_");
        while !self.0.insert(name.clone()) {
            name.push('_');
        }
        name
    }
}
