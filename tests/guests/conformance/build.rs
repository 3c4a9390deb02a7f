//! Compiles the kernels for every device.

use offhost_build::Kernels;

fn main() -> Result<(), offhost_build::Error> {
    Kernels::new("src/kernels.c").cubin("sm_90").embed()?;
    Kernels::new("src/atomics.c").embed()?;
    Kernels::new("src/maths.c").embed()
}
