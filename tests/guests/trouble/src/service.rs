//! A service that does as each request's arguments say.

use std::io::Write;

use offhost_guest::{Device, Grid, Request, Status, to_from};

use crate::{Outcome, WILD, files, kernel};

pub fn serve() -> Outcome {
    let device = Device::open(0)?;
    let (increment, mut count) =
        (kernel(&device, "increment")?, device.map(to_from("count", vec![0_u32]))?);
    let greeting = std::env::var("GREETING").unwrap_or_default();
    let mut hidden = None;
    while let Some(request) = Request::receive()? {
        assert_eq!(Request::receive().unwrap_err().status(), Some(Status::InUse));
        match request.arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            [] => request.reply(7, &request.body)?,
            ["count"] => {
                increment.launch(Grid::SINGLE, (&count,))?;
                request.reply(0, format!("{greeting}{}", count.read()?[0]))?;
            }
            ["reply", bytes] => request
                .reply(0, vec![b'x'; bytes.parse()?])
                .or_else(|error| request.reply(1, error.to_string()))?,
            ["crash"] => kernel(&device, "write_wildly")?.run(Grid::SINGLE, (WILD,))?,
            ["reply-over-a-crash"] => {
                let crash = kernel(&device, "write_wildly")?;
                crash.launch(Grid::SINGLE, (WILD,))?;
                request.reply(0, "all is well")?;
            }
            ["append-hidden"] => {
                hidden
                    .get_or_insert_with(|| files::hidden("/shared/hidden").unwrap())
                    .write_all(&[0; 300 << 10])?;
                request.reply(0, "done")?;
            }
            ref arguments => {
                crate::obey(arguments)?;
                request.reply(0, "done")?;
            }
        }
        assert_eq!(request.reply(0, "twice").unwrap_err().status(), Some(Status::NotFound));
    }
    Ok(())
}
