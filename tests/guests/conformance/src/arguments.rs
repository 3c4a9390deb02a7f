//! How arguments are laid out, and what a kernel says of its parameters.

use offhost_guest::{Grid, Mappable, Result, Status, from, to_from};

use crate::Rig;

#[derive(Mappable)]
#[repr(C, align(32))]
struct Wide {
    words: [u32; 8],
}

pub fn odd_sizes_and_alignments_arrive(rig: &Rig) -> Result<()> {
    let wide = Wide { words: [2, 0, 0, 0, 0, 0, 0, 3] };
    let many: [u16; 1001] = std::array::from_fn(|index| 8 + index as u16);
    let mut out = [0.0_f64; 10];
    let arguments =
        (1_u8, wide, [4_u8, 0, 5], -6_i16, 7.5_f64, many, 0.25_f32, from("out", &mut out));
    rig.program.kernel("echo")?.launch(Grid::line(1, 64), arguments)?;
    assert_eq!(out, [1.0, 2.0, 3.0, 4.0, 5.0, -6.0, 7.5, 8.0, 1008.0, 0.25]);
    Ok(())
}

pub fn symbols_describe_themselves(rig: &Rig) -> Result<()> {
    let parameters = rig.program.kernel("echo")?.parameters()?;
    let lengths: Vec<_> = parameters.iter().map(|parameter| parameter.length).collect();
    assert_eq!(lengths, [1, 32, 3, 2, 8, 2002, 4, 8]);
    assert!(parameters.is_sorted_by(|one, next| one.offset + one.length <= next.offset));

    let offsets: Vec<_> = rig.add.parameters()?.iter().map(|parameter| parameter.offset).collect();
    assert_eq!(offsets, [0, 8, 16]);
    assert!(rig.program.kernel("reverse_settings")?.parameters()?.is_empty());
    assert_eq!(rig.program.global::<u8>("settings")?.len(), 16);
    assert!(!rig.program.has_kernel("absent")? && !rig.program.has_global("echo")?);
    Ok(())
}

pub fn trailing_arguments_are_zero_only_on_request(rig: &Rig) -> Result<()> {
    let (padded, mut x) = (rig.add.with_trailing_zeros()?, [5_u32]);
    let status = |result: Result<()>| result.unwrap_err().status();
    let short = rig.add.launch(Grid::SINGLE, (to_from("x", &mut x), 1_u64));
    assert_eq!(status(short), Some(Status::InvalidArgument));
    let long = padded.launch(Grid::SINGLE, (to_from("x", &mut x), 1_u64, 1_u32, 1_u32));
    assert_eq!(status(long), Some(Status::InvalidArgument));

    padded.launch(Grid::SINGLE, (to_from("x", &mut x), 1_u64, 2_u32))?;
    padded.on(&rig.device).launch(Grid::SINGLE, (to_from("x", &mut x), 1_u64))?;
    padded.run(Grid::SINGLE, ())?;
    assert_eq!(x, [7]);
    Ok(())
}
