//! Issued tokens.

use super::{Json, Store};
use crate::Result;
use crate::model::{Digest, Name, Token};

impl Store {
    /// Says whether the name was free.
    pub fn add_token(&self, token: &Token, hash: &Digest) -> Result<bool> {
        let sql = "INSERT INTO tokens VALUES (?, ?, ?) ON CONFLICT DO NOTHING";
        self.durably(|change| Ok(change.execute(sql, (&token.name, hash, Json(token)))? > 0))
    }

    /// Says whether there was one.
    pub fn remove_token(&self, name: &Name) -> Result<bool> {
        self.durably(|change| Ok(change.execute("DELETE FROM tokens WHERE name = ?", [name])? > 0))
    }

    pub fn token(&self, hash: &Digest) -> Result<Option<Token>> {
        Ok(self.records("SELECT record FROM tokens WHERE hash = ?", [hash])?.pop())
    }

    pub fn token_hash(&self, name: &Name) -> Result<Option<String>> {
        Ok(self.column("SELECT hash FROM tokens WHERE name = ?", [name])?.pop())
    }

    pub fn tokens(&self, after: &str, limit: usize) -> Result<Vec<Token>> {
        self.records(
            "SELECT record FROM tokens WHERE name > ? ORDER BY name LIMIT ?",
            (after, limit),
        )
    }
}
