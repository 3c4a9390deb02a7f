//! Images that contradict themselves.

use offhost_image::{Error, Image, Member, members};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::containers::every_container;
use super::tools::KERNELS;
use crate::harness::Machine;

#[test]
fn a_damaged_image_is_an_error_or_still_makes_sense() {
    let config = Config {
        cases: 500,
        failure_persistence: None,
        rng_seed: RngSeed::Fixed(1),
        ..Config::default()
    };
    let (machine, containers) = every_container();
    let files =
        containers.iter().map(String::as_str).chain(["k.ptx", "80.cubin", "100.cubin", "0.co"]);
    let cpu = super::images_of("saxpy").swap_remove(0).2;
    for whole in files.map(|name| machine.read(name)).chain([cpu]) {
        // Tables lie at the two ends of an image.
        let place = prop_oneof![0..700_usize, whole.len() - 1500..whole.len(), 0..whole.len()];
        let byte = prop_oneof![Just(0), Just(0xFF), any::<u8>()];
        let damage = (
            prop::collection::vec((place, byte), 1..8),
            prop::option::weighted(0.1, any::<Index>()),
        );
        let outcome = TestRunner::new(config.clone()).run(&damage, |(changes, cut)| {
            let mut bytes = whole.clone();
            changes.into_iter().for_each(|(at, byte)| bytes[at] = byte);
            bytes.truncate(cut.map_or(whole.len(), |cut| cut.index(whole.len())));
            let images =
                members(&bytes).unwrap_or_default().into_iter().flat_map(|it| Image::parse(&it));
            for kernel in images.flat_map(|image| image.symbols.kernels.into_values()) {
                let Some(signature) = kernel.signature else { continue };
                let size =
                    kernel.dispatch.as_ref().map_or(signature.packed_size(), |it| it.segment_bytes);
                let hidden =
                    kernel.dispatch.iter().flat_map(|it| &it.hidden).map(|(_, place)| place);
                prop_assert!(
                    signature.parameters().iter().chain(hidden).all(|p| p.offset + p.size <= size)
                );
            }
            Ok(())
        });
        outcome.unwrap();
    }
}

#[test]
fn no_part_of_a_gpu_image_is_taken_for_the_whole() {
    let (machine, _) = every_container();
    for whole in ["80.cubin", "100.cubin", "0.co"].map(|name| machine.read(name)) {
        for length in (4..whole.len()).rev().step_by(31) {
            let outcome = Image::parse(&Member::bare(&whole[..length]));
            assert!(matches!(outcome, Err(Error::Damaged { .. })), "{length}");
        }
    }
}

#[test]
fn an_inconsistent_code_object_is_refused_with_the_cause() {
    let machine = Machine::cpu();
    machine.write("k.c", KERNELS);
    machine.compile_code_object("gfx90a");
    let whole = machine.read("k.co");
    // MessagePack puts a short string's length before it, so these match only in the metadata.
    for (old, new, cause) in [
        (
            &b"\xA8mixed.kd"[..],
            &b"\xA8other.kd"[..],
            "`mixed` has the symbol `other.kd`, not `mixed.kd`",
        ),
        (b"\0mixed.kd\0", b"\0mixed.xx\0", "`mixed.kd` is missing"),
        (b"\xA7.offset\x20", b"\xA7.offset\x00", "argument 1 of kernel `mixed` overlaps"),
        (b"segment_align\x20", b"segment_align\x21", "aligned to 33"),
        (b"\xA5.name", b"\xA5.mane", "its metadata: missing field `.name`"),
        (b"AMDGPU\0", b"AMDCPU\0", "it has no metadata"),
        (b"ELF\x02\x01\x01\x40\x04", b"ELF\x02\x01\x01\x40\x01", "version 3; offhost reads 4 to 6"),
    ] {
        let at = whole.windows(old.len()).position(|window| window == old).unwrap();
        machine.write("bad.co", [&whole[..at], new, &whole[at + old.len()..]].concat());
        machine.finish(&mut machine.offhost(&["inspect", "bad.co"])).ended(125, &["bad.co", cause]);
    }
    machine.compile_code_object("gfx90a -c");
    machine.finish(&mut machine.offhost(&["inspect", "k.co"])).ended(125, &["link it with ld.lld"]);
    machine.write("k.c", "char vast[1u << 31];");
    machine.compile_code_object("gfx90a");
    machine.finish(&mut machine.offhost(&["inspect", "k.co"])).ended(125, &["more than 1024 MiB"]);
}
