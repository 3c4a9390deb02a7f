//! `cuda-direct GUEST ORDINAL WORK MILLISECONDS`: the work of the benchmark's `rates.rs`, with the
//! same kernel, by cudarc alone. The work `first` is one kernel in a new process.

#![allow(unsafe_code)]

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use cudarc::driver::result::{self as cuda, DriverError, stream};
use offhost_image::Format;

const COPY_BYTES: usize = 64 << 20;

fn ptx_of(guest: &str) -> Result<Vec<u8>> {
    let guest = std::fs::read(guest)?;
    let container = *offhost_image::find_containers(&guest).first().context("it has no images")?;
    let mut members = offhost_image::members(container)?.into_iter();
    let ptx = members.find(|member| member.identify().is_ok_and(|(it, _)| it == Format::Ptx));
    Ok([&ptx.context("it has no PTX")?.bytes[..], &[0]].concat())
}

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [guest, ordinal, work, milliseconds] = &arguments[..] else {
        bail!("it takes 4 arguments")
    };
    let (ptx, time) = (ptx_of(guest)?, Duration::from_millis(milliseconds.parse()?));

    cuda::init()?;
    let device = cuda::device::get(ordinal.parse()?)?;
    // SAFETY: each handle comes from the call before, and the PTX ends with a zero.
    let empty = unsafe {
        cuda::ctx::set_current(cuda::primary_ctx::retain(device)?)?;
        cuda::module::get_function(cuda::module::load_data(ptx.as_ptr().cast())?, c"empty".into())?
    };
    let queue = stream::create(stream::StreamKind::NonBlocking)?;
    // SAFETY: the kernel has no parameters, and no handle is ever destroyed.
    let launch = || unsafe { cuda::launch_kernel(empty, (1, 1, 1), (1, 1, 1), 0, queue, &mut []) };
    // SAFETY: as above.
    let wait = || unsafe { stream::synchronize(queue) };

    let repeat = |batch: u32, step: &mut dyn FnMut() -> Result<(), DriverError>| {
        step().and_then(|()| wait())?;
        let (start, mut done) = (Instant::now(), 0_u32);
        while start.elapsed() < time {
            (0..batch).try_for_each(|_| step())?;
            done += batch;
        }
        // A copy from pageable memory may return before its last piece has arrived.
        cuda::ctx::synchronize()?;
        println!("{work} {:.1}", start.elapsed().as_nanos() as f64 / f64::from(done));
        anyhow::Ok(())
    };
    match work.as_str() {
        "first" => Ok(launch().and_then(|()| wait())?),
        "posted" => repeat(100, &mut || launch()),
        "waited" => repeat(100, &mut || launch().and_then(|()| wait())),
        "upload" | "download" => {
            let mut bytes = vec![1_u8; COPY_BYTES];
            // SAFETY: the allocation is as long as `bytes`, and the copies are synchronous.
            unsafe {
                let buffer = cuda::malloc_sync(COPY_BYTES)?;
                repeat(1, &mut || match work.as_str() {
                    "upload" => cuda::memcpy_htod_sync(buffer, &bytes),
                    _ => cuda::memcpy_dtoh_sync(&mut bytes, buffer),
                })
            }
        }
        _ => bail!("there is no work called {work}"),
    }
}
