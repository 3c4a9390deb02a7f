//! The request that a service is working on.

use std::fs::File;

use offhost_api::Counters;
use offhost_core::Result;

use crate::worker::requests::RequestSource;

pub struct Service {
    pub source: RequestSource,
    pub(super) unanswered: Option<Unanswered>,
    /// How many requests have arrived.
    pub received: u64,
}

pub(super) struct Unanswered {
    /// Each is followed by a zero byte.
    pub arguments: Vec<u8>,
    pub body: Option<File>,
    pub body_length: u64,
    pub counters_before: Counters,
}

impl Service {
    pub fn new(source: RequestSource) -> Self {
        Self { source, unanswered: None, received: 0 }
    }

    pub(super) fn unanswered(&self) -> Result<&Unanswered> {
        let request = self.unanswered.as_ref();
        request.ok_or_else(|| error!(NotFound, "no request is waiting for an answer"))
    }
}
