//! The dashboard's files. They hold no data, and so need no token.

use axum::Router;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::routing::get;

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    offhost_dashboard::files().fold(Router::new(), |router, (name, kind, bytes)| {
        let send = get(async move || ([(CONTENT_TYPE, kind), (CACHE_CONTROL, "no-cache")], bytes));
        router.route(&format!("/{}", name.trim_end_matches("index.html")), send)
    })
}
