//! Constructors, destructors, the pool tracker and the RPC client, in images that clang made.

use offhost_image::{Image, Member, pack};
use serde_json::json;

use crate::harness::Machine;

/// Constructors leave their priorities in `trail`, and destructors theirs in the tracker's total.
const HOOKS: &str = "volatile unsigned long trail, __omp_rtl_device_memory_pool_tracker[4];
    #define STEP(hook, priority, place) \\
      ATTRIBUTE(hook, priority) void hook##_##priority(void) { place = place * 10000 + priority; }
    #define BOTH(priority) STEP(constructor, priority, trail) \\
      STEP(destructor, priority, __omp_rtl_device_memory_pool_tracker[1])
    BOTH(200) BOTH(1000) BOTH(101)\n";

/// A kernel of the CPU build, which has no parameters.
fn cpu_kernel(name: &str, body: &str) -> String {
    let id = name.replace(['.', '$'], "_");
    format!(
        "const unsigned {id}_descriptor[] __asm__(\"__offhost_kernel_{name}\") = {{1}};
         void {id}_entry(void) __asm__(\"{name}\"); void {id}_entry(void) {{ {body} }}\n"
    )
}

/// Builds `HOOKS` for each vendor, and gives a stand-in what it needs to run them.
fn build_hooks(machine: &Machine) {
    machine.write("k.c", format!("#define ATTRIBUTE(hook, n) __attribute__((hook(n)))\n{HOOKS}"));
    machine.compile_ptx();
    machine.tool("ptxas -arch=sm_90 k.ptx -o k.cubin");
    machine.compile_code_object("gfx90a");
    // These do for the twin what the kernels do that clang adds to AMD's image.
    let hooks = cpu_kernel(
        "amdgcn.device.init",
        "constructor_101(); constructor_200(); constructor_1000();",
    ) + &cpu_kernel(
        "amdgcn.device.fini",
        "destructor_1000(); destructor_200(); destructor_101();",
    );
    machine.write("twin.c", format!("#define ATTRIBUTE(hook, n)\n{HOOKS}{hooks}"));
    machine.tool("clang-22 -shared -fPIC -Wl,-Bsymbolic twin.c -o twin.so");
    let mut container = Vec::new();
    for bytes in ["twin.so", "k.ptx", "k.cubin", "k.co"].map(|file| machine.read(file)) {
        let image = Image::parse(&Member::bare(&bytes)).unwrap();
        pack(&mut container, image.format, image.architecture, &bytes);
    }
    machine.teach(&container);
}

#[test]
fn constructors_and_destructors_run_once_in_order_of_priority() {
    for (machine, file) in [
        (Machine::sim(), "k.ptx"),
        (Machine::cuda(""), "k.ptx"),
        (Machine::cuda(""), "k.cubin"),
        (Machine::hsa(""), "k.co"),
    ] {
        build_hooks(&machine);
        let features = json!(["constructors", "destructors", "pool_tracker"]);
        assert_eq!(machine.inspect(file)[0]["features"], features);
        for ending in ["unload", "keep"] {
            let ran = machine.run("trouble", &format!("--dir . -- trail {ending} {file}")).clean();
            assert_eq!(ran.stdout, "10102001000\n", "{file}");
            let pool = &ran.report["devices"][0]["memory_pool"];
            assert_eq!(pool["total_bytes"], 1000_0200_0101_u64, "{file} {ending}");
        }
    }
}

#[test]
fn trackers_are_read_from_the_device_and_combined() {
    let machine = Machine::cpu();
    for (name, sizes) in [("one", "take(16); take(100);"), ("other", "take(4000);"), ("idle", "")] {
        let source = "unsigned long trail, __omp_rtl_device_memory_pool_tracker[4];
            struct { char *at; unsigned long size; } __omp_rtl_device_memory_pool;
            static void take(unsigned long size) {
              unsigned long *counts = __omp_rtl_device_memory_pool_tracker;
              __omp_rtl_device_memory_pool.at[__omp_rtl_device_memory_pool.size - size] = 1;
              counts[0]++, counts[1] += size;
              if (size < counts[2]) counts[2] = size;
              if (size > counts[3]) counts[3] = size;
            }";
        machine.write("k.c", format!("{source} void work(void) {{ {sizes} }}"));
        machine.tool(&format!("cc -shared -fPIC k.c -o {name}"));
    }
    let pool = |files| {
        let ran = machine.run("trouble", &format!("--dir . -- trail unload {files}")).clean();
        ran.report["devices"][0]["memory_pool"].clone()
    };
    let counts = |allocations, total, least, most| json!({"allocations": allocations, "total_bytes": total, "least_bytes": least, "most_bytes": most});
    assert_eq!(pool("one idle other"), counts(3, 4116, Some(16), 4000));
    assert_eq!(pool("idle"), counts(0, 0, None, 0));
    assert_eq!(pool(""), json!(null));
}

#[test]
fn an_rpc_client_is_shown_and_refused() {
    for (machine, file) in [(Machine::cuda(""), "k.ptx"), (Machine::hsa(""), "k.co")] {
        machine.write("k.c", "struct { void *words[5]; } __llvm_rpc_client;");
        machine.compile_ptx();
        machine.compile_code_object("gfx90a");
        let shown = machine.finish(&mut machine.offhost(&["inspect", file])).clean().stdout;
        assert!(shown.contains("runs on no device") && shown.contains("has an LLVM RPC client"));
        machine
            .run("trouble", &format!("--dir . -- load {file} k"))
            .ended(1, &["offhost serves no RPC"]);
    }
}
