//! `seeds FOLDER GUEST...`: writes the guests' containers and images as the fuzzers' first inputs.

use offhost_image::{Format, find_containers, members};

/// Larger inputs only slow a fuzzer down.
const MAX_BYTES: usize = 64 << 10;

fn main() -> anyhow::Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let mut count = 0;
    let mut keep = |target: &str, bytes: &[u8]| {
        count += 1;
        let path = format!("{}/{target}/seed-{count}", arguments[0]);
        if bytes.len() <= MAX_BYTES { std::fs::write(path, bytes) } else { Ok(()) }
    };
    for guest in &arguments[1..] {
        for container in find_containers(&std::fs::read(guest)?) {
            keep("containers", container)?;
            for member in members(container)? {
                let (format, architecture) = member.identify()?;
                keep(if format == Format::Ptx { "ptx" } else { "elf" }, &member.bytes)?;
                if format == Format::Ptx {
                    keep("simulator", &member.bytes)?;
                }
                let mut alone = Vec::new();
                offhost_image::pack(&mut alone, format, architecture, &member.bytes[..256]);
                keep("containers", &alone)?;
            }
        }
    }
    Ok(())
}
