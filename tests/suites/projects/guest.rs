//! The `main.rs` of a project that launches each kernel of `kernels.c` through its bindings.

#![deny(warnings)]

use offhost_guest::{Device, Grid, Result, Status, from, to, to_from};

use crate::kernels::{Kernels, Mixed, Node, Packed, Wide};

mod kernels {
    offhost_guest::include_bindings!("kernels");
}

const ONE: Grid = Grid::SINGLE;

fn main() -> Result<()> {
    let device = Device::open(0)?;
    let kernels = Kernels::load(&device)?;
    pointers(&device, &kernels)?;
    structs(&device, &kernels)?;

    let mut out = [0.0; 5];
    kernels.numbers(ONE, -1, 1 << 40, 1, 1, to("text", "AB".as_bytes()), from("out", &mut out))?;
    assert_eq!(out, [-1.0, (1_u64 << 40) as f64, 1.0, 1.0, 66.0]);

    let mut sum = 0_u8;
    kernels.load_(ONE, 2, 3, from("sum", &mut sum))?;
    assert_eq!(sum, 5);

    kernels.nothing(ONE)?;
    let expected = (device.description().id == "sim").then_some(Status::NotFound);
    assert_eq!(kernels.not_for_nvidia(ONE).err().and_then(|error| error.status()), expected);
    println!("passed on {}", device.description().id);
    Ok(())
}

fn pointers(device: &Device, kernels: &Kernels) -> Result<()> {
    let mut pairs = vec![[1.0_f32, 2.0], [3.0, 4.0]];
    kernels.scale(ONE, 4, 2.0, to_from("pairs", &mut pairs))?;
    assert_eq!(pairs, [[2.0, 4.0], [6.0, 8.0]]);

    let mapped = device.map(to_from("mapped", vec![1.0]))?;
    kernels.scale(ONE, 1, 3.0, &mapped)?;
    kernels.program().kernel("scale")?.launch(ONE, (1_u32, 2.0_f32, &mapped))?;
    assert_eq!(mapped.unmap()?, [6.0]);

    let queue = device.create_queue()?;
    let buffer = device.allocate(1)?.on(&queue)?;
    buffer.write(&[2.0])?;
    kernels.on(&queue).scale(ONE, 1, 4.0, &buffer)?;
    assert_eq!(buffer.to_vec()?, [8.0]);
    Ok(())
}

fn structs(device: &Device, kernels: &Kernels) -> Result<()> {
    let mut wide = Wide { type_: 1, ..Wide::default() };
    wide.cells[1][39] = 2;
    let packed = [Packed::default(), Packed { first: 0, second: 3_u32.to_le_bytes() }];

    let six = device.allocate::<f32>(1)?;
    six.write(&[6.0])?;
    let mut mixed = Mixed { address: six.address(), ..Mixed::default() };
    mixed.either.bytes[..4].copy_from_slice(&4.0_f32.to_le_bytes());
    mixed.bits.bytes[0] = 0x50;

    let leaf = |value| Node { value, ..Node::default() };
    let tree = Node { value: 0, children: vec![leaf(0), leaf(7)].into() };

    let mut out = [0.0; 7];
    kernels.structs(
        ONE,
        wide,
        to("packed", &packed),
        mixed,
        to("tree", &tree),
        from("out", &mut out),
    )?;
    assert_eq!(out, [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);
    Ok(())
}
