//! Containers as their own tools make them, and which image each device takes.

use offhost_image::{Error, find_containers, members, select};
use serde_json::json;

use super::tools::KERNELS;
use crate::harness::Machine;

const GFX: [&str; 3] = ["gfx90a:xnack+", "gfx90a:xnack-", "gfx11-generic"];

/// A machine whose folder has a container of each kind, with their names.
pub fn every_container() -> (Machine, Vec<String>) {
    let machine = Machine::cpu();
    machine.write("k.c", KERNELS);
    machine.compile_ptx();
    for sm in [80, 100] {
        machine.tool(&format!("ptxas -arch=sm_{sm} k.ptx -o {sm}.cubin"));
    }
    for (number, target) in GFX.iter().enumerate() {
        machine.compile_code_object(target);
        machine.write(&format!("{number}.co"), machine.read("k.co"));
    }
    let mut names = Vec::new();
    let mut make = |name: &str, line: String| {
        machine.tool(&(line + name));
        names.push(name.to_owned());
    };
    for (name, mode) in [("plain.fatbin", "none"), ("lz4.fatbin", "speed"), ("zstd.fatbin", "size")]
    {
        let images = "--image3=kind=ptx,sm=75,file=k.ptx --image3=kind=elf,sm=80,file=80.cubin \
            --image3=kind=elf,sm=100,file=100.cubin";
        make(name, format!("fatbinary {images} --compress-all --compress-mode={mode} --create="));
    }
    let targets = GFX.map(|target| format!("hipv4-amdgcn-amd-amdhsa--{target}")).join(",");
    for (name, version, flag) in
        [("plain.bundle", 3, ""), ("2.bundle", 2, "--compress"), ("3.bundle", 3, "--compress")]
    {
        let inputs = "--input=/dev/null --input=0.co --input=1.co --input=2.co";
        let line = format!(
            "COMPRESSED_BUNDLE_FORMAT_VERSION={version} clang-offload-bundler-22 --type=o {flag} \
             --targets=host-x86_64-unknown-linux-gnu-,{targets} {inputs} --output="
        );
        make(name, line);
    }
    let line = "llvm-offload-binary-22 --image=file=lz4.fatbin,triple=nvptx64-nvidia-cuda \
        --image=file=3.bundle,triple=amdgcn-amd-amdhsa -o ";
    make("all.offload", line.to_owned());
    (machine, names)
}

#[test]
fn each_device_gets_the_very_image_that_went_in() {
    let (machine, names) = every_container();
    let nvidia =
        [("sm_75", "k.ptx"), ("sm_86", "80.cubin"), ("sm_90", "k.ptx"), ("sm_103", "100.cubin")];
    let amd = [("gfx90a:sramecc+:xnack+", "0.co"), ("gfx90a:xnack-", "1.co"), ("gfx1102", "2.co")];
    for name in names {
        let container = machine.read(&name);
        assert_eq!(find_containers(&[b"before", &container[..], b"after"].concat()).len(), 1);
        let nvidia = nvidia.iter().filter(|_| !name.ends_with("bundle"));
        for (device, file) in nvidia.chain(amd.iter().filter(|_| !name.ends_with("fatbin"))) {
            let chosen = select(&container, device.parse().unwrap()).unwrap().bytes;
            match *file {
                // fatbinary takes the comments out.
                "k.ptx" => assert!(String::from_utf8_lossy(&chosen).contains(".entry mixed(")),
                _ => assert!(chosen.starts_with(&machine.read(file)), "{name} on {device}"),
            }
        }
    }
}

#[test]
fn containers_that_share_a_file_are_all_read() {
    let (machine, names) = every_container();
    let labels = |bytes: &[u8]| -> Vec<String> {
        members(bytes).unwrap().into_iter().map(|member| member.label.into()).collect()
    };
    let containers: Vec<_> = names.iter().map(|name| machine.read(name)).collect();
    for (first, second) in containers.iter().flat_map(|a| containers.iter().map(move |b| (a, b))) {
        for zeros in [0, 1, 4096] {
            let both = [first, &vec![0; zeros][..], second].concat();
            assert_eq!(labels(&both), [labels(first), labels(second)].concat());
        }
    }
    let stray = members(&[&containers[0], &b"\0\0text"[..]].concat()).unwrap_err().to_string();
    assert!(stray.contains("stray bytes follow"), "{stray}");
}

#[test]
fn a_device_without_an_image_hears_what_is_on_offer() {
    let (source, _) = every_container();
    let machine = Machine::hsa("isa amdgcn-amd-amdhsa--gfx942:sramecc+:xnack-");
    machine.write("all.offload", source.read("all.offload"));
    let causes =
        ["no image runs on gfx942:sramecc+:xnack-", "sm_100 (cubin)", "gfx90a:xnack+ (AMD"];
    machine.run("trouble", "--dir . -- load all.offload mixed").ended(1, &causes);
}

#[test]
fn inspect_says_which_devices_run_each_image() {
    let (source, _) = every_container();
    for (machine, runnable) in [(Machine::cuda(""), "sm_75"), (Machine::hsa(""), "gfx90a:xnack-")] {
        machine.write("all.offload", source.read("all.offload"));
        let images = machine.inspect("all.offload");
        assert_eq!(images.len(), 6);
        for image in images {
            let suited = [("sm_75", "sim"), (runnable, machine.device())].into_iter();
            let suited = suited.filter(|&(architecture, _)| image["architecture"] == architecture);
            let devices = Vec::from_iter(suited.map(|(_, device)| device));
            assert_eq!(image["runs_on"], json!(devices));
        }
    }
}

#[test]
fn a_cut_container_is_refused_by_name() {
    let (machine, names) = every_container();
    for name in names {
        let whole = machine.read(&name);
        let kind = offhost_image::container_name(&whole).unwrap();
        for length in (25..whole.len() - 8).step_by(97) {
            match members(&whole[..length]) {
                Err(Error::Damaged { format, .. }) => assert_eq!(format, kind),
                other => panic!("{name} at {length}: {:?}", other.map(|all| all.len())),
            }
        }
    }
}

#[test]
fn a_decompression_bomb_is_refused() {
    let machine = Machine::cpu();
    let zeros = std::fs::File::create(machine.path("zeros")).unwrap();
    zeros.set_len(257 << 20).unwrap();
    machine.tool(
        "clang-offload-bundler-22 --type=bc --compress --input=zeros --output=bomb \
         --targets=hipv4-amdgcn-amd-amdhsa--gfx90a",
    );
    let mut bomb = machine.read("bomb");
    assert!(bomb.len() < 1 << 20);
    let load = || machine.run("trouble", "--dir . -- load bomb k");
    load().ended(1, &["the compressed bundle unpacks to more than the limit of 256 MiB"]);

    // The same, with a header that claims less.
    bomb[16..24].copy_from_slice(&1000_u64.to_le_bytes());
    machine.write("bomb", bomb);
    load().ended(1, &["damaged compressed bundle", "does not decompress to the stated 1000 bytes"]);
}
