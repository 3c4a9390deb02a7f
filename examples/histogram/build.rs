//! Builds a fatbin with nvcc. It holds machine code for two GPUs, and PTX for the others.

use std::env;
use std::path::Path;
use std::process::Command;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=src/histogram.cu");
    println!("cargo::rerun-if-env-changed=NVCC");
    let fatbin = Path::new(&env::var("OUT_DIR")?).join("histogram.fatbin");
    if env::var("CARGO_CFG_TARGET_ARCH")? != "wasm32" {
        // A native build is only linted and never run, so it does not need nvcc.
        return Ok(std::fs::write(fatbin, "")?);
    }
    let nvcc = env::var("NVCC").unwrap_or("nvcc".to_owned());
    let status = Command::new(&nvcc)
        .args(["-fatbin", "-arch=sm_75", "-gencode=arch=compute_90,code=sm_90"])
        .args(["src/histogram.cu", "-o"])
        .arg(fatbin)
        .status()
        .map_err(|error| format!("cannot run {nvcc}; set NVCC to its path: {error}"))?;
    if status.success() { Ok(()) } else { Err(format!("{nvcc} failed").into()) }
}
