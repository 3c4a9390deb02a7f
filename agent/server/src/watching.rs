//! Views that many streams watch. Each is taken once for all of a token's watchers.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use axum::body::Bytes;
use tokio::sync::Mutex;

use crate::Result;

const PERIOD: Duration = Duration::from_millis(250);
const LONGEST_PERIOD: Duration = Duration::from_secs(10);
/// A view that took long to make lasts this many times as long, and so costs the runs little.
const REST_FACTOR: u32 = 40;
/// Sending costs time too, so a view lasts longer the more streams its token has.
const REST_PER_STREAM: Duration = Duration::from_millis(10);

/// How long a snapshot stays valid, given that it took `cost` to make.
pub fn period(cost: Duration, streams: usize) -> Duration {
    (REST_FACTOR * cost).max(REST_PER_STREAM * streams as u32).clamp(PERIOD, LONGEST_PERIOD)
}

#[derive(Default)]
pub struct Views(parking_lot::Mutex<HashMap<String, Weak<View>>>);

#[derive(Default)]
pub struct View(Mutex<Option<Snapshot>>);

/// A view at one moment.
#[derive(Clone)]
pub struct Snapshot {
    /// Server-sent events, each of which holds a whole state.
    pub events: Vec<Bytes>,
    /// Whether it will never change again.
    pub is_final: bool,
    pub expires_at: Instant,
}

impl Views {
    /// Returns the view with this key. It exists for as long as someone watches it.
    pub fn watch(&self, key: String) -> Arc<View> {
        let mut views = self.0.lock();
        views.retain(|_, view| view.strong_count() > 0);
        let view = views.get(&key).and_then(Weak::upgrade).unwrap_or_default();
        views.insert(key, Arc::downgrade(&view));
        view
    }

    /// The view's latest snapshot. If that is too old, `look` gives the events of a new one, whether
    /// they are final, and how long they took to make.
    pub async fn snapshot(
        &self,
        view: &View,
        look: impl Future<Output = Result<(Vec<Bytes>, bool, Duration)>>,
    ) -> Result<Snapshot> {
        let mut latest = view.0.lock().await;
        if let Some(snapshot) = latest.as_ref().filter(|it| Instant::now() < it.expires_at) {
            return Ok(snapshot.clone());
        }
        let (events, is_final, cost) = look.await?;
        let streams: usize = self.0.lock().values().map(Weak::strong_count).sum();
        let expires_at = Instant::now() + period(cost, streams);
        Ok(latest.insert(Snapshot { events, is_final, expires_at }).clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn one_look_serves_all_the_watchers_of_a_view() {
        let (views, mut looks) = (Views::default(), Vec::new());
        let watchers = ["a", "a", "b", "a"].map(|key| (key, views.watch(key.into())));
        for (key, view) in watchers.iter() {
            let look = async {
                looks.push(*key);
                Ok((Vec::new(), false, LONGEST_PERIOD))
            };
            views.snapshot(view, look).await.unwrap();
        }
        assert_eq!(looks, ["a", "b"]);
    }
}
