//! Host and device agree with each other, and device code with the machine's libraries. The
//! programs are generated, from what the compilers define and from the list of shared symbols.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use crate::harness::Machine;

const SHARED_SYMBOLS: &str =
    include_str!("../../../guest-sdk/openmp/runtime/device/shared-symbols.txt");

const HEADERS: &str = "assert complex ctype errno fenv float inttypes limits malloc math omp sched setjmp \
    stdarg stddef stdint stdio stdlib string strings sys/time time unistd wchar";

/// These have the size and the alignment that they have natively.
#[rustfmt::skip]
const PLAIN_TYPES: &[&str] = &[
    "bool", "char", "wchar_t", "short", "int", "long", "long long", "__int128", "float", "double",
    "long double", "void *", "size_t", "intmax_t", "time_t", "off_t", "clock_t", "suseconds_t",
    "blkcnt_t", "dev_t", "uint_fast32_t", "max_align_t", "_Complex float", "_Complex long double",
    "std::atomic<long>", "omp_lock_t", "Padded", "Bits", "Derived", "Wide", "int (Derived::*)()",
];
const LIBRARY_TYPES: [&str; 5] =
    ["va_list", "jmp_buf", "std::string", "std::vector<bool>", "std::mutex"];
const DEFINITIONS: &str = "
#include <atomic>
#include <mutex>
#include <string>
#include <vector>
struct Padded { char first; long double second; short third; };
struct Bits { char first : 3; long second : 40; int : 0; char third; };
struct Derived : virtual Padded { virtual void act() {} char own; };
typedef double Wide __attribute__((vector_size(16)));
#define TEXT_OF(...) #__VA_ARGS__
#define TEXT(...) TEXT_OF(__VA_ARGS__)
";

fn includes() -> String {
    let lines = HEADERS.split_whitespace().map(|name| format!("#include <{name}.h>\n"));
    "#define _GNU_SOURCE 1\n".to_owned() + &lines.collect::<String>()
}

/// A program that runs the statements on the host, prints a line of dashes, and runs them in a region.
fn on_both_sides(statements: &str) -> String {
    format!(
        "{}{DEFINITIONS}static void show() {{\n{statements}fflush(stdout); }}\n\
         int main() {{ show(); puts(\"---\"); fflush(stdout);\n#pragma omp target\nshow(); }}",
        includes()
    )
}

fn layouts(types: &[&str]) -> String {
    types
        .iter()
        .map(|name| format!("printf(\"{name} %zu %zu\\n\", sizeof({name}), alignof({name}));\n"))
        .collect()
}

/// Gives what each side printed, which is the same.
fn agreed_output(machine: &Machine, statements: &str, flags: &str) -> String {
    machine.write("both.cpp", on_both_sides(statements));
    machine.build("both.cpp", flags);
    let output = machine.ask("run a.out").clean().stdout;
    let (host, device) = output.split_once("---\n").unwrap();
    host.lines().zip(device.lines()).for_each(|(host, device)| assert_eq!(host, device));
    assert_eq!(host.len(), device.len());
    host.into()
}

#[test]
fn types_have_one_layout() {
    let machine = Machine::cpu();
    assert_eq!(
        agreed_output(&machine, &layouts(&LIBRARY_TYPES), "").lines().count(),
        LIBRARY_TYPES.len()
    );
    let ours = agreed_output(&machine, &layouts(PLAIN_TYPES), "");
    assert!(machine.finish(&mut machine.native("both.cpp", "")).clean().stdout.starts_with(&ours));
}

#[test]
fn macros_have_one_value() {
    let machine = Machine::cpu();
    machine.write("empty.cpp", "");
    let listing = ["-dM", "-E", "-fopenmp", "-march=x86-64-v4", "empty.cpp"];
    let native = machine.finish(machine.command("clang++-22").args(listing)).clean().stdout;
    let both = native + &machine.ask(&format!("c++ {}", listing.join(" "))).clean().stdout;
    let names: BTreeSet<_> =
        both.lines().filter_map(|line| line.split([' ', '(']).nth(1)).collect();
    assert!(names.contains("__SSE2__") && names.contains("__wasm64__"));

    let statements: String =
        names.iter().map(|name| format!("puts(\"{name} \" TEXT({name}));\n")).collect();
    let output = agreed_output(&machine, &statements, "-march=x86-64-v2");
    assert!(output.contains("__STDCPP_DEFAULT_NEW_ALIGNMENT__ 16"));
}

/// The type of each function that a file of IR declares, with no attributes.
fn declarations(code: &str) -> BTreeMap<String, String> {
    let is_type = |word: &&str| {
        ["void", "ptr", "float", "double", "fp128", "x86_fp80", "...", "byval", "sret", "x"]
            .contains(word)
            || word.strip_prefix('i').is_some_and(|bits| bits.parse::<u8>().is_ok())
    };
    let declaration = |line: &str| {
        let name = line.strip_prefix("declare ")?.split_once('@')?.1.split_once('(')?.0;
        let types: Vec<_> = line.split([' ', ',', '(', ')', '<', '>']).filter(is_type).collect();
        // glibc's headers choose among its versions of some.
        Some((name.trim_start_matches("__isoc23_").into(), types.join(" ")))
    };
    code.lines().filter_map(declaration).collect()
}

#[test]
fn shared_symbols_have_the_types_that_glibc_gives_them() {
    let listed = SHARED_SYMBOLS
        .lines()
        .filter(|line| !line.starts_with('#'))
        .flat_map(str::split_whitespace);
    // The compiler makes the calls of the others, as the ABI lays down.
    let is_called_by_name = |name: &&str| {
        let is_reserved =
            name.starts_with('_') && !["_Exit", "_exit", "_setjmp", "_longjmp"].contains(name);
        !(is_reserved || name.ends_with("f128") || name.starts_with("roundeven"))
    };
    let names: Vec<_> = listed.filter(is_called_by_name).collect();
    let mut source = includes() + "const void *const addresses[] = {\n";
    names.iter().for_each(|name| writeln!(source, "&{name},").unwrap());

    let machine = Machine::cpu();
    machine.write("symbols.c", source + "};");
    let flags = ["-S", "-emit-llvm", "symbols.c", "-o"];
    machine.ask(&format!("cc {} ours.ll", flags.join(" "))).clean();
    machine.finish(machine.command("clang-22").args(flags).arg("theirs.ll")).clean();
    let [ours, theirs] = ["ours.ll", "theirs.ll"]
        .map(|name| declarations(&std::fs::read_to_string(machine.path(name)).unwrap()));
    assert!(ours.len() > 250);
    for (name, signature) in &ours {
        assert_eq!(Some(signature), theirs.get(name), "{name}");
    }
}
