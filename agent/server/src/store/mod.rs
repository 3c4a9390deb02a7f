//! The database. A row holds its record as JSON, beside the columns that queries need.

mod deployments;
mod runs;
mod tokens;
mod uploads;

use std::path::Path;

use anyhow::ensure;
use parking_lot::Mutex;
pub use runs::{Key, RunFilter};
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, Params, ToSql, Transaction};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Result;
use crate::model::{Digest, Name};

/// Step N takes the schema from version N to N + 1. A released step never changes.
const MIGRATIONS: [&str; 1] = [include_str!("schema_1.sql")];

pub struct Store(Mutex<Connection>);

impl Store {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let mut connection = Connection::open(path)?;
        let version: usize =
            connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        ensure!(
            version <= MIGRATIONS.len(),
            "it was written by a newer offhost: its schema is version {version}, and this one knows {}",
            MIGRATIONS.len()
        );
        // With the exclusive mode there is no shared index, which a full disk could not extend.
        connection.execute_batch(
            "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON;",
        )?;
        for (from, step) in MIGRATIONS.iter().enumerate().skip(version) {
            let transaction = connection.transaction()?;
            transaction.execute_batch(step)?;
            transaction.pragma_update(None, "user_version", from + 1)?;
            transaction.commit()?;
        }
        connection.pragma_update(None, "synchronous", "NORMAL")?;
        connection.set_prepared_statement_cache_capacity(64);
        Ok(Self(Mutex::new(connection)))
    }

    /// A change that outlasts the agent's death, though perhaps not a power cut. It does not wait
    /// for the disk. The result is the number of rows that it changed.
    fn change(&self, sql: &str, parameters: impl Params) -> Result<usize> {
        Ok(self.0.lock().prepare_cached(sql)?.execute(parameters)?)
    }

    /// Changes that outlast a power cut too.
    fn durably<T>(
        &self,
        change: impl FnOnce(&Transaction<'_>) -> rusqlite::Result<T>,
    ) -> Result<T> {
        let mut connection = self.0.lock();
        connection.pragma_update(None, "synchronous", "FULL")?;
        let changed = connection.transaction().and_then(|transaction| {
            let result = change(&transaction)?;
            transaction.commit().map(|()| result)
        });
        connection.pragma_update(None, "synchronous", "NORMAL")?;
        Ok(changed?)
    }

    /// The first column of each row.
    fn column<T: FromSql>(&self, sql: &str, parameters: impl Params) -> Result<Vec<T>> {
        let connection = self.0.lock();
        let mut statement = connection.prepare_cached(sql)?;
        Ok(statement.query_map(parameters, |row| row.get(0))?.collect::<rusqlite::Result<_>>()?)
    }

    fn records<T: DeserializeOwned>(&self, sql: &str, parameters: impl Params) -> Result<Vec<T>> {
        Ok(self.column(sql, parameters)?.into_iter().map(|Json(record)| record).collect())
    }
}

struct Json<T>(T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self, place: Assign<'_>) -> rusqlite::Result<()> {
        let text = serde_json::to_string(&self.0);
        text.map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?.to_sql(place)
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Json).map_err(FromSqlError::other)
    }
}

impl ToSql for Name {
    fn to_sql(&self, place: Assign<'_>) -> rusqlite::Result<()> {
        self.as_str().to_sql(place)
    }
}

impl ToSql for Digest {
    fn to_sql(&self, place: Assign<'_>) -> rusqlite::Result<()> {
        self.as_str().to_sql(place)
    }
}
