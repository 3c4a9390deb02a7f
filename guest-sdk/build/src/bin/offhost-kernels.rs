//! Compiles kernels into a container for a guest that has no build script, such as one in C.

use std::process::ExitCode;

use offhost_build::Kernels;

const USAGE: &str = "usage: offhost-kernels SOURCE.c OUTPUT [--cpu-only] [--cubin=sm_NN]... \
    [--amd=gfxNNN]... [-DNAME=VALUE]... [-IFOLDER]...";

fn compile(arguments: &[String]) -> Result<(), Box<dyn std::error::Error>> {
    let [source, output, flags @ ..] = arguments else { return Err(USAGE.into()) };
    if source.starts_with('-') || output.starts_with('-') {
        return Err(USAGE.into());
    }
    let mut kernels = Kernels::new(source);
    for flag in flags {
        kernels = if flag == "--cpu-only" {
            kernels.cpu_only()
        } else if let Some(architecture) = flag.strip_prefix("--cubin=") {
            kernels.cubin(architecture)
        } else if let Some(processor) = flag.strip_prefix("--amd=") {
            kernels.amd(processor)
        } else if let Some(definition) = flag.strip_prefix("-D") {
            let (name, value) = definition.split_once('=').unwrap_or((definition, "1"));
            kernels.define(name, value)
        } else if let Some(folder) = flag.strip_prefix("-I") {
            kernels.include(folder)
        } else {
            return Err(format!("unknown flag {flag}\n{USAGE}").into());
        };
    }
    let compiled = kernels.compile()?;
    compiled.warnings.iter().for_each(|warning| eprintln!("{warning}"));
    std::fs::write(output, compiled.container).map_err(|error| format!("{output}: {error}").into())
}

fn main() -> ExitCode {
    let compiled = compile(&std::env::args().skip(1).collect::<Vec<_>>());
    ExitCode::from(u8::from(compiled.inspect_err(|error| eprintln!("{error}")).is_err()))
}
