//! Clauses and mappings.

use offhost_guest::{Array, Grid, Mappable, Mapped, Result, Status, alloc, from, to, to_from};

use crate::{Rig, counting};

#[derive(Mappable, Clone, Debug, PartialEq)]
#[repr(C)]
struct Row {
    sum: f32,
    cells: Array<f32>,
}

#[derive(Mappable, Clone, Debug, PartialEq)]
#[repr(C)]
struct Table {
    visits: u32,
    rows: Array<Row>,
}

fn table(visits: u32, rows: &[(f32, &[f32])]) -> Table {
    let rows = rows.iter().map(|&(sum, cells)| Row { sum, cells: cells.to_vec().into() });
    Table { visits, rows: rows.collect() }
}

pub fn a_scope_borrows_and_copies_back_when_dropped(rig: &Rig) -> Result<()> {
    let mut x = [1_u32, 2, 3];
    {
        let mut mapped = rig.device.map(to_from("x", &mut x))?;
        rig.add.run(Grid::SINGLE, (&mapped, 3_u64, 10_u32))?;
        assert_eq!(*mapped.read()?, [11, 12, 13]);
        mapped.write(0, &[0])?;
        rig.add.launch(Grid::SINGLE, (&mapped, 3_u64, 10_u32))?;
    }
    assert_eq!(x, [10, 22, 23]);
    Ok(())
}

pub fn an_owned_mapping_lives_in_a_struct(rig: &Rig) -> Result<()> {
    struct Model {
        weights: Mapped<Vec<u32>>,
    }
    let models = vec![Model { weights: rig.device.map(to_from("weights", counting(1000)))? }];
    let Model { weights } = models.into_iter().next().unwrap();
    assert_eq!(weights.look_up()?.address % 256, 0);
    rig.add.launch(Grid::line(2, 32), (&weights, 1000_u64, 1_u32))?;
    assert_eq!(weights.unmap()?, counting(1001)[1..]);
    Ok(())
}

pub fn nested_structs_map_in_one_statement(rig: &Rig) -> Result<()> {
    let mut nested = table(7, &[(0.0, &[1.0, 2.0]), (5.0, &[]), (0.0, &[4.0])]);
    rig.program.kernel("sum_rows")?.launch(Grid::line(1, 2), (to_from("nested", &mut nested),))?;
    assert_eq!(nested, table(8, &[(3.0, &[2.0, 3.0]), (0.0, &[]), (4.0, &[5.0])]));

    let untouched = nested.clone();
    rig.program.kernel("sum_rows")?.run(Grid::SINGLE, (to("nested", &nested),))?;
    assert_eq!(nested, untouched);
    Ok(())
}

pub fn replacing_an_array_leaves_nothing_behind(rig: &Rig) -> Result<()> {
    let mut mapped = rig.device.map(to_from("table", Box::new(table(0, &[(0.0, &[1.0])]))))?;
    let mut old = Array::default();
    mapped
        .modify(|table| old = std::mem::replace(&mut table.rows[0].cells, vec![2.0; 50].into()))?;
    assert!(!rig.device.is_present(&old[..])?);
    mapped.modify(|table| table.visits = 6)?;
    rig.program.kernel("sum_rows")?.launch(Grid::SINGLE, (&mapped,))?;
    assert_eq!(*mapped.unmap()?, table(7, &[(100.0, &[3.0; 50])]));

    let mut mapped =
        rig.device.map(to_from("table", Box::new(table(0, &[(0.0, &[1.0]), (0.0, &[2.0; 3])]))))?;
    mapped.modify(|table| table.rows.swap(0, 1))?;
    rig.program.kernel("sum_rows")?.launch(Grid::line(1, 2), (&mapped,))?;
    assert_eq!(*mapped.unmap()?, table(1, &[(6.0, &[3.0; 3]), (1.0, &[2.0])]));
    Ok(())
}

