//! Requests, for a guest that keeps its data on the device between them.

#![allow(unsafe_code)]

use crate::sys::{self, Record, RequestInfo};
use crate::{Error, Result};

/// One `offhost invoke` of a service. Under `offhost run` there is one, whose body is stdin.
///
/// ```no_run
/// # fn main() -> offhost_guest::Result<()> {
/// while let Some(request) = offhost_guest::Request::receive()? {
///     request.reply(0, request.body.to_ascii_uppercase())?;
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub struct Request {
    /// The arguments after `--` on the caller's command line.
    pub arguments: Vec<String>,
    /// The caller's standard input.
    pub body: Vec<u8>,
}

impl Request {
    /// Waits for the next request. `None` means that the guest should exit.
    ///
    /// The first call tells the agent that the service has started. Answer each request before
    /// receiving the next.
    pub fn receive() -> Result<Option<Self>> {
        let mut info = RequestInfo::new();
        // SAFETY: the call writes only its result.
        Error::check(unsafe { sys::service_next((&mut info).into()) })?;
        if info.arrived == 0 {
            return Ok(None);
        }
        let RequestInfo { arguments_length, body_length, .. } = info;
        let (mut text, mut body) =
            (vec![0; arguments_length as usize], vec![0; body_length as usize]);
        let (to_text, to_body) = (text.as_mut_ptr().into(), body.as_mut_ptr().into());
        // SAFETY: each buffer has the length that is passed with it.
        Error::check(unsafe {
            sys::service_read(to_text, arguments_length, to_body, body_length)
        })?;
        let arguments =
            String::from_utf8_lossy(&text).split_terminator('\0').map(Into::into).collect();
        Ok(Some(Self { arguments, body }))
    }

    /// Waits for all work, and answers with the caller's exit status and standard output.
    pub fn reply(&self, status: u8, bytes: impl AsRef<[u8]>) -> Result<()> {
        let bytes = bytes.as_ref();
        // SAFETY: the call only reads.
        Error::check(unsafe {
            sys::service_reply(status.into(), bytes.as_ptr().into(), bytes.len() as u64)
        })
    }
}
