//! What every device must do, through the Rust SDK. It prints the name of each test that passes.

mod arguments;
mod atomics;
mod execution;
mod mapping;
mod maths;
mod memory;

use offhost_guest::{Buffer, Device, Grid, Kernel, Program, Result, include_kernels};

struct Rig {
    device: Device,
    program: Program,
    add: Kernel,
}

impl Rig {
    fn buffer(&self, elements: &[u32]) -> Result<Buffer<u32>> {
        let buffer = self.device.allocate(elements.len() as u64)?;
        buffer.write(elements).map(|()| buffer)
    }
}

/// Posts an addition to every element.
fn add(kernel: &Kernel, buffer: &Buffer<u32>, amount: u32) -> Result<()> {
    kernel.launch(Grid::covering(buffer.len() as usize), (buffer, buffer.len(), amount))
}

fn counting(length: usize) -> Vec<u32> {
    (0..length as u32).collect()
}

macro_rules! run {
    ($rig:expr; $($test:path),* $(,)?) => {$(
        $test($rig)?;
        println!("ok {}", stringify!($test));
    )*};
}

fn main() -> Result<()> {
    let device = Device::open(0)?;
    let program = device.load(include_kernels!("kernels"))?;
    let rig = Rig { add: program.kernel("add")?, program, device };
    run! {
        &rig;
        mapping::a_scope_borrows_and_copies_back_when_dropped,
        mapping::an_owned_mapping_lives_in_a_struct,
        mapping::nested_structs_map_in_one_statement,
        mapping::replacing_an_array_leaves_nothing_behind,
        mapping::a_change_keeps_a_kernels_results,
        mapping::a_mapping_keeps_its_order_with_other_queues,
        mapping::enter_and_exit_keep_counts,
        mapping::empty_data_is_no_special_case,
        mapping::errors_name_the_variable_and_its_line,
        mapping::associations_and_globals,
        memory::copies_of_every_size,
        memory::small_copies_behind_busy_queues,
        memory::fills_and_copies_on_the_device,
        memory::freed_memory_outlives_posted_work,
        memory::copies_between_devices,
        execution::every_thread_of_a_grid_runs_once,
        execution::blocks_share_memory,
        execution::more_launches_than_the_ring_holds,
        execution::events_order_queues,
        execution::programs_come_and_go,
        arguments::odd_sizes_and_alignments_arrive,
        arguments::symbols_describe_themselves,
        arguments::trailing_arguments_are_zero_only_on_request,
        atomics::no_update_is_lost,
        maths::functions_keep_their_bounds,
    }
    println!("passed on {}", rig.device.description().id);
    Ok(())
}
