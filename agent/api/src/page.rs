//! Lists that are returned in parts.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A part of a list.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    /// Its items.
    pub items: Vec<T>,
    /// What to pass as `after` for the next part; null at the end. A part may be shorter than was
    /// asked for, or even empty, and still have a next.
    pub next: Option<String>,
}

impl<T> Page<T> {
    /// Takes the first `limit` items. Pass one more than that, if there is one, so that the page
    /// knows that the list goes on.
    pub fn new(mut items: Vec<T>, limit: usize, key: impl Fn(&T) -> String) -> Self {
        let has_more = items.len() > limit;
        items.truncate(limit);
        Self { next: items.last().filter(|_| has_more).map(key), items }
    }
}
