//! The calls of a service.

use std::sync::Arc;

use offhost_abi::{Record, RequestInfo};
use offhost_core::Result;

use super::Call;
use super::parameters::Slot;
use crate::output::Output;
use crate::{Counters, Request, Requests, Stop};

pub struct Service {
    source: Arc<dyn Requests>,
    output: Arc<Output>,
    stop: Stop,
    unanswered: Option<Unanswered>,
    /// How many requests have arrived.
    pub received: u64,
}

struct Unanswered {
    arguments: Vec<u8>,
    body: Vec<u8>,
    counters_before: Counters,
}

impl Service {
    pub fn new(source: Arc<dyn Requests>, output: Arc<Output>, stop: Stop) -> Self {
        Self { source, output, stop, unanswered: None, received: 0 }
    }

    fn unanswered(&self) -> Result<&Unanswered> {
        self.unanswered
            .as_ref()
            .ok_or_else(|| error!(NotFound, "no request is waiting for an answer"))
    }
}

impl Call<'_> {
    pub fn service_next(&mut self, info: Slot<RequestInfo>) -> Result<()> {
        require!(
            self.service.unanswered.is_none(),
            InUse,
            "the latest request is still unanswered"
        );
        // A service that waits leaves its devices idle, so that an exclusive run can have them.
        self.devices.wait_for_all()?;
        self.service.output.drain();
        let Some(Request { arguments, body }) =
            self.service.stop.while_idle(|| self.service.source.next())
        else {
            return info.set(&mut self.caller.memory, RequestInfo::new());
        };
        let arguments: Vec<_> = arguments.iter().flat_map(|text| text.bytes().chain([0])).collect();
        let (arguments_length, body_length) = (arguments.len() as u64, body.len() as u64);
        self.service.received += 1;
        self.service.unanswered =
            Some(Unanswered { arguments, body, counters_before: self.caller.sink.counters() });
        let arrived =
            RequestInfo { arrived: 1, arguments_length, body_length, ..RequestInfo::new() };
        info.set(&mut self.caller.memory, arrived)
    }

    pub fn service_read(
        &mut self,
        arguments: u64,
        arguments_length: u64,
        body: u64,
        body_length: u64,
    ) -> Result<()> {
        let (request, memory) = (self.service.unanswered()?, &mut self.caller.memory);
        let parts =
            [(arguments, arguments_length, &request.arguments), (body, body_length, &request.body)];
        for (buffer, capacity, _) in parts {
            memory.range(buffer, capacity, "a buffer")?;
        }
        for (buffer, capacity, bytes) in parts {
            let length = capacity.min(bytes.len() as u64);
            memory.write(buffer, length, "a buffer")?.copy_from_slice(&bytes[..length as usize]);
        }
        Ok(())
    }

    pub fn service_reply(&mut self, status: u32, reply: u64, length: u64) -> Result<()> {
        let used = self.caller.sink.counters().since(self.service.unanswered()?.counters_before);
        let status = status
            .try_into()
            .map_err(|_| error!(InvalidArgument, "the status {status} is over 255"))?;
        let bytes = self.caller.memory.read(reply, length, "the reply")?;
        // A reply ends its request, so it must not go out over a fault that has yet to be found.
        self.devices.wait_for_all()?;
        self.service.output.drain();
        self.service
            .source
            .reply(status, bytes, used)
            .map_err(|error| error!(LimitExceeded, "{error}"))?;
        self.service.unanswered = None;
        Ok(())
    }
}
