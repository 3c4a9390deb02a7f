//! C, C++ and OpenMP mean here what they mean natively.

use crate::harness::Machine;

fn assert_prints_as_natively(name: &str, flags: &str) {
    let machine = Machine::with_source(name);
    let theirs = machine.finish(&mut machine.native(name, "")).clean().stdout;
    assert!(theirs.lines().count() >= 5);
    machine.build(name, flags);
    assert_eq!(machine.ask("run --no-findings a.out").clean().stdout, theirs);
}

#[test]
fn libc_gives_its_native_results_on_both_sides() {
    assert_prints_as_natively("libc.c", "");
}

#[test]
fn containers_and_exceptions_work_on_both_sides() {
    assert_prints_as_natively("containers.cpp", "");
}

/// Without optimisation, every constant and every function of the library must really be there.
#[test]
fn containers_work_without_optimisation() {
    assert_prints_as_natively("containers.cpp", "-O0 -g -std=c++20");
}

#[test]
fn virtual_calls_work_on_mapped_objects_or_say_what_they_lack() {
    let machine = Machine::with_program("virtuals.cpp");
    let run = |mistake: &str| machine.ask(&format!("run --no-findings a.out -- {mistake}"));
    assert_eq!(run("none").clean().stdout, "done\n");
    run("print")
        .ended(1, &["a virtual function", "operator<<(int)`, which is not `declare target`"]);
    run("local").ended(1, &["no code for the virtual functions of `main(int, char**)::Local`"]);
}

#[test]
fn leagues_and_teams_have_the_sizes_that_they_name() {
    let machine = Machine::with_source("teams.c");
    machine.write(
        "other.c",
        "#include <omp.h>\nint thread_number(void) { return omp_get_thread_num(); }\n\
         #pragma omp declare target enter(thread_number)\n",
    );
    machine.build("teams.c", "other.c");
    for cores in [1, 2] {
        let ran = machine.ask(&format!("run --no-findings --cores {cores} a.out"));
        ran.ended(0, &["teams.c:", ": OpenMP warning: all is well"]);
    }
}

#[test]
fn libomp_is_heard() {
    let machine = Machine::with_program("device.c");
    let ran =
        machine.ask("run --no-findings --device cpu --device cpu --env OMP_SCHEDULE=any a.out");
    ran.ended(0, &["OMP: Warning", "OMP_SCHEDULE"]);
}

#[test]
fn the_faults_of_clang_are_mended() {
    let ran = Machine::with_program("inherited.cpp").ask("run --no-findings a.out");
    assert_eq!(ran.clean().stdout, "done\n");
}

#[test]
fn each_object_of_one_file_has_its_own_kernels() {
    let machine = Machine::cpu();
    machine.write(
        "part.c",
        "static int scaled(int value) {\n#pragma omp target map(value)\nvalue *= FACTOR;\nreturn value; }\n\
         int NAME(int value) { return scaled(value); }",
    );
    machine.write(
        "main.c",
        "int twice(int), thrice(int);\nint main(void) { return 10 * twice(1) + thrice(1); }",
    );
    machine.ask("cc -c -DNAME=twice -DFACTOR=2 part.c -o twice.o").clean();
    machine.ask("cc -c -DNAME=thrice -DFACTOR=3 part.c -o thrice.o").clean();
    machine.ask("cc main.c twice.o thrice.o").clean();
    machine.ask("run a.out").ended(23, &[]);
}

#[test]
fn what_a_side_cannot_do_is_named() {
    let machine = Machine::cpu();
    let in_region = |statement: &str| format!("\n#pragma omp target\n{{ {statement}; }}\n");
    let build = |body: &str| {
        let headers = ["fenv", "pthread", "stdio"].map(|name| format!("#include <{name}.h>\n"));
        let helpers = "int helper(void) { return 1; }\nint (*pointer)(void) = helper;";
        machine
            .write("main.c", format!("{}{helpers}\nint main(void) {{ {body} }}", headers.concat()));
        machine.ask("cc main.c")
    };
    build(&in_region("pthread_mutex_t lock; pthread_mutex_lock(&lock)"))
        .ended(1, &["undefined symbol: pthread_mutex_lock", "main.c:8", "cannot use streams"]);
    build("_Float16 half;").ended(1, &["_Float16 is not supported"]);
    for (body, status, words) in [
        (in_region("pointer()"), 1, "not `declare target indirect`"),
        (in_region("fputs(\"text\", stdin)"), 1, "only `stdout` and `stderr`"),
        (in_region("long double x; sscanf(\"1\", \"%Lf\", &x)"), 1, "use `strtold`"),
        ("return fesetround(FE_UPWARD) ? 3 : 0;".into(), 3, "`fesetround` fails"),
        ("return fetestexcept(FE_INEXACT);".into(), 0, "`fetestexcept` cannot see"),
    ] {
        build(&body).clean();
        machine.ask("run a.out").ended(status, &[words]);
    }
}

#[test]
fn kernels_that_only_unnamed_types_tell_apart_are_refused() {
    let machine = Machine::cpu();
    machine.write(
        "main.cpp",
        "template <class T> int size(T) { int bytes;\n#pragma omp target map(bytes)\nbytes = sizeof(T);\n\
         return bytes; }\nstruct { char c; } small; struct { long l; } large;\n\
         int main() { return size(small) + size(large); }",
    );
    machine
        .ask("c++ main.cpp")
        .ended(125, &["region at line 2", "has no name, give that type a name"]);
}
