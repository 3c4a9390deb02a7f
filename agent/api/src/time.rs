//! Timestamps. They are in RFC 3339 form and UTC, so they sort as text in the order of time.

use std::time::SystemTime;

/// Formats a moment.
pub fn timestamp(moment: SystemTime) -> String {
    humantime::format_rfc3339_millis(moment).to_string()
}

/// Formats the present moment.
pub fn now() -> String {
    timestamp(SystemTime::now())
}
