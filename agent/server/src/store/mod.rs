//! The database. A row holds its record as JSON, beside the columns that queries need.
//!
//! There is one connection, so every statement must take a short time that does not grow with history.

mod deployments;
mod log;
mod nodes;
mod numbers;
mod reserve;
mod runs;
mod tokens;
mod uploads;

use std::path::Path;

use anyhow::ensure;
use log::WriteAheadLog;
use parking_lot::Mutex;
use reserve::Reserve;
pub use runs::{Key, Keyed, Packed};
use rusqlite::types::{Assign, FromSql};
use rusqlite::{Connection, Params, Row, ToSql, Transaction};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Result;
use offhost_api::{Code, Name, Page};

/// Step N takes the schema from version N to N + 1. A released step never changes.
const MIGRATIONS: [&str; 2] = [include_str!("schema_1.sql"), include_str!("schema_2.sql")];

/// A page ends with the record that takes it past this.
const PAGE_BYTES: usize = 256 << 10;

pub struct Store {
    connection: Mutex<Connection>,
    log: WriteAheadLog,
    pub reserve: Reserve,
}

/// The number and the total size of an owner's runs of one kind.
#[derive(Clone, Copy, Default)]
pub struct Total {
    pub count: u64,
    pub bytes: u64,
}

impl Store {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let mut connection = Connection::open(path)?;
        // This must come before the first read. In this mode there is no shared index, which a full
        // disk could not hold.
        connection.pragma_update(None, "locking_mode", "EXCLUSIVE")?;
        let version: usize =
            connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        ensure!(
            version <= MIGRATIONS.len(),
            "it was written by a newer offhost: its schema is version {version}, and this one knows {}",
            MIGRATIONS.len()
        );
        connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON;")?;
        for (from, step) in MIGRATIONS.iter().enumerate().skip(version) {
            let transaction = connection.transaction()?;
            transaction.execute_batch(step)?;
            transaction.pragma_update(None, "user_version", from + 1)?;
            transaction.commit()?;
        }
        // The log is cut back to this size after a large change.
        connection
            .execute_batch("PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 4194304;")?;
        connection.set_prepared_statement_cache_capacity(128);
        let (log, reserve) = (WriteAheadLog::open(path)?, Reserve::beside(path));
        Ok(Self { connection: Mutex::new(connection), log, reserve })
    }

    /// Waits until all changes so far outlast a power cut. Without it they outlast only the agent.
    pub fn sync(&self) -> Result<()> {
        Ok(tokio::task::block_in_place(|| self.log.sync())?)
    }

    /// Locks the database. On an async thread, tokio first moves that thread's other tasks
    /// elsewhere.
    fn with_connection<T>(
        &self,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>,
    ) -> Result<T> {
        Ok(tokio::task::block_in_place(|| work(&mut self.connection.lock()))?)
    }

    fn transaction<T>(
        &self,
        change: impl FnOnce(&Transaction<'_>) -> rusqlite::Result<T>,
    ) -> Result<T> {
        self.with_connection(|connection| {
            let transaction = connection.transaction()?;
            let result = change(&transaction)?;
            transaction.commit()?;
            self.log.note_commit();
            Ok(result)
        })
    }

    /// A transaction that has been synced on return.
    fn durably<T>(
        &self,
        change: impl FnOnce(&Transaction<'_>) -> rusqlite::Result<T>,
    ) -> Result<T> {
        self.transaction(change).and_then(|result| self.sync().map(|()| result))
    }

    /// Runs one statement, and returns the number of rows that it changed.
    fn change(&self, sql: &str, parameters: impl Params) -> Result<usize> {
        self.transaction(|change| change.prepare_cached(sql)?.execute(parameters))
    }

    /// Makes a change that frees disk space, and so must succeed on a full disk.
    fn freeing<T>(&self, change: impl Fn() -> Result<T>) -> Result<T> {
        change().or_else(|problem| {
            if problem.code != Code::DiskFull {
                return Err(problem);
            }
            self.reserve.release();
            change()
        })
    }

    fn rows<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.with_connection(|connection| {
            connection.prepare_cached(sql)?.query_map(parameters, read)?.collect()
        })
    }

    /// The first column of each row.
    fn column<T: FromSql>(&self, sql: &str, parameters: impl Params) -> Result<Vec<T>> {
        self.rows(sql, parameters, |row| row.get(0))
    }

    /// The records in the first column. One that is damaged must not hide the others.
    fn records<T: DeserializeOwned>(&self, sql: &str, parameters: impl Params) -> Result<Vec<T>> {
        Ok(self.column(sql, parameters)?.iter().filter_map(|text: &String| parse(text)).collect())
    }

    /// Up to `limit` rows of a record and its position in the list, bounded in bytes too.
    fn page<T: DeserializeOwned>(
        &self,
        sql: &str,
        parameters: impl Params,
        limit: usize,
    ) -> Result<Page<T>> {
        let (records, next) = self.with_connection(|connection| {
            let mut statement = connection.prepare_cached(sql)?;
            let mut rows = statement.query(parameters)?;
            let (mut records, mut bytes, mut position) = (Vec::new(), 0, None);
            while let Some(row) = rows.next()? {
                if records.len() == limit || bytes > PAGE_BYTES {
                    return Ok((records, position));
                }
                let record: String = row.get(0)?;
                (bytes, position) = (bytes + record.len(), row.get(1)?);
                records.push(record);
            }
            Ok((records, None))
        })?;
        Ok(Page { items: records.iter().filter_map(|text| parse(text)).collect(), next })
    }

    fn total(&self, owner: &Name, what: &str) -> Result<Total> {
        let sql = "SELECT count, bytes FROM totals WHERE owner = ? AND what = ?";
        let read = |row: &Row<'_>| Ok(Total { count: row.get(0)?, bytes: row.get(1)? });
        Ok(self.rows(sql, (owner, what), read)?.pop().unwrap_or_default())
    }
}

fn parse<T: DeserializeOwned>(record: &str) -> Option<T> {
    let warn = |error: &_| tracing::error!(%error, "a stored record is damaged: {record:.200}");
    serde_json::from_str(record).inspect_err(warn).ok()
}

struct Json<T>(T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self, place: Assign<'_>) -> rusqlite::Result<()> {
        let text = serde_json::to_string(&self.0);
        text.map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?.to_sql(place)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, mpsc};
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_task_that_waits_for_the_database_holds_up_no_other() {
        let folder = tempfile::tempdir().unwrap();
        let store = Arc::new(Store::open(&folder.path().join("offhost.db")).unwrap());
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).build().unwrap();
        let ((done, is_done), waiting) = (mpsc::channel(), Arc::clone(&store));
        let _busy = store.connection.lock();
        runtime.spawn(async move {
            tokio::spawn(async move { done.send(()) });
            waiting.run(1)
        });
        is_done.recv_timeout(Duration::from_secs(60)).unwrap();
    }
}
