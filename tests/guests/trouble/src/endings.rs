//! Posts a kernel, and then ends without waiting for it.

use std::time::Duration;

use offhost_guest::{Device, Grid, include_kernels, to};

use crate::{Outcome, WILD, kernel};

pub fn post(name: &str, ending: &str) -> Outcome {
    let device = Device::open(0)?;
    let input = device.map(to("input", vec![0_u32]))?;
    let kernel = match name {
        "chatter" => device.load(include_kernels!("native"))?.kernel(name)?,
        _ => kernel(&device, name)?,
    };
    match name {
        "chatter" => kernel.launch(Grid::SINGLE, (0_u64, 0_u64)),
        "spin" => kernel.launch(Grid::SINGLE, (&input,)),
        _ => kernel.launch(Grid::SINGLE, (WILD,)),
    }?;
    match ending {
        "exit" => std::process::exit(0),
        "drop" => {}
        "drop-and-exit" => {
            drop((kernel, input));
            std::process::exit(0);
        }
        // Only a reader of the output can end this, as it makes no call to the device.
        "sleep" => loop {
            std::thread::sleep(Duration::from_secs(3600));
        },
        "print" => {
            device.wait()?;
            println!("after");
        }
        _ => return Err(format!("unknown ending {ending}").into()),
    }
    Ok(())
}
