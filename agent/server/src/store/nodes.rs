//! The nodes that the admin has drained.

use offhost_api::Name;

use super::Store;
use crate::Result;

impl Store {
    pub fn drained_nodes(&self) -> Result<Vec<Name>> {
        self.records("SELECT json_quote(name) FROM drained_nodes", ())
    }

    pub fn set_drained(&self, node: &Name, is_drained: bool) -> Result<()> {
        let sql = match is_drained {
            true => "INSERT INTO drained_nodes VALUES (?) ON CONFLICT DO NOTHING",
            false => "DELETE FROM drained_nodes WHERE name = ?",
        };
        self.durably(|change| change.execute(sql, [node]).map(drop))
    }
}
