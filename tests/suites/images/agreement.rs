//! What offhost reads of an image is what the vendors' own tools read.

use std::collections::BTreeMap;

use offhost_image::{Image, Member};
use serde_json::{Value, json};

use super::tools::KERNELS;
use crate::harness::Machine;

/// The number that follows each `label` in `text`.
fn numbers(text: &str, label: &str) -> Vec<u64> {
    let number = |rest: &str| {
        let word = rest.split_whitespace().next().unwrap();
        word.strip_prefix("0x").map_or(word.parse(), |hex| u64::from_str_radix(hex, 16)).unwrap()
    };
    text.split(label).skip(1).map(number).collect()
}

fn word<'a>(text: &'a str, label: &str) -> &'a str {
    text.split_once(label).unwrap().1.split_whitespace().next().unwrap().trim_matches('\'')
}

fn parameters(text: &str, [offset, size]: [&str; 2]) -> Vec<Value> {
    let places = numbers(text, offset).into_iter().zip(numbers(text, size));
    places.map(|(offset, bytes)| json!({"offset": offset, "bytes": bytes})).collect()
}

fn kernel<'a>(image: &'a Value, name: &str) -> &'a Value {
    image["kernels"].as_array().unwrap().iter().find(|kernel| kernel["name"] == name).unwrap()
}

fn assert_globals_agree(machine: &Machine, file: &str, image: &Value) {
    let table = machine.tool(&format!("llvm-readelf-22 --syms {file}"));
    let rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let theirs = rows.filter_map(|row| match row[..] {
        [_, _, size, "OBJECT", "GLOBAL", .., name] if !name.ends_with(".kd") => {
            Some((name, size.parse::<u64>().unwrap()))
        }
        _ => None,
    });
    let ours = image["globals"].as_array().unwrap().iter();
    let ours = ours.map(|it| (it["name"].as_str().unwrap(), it["bytes"].as_u64().unwrap()));
    let (ours, theirs) = (BTreeMap::from_iter(ours), BTreeMap::from_iter(theirs));
    assert!(ours == theirs && ours.len() == 3, "{ours:?} {theirs:?}");
}

#[test]
fn code_objects_read_as_in_llvm_readelf() {
    let machine = Machine::cpu();
    machine.write("k.c", KERNELS);
    for flags in [
        "gfx906 -mcode-object-version=4",
        "gfx90a:sramecc+:xnack- -mcode-object-version=5",
        "gfx942:xnack+ -mcode-object-version=5 -O0",
        "gfx1100 -mcode-object-version=6",
        "gfx11-generic -mcode-object-version=6",
    ] {
        machine.compile_code_object(flags);
        let (image, notes) = (&machine.inspect("k.co")[0], machine.tool("llvm-readelf-22 -n k.co"));
        assert_eq!(image["architecture"], word(&notes, "amdgcn-amd-amdhsa--"));
        let described: Vec<_> = notes.split("\n  - .").skip(1).collect();
        assert_eq!([described.len(), image["kernels"].as_array().unwrap().len()], [3, 3]);
        for text in described {
            let ours = kernel(image, word(text, "\n    .name:"));
            let mut explicit = parameters(text, [".offset:", ".size:"]);
            explicit.truncate(explicit.len() - text.matches(" hidden_").count());
            assert_eq!(ours["parameters"], json!(explicit), "{flags}");
            for (field, label) in [
                ("registers", ".vgpr_count:"),
                ("scalar_registers", ".sgpr_count:"),
                ("shared_bytes", ".group_segment_fixed_size:"),
            ] {
                assert_eq!(ours[field], numbers(text, label)[0], "{flags}");
            }
        }
        assert_globals_agree(&machine, "k.co", image);
    }
}

#[test]
fn every_amd_processor_since_gfx9_has_the_name_that_clang_gives_it() {
    let machine = Machine::cpu();
    machine.write("k.c", "");
    let mut question = machine.command("clang-22");
    let known = machine.finish(question.args(["--target=amdgcn", "--print-supported-cpus"])).stderr;
    let is_recent = |name: &&str| name.starts_with("gfx9") || name.starts_with("gfx1");
    let names: Vec<_> = known.split_whitespace().filter(is_recent).collect();
    assert!(names.len() > 30);
    for name in names {
        machine.compile_code_object(name);
        let image = Image::parse(&Member::bare(&machine.read("k.co"))).unwrap();
        assert_eq!(image.architecture.to_string(), name);
    }
}

#[test]
fn cubins_of_both_header_layouts_read_as_in_cuobjdump() {
    let machine = Machine::cpu();
    machine.write("k.c", KERNELS);
    machine.compile_ptx();
    let mut layouts = Vec::new();
    for sm in ["sm_75", "sm_90", "sm_90a", "sm_100", "sm_100a", "sm_120"] {
        machine.tool(&format!("ptxas -arch={sm} k.ptx -o k.cubin"));
        layouts.push(machine.read("k.cubin")[8]);
        let image = &machine.inspect("k.cubin")[0];
        assert_eq!(image["architecture"], sm);
        let (usage, dump) =
            (machine.tool("cuobjdump -res-usage k.cubin"), machine.tool("cuobjdump -elf k.cubin"));
        let described: Vec<_> = usage.split("Function ").skip(1).collect();
        assert_eq!([described.len(), image["kernels"].as_array().unwrap().len()], [3, 3]);
        for text in described {
            let name = text.split(':').next().unwrap();
            let ours = kernel(image, name);
            assert_eq!(ours["registers"], numbers(text, "REG:")[0]);
            assert_eq!(ours["shared_bytes"], numbers(text, "SHARED:")[0]);
            let info = dump.split_once(&format!("\n.nv.info.{name}\n")).unwrap().1;
            let mut theirs =
                parameters(info.split("\n.").next().unwrap(), ["Offset  :", "Size    :"]);
            theirs.reverse();
            assert_eq!(ours["parameters"], json!(theirs), "{sm} {name}");
        }
        assert_globals_agree(&machine, "k.cubin", image);
    }
    assert!(layouts.contains(&7) && layouts.contains(&8), "{layouts:?}");
}

#[test]
fn a_required_block_is_read_from_ptx_cubins_and_code_objects() {
    let machine = Machine::cpu();
    machine.write(
        "k.ptx",
        ".version 8.0\n.target sm_75\n.address_size 64\n.entry k() .reqntid 64, 2 { ret; }",
    );
    machine.tool("ptxas -arch=sm_90 k.ptx -o k.cubin");
    machine.write("k.c", "__attribute__((reqd_work_group_size(64, 2, 1))) kernel void k(void) {}");
    machine.tool("clang-22 --target=amdgcn-amd-amdhsa -mcpu=gfx90a -nogpulib -x cl k.c -o k.co");
    for file in ["k.ptx", "k.cubin", "k.co"] {
        assert_eq!(kernel(&machine.inspect(file)[0], "k")["required_block"], json!([64, 2, 1]));
    }
}
