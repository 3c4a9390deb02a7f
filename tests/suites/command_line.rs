//! Flags and listings.

use serde_json::json;

use crate::harness::{Machine, guest};

#[test]
fn a_wrong_command_line_is_offhosts_refusal() {
    let machine = Machine::cpu();
    for (flags, cause) in [
        ("--timeout soon", "such as 500ms"),
        ("--memory lots", "such as 512MiB"),
        ("--device gpu", "names no device"),
        ("--cores 0", "--cores"),
        ("--env A", "NAME=VALUE"),
        ("--dir missing::/data", "cannot grant the folder \"missing\""),
        ("--dir .::/a --dir .::/a", "two folders"),
        ("--unknown", "--unknown"),
    ] {
        assert_eq!(machine.run("saxpy", flags).ended(125, &[cause]).stdout, "");
    }
    machine
        .finish(&mut machine.offhost(&["run", "missing.wasm"]))
        .ended(125, &["cannot read missing.wasm"]);
    let mut unwritable = machine.offhost(&["run", "--report", "no/report.json"]);
    assert_eq!(
        machine.finish(unwritable.arg(guest("saxpy"))).ended(125, &["no/report.json"]).stdout,
        ""
    );
    assert!(
        machine
            .finish(&mut machine.offhost(&["run", "--help"]))
            .clean()
            .stdout
            .contains("--device-memory")
    );
}

#[test]
fn the_cpu_is_the_default_device() {
    let machine = Machine::cpu();
    assert_eq!(
        machine.finish(machine.offhost(&["run"]).arg(guest("saxpy"))).clean().stdout,
        "sum 100000000 on cpu\n"
    );
}

#[test]
fn a_guest_is_inspected_with_its_images() {
    let machine = Machine::cpu();
    let listing =
        machine.finish(machine.offhost(&["inspect", "--json"]).arg(guest("saxpy"))).clean().json();
    assert!(
        listing["guest"]["imports"]["offhost_v1"]
            .as_array()
            .unwrap()
            .contains(&json!("kernel_launch"))
    );
    let images = listing["images"].as_array().unwrap();
    let architectures: Vec<_> = images.iter().map(|image| &image["architecture"]).collect();
    assert_eq!(architectures[..5], ["x86-64", "x86-64-v3", "x86-64-v4", "sm_75", "gfx90a"]);
    for image in images {
        assert_eq!(image["kernels"][0]["parameters"][2], json!({"offset": 8, "bytes": 8}));
    }
    let text =
        machine.finish(machine.offhost(&["inspect"]).arg(guest("conformance"))).clean().stdout;
    assert!(
        ["cubin for sm_90", "kernel add(8 B, 8 B, 4 B)", "global settings, 16 B"]
            .iter()
            .all(|line| text.contains(line)),
        "{text}"
    );
}

#[test]
fn what_cannot_be_inspected_is_named() {
    let machine = Machine::cpu();
    for (contents, cause) in
        [("", "empty"), ("int main;", "not a device image"), ("\0asm\x01\0\0\0\x01", "not valid")]
    {
        machine.write("file", contents);
        machine.finish(&mut machine.offhost(&["inspect", "file"])).ended(125, &["file: ", cause]);
    }
}
