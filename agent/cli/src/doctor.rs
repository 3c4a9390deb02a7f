//! `offhost doctor`.

use std::fmt::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use clap::Args;
use offhost_api::Family;
use offhost_openmp::setup::{self, Purpose};

use crate::console::{self, Plain};
use crate::devices::Listing;
use crate::flags::Jail;
use crate::places;

const APT: &str = "sudo apt-get install";

/// What is there, or else what is missing and how to get it.
type Finding = Result<String, String>;

#[derive(Args)]
pub struct Doctor {
    #[command(flatten)]
    jail: Jail,
}

impl Doctor {
    /// Only a machine that can run no guest at all is a failure.
    pub fn execute(self) -> anyhow::Result<u8> {
        let listing = Listing::find(&self.jail);
        let cpu =
            device(&listing, Family::Cpu, "boot Linux 5.13 or later, with `landlock` in `lsm=`");
        let status = u8::from(cpu.is_err());
        let findings = [
            ("the CPU device", cpu),
            (
                "the GPU simulator",
                device(&listing, Family::Sim, "it needs what the CPU device needs"),
            ),
            (
                "NVIDIA GPUs",
                device(&listing, Family::Cuda, &format!("with such a GPU: {APT} nvidia-driver")),
            ),
            (
                "AMD GPUs",
                device(
                    &listing,
                    Family::Hsa,
                    &format!("with such a GPU: {APT} libhsa-runtime64-1"),
                ),
            ),
            ("running OpenMP guests", libomp()),
            ("building OpenMP guests", toolchain(Purpose::Cpu)),
            ("building them for NVIDIA GPUs", toolchain(Purpose::Nvidia)),
            ("building them for AMD GPUs", toolchain(Purpose::Amd)),
            ("building Rust guests", rust()),
            ("building C guests", c()),
            (
                "kernels for the CPU",
                compiler(offhost_build::has_cpu_compiler(), "cc", "build-essential"),
            ),
            (
                "kernels for NVIDIA",
                compiler(
                    offhost_build::has_nvidia_compiler(),
                    "clang 17 or later, or nvcc",
                    "clang-22",
                ),
            ),
            (
                "kernels for AMD",
                compiler(
                    offhost_build::has_amd_compiler(),
                    "clang 19 or later, with lld",
                    "clang-22 lld-22",
                ),
            ),
        ];
        let mut text = String::new();
        for (subject, finding) in findings {
            let (verdict, words) =
                finding.map_or_else(|words| ("missing", words), |words| ("ok", words));
            let lines: Vec<_> = words.lines().map(|line| Plain(line.trim()).to_string()).collect();
            writeln!(text, "{verdict:8} {subject}: {}", lines.join("\n           "))?;
        }
        console::print(&text).map(|()| status)
    }
}

fn answer(program: &str, arguments: &str) -> Option<String> {
    let output =
        Command::new(program).args(arguments.split(' ')).stdin(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn device(listing: &Listing, family: Family, remedy: &str) -> Finding {
    if let Some(reason) = listing.why_none(family) {
        return Err(format!("{reason}\n{remedy}"));
    }
    let devices = listing.devices.iter().filter(|device| device.id.family == family);
    let lines = devices.flat_map(|device| {
        let summary = format!("{}, {}", device.id, device.name);
        [summary]
            .into_iter()
            .chain(device.warnings.iter().map(|warning| format!("warning: {warning}")))
    });
    Ok(lines.collect::<Vec<_>>().join("\n"))
}

fn libomp() -> Finding {
    const NAME: &str = "libomp.so.5";
    match answer("/sbin/ldconfig", "-p").is_some_and(|libraries| libraries.contains(NAME)) {
        true => Ok(NAME.into()),
        false => Err(format!("{NAME} is not installed\n{APT} libomp-22-dev")),
    }
}

fn toolchain(purpose: Purpose) -> Finding {
    let places =
        setup::check(purpose, &places::for_openmp()).map_err(|error| format!("{error:#}"))?;
    // The last two checks are the ones that are particular to this purpose.
    let own = places.iter().rev().take(2).rev().map(|place| place.display().to_string());
    Ok(Vec::from_iter(own).join(" and "))
}

fn rust() -> Finding {
    let version = answer("rustc", "--version")
        .ok_or(format!("Rust is not installed\n{APT} rustup && rustup default stable"))?;
    match answer("rustc", "--print target-libdir --target wasm32-wasip1") {
        Some(folder) if Path::new(&folder).is_dir() => Ok(version),
        _ => Err(
            "Rust's library for wasm32-wasip1 is not installed\nrustup target add wasm32-wasip1"
                .into(),
        ),
    }
}

fn c() -> Finding {
    let link_nothing = "--target=wasm32-wasi -Wl,--allow-undefined -x c - -o -";
    let packages = "clang-22 lld-22 wasi-libc libclang-rt-22-dev-wasm32";
    compiler(answer("clang-22", link_nothing).is_some(), "clang-22 with wasi-libc", packages)
}

fn compiler(is_there: bool, name: &str, packages: &str) -> Finding {
    if is_there { Ok(name.into()) } else { Err(format!("it needs {name}\n{APT} {packages}")) }
}