pub fn a_change_keeps_a_kernels_results(rig: &Rig) -> Result<()> {
    let mut x = rig.device.map(to_from("x", counting(4)))?;
    rig.add.launch(Grid::SINGLE, (&x, 4_u64, 10_u32))?;
    x.modify(|x| x[0] += 100)?;
    rig.add.launch(Grid::SINGLE, (&x, 4_u64, 10_u32))?;
    x.write(2, &[7])?;
    assert_eq!(x.write(4, &[7]).unwrap_err().status(), Some(Status::InvalidArgument));
    assert_eq!(x.unmap()?, [120, 21, 7, 23]);

    let mut mapped =
        rig.device.map(to_from("table", Box::new(table(0, &[(0.0, &[1.0]), (0.0, &[2.0])]))))?;
    rig.program.kernel("sum_rows")?.launch(Grid::SINGLE, (&mapped,))?;
    mapped.modify(|table| table.rows[0].cells = vec![9.0; 2].into())?;
    assert_eq!(*mapped.unmap()?, table(1, &[(1.0, &[9.0; 2]), (2.0, &[3.0])]));
    Ok(())
}

pub fn a_mapping_keeps_its_order_with_other_queues(rig: &Rig) -> Result<()> {
    let (other, length) = (rig.device.create_queue()?, 1000_u64);
    let add = rig.add.on(&other);
    let mut x = rig.device.map(to_from("x", counting(1000)))?;
    add.run(Grid::covering(1000), (&x, length, 1_u32))?;
    assert_eq!(x.read()?, &counting(1001)[1..]);
    add.launch(Grid::covering(1000), (&x, length, 1_u32))?;
    x.write(0, &[0])?;
    add.launch(Grid::covering(1000), (&x, length, 1_u32))?;
    assert_eq!(x.unmap()?[..3], [1, 4, 5]);
    Ok(())
}

pub fn enter_and_exit_keep_counts(rig: &Rig) -> Result<()> {
    let (device, mut x, y) = (&rig.device, counting(8), counting(8));
    device.enter((to("x", &x), alloc("y", &y).hold()))?;
    device.enter((to("x", &x[2..4]), alloc("y", &y)))?;
    rig.add.launch(Grid::SINGLE, (alloc("x", &x).present(), 8_u64, 100_u32))?;
    device.update(from("x", &mut x[..1]))?;
    device.exit(from("x", &mut x[1..2]).always())?;
    assert_eq!(x[..3], [100, 101, 2]);

    device.exit((from("x", &mut x), alloc("y", &y).delete()))?;
    assert_eq!(x[7], 107);
    let held = device.look_up(&y[..])?.unwrap();
    assert_eq!((held.dynamic_count, held.hold_count), (0, 1));
    device.exit(alloc("y", &y).hold())?;
    assert!(!device.is_present(&x[..])? && !device.is_present(&y[..])?);
    Ok(())
}

pub fn empty_data_is_no_special_case(rig: &Rig) -> Result<()> {
    let mapped = rig.device.map(to_from("none", counting(0)))?;
    rig.add.launch(Grid::covering(0), (&mapped, 0_u64, 1_u32))?;
    rig.add.launch(Grid::covering(0), (to("none", counting(0)), 0_u64, 1_u32))?;
    assert_eq!(mapped.unmap()?, []);
    assert_eq!(rig.buffer(&[])?.to_vec()?, []);
    Ok(())
}

pub fn errors_name_the_variable_and_its_line(rig: &Rig) -> Result<()> {
    let x = counting(8);
    let (_half, line) = (rig.device.map(to("half", &x[..4]))?, line!());
    let error = rig.device.map(to("whole", &x)).err().unwrap();
    assert_eq!(error.status(), Some(Status::Overlap));
    assert!(error.to_string().contains(&format!("`half` ({}:{line})", file!())), "{error}");
    assert_eq!(rig.buffer(&x)?.write(&x[1..]).unwrap_err().status(), Some(Status::InvalidArgument));
    Ok(())
}

pub fn associations_and_globals(rig: &Rig) -> Result<()> {
    let buffer = rig.buffer(&counting(8))?;
    let mut window = buffer.slice(4..6).associate("window", vec![0; 2])?;
    rig.add.launch(Grid::SINGLE, (&window, 2_u64, 10_u32))?;
    assert_eq!(window.read()?, [14, 15]);
    window.unmap()?;
    assert_eq!(buffer.to_vec()?, [0, 1, 2, 3, 14, 15, 6, 7]);

    assert!(rig.program.has_global("settings")? && !rig.program.has_kernel("settings")?);
    let global = rig.program.global::<u32>("settings")?;
    global.slice(0..1).write(&[9])?;
    let mut settings = rig.program.bind("settings", Box::leak(Box::new([0_u32; 4])))?;
    rig.program.kernel("reverse_settings")?.launch(Grid::line(1, 2), ())?;
    assert_eq!(*settings.read()?, [4, 3, 2, 9]);
    Ok(())
}
