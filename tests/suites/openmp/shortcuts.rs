//! What makes programs faster must change nothing that they can observe.

use crate::harness::Machine;

#[track_caller]
fn assert_same_lines(ours: &str, theirs: &str) {
    ours.lines().zip(theirs.lines()).for_each(|(ours, theirs)| assert_eq!(ours, theirs));
    assert!(ours.len() == theirs.len() && !ours.is_empty());
}

#[test]
fn numbers_lines_and_sorting_agree_with_the_native_libraries() {
    for name in ["numbers.c", "texts.cpp"] {
        let machine = Machine::with_program(name);
        let theirs = machine.finish(&mut machine.native(name, "")).clean().stdout;
        assert_same_lines(&machine.ask("run a.out --dir .").clean().stdout, &theirs);
    }
}

#[test]
fn lines_can_be_read_without_exceptions() {
    let machine = Machine::cpu();
    let source =
        "#include <iostream>\nint main() { std::string line; return !getline(std::cin, line); }";
    machine.write("lines.cpp", source);
    machine.ask("c++ -fno-exceptions lines.cpp").clean();
    machine.ask("run a.out").ended(1, &[]);
}

#[test]
fn shares_divide_a_loop_as_libomp_does_and_sum_in_order() {
    let machine = Machine::with_program("shares.c");
    let run = |flags: &str| machine.ask(&format!("run a.out --no-findings {flags}")).clean().stdout;
    let expected = "a share starts at 0\na share starts at 201\na share starts at 402\n\
        a share starts at 603\na share starts at 803\n\
        1 shares, and the last iteration is 1002\n3 shares, and the last iteration is 1002\n";
    for cores in ["--cores 1", ""] {
        assert_eq!(run(&format!("--env OMP_NUM_THREADS=5 {cores}")), expected);
    }
    // This setting sends every region to libomp, whose sums may vary.
    machine.build("shares.c", "-DSUMS_MAY_VARY");
    assert_eq!(run("--env OMP_NUM_THREADS=5 --env OMP_STACKSIZE=8M"), expected);
}

#[test]
fn a_deferred_wait_keeps_times_results_and_the_order_of_output() {
    let machine = Machine::with_program("deferred.c");
    let ran = machine.ask("run a.out --device cpu --device cpu --no-findings -- order").clean();
    let words = Vec::from_iter(ran.stdout.lines()).join(" ");
    assert_eq!(words, "napped napped host napped 1 2 napped team napped thread napped");
    assert_eq!(machine.ask("run a.out -- trap").stdout, "napped\n");
}

#[test]
fn a_crash_names_its_own_region_and_nothing_after_it_takes_effect() {
    let machine = Machine::with_program("deferred.c");
    let line =
        1 + include_str!("deferred.c").lines().position(|it| it.ends_with("// crash")).unwrap();
    for next in ["exit", "region", "flush", "stderr", "file", "map"] {
        let ran = machine.ask(&format!("run a.out --dir . -- {next}"));
        let ran = ran.ended(1, &[&format!("deferred.c:{line}: OpenMP error: "), "null pointer"]);
        assert_eq!(ran.stdout, "1\nbefore", "before {next}");
        assert!(!ran.stderr.contains("after"), "{}", ran.stderr);
        assert_eq!(std::fs::read_to_string(machine.path("log")).unwrap(), "before", "{next}");
    }
}

#[test]
fn a_program_that_throws_nothing_has_no_demangler() {
    let machine = Machine::with_program("mistakes.c");
    let module = std::fs::read(machine.path("a.out")).unwrap();
    assert!(!String::from_utf8_lossy(&module).contains("itanium_demangle"));
}
