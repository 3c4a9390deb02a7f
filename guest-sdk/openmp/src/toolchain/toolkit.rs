//! The user's CUDA toolkit, of which a guest needs the headers and the maths library.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::gpu::LIBDEVICE;
use super::{SET_UP, Toolchain, find_cuda};

const OLDEST_MAJOR_VERSION: u32 = 12;

pub struct Toolkit {
    pub folder: PathBuf,
    pub headers: PathBuf,
    /// The major and minor version.
    pub version: [u32; 2],
}

impl Toolchain {
    pub fn toolkit(&self) -> Result<Toolkit> {
        let folder = find_cuda(&self.installed)?;
        let mut places =
            ["include", "targets/x86_64-linux/include"].map(|it| folder.join(it)).into_iter();
        let headers = places.find(|place| place.join("cuda_runtime.h").exists());
        let headers = headers
            .with_context(|| format!("the CUDA toolkit in {folder:?} has no headers; {SET_UP}"))?;
        let text = fs::read(headers.join("cuda_runtime_api.h")).unwrap_or_default();
        let number =
            |line: &str| line.strip_prefix("#define CUDART_VERSION")?.trim().parse::<u32>().ok();
        let number = String::from_utf8_lossy(&text).lines().find_map(number);
        let number = number
            .with_context(|| format!("the headers in {headers:?} do not give their version"))?;
        let version @ [major, minor] = [number / 1000, number % 1000 / 10];
        ensure!(
            major >= OLDEST_MAJOR_VERSION,
            "the toolkit in {folder:?} is CUDA {major}.{minor}; offhost needs {OLDEST_MAJOR_VERSION} or later"
        );
        Ok(Toolkit { folder, headers, version })
    }
}

impl Toolkit {
    /// CUDA 13 keeps Thrust and CUB in a folder of their own.
    pub fn header_folders(&self) -> impl Iterator<Item = PathBuf> + use<> {
        [self.headers.clone(), self.headers.join("cccl")]
            .into_iter()
            .filter(|folder| folder.exists())
    }

    pub fn libdevice(&self) -> PathBuf {
        self.folder.join(LIBDEVICE)
    }
}
