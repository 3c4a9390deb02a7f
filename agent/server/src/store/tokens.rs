//! Issued tokens.

use super::{Json, Store};
use crate::Result;
use offhost_api::{Digest, Name, Token};

impl Store {
    /// Returns whether the name was free.
    pub fn add_token(&self, token: &Token, hash: &Digest) -> Result<bool> {
        let sql = "INSERT INTO tokens VALUES (?, ?, ?) ON CONFLICT DO NOTHING";
        self.durably(|change| Ok(change.execute(sql, (&token.name, hash, Json(token)))? > 0))
    }

    /// Returns whether there was one.
    pub fn remove_token(&self, name: &Name) -> Result<bool> {
        self.durably(|change| Ok(change.execute("DELETE FROM tokens WHERE name = ?", [name])? > 0))
    }

    /// Each with its hash.
    pub fn tokens(&self) -> Result<Vec<(Token, Digest)>> {
        self.records("SELECT '[' || record || ',' || json_quote(hash) || ']' FROM tokens", ())
    }
}
