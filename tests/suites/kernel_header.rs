//! The kernel header, under each compiler that it serves.

use std::collections::BTreeMap;
use std::fs;

use offhost_image::{Format, Image, members};

use crate::harness::{Machine, built};

/// The table at the top of the header: each function's bound, in units in the last place.
fn stated_bounds() -> BTreeMap<String, f64> {
    let header = fs::read_to_string(built("../guest-sdk/c/offhost_kernel/maths.h")).unwrap();
    let mut bounds = BTreeMap::new();
    for row in header.lines().filter_map(|line| line.strip_prefix(" *   ")) {
        let (bound, names) = row.split_once(' ').unwrap();
        bounds.extend(names.split_whitespace().map(|name| (name.into(), bound.parse().unwrap())));
    }
    bounds
}

#[test]
fn the_maths_keeps_its_stated_bounds() {
    let (machine, mut bounds) = (Machine::cpu(), stated_bounds());
    // It takes three arguments, and the conformance guest checks it.
    bounds.remove("fma").unwrap();
    // Compilers differ in which products and sums they fuse.
    for compiler in ["cc", "cc -march=native", "clang-22 -march=native"] {
        let mut words = compiler.split(' ');
        let mut compile = machine.command(words.next().unwrap());
        compile.args(words).args(["-O3", "-fno-math-errno", "-Wall", "-o", "maths", "-I"]);
        compile.args(["../guest-sdk/c", "../tests/suites/maths.c"].map(built)).arg("-lm");
        machine.finish(&mut compile).clean();
        let worst = machine.finish(machine.command(machine.path("maths")).arg("10000")).clean();
        assert_eq!(worst.stdout.lines().count(), 2 * bounds.len());
        for line in worst.stdout.lines() {
            let words: Vec<_> = line.split(' ').collect();
            assert!(words[1].parse::<f64>().unwrap() <= bounds[words[0]], "{compiler}: {line}");
        }
    }
}

#[test]
fn nvcc_and_clang_for_the_cpu_make_the_same_kernels() {
    let machine = Machine::cpu();
    for source in ["kernels", "atomics", "maths"] {
        let mut compile = machine.command(built("release/offhost-kernels"));
        compile.env("OFFHOST_PTX_COMPILER", built("tools/cuda/bin/nvcc"));
        compile.env("OFFHOST_CC", "clang-22");
        compile.arg(built(&format!("../tests/guests/conformance/src/{source}.c")));
        machine.finish(compile.args(["k.offload", "--amd=gfx90a"])).clean();

        let container = fs::read(machine.path("k.offload")).unwrap();
        let members = members(&container).unwrap();
        assert!(String::from_utf8_lossy(&members[3].bytes).contains("NVIDIA NVVM Compiler"));
        let images: Vec<_> = members.iter().map(|member| Image::parse(member).unwrap()).collect();
        assert_eq!([images[3].format, images[4].format], [Format::Ptx, Format::CodeObject]);
        let sizes = |image: &Image| -> BTreeMap<_, Vec<_>> {
            let kernels = image.symbols.kernels.iter().map(|(name, kernel)| {
                let parameters = kernel.signature.as_ref().unwrap().parameters();
                (name.clone(), parameters.iter().map(|parameter| parameter.size).collect())
            });
            kernels.collect()
        };
        assert!(!sizes(&images[0]).is_empty());
        images.iter().for_each(|image| assert_eq!(sizes(image), sizes(&images[0]), "{source}"));
    }
}
