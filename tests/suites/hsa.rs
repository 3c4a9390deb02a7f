//! The HSA back end over the stand-in runtime, its failures, and AMD's own runtime with no GPU.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::harness::{Machine, built, guest};

fn source(path: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn listing(machine: &Machine) -> Value {
    machine.finish(&mut machine.offhost(&["devices", "--json"])).clean().json()
}

fn why_none(machine: &Machine) -> String {
    let listing = listing(machine);
    let mut unavailable = listing["unavailable"].as_array().unwrap().iter();
    let entry = unavailable.find(|entry| entry["back_end"] == "hsa").unwrap();
    entry["reason"].as_str().unwrap().to_owned()
}

#[test]
fn devices_are_listed() {
    let listing = listing(&Machine::hsa("devices 2\nmemory 1073741824"));
    let devices = listing["devices"].as_array().unwrap();
    let ids: Vec<_> = devices.iter().map(|device| &device["id"]).collect();
    assert!(ids.ends_with(&[&json!("hsa:0"), &json!("hsa:1")]));
    assert_eq!(
        devices.last().unwrap(),
        &json!({
            "id": "hsa:1", "name": "Stand-in GPU", "architecture": "gfx90a:sramecc+:xnack-",
            "memory_bytes": 1 << 30, "context_bytes": 192 << 20, "is_exclusive_process": false,
            "compute_units": 4, "max_block_threads": 1024,
            "max_shared_bytes": 64 << 10, "warnings": [],
        })
    );
}

#[test]
fn a_runtime_without_gpus_says_so() {
    assert!(why_none(&Machine::hsa("devices 0")).contains("there is no device"));
}

#[test]
fn the_operator_chooses_among_gpus() {
    let machine = Machine::hsa("devices 2");
    machine.run("split", "--device hsa:1").clean();
    let mut run = machine.prepare("saxpy", "--device hsa:1");
    machine.finish(run.env("ROCR_VISIBLE_DEVICES", "1")).ended(125, &["hsa:1", "has 1 devices"]);
}

#[test]
fn amds_own_runtime_loads_in_the_jail_and_says_why_it_has_no_gpu() {
    let machine = Machine::cpu();
    let mut devices = machine.offhost(&["devices"]);
    let listing = machine.finish(devices.env("ROCR_VISIBLE_DEVICES", "-1")).clean().stdout;
    let reason = match fs::File::options().read(true).write(true).open("/dev/kfd") {
        Ok(_) => "there is no device",
        Err(_) if fs::exists("/dev/kfd").unwrap() => "this user may not open /dev/kfd",
        Err(_) => "/dev/kfd does not exist; `sudo modprobe amdgpu` makes it",
    };
    assert!(listing.contains("hsa      none: ") && listing.contains(reason), "{listing}");
}

#[test]
fn a_runtime_that_is_missing_or_too_old_is_named() {
    let machine = Machine::cpu();
    fs::create_dir(machine.path("driver")).unwrap();
    let library = "driver/libhsa-runtime64.so.1";
    fs::copy(built("debug/libcuda_stand_in.so"), machine.path(library)).unwrap();
    assert!(why_none(&machine).starts_with("the ROCm runtime is too old to have hsa_init"));
    // An empty file hides the system's from the loader.
    machine.write(library, "");
    let reason = why_none(&machine);
    let has_rocm = fs::exists("/opt/rocm/lib/libhsa-runtime64.so.1").unwrap();
    assert_eq!(reason.starts_with("no ROCm runtime: ") && reason.contains(library), !has_rocm);
}

#[test]
fn the_gpus_instruction_set_chooses_the_image() {
    let machine = Machine::hsa("isa amdgcn-amd-amdhsa--gfx1101");
    assert_eq!(machine.run("saxpy", "").clean().report["kernels"][0]["launches"], 1);
    let machine = Machine::hsa("isa amdgcn-amd-amdhsa--gfx906:sramecc-:xnack-");
    machine.run("saxpy", "").ended(1, &["no image runs on gfx906", "gfx90a"]);
}

#[test]
fn access_to_all_host_memory_is_warned_of() {
    Machine::hsa("host-access 1").run("saxpy", "").ended(0, &["can reach all memory"]);
}

#[test]
fn work_keeps_its_order_on_few_hardware_queues() {
    let builder = Machine::cpu();
    let mut build = builder.command(source("../../tools/guest"));
    builder.finish(build.arg(builder.path("")).arg(source("hsa/lanes"))).clean();
    let lanes = builder.path("lanes.wasm");
    for queues in [1, 2, 8] {
        let machine = Machine::hsa(&format!("queues {queues}"));
        for container in offhost_image::find_containers(&fs::read(&lanes).unwrap()) {
            machine.teach(container);
        }
        let mut run = machine.offhost(&["run", "--no-findings", "--device", "hsa"]);
        assert_eq!(machine.finish(run.arg(&lanes)).clean().stdout.matches("ok ").count(), 4);
    }
    Machine::hsa("queues 0").run("saxpy", "").ended(125, &["OUT_OF_RESOURCES", "hsa_queue_create"]);
}

#[test]
fn kernels_are_timed_only_for_a_report() {
    let machine = Machine::hsa("fail hsa_amd_profiling_get_dispatch_time 0x1001");
    machine.finish(machine.offhost(&["run", "--device", "hsa"]).arg(guest("saxpy"))).clean();
    let ran = Machine::hsa("").run("saxpy", "").clean();
    assert_ne!(ran.report["kernels"][0]["device_time_ns"].as_u64().unwrap(), 0);
}

#[test]
fn a_refusal_by_the_runtime_leaves_the_device_usable() {
    for (settings, arguments, cause) in [
        ("fail hsa_amd_memory_fill 0x1008", "-- allocate 1", "OUT_OF_RESOURCES"),
        ("fail hsa_executable_freeze 0x1010", "-- crash-and-poll", "INVALID_CODE_OBJECT"),
        (
            "fail hsa_executable_get_symbol_by_name 0x1013",
            "-- crash-and-poll",
            "INVALID_SYMBOL_NAME",
        ),
    ] {
        let ran = Machine::hsa(settings).run("trouble", arguments);
        assert_eq!(ran.ended(1, &[cause]).report["device_faults"], json!([]));
    }
    let unpinned = Machine::hsa("fail hsa_amd_memory_lock 0x1008").run("saxpy", "");
    unpinned.ended(125, &["cannot start device hsa:0", "no memory can be pinned"]);
}

#[test]
fn a_failure_of_posted_work_loses_the_device() {
    for (settings, cause) in [
        ("fail hsa_amd_memory_async_copy 0x4321", "error 0x4321 (from hsa_amd_memory_async_copy)"),
        ("fail hsa_signal_create 0x1008", "OUT_OF_RESOURCES"),
        ("fault copy 1", "the GPU failed in a copy"),
        ("fault saxpy 0x1016", "the GPU stopped a queue: HSA_STATUS_ERROR_EXCEPTION"),
        ("fault saxpy 43", "GPU memory fault at address 0x10; nothing is mapped there"),
    ] {
        let ran = Machine::hsa(settings).run("saxpy", "");
        assert_eq!(ran.ended(1, &["device hsa:0 was lost", cause]).stdout, "");
    }
}

#[test]
fn the_stand_in_runs_a_sound_packet_and_rejects_each_flaw() {
    let machine = Machine::hsa("");
    let trouble = fs::read(guest("trouble")).unwrap();
    let images = offhost_image::find_containers(&trouble).into_iter().filter_map(|container| {
        let member = offhost_image::select(container, "gfx90a".parse().unwrap()).ok()?;
        let symbols = offhost_image::Image::parse(&member).unwrap().symbols;
        symbols.kernels.contains_key("increment").then(|| member.bytes.to_vec())
    });
    machine.write("k.co", images.into_iter().next().unwrap());
    let mut compile = machine.command("cc");
    compile.arg(source("hsa/packet.c")).args(["-Ldriver", "-l:libhsa-runtime64.so.1", "-opacket"]);
    machine.finish(&mut compile).clean();
    let send = |flaw| machine.finish(machine.command(machine.path("packet")).args(["k.co", flaw]));

    assert_eq!(send("none").clean().stdout, "error 0, signal 0, count 42, read 1, slot free 1\n");
    let flaws = "type,barrier,fence,dimensions,reserved,size,group segment,kernel object,aligned,\
                 disagrees,unused hidden";
    for flaw in flaws.split(',') {
        let ran = send(flaw).ended(0, &["malformed packet", flaw]);
        assert_eq!(ran.stdout, "error 0x1009, signal 1, count 41, read 0, slot free 0\n");
    }
}
