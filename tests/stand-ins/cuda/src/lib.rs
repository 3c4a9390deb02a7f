//! A stand-in for `libcuda.so.1`, so that the real CUDA back end runs where there is no GPU.
//!
//! It is stricter and lazier than the driver: work runs only when something waits for it, so a
//! missing wait shows. [`stand_in_twin`] has its kernels, and the files `libcuda.*` that it reads.

#![allow(unsafe_code, reason = "it is a C library")]

mod exports;
mod gpu;
mod modules;

use std::sync::LazyLock;

use stand_in_twin::{Code, Result, Settings, require};

static SETTINGS: LazyLock<Settings> = LazyLock::new(|| Settings::read("libcuda", &[]));

const INVALID_VALUE: Code = 1;
const OUT_OF_MEMORY: Code = 2;
const NOT_INITIALIZED: Code = 3;
const NO_DEVICE: Code = 100;
const INVALID_DEVICE: Code = 101;
const INVALID_CONTEXT: Code = 201;
const INVALID_PTX: Code = 218;
const INVALID_HANDLE: Code = 400;
const NOT_FOUND: Code = 500;
const NOT_READY: Code = 600;
const ILLEGAL_ADDRESS: Code = 700;
