//! The CUDA back end over the stand-in driver, and its failures.

use serde_json::json;

use crate::harness::{Machine, built, guest};

#[test]
fn devices_are_listed() {
    let machine = Machine::cuda("devices 2\nmemory 1073741824");
    let listing = machine.finish(&mut machine.offhost(&["devices", "--json"])).clean().json();
    let ids: Vec<_> =
        listing["devices"].as_array().unwrap().iter().map(|device| &device["id"]).collect();
    assert_eq!(ids, ["cpu", "sim", "cuda:0", "cuda:1"]);
    assert_eq!(listing["devices"][2]["architecture"], "sm_90");
    assert_eq!(listing["devices"][2]["memory_bytes"], 1 << 30);
    assert!(listing["unavailable"].as_array().unwrap().iter().all(|it| it["back_end"] != "cuda"));
}

#[test]
fn a_back_end_without_devices_says_why() {
    let machine = Machine::cuda("devices 0");
    let listing = machine.finish(&mut machine.offhost(&["devices"])).clean().stdout;
    assert!(
        listing.contains("\ncpu ")
            && listing.contains("no device (CUDA_ERROR_NO_DEVICE from cuInit)")
    );
    machine.run("saxpy", "").ended(125, &["cannot start device cuda:0", "CUDA_ERROR_NO_DEVICE"]);
    Machine::cuda("").run("saxpy", "--device cuda:1").ended(125, &["cuda:1", "has 1 devices"]);
}

#[test]
fn the_debug_log_shows_what_a_failing_driver_prints() {
    let machine = Machine::cuda("devices 0");
    assert!(!machine.run("saxpy", "").ended(125, &[]).stderr.contains("the stand-in has no GPU"));
    machine.run("saxpy", "--log debug").ended(125, &["cuda: the stand-in has no GPU"]);
}

#[test]
fn only_granted_devices_are_seen() {
    let machine = Machine::cuda("devices 3");
    let ran = machine.run("trouble", "--device cuda:2 --device-memory 1KiB -- devices").clean();
    assert_eq!(ran.stdout, "cuda:0 1024\ncuda:2 1024\n");
}

#[test]
fn data_moves_between_back_ends() {
    let ran = Machine::cuda("").run("conformance", "--device cpu").clean();
    assert_eq!(ran.report["devices"][1]["peak_memory_bytes"], 12 << 20);
}

#[test]
fn kernels_are_timed_only_for_a_report() {
    let machine = Machine::cuda("fail cuEventElapsedTime 1");
    let mut plain = machine.offhost(&["run", "--device", "cuda"]);
    machine.finish(plain.arg(guest("saxpy"))).clean();
    let kernel = &Machine::cuda("").run("saxpy", "").clean().report["kernels"][0];
    assert!(kernel["launches"] == 1 && kernel["device_time_ns"].as_u64().unwrap() > 0);
}

#[test]
fn a_refusal_by_the_driver_leaves_the_device_usable() {
    let ran = Machine::cuda("fail cuMemAlloc_v2 2").run("saxpy", "");
    assert_eq!(
        ran.ended(1, &["cannot map `", "CUDA_ERROR_OUT_OF_MEMORY"]).report["device_faults"],
        json!([])
    );

    let machine = Machine::cuda("");
    machine.write(
        "k.ptx",
        ".version 8.0\n.target sm_75\n.address_size 64\n.visible .entry k() { nonsense; }",
    );
    let ran = machine.run("trouble", "--dir . -- load k.ptx k");
    assert_eq!(
        ran.ended(1, &["CUDA_ERROR_INVALID_PTX", "`nonsense`"]).report["device_faults"],
        json!([])
    );
}

#[test]
fn a_failure_of_posted_work_loses_the_device() {
    for call in ["cuMemcpyHtoDAsync_v2", "cuMemcpyDtoHAsync_v2", "cuStreamQuery"] {
        // A code from a driver that is newer than any binding.
        let ran = Machine::cuda(&format!("fail {call} 4321")).run("saxpy", "");
        assert_eq!(ran.ended(1, &["device cuda:0 was lost", "error 4321", call]).stdout, "");
    }
}

