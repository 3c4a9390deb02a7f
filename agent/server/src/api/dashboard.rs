//! The dashboard's files. They hold no data, and so need no token.

use axum::Router;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::routing::get;

macro_rules! files {
    ($($kind:literal: $($name:literal)*;)*) => {
        [$($((concat!("/", $name), $kind, include_str!(concat!("../../dashboard/", $name))),)*)*]
    };
}

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let files = files! {
        "text/html; charset=utf-8": "index.html";
        "text/css": "style.css";
        "image/svg+xml": "icon.svg";
        "text/javascript":
            "api.js" "chart.js" "deployment.js" "dom.js" "format.js" "log.js" "main.js" "mappings.js"
            "overview.js" "panels.js" "picture.js" "run.js" "runs.js" "sign-in.js";
    };
    files.into_iter().fold(Router::new(), |router, (path, kind, text)| {
        let send = get(async move || ([(CONTENT_TYPE, kind), (CACHE_CONTROL, "no-cache")], text));
        router.route(path.trim_end_matches("index.html"), send)
    })
}
