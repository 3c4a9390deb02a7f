//! The calls of a service.

use std::os::unix::fs::FileExt;

use offhost_abi::{Record, RequestInfo};
use offhost_core::Result;

use super::parameters::Slot;
use super::service::Unanswered;
use super::state::HostCall;
use crate::worker::requests::Request;

impl HostCall<'_> {
    pub fn service_next(&mut self, info: Slot<RequestInfo>) -> Result<()> {
        require!(
            self.service.unanswered.is_none(),
            InUse,
            "the latest request is still unanswered"
        );
        // A service that waits leaves its devices idle, so that an exclusive run can have them.
        self.devices.wait_for_all()?;
        let Some(Request { arguments, body }) = self.service.source.next() else {
            return info.set(&mut self.caller.memory, RequestInfo::new());
        };
        let arguments: Vec<_> = arguments.iter().flat_map(|text| text.bytes().chain([0])).collect();
        let arguments_length = arguments.len() as u64;
        let body_length = body.as_ref().and_then(|it| it.metadata().ok()).map_or(0, |it| it.len());
        self.service.received += 1;
        self.service.unanswered = Some(Unanswered {
            arguments,
            body,
            body_length,
            counters_before: self.caller.sink.counters(),
        });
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
        memory.range(arguments, arguments_length, "a buffer")?;
        memory.range(body, body_length, "a buffer")?;
        let kept = &request.arguments[..request.arguments.len().min(arguments_length as usize)];
        memory.write(arguments, kept.len() as u64, "a buffer")?.copy_from_slice(kept);
        let buffer = memory.write(body, body_length.min(request.body_length), "a buffer")?;
        let read = request.body.as_ref().map_or(Ok(()), |file| file.read_exact_at(buffer, 0));
        read.map_err(|error| error!(NotFound, "cannot read the request's body: {error}"))
    }

    pub fn service_reply(&mut self, status: u32, reply: u64, length: u64) -> Result<()> {
        let used = self.caller.sink.counters().since(self.service.unanswered()?.counters_before);
        let status = status
            .try_into()
            .map_err(|_| error!(InvalidArgument, "the status {status} is over 255"))?;
        let bytes = self.caller.memory.read(reply, length, "the reply")?;
        // A reply ends its request, so it must not go out over a fault that has yet to be found.
        self.devices.wait_for_all()?;
        self.service
            .source
            .reply(status, bytes, used)
            .map_err(|error| error!(LimitExceeded, "{error}"))?;
        self.service.unanswered = None;
        Ok(())
    }
}
