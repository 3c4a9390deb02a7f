//! A guest that does as its arguments say, mostly what it should not.

mod endings;
mod files;
mod hoarding;
mod launches;
mod native;
mod puppet;
mod service;
mod tour;

use std::io::{Read, Write};
use std::time::Duration;

use offhost_guest::{Device, Grid, Kernel, Result, include_kernels, to, to_from};

type Outcome = std::result::Result<(), Box<dyn std::error::Error>>;

fn main() -> Outcome {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    obey(&arguments.iter().map(String::as_str).collect::<Vec<_>>())
}

fn obey(arguments: &[&str]) -> Outcome {
    match *arguments {
        ["puppet"] => puppet::obey()?,
        ["serve"] => service::serve()?,
        ["echo", ..] => {
            let mut input = String::new();
            std::io::stdin().read_to_string(&mut input)?;
            let arguments: Vec<_> = std::env::args().collect();
            println!("{arguments:?} {:?} {input:?}", std::env::vars().collect::<Vec<_>>());
        }
        ["exit", code] => std::process::exit(code.parse()?),
        ["ignore", ..] => {}
        ["panic"] => panic!("on purpose"),
        ["recurse"] => println!("{}", recurse(0)),
        ["spin"] => announce_and_repeat(|| ()),
        ["sleep"] => announce_and_repeat(|| std::thread::sleep(Duration::from_secs(3600))),
        ["nap", milliseconds] => std::thread::sleep(Duration::from_millis(milliseconds.parse()?)),
        ["flood"] => announce_and_repeat(|| _ = std::io::stdout().write_all(&[b'x'; 5000])),
        ["hoard", mebibytes] => {
            drop(std::hint::black_box(vec![1_u8; mebibytes.parse::<usize>()? << 20]))
        }
        ["devices"] => Device::list()?.iter().for_each(|d| println!("{} {}", d.id, d.memory_bytes)),
        ["allocate", ref sizes @ ..] => {
            let (device, mut kept) = (Device::open(0)?, Vec::new());
            for mebibytes in sizes {
                kept.push(device.allocate::<[u8; 1 << 20]>(mebibytes.parse()?)?);
            }
        }
        ["leak", name] => {
            let (device, name) = (Device::open(0)?, name.to_owned().leak());
            [[0_u8; 100]; 3].iter().try_for_each(|row| device.enter(to(name, row)))?;
        }
        ["load", path, name] => _ = Device::open(0)?.load(&std::fs::read(path)?)?.kernel(name)?,
        ["trail", ending, ref paths @ ..] => trail(paths, ending == "keep")?,
        ["count-after", gate, times] => {
            let device = Device::open(0)?;
            let (increment, count) =
                (kernel(&device, "increment")?, device.map(to_from("count", vec![0_u32]))?);
            files::obey(&["await", gate])?;
            (0..times.parse()?).try_for_each(|_: u32| increment.run(Grid::SINGLE, (&count,)))?;
            println!("{}", count.unmap()?[0]);
        }
        ["both", first, second] => obey(&[first]).and_then(|()| obey(&[second]))?,
        ["count-to", times] => launches::count_to(times.parse()?)?,
        ["crash-after", how] => launches::crash_after(how == "wait")?,
        ["stall-after", times] => launches::stall_after(times.parse()?)?,
        ["crash-and-recover"] => crash_and_recover()?,
        ["crash-and-sleep"] => {
            let device = Device::open(0)?;
            let _doomed = device.map(to("doomed", vec![0_u32]))?;
            kernel(&device, "write_wildly")?.run(Grid::SINGLE, (WILD,)).unwrap_err();
            obey(&["sleep"])?;
        }
        ["crash-in-scope"] => crash_in_scope()?,
        ["post", name, ending] => endings::post(name, ending)?,
        ["crash-and-poll"] => {
            let device = Device::open(0)?;
            let kernel = kernel(&device, "write_wildly")?;
            kernel.launch(Grid::SINGLE, (WILD,))?;
            let event = device.record()?;
            while !event.is_reached()? {}
        }
        ["endless-kernel", then] => {
            let device = Device::open(0)?;
            let (spin, flag) = (kernel(&device, "spin")?, device.map(to("flag", vec![0_u32]))?);
            spin.launch(Grid::line(4, 32), (&flag,))?;
            announce_and_repeat(|| {
                if then == "wait" {
                    device.wait().unwrap()
                }
            });
        }
        ["native", name, text] => native::launch(name, text)?,
        ["constructor", name, text] => native::construct(name, text)?,
        ["die-in-copy"] => native::die_in_copy()?,
        ["take-all", what] => hoarding::hoard(what)?,
        ["tour", image] => tour::take(image)?,
        ["launch-each", image, ref grids @ ..] => tour::launch_each(image, grids)?,
        ["snoop"] => hoarding::snoop()?,
        _ => files::obey(arguments)?,
    }
    Ok(())
}

const WILD: u64 = 0x10;

fn kernel(device: &Device, name: &str) -> Result<Kernel> {
    device.load(include_kernels!("kernels"))?.kernel(name)
}

fn announce_and_repeat(step: impl Fn()) {
    println!("started");
    loop {
        step();
    }
}

#[expect(unconditional_recursion, reason = "it is meant to overflow the stack")]
fn recurse(depth: u64) -> u64 {
    recurse(depth + 1).rotate_left(1) ^ depth
}

/// Prints each image's `trail` once it is loaded, and runs its `work` if it has any.
fn trail(paths: &[&str], keeps_loaded: bool) -> Outcome {
    let device = Device::open(0)?;
    for path in paths {
        let program = device.load(&std::fs::read(path)?)?;
        println!("{}", program.global::<u64>("trail")?.to_vec()?[0]);
        if program.has_kernel("work")? {
            program.kernel("work")?.launch(Grid::SINGLE, ())?;
        }
        std::mem::forget(keeps_loaded.then_some(program));
    }
    Ok(())
}

fn crash_and_recover() -> Result<()> {
    let device = Device::open(0)?;
    let place = &[1_u32];
    let doomed = device.map(to("doomed", place))?;
    let crash = kernel(&device, "write_wildly")?;
    let error = crash.run(Grid::line(8, 1), (WILD,)).unwrap_err();
    assert!(error.is_device_lost() && doomed.look_up().unwrap_err().is_device_lost());
    println!("{error}");

    let fresh = Device::open(0)?;
    assert!(!fresh.is_present(place)?);
    drop((crash, doomed, device));
    let mut x = 41_u32;
    kernel(&fresh, "increment")?.launch(Grid::SINGLE, (to_from("x", &mut x),))?;
    println!("recovered {x}");
    Ok(())
}

/// No call tells of the crash, so the end of the scope has to.
fn crash_in_scope() -> Result<()> {
    let (device, mut result) = (Device::open(0)?, 0_u32);
    {
        let _mapped = device.map(to_from("result", &mut result))?;
        kernel(&device, "write_wildly")?.launch(Grid::SINGLE, (WILD,))?;
    }
    println!("{result}");
    Ok(())
}
