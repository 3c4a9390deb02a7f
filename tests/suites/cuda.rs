//! The CUDA back end over the stand-in driver, and its failures.

use serde_json::json;

use crate::harness::Machine;

#[test]
fn devices_are_listed() {
    let machine = Machine::cuda("devices 2\nmemory 1073741824");
    let listing = machine.finish(&mut machine.offhost(&["devices", "--json"])).clean().json();
    let ids: Vec<_> =
        listing["devices"].as_array().unwrap().iter().map(|device| &device["id"]).collect();
    assert_eq!(ids, ["cpu", "cuda:0", "cuda:1"]);
    assert_eq!(listing["devices"][1]["architecture"], "sm_90");
    assert_eq!(listing["devices"][1]["memory_bytes"], 1 << 30);
    assert!(listing["unavailable"].as_array().unwrap().iter().all(|it| it["back_end"] != "cuda"));
}

#[test]
fn a_back_end_without_devices_says_why() {
    let machine = Machine::cuda("devices 0");
    let listing = machine.finish(&mut machine.offhost(&["devices"])).clean().stdout;
    assert!(
        listing.contains("\ncpu ")
            && listing.contains("none: no device (CUDA_ERROR_NO_DEVICE from cuInit)")
    );
    machine.run("saxpy", "").ended(125, &["cannot start device cuda:0", "CUDA_ERROR_NO_DEVICE"]);
    Machine::cuda("").run("saxpy", "--device cuda:1").ended(125, &["cuda:1", "has 1 devices"]);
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
    machine.finish(plain.arg(crate::harness::guest("saxpy"))).clean();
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
        ran.ended(1, &["CUDA_ERROR_INVALID_PTX", "no CPU build"]).report["device_faults"],
        json!([])
    );
}

#[test]
fn a_failure_of_posted_work_loses_the_device() {
    for call in
        ["cuLaunchKernel", "cuMemcpyHtoDAsync_v2", "cuMemcpyDtoHAsync_v2", "cuStreamSynchronize"]
    {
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
