//! Compiles the kernels for every device.

fn main() -> Result<(), offhost_build::Error> {
    offhost_build::Kernels::new("src/kernels.c").embed()
}
