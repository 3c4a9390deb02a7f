//! The guest's CUDA runtime, on the simulator and through the CUDA back end.

use super::built_from;
use crate::harness::Machine;

fn passes(group: &str) {
    let [simulated, driven] = Machine::nvidia()
        .map(|machine| machine.run("cudart", &format!("-- {group}")).clean().stdout);
    assert!(simulated.ends_with(&format!("{group} ended\n")), "{simulated}");
    assert_eq!(simulated, driven);
}

#[test]
fn devices_have_properties_and_free_memory() {
    passes("devices");
}

#[test]
fn memory_is_plain_pinned_or_stream_ordered() {
    passes("allocation");
}

#[test]
fn copies_and_fills_have_up_to_three_dimensions() {
    passes("copies");
}

#[test]
fn symbols_are_copied_to_and_from() {
    passes("symbols");
}

#[test]
fn launches_take_any_arguments_and_heed_attributes() {
    passes("launches");
}

#[test]
fn cooperative_groups_halves_and_exact_roots_work() {
    passes("headers");
}

#[test]
fn streams_events_and_host_functions_keep_their_order() {
    passes("streams");
}

#[test]
fn a_refused_launch_is_the_last_error_until_it_is_read() {
    passes("errors");
}

#[test]
fn a_fault_sticks_until_the_device_is_reset() {
    for machine in Machine::nvidia() {
        let ran = machine.run("cudart", "-- faults").ended(0, &["append_digit", "insist"]);
        assert_eq!(ran.report["device_faults"].as_array().unwrap().len(), 3);
    }
}

#[test]
fn peers_copy_to_each_other() {
    for other in ["cuda:1", "sim"] {
        let ran = Machine::cuda("devices 2").run("cudart", &format!("--device {other} -- peers"));
        assert!(ran.clean().stdout.ends_with("peers ended\n"));
    }
}

#[test]
fn the_examples_give_the_known_numbers_and_make_no_mistake() {
    for machine in Machine::nvidia() {
        assert_eq!(machine.run("life", "").clean().value("population"), 121.0);
        assert_eq!(machine.run("pipeline", "--analyze").clean().value("primes"), 6542.0);
    }
}

#[test]
fn thrust_and_cub_work() {
    let program = built_from("a.cu", include_str!("libraries.cu"));
    for machine in Machine::nvidia() {
        assert_eq!(machine.run_program_of(&program, "").clean().stdout, "707264 8256\n");
    }
}
