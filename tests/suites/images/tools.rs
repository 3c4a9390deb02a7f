//! The real compilers, at work in a machine's folder.

use serde_json::Value;

use crate::harness::{Machine, built};

/// Parameters of awkward sizes, shared memory, and each kind of variable.
pub const KERNELS: &str = "#include <gpuintrin.h>
    typedef struct { _Alignas(32) char bytes[32]; } Wide;
    typedef struct { char bytes[3]; } Three;
    typedef struct { char bytes[8000]; } Large;
    int counter[5] = {1}, zeros[3];
    const int table[7] = {1, 2, 3};
    static __gpu_local __attribute__((loader_uninitialized)) int tile[100];
    __gpu_kernel void nothing(void) {}
    __gpu_kernel void large(Three t, Large l, int *p) { *p = l.bytes[t.bytes[0]]; }
    __gpu_kernel void mixed(char c, Wide w, short s, int *p) {
      tile[__gpu_thread_id_x()] = c + s;
      __gpu_sync_threads();
      p[__gpu_num_threads_x() * __gpu_block_id_x()] = w.bytes[3] + tile[3] + counter[1] + table[*p];
    }";

const FREESTANDING: &str = "-O2 -ffreestanding -nogpulib -nostdlib k.c";

impl Machine {
    /// Runs a command line whose words have no spaces, and gives its output.
    #[track_caller]
    pub fn tool(&self, line: &str) -> String {
        let path =
            format!("{}:{}", built("tools/cuda/bin").display(), std::env::var("PATH").unwrap());
        let ran = self.finish(self.command("env").env("PATH", path).args(line.split_whitespace()));
        ran.ended(0, &[]).stdout
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    /// Compiles `k.c` to `k.ptx`.
    pub fn compile_ptx(&self) {
        let target = "--target=nvptx64-nvidia-cuda -march=sm_75 --cuda-feature=+ptx81";
        self.tool(&format!("clang-22 {target} {FREESTANDING} -S -o k.ptx"));
    }

    /// Compiles `k.c` to `k.co`. `flags` starts with a target id.
    pub fn compile_code_object(&self, flags: &str) {
        let target = "--target=amdgcn-amd-amdhsa -fvisibility=protected";
        self.tool(&format!("clang-22 {target} {FREESTANDING} -o k.co -mcpu={flags}"));
    }

    /// What `offhost inspect` says of each image in a file.
    pub fn inspect(&self, file: &str) -> Vec<Value> {
        let listing = self.finish(&mut self.offhost(&["inspect", "--json", file])).clean().json();
        listing["images"].as_array().unwrap().clone()
    }
}
