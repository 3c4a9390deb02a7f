//! Builds that know nothing of offhost: they take a compiler's name, and run what it makes.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::agent::Agent;
use crate::harness::{Machine, built};

/// Prints its arguments, a variable and the first line of `deck.in`.
const PROGRAM: &str = r#"#include <stdio.h>
#include <stdlib.h>
int main(int count, char **words) {
  for (int i = 0; i < count; i++) printf("<%s>", words[i]);
  char line[20] = "none";
  FILE *deck = fopen("deck.in", "r");
  if (deck) fgets(line, sizeof line, deck);
#pragma omp target map(count)
  count--;
  printf(" %s %s\n", getenv("GREETING") ? getenv("GREETING") : "none", line);
  return count;
}"#;

fn project() -> Machine {
    let machine = Machine::cpu();
    machine.write("main.c", PROGRAM);
    machine.write("deck.in", "deck");
    machine
}

#[test]
fn each_compiler_has_a_name_of_one_word() {
    let machine = Machine::cpu();
    machine.write("main.cpp", "#include <iostream>\nint main() { std::cout << 42; }");
    machine.write("main.c", "int main(void) { int class = 0; return class; }");
    for (name, source, printed) in [("offhost-cc", "main.c", ""), ("offhost-c++", "main.cpp", "42")]
    {
        symlink(built("release/offhost"), machine.path(name)).unwrap();
        for compiler in [built(&format!("release/{name}")), machine.path(name)] {
            machine.finish(machine.command(compiler).args([source, "-o", "a.wasm"])).clean();
            assert_eq!(machine.ask("run a.wasm").clean().stdout, printed);
            fs::remove_file(machine.path("a.wasm")).unwrap();
        }
    }
}

#[test]
fn a_program_is_executed_as_a_native_one_is() {
    let machine = project();
    machine.write("Makefile", "run: main\n\t@./main\n");
    let mut make = machine.command("make");
    make.args(["-s", "run"]).env("CC", built("release/offhost-cc")).env("GREETING", "hello");
    assert_eq!(machine.finish(&mut make).clean().stdout, "<./main> hello deck\n");

    // The file is reached through a link with an absolute target.
    fs::create_dir(machine.path("a case")).unwrap();
    symlink(machine.path("deck.in"), machine.path("a case/deck.in")).unwrap();
    let mut shell = machine.command("sh");
    shell.args(["-c", "cd 'a case' && ../main --help -- '' 'é é' --log"]);
    let printed = "<../main><--help><--><><é é><--log> none deck\n";
    assert_eq!(machine.finish(&mut shell).ended(5, &[]).stdout, printed);
}

#[test]
fn an_executable_is_still_a_guest_and_then_gets_only_its_grants() {
    let machine = project();
    machine.write("program", "a file that cannot be executed");
    for name in ["program", "plain.wasm", "/dev/null"] {
        machine.ask(&format!("cc main.c -o {name}")).clean();
    }
    let [program, plain] = ["program", "plain.wasm"].map(|name| machine.path(name));
    let is_executable = |path| fs::metadata(path).unwrap().permissions().mode() & 0o100 != 0;
    assert!(is_executable(&program) && !is_executable(&plain));
    assert!(fs::read(&plain).unwrap().starts_with(b"\0asm"));

    let ran = machine.finish(machine.typed("run program").env("GREETING", "hello"));
    assert_eq!(ran.clean().stdout, "<program> none none\n");
    assert!(machine.ask("inspect program").clean().stdout.contains("x86-64"));
    let agent = Agent::start("");
    let manifest = format!("name = 'program'\nmodule = {program:?}");
    agent.machine.write("offhost.toml", manifest);
    agent.cli("deploy .").clean();
    assert!(agent.cli("invoke program").clean().stdout.ends_with("> none none\n"));
}

#[test]
fn ctest_gives_a_test_its_arguments_variables_and_folder() {
    let machine = project();
    machine.build_and_test_with_cmake(
        "cc",
        r#"project(work C)
         add_executable(prog main.c)
         enable_testing()
         add_test(NAME deck COMMAND prog --size 3 WORKING_DIRECTORY ${CMAKE_SOURCE_DIR})
         set_tests_properties(deck PROPERTIES
           ENVIRONMENT GREETING=hello PASS_REGULAR_EXPRESSION "<--size><3> hello deck")"#,
    );
}