#[test]
fn memory_that_cannot_be_pinned_only_costs_speed() {
    Machine::cuda("fail cuMemHostRegister_v2 1")
        .run("saxpy", "")
        .ended(0, &["no memory can be pinned"]);
}

#[test]
fn a_launch_that_the_driver_refuses_fails_that_call_alone() {
    let ran = Machine::cuda("cluster 2")
        .run("trouble", "--trace t.json --no-findings -- launch-each - 2 2 3 2")
        .clean();
    let refusal = "the driver refuses to launch kernel `increment` with [3, 1, 1] blocks of [1, 1, 1] \
                   threads: invalid cluster size (CUDA_ERROR_INVALID_CLUSTER_SIZE from cuLaunchKernel)";
    let lines: Vec<_> = ran.stdout.lines().collect();
    assert_eq!(lines, ["launched 2", "launched 2", refusal, "launched 2"]);
    assert_eq!((&ran.report["device_faults"], ran.counter("launches")), (&json!([]), 3));
    assert_eq!(ran.report["kernels"][0]["launches"], 3);
}

#[test]
fn a_long_wait_stops_polling_and_sleeps() {
    let ran = Machine::cuda(&format!("queries {}", u64::MAX)).run("saxpy", "").clean();
    assert!(ran.stdout.contains("sum 100000000"));
}

#[test]
fn the_toolkits_stub_is_passed_over_and_the_loaders_error_is_shown() {
    let machine = Machine::cuda("");
    let replace = |name: &str, with: &str| {
        std::fs::remove_file(machine.path(name)).unwrap();
        std::fs::copy(built(with), machine.path(name)).unwrap();
    };
    replace("driver/libcuda.so", "debug/libhsa_stand_in.so");
    machine.run("saxpy", "").clean();
    replace("driver/libcuda.so.1", "../LICENSE-MIT");
    machine.run("saxpy", "").ended(125, &["no NVIDIA driver", "libcuda.so.1: invalid ELF header"]);
}

#[test]
fn hmm_is_named_wherever_the_device_is_described() {
    let (machine, warning) =
        (Machine::cuda("hmm 1"), "HMM is on, so its kernels can reach all memory");
    for command in ["devices", "doctor"] {
        assert!(machine.finish(&mut machine.offhost(&[command])).clean().stdout.contains(warning));
    }
    let report = machine.run("saxpy", "").ended(0, &[warning]).report;
    assert!(report["warnings"][0].as_str().unwrap().contains(warning));
}

#[test]
fn the_context_and_kernels_stacks_count_against_the_memory() {
    // Four multiprocessors hold 8,192 threads, for which the context takes 14 MiB.
    let machine = Machine::cuda(&format!("memory {}\nlocal-bytes {}", 1 << 30, 5 << 10));
    let granted = machine.run("trouble", "-- devices").clean().stdout;
    assert_eq!(granted, format!("cuda:0 {}\n", (1024 - 128 - 14) << 20));

    let launch = |limit| {
        machine
            .run("trouble", &format!("--device-memory {limit} --no-findings -- launch-each - 1 2"))
    };
    assert_eq!(launch("36MiB").clean().stdout, "launched 1\nlaunched 2\n");
    let refused = launch("32MiB").clean().stdout;
    assert!(
        refused.contains("stacks to the threads of kernel `increment`: no room for 32.0 MiB"),
        "{refused}"
    );
}

#[test]
fn the_process_has_a_bound_on_its_host_memory() {
    let load = |kind, mebibytes: u64| {
        Machine::cuda(&format!("compiler-{kind} {}", mebibytes << 20)).run("trouble", "-- tour -")
    };
    load("heap", 100).clean();
    assert_eq!(load("heap", 5000).ended(1, &["OUT_OF_MEMORY"]).report["device_faults"], json!([]));
    load("shared", 6000).ended(1, &["was lost: its process took more than 4.0 GiB of host memory"]);
}
