//! Runs each edit on what the installed clang emits for a small program. Each check also runs on a
//! copy of that IR that is changed as another version of clang might change it.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::*;
use crate::back_end;
use crate::front_end::PLAIN_IR;
use crate::toolchain::{DEVICE_TRIPLE, Folders, HOST_TARGET, Installed, find_llvm, output_of};

const NVIDIA: &str = "--target=nvptx64-nvidia-cuda -march=sm_80 --cuda-feature=+ptx81 -nogpulib";

fn tool(name: &str) -> Command {
    let llvm = find_llvm(&Installed::of(&Folders { data: None, cache: None })).unwrap();
    Command::new(llvm.join("bin").join(name))
}

/// One source file, in a folder of its own.
struct Program {
    folder: tempfile::TempDir,
    name: &'static str,
}

impl Program {
    fn new(name: &'static str, source: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(name), source).unwrap();
        Self { folder, name }
    }

    fn run(&self, command: &mut Command) -> String {
        String::from_utf8(output_of(command.current_dir(&self.folder)).unwrap().stdout).unwrap()
    }

    fn compile(&self, flags: &str) -> String {
        let mut clang = tool("clang");
        clang.args(PLAIN_IR).args(["-w", "-nogpuinc", "-fvisibility=default", "-o-", self.name]);
        self.run(clang.args(flags.split(' ')))
    }

    fn host(&self) -> String {
        self.host_with("-fcommon")
    }

    fn host_with(&self, flag: &str) -> String {
        let openmp = "-fopenmp --offload-host-only -fopenmp-targets=x86_64-pc-linux-gnu";
        self.compile(&format!("{HOST_TARGET} {openmp} {flag}"))
    }

    /// Like the driver, it shows the device's front end only the host's offload records.
    fn device(&self, target: &str, records: &str) -> String {
        self.assert_valid(records);
        self.compile(&format!(
            "{target} -fopenmp -Xclang=-fopenmp-is-target-device -Xclang=-aux-triple \
             -Xclang=wasm64-unknown-unknown -Xclang=-fopenmp-host-ir-file-path -Xclang=code.bc"
        ))
    }

    /// Assembles IR to `code.bc`, which also runs LLVM's verifier.
    fn assert_valid(&self, code: &str) {
        fs::write(self.folder.path().join("code.ll"), code).unwrap();
        self.run(tool("llvm-as").arg("code.ll"));
    }

    #[track_caller]
    fn assert_edited(&self, edited: Result<String>, patterns: &[&str]) -> String {
        let code = edited.unwrap();
        self.assert_valid(&code);
        for text in patterns {
            assert!(pattern(text).is_match(&code), "`{text}` is not in:\n{code}");
        }
        code
    }
}

fn unit() -> UnitName {
    UnitName::new("", Path::new("a.o"))
}

fn vtables_of(host: &str) -> Result<Vtables> {
    Vtables::of_host(host, unit(), |symbols| {
        let names = output_of(tool("llvm-cxxfilt").args(symbols))?.stdout;
        Ok(String::from_utf8(names)?.lines().map(Into::into).collect())
    })
}

fn edited_host(host: &str) -> Result<String> {
    edit_host(host, unit(), &vtables_of(host)?)
}

fn edited_device(device: &str, host: &str) -> Result<String> {
    edit_device(device, host, unit(), &vtables_of(host)?, false)
}

/// Replaces `from` by `to` in the IR, and expects the edit to fail with a message that has `cause`.
#[track_caller]
fn assert_refused<T>(
    code: &str,
    [from, to]: [&str; 2],
    cause: &str,
    edit: impl Fn(&str) -> Result<T>,
) {
    assert!(code.contains(from), "`{from}` is not in:\n{code}");
    let error = edit(&code.replace(from, to)).err().expect("the changed IR was accepted");
    assert!(error.to_string().contains(cause), "{error}");
}

const ONE_REGION: &str = "int main(int count, char **words) {\n#pragma omp target\n;}";

#[test]
fn kernels_are_named_after_their_unit_and_after_main() {
    let program = Program::new("a.c", ONE_REGION);
    let host = program.host();
    let device = program.device(HOST_TARGET, &offload_records(&host));
    let name = format!("__omp_offloading_{}_[0-9a-f]+_main_l2", unit());
    program.assert_edited(edited_host(&host), &[&format!(r#"c"{name}\\00""#)]);
    let edited =
        program.assert_edited(edited_device(&device, &host), &[&format!(r"^define .*@{name}\(")]);
    assert!(has_kernels(edited.as_bytes()) && !has_kernels(b"define void @f()"));
    assert_refused(&host, ["_l2", "_line2"], "the name of a target region", edited_host);

    check_kernels(&host, &device).unwrap();
    let check = |device: &str| check_kernels(&host, device);
    assert_refused(&device, ["_l2", "_l3"], "region at line 2 differently", check);
}

#[test]
fn a_kernels_name_has_the_file_of_its_construct() {
    let source = "#include \"in/my é.h\"\nvoid f(void) {\n#pragma omp target\ng();\n}";
    let program = Program::new("a.c", source);
    fs::create_dir(program.folder.path().join("in")).unwrap();
    let header = "\n\nvoid g(void) {}\nvoid h(void) {\n#pragma omp target parallel\n;\n}";
    fs::write(program.folder.path().join("in/my é.h"), header).unwrap();
    let kernel = pattern(r"^define weak_odr protected void @([A-Za-z0-9_]+)\(");
    for level in ["-gline-tables-only", "-g"] {
        let host = program.host_with(level);
        let device = program.device(HOST_TARGET, &offload_records(&host));
        let edited = program.assert_edited(edited_device(&device, &host), &[]);
        let symbols = Vec::from_iter(kernel.captures_iter(&edited).map(|it| it[1].to_owned()));
        let names = Vec::from_iter(symbols.iter().map(|it| offhost_image::kernel_name(it)));
        assert_eq!(names, ["h (my é.h:5)", "f (a.c:3)"]);
        program.assert_edited(edited_host(&host), &[&format!(r#"c"{}\\00""#, symbols[0])]);
        assert_refused(&host, [" file: ", " source: "], "the source location of", edited_host);
        assert_refused(&host, ["filename:", "path:"], "the file of a region", edited_host);
    }
}

#[test]
fn debug_information_can_be_kept_from_the_back_end() {
    let program = Program::new("a.c", ONE_REGION);
    let host = program.host_with("-gline-tables-only");
    program.assert_edited(without_dwarf(&host), &["emissionKind: NoDebug"]);
    assert_refused(&host, ["emissionKind", "kind"], "a unit of debug", without_dwarf);
}

#[test]
fn the_checked_image_reports_the_sources_accesses_in_order() {
    let source = "struct Big { double cells[9]; };
        struct { int first; struct { int cells[4]; } rows[3]; } table;
        void add(float *a) { *a += 1; }
        int maybe(int c, int a[static 1]) { return c ? *a : 0; }
        struct Bits { unsigned low : 4, high : 28; };
        void set(struct Bits *a, int n) { a->high = n; }
        int get(struct Bits *a) { return a->low; }
        void copy(struct Big *a, struct Big *b) { *a = *b; }
        void global(void) { __atomic_fetch_add(&table.rows[1].cells[2], 1, 0); }
        void real(double *a) { __atomic_fetch_add(a, 1, 0); }
        void swap(short *a) { __sync_bool_compare_and_swap(a, 1, 2); }
        void simd(float *a, int n) {
          _Pragma(\"omp simd simdlen(4)\") for (int i = 0; i < n; i++) a[i] = a[2 * i]; }";
    let program = Program::new("a.c", source);
    let flags = format!("{HOST_TARGET} -O2 -fopenmp-simd -gline-tables-only");
    let device = retarget(&program.compile(&flags)).unwrap();
    program.assert_edited(for_checked_image(&device), &[]);
    let mut clang = tool("clang");
    clang.args(["-target", DEVICE_TRIPLE, "-O2", "-S", "-o-", "code.ll"]);
    let assembly = program.run(back_end::instrumented(&mut clang));

    let events = pattern(r"^([a-z]+): +# @|call.*__asan_([a-z0-9]+)|^\t(j[a-z]+)\t");
    let events = events.captures_iter(&assembly).map(|it| it.extract::<1>().1[0]);
    let events = Vec::from_iter(events.map(|it| if it.starts_with('j') { "jump" } else { it }));
    let (straight, simd) = events.split_at(events.iter().position(|it| *it == "simd").unwrap());
    assert_eq!(
        straight.join(" "),
        "add load4 store4 maybe jump load4 set store4 get load4 copy memcpy global load4 store4 real \
         load8 store8 jump swap load2 store2"
    );
    assert_eq!(
        Vec::from_iter(simd.iter().filter(|it| **it != "jump")),
        [&"simd", &"load4", &"store4"]
    );

    assert_refused(&device, [" #0 ", " "], "the attributes of a function", for_checked_image);
    assert_refused(&device, ["#0 = {", "#0 = ["], "a group of attributes", for_checked_image);
    assert_refused(&device, ["monotonic, align", "monotonic, at"], "an atomic", for_checked_image);
}

#[test]
fn offload_entries_join_what_the_linker_must_keep() {
    let source = format!("__attribute__((used)) int kept = 1;\n{ONE_REGION}");
    let program = Program::new("a.c", &source);
    let host = program.host();
    let used = r"^@llvm.used = appending global \[2 x ptr\] .*@kept.*";
    let edited = program.assert_edited(edited_host(&host), &[used]);
    assert!(pattern(r"^@llvm.used = .*@\.offloading\.entry\.").is_match(&edited));
    assert_refused(&host, ["i64 0, i16 1,", "i64 0, i16 2,"], "an offload entry", edited_host);
    assert_refused(&host, ["llvm_offload_entries", "entries"], "an offload entry", edited_host);
    assert_refused(&host, ["appending global", "appending constant"], "llvm.used", edited_host);

    let stripped = program.assert_edited(Ok(without_kept_globals(&edited)), &["^@kept = "]);
    assert!(!stripped.contains("@llvm.used"));
}

#[test]
fn only_a_file_that_requires_unified_memory_asks_for_it() {
    let source = format!("#pragma omp requires unified_shared_memory\n{ONE_REGION}");
    let program = Program::new("a.c", &source);
    let host = program.host();
    let requests =
        [r"custom_section\.offhost\.unified-memory", "^@offhost_requires_unified_memory"];
    program.assert_edited(edited_host(&host), &requests);
    let for_addresses = host.replace("i64 8, ptr null", "i64 4, ptr null");
    assert!(!edited_host(&for_addresses).unwrap().contains("unified-memory"));
    assert_refused(&host, ["i64 8, ptr null", "i64 u0x8, ptr null"], "`requires`", edited_host);
}

#[test]
fn only_the_pointer_to_a_static_variable_gets_the_units_name() {
    let source = "static int own; int shared_1;\n#pragma omp declare target link(own, shared_1)\n\
                  void f(void) {\n#pragma omp target\nown = shared_1;\n}";
    let program = Program::new("a.c", source);
    let host = program.host();
    let device = program.device(HOST_TARGET, &offload_records(&host));
    let own = format!("^@own_[0-9a-f]+_{}_decl_tgt_ref_ptr = ", unit());
    for edited in [edited_host(&host), edited_device(&device, &host)] {
        program.assert_edited(edited, &[&own, "^@shared_1_decl_tgt_ref_ptr = "]);
    }
    assert_refused(&host, ["= weak global ptr @", "= global ptr @"], "a variable", edited_host);
}

#[test]
fn common_symbols_become_weak_and_a_main_with_an_environment_is_wrapped() {
    let program = Program::new("a.c", "int shared; int main(int n, char **a, char **e) {}");
    let patterns = ["^@shared = weak global", r"^define i32 @__main_argc_argv\("];
    program.assert_edited(edited_host(&program.host()), &patterns);
}

#[test]
fn a_strided_section_is_described_to_the_runtime() {
    let source = "void f() { int a[4][4];\n#pragma omp target update to(a[0:2:2][1:2])\n}";
    let program = Program::new("a.c", source);
    let host = program.host();
    let call = r"call void @offhost_describe_section\(ptr %[0-9]+, ptr %dims, i64 3\)";
    program.assert_edited(edited_host(&host), &[call]);
    let change = ["store ptr %dims", "store volatile ptr %dims"];
    assert_refused(&host, change, "a strided section", edited_host);
}

#[test]
fn use_device_addr_binds_a_member_to_its_slot() {
    let source = "struct S { int *data; void f(); };
                  void S::f() {\n#pragma omp target data use_device_addr(data[0:4])\n*data = 1; }";
    let program = Program::new("a.cpp", source);
    let host = program.host();
    let load = pattern(r"(%[0-9]+) = load ptr, ptr (%[0-9]+).*\n  store ptr %[0-9]+, ptr %tmp");
    let (_, [contents, slot]) = load.captures(&host).unwrap().extract();
    assert!(host.contains(&format!("store ptr {contents}, ptr %tmp")));
    program.assert_edited(edited_host(&host), &[&format!("store ptr {slot}, ptr %tmp")]);
    assert_refused(&host, [".offload_baseptrs", ".bases"], "a data construct", edited_host);
}

#[test]
fn the_devices_ir_is_retargeted_and_gets_the_hosts_constants() {
    let source = r#"extern int elsewhere;
                    static const char *const names[] = {"one", "two"};
                    char pick(int i) { return *names[i] + elsewhere; }
                    void f(int i) {
                    #pragma omp target
                    pick(i); }"#;
    let program = Program::new("a.c", source);
    let host = program.host();
    let device = program.device(HOST_TARGET, &offload_records(&host));
    assert!(device.contains("@names = external"));
    let edit = |device: &str| edited_device(device, &host);
    let patterns = [
        r#"\Atarget triple = "x86_64"#,
        r#"^attributes .*"probe-stack""#,
        r"^define hidden .*@pick\(",
        r#"^module asm ".type elsewhere, @object""#,
        r#"^@names = internal constant .*@"offhost.copy..str""#,
        r#"^@"offhost.copy..str" = private constant .*c"one"#,
    ];
    let edited = program.assert_edited(edit(&device), &patterns);
    for gone in ["wasm64", "target-features", "openmp-device"] {
        assert!(!edited.contains(gone), "{gone}");
    }
    assert_refused(&device, ["target datalayout", "target layout"], "the target", edit);
    assert_refused(&device, ["\"target-cpu\"", "\"target-name\""], "a processor", edit);
    assert_refused(&device, ["openmp-device", "openmp-target"], "the flags", edit);
}

#[test]
fn each_kernel_declares_its_needs() {
    let source = "int omp_get_team_num(void), omp_get_thread_num(void);
                  int own_thread(void) { return omp_get_thread_num(); }
                  void f(int *a) {
                  #pragma omp target teams
                  *a = omp_get_team_num();
                  #pragma omp target parallel for
                  for (int i = 0; i < 9; i++) a[i] = i;
                  #pragma omp target parallel
                  *a = own_thread(); }";
    let program = Program::new("a.c", source);
    let host = program.host();
    let device = program.device(HOST_TARGET, &offload_records(&host));
    let edit = |device: &str| edited_device(device, &host);
    let edited = program.assert_edited(edit(&device), &["^@offhost_callees_ask_for_thread = "]);
    let calls = pattern(r"call void @offhost_begin_kernel\(ptr %dyn_ptr, i32 ([0-9]+)\)");
    let needs = Vec::from_iter(calls.captures_iter(&edited).map(|call| call[1].to_owned()));
    // ASKS_FOR_TEAM; FORKS and SHARES_LOOP; FORKS and ASKS_FOR_THREAD.
    assert_eq!(needs, ["2", "129", "5"]);
    let prepared = pattern(r"^define .*_l([0-9]+).*\nentry:\n  call void @offhost_prepare_thread");
    let lines = Vec::from_iter(prepared.captures_iter(&edited).map(|it| it[1].to_owned()));
    assert_eq!(lines, ["6", "8"]);
    assert_refused(&device, ["weak_odr protected", "weak protected"], "a kernel", edit);
    assert_refused(&device, ["%dyn_ptr", "%environment"], "a kernel", edit);
    assert_refused(&device, ["call(ptr @", "call(ptr @0, ptr @"], "a parallel region", edit);
    assert_refused(&device, [" {\nentry:", "\n{\nentry:"], "a function", edit);
}

#[test]
fn vtables_get_rows_on_both_sides_and_their_pointers_are_translated() {
    let source = "struct Shape { virtual int area() { return 1; } };
                  namespace { struct Square : Shape { int area() { return 2; } }; }
                  void f() { Square square; Shape *shape = &square;
                  #pragma omp target map(to: square)
                  { Square own; shape->area(); } }";
    let program = Program::new("a.cpp", source);
    let host = program.host();
    let requests = vtables_of(&host).unwrap().requests().concat();
    assert!(requests.contains("offhost_request<::Square>(::Square &)"), "{requests}");
    let row = r#"^@offhost.vtable.* ptr @_ZTV5Shape.*section "offhost_vtables""#;
    program.assert_edited(edited_host(&host), &[row]);
    assert_refused(&host, ["constant { [3", "global { [3"], "a vtable", vtables_of);

    let device = program.device(HOST_TARGET, &offload_records(&host));
    let clangs_entry = pattern(r"^@.*ptr @_ZTV.*llvm_offload_entries");
    assert!(clangs_entry.is_match(&device));
    let edit = |device: &str| edited_device(device, &host);
    let global = format!(r"^@_ZTV.*Square.*\.{} = hidden ", unit());
    let translation = r"%vtable = call ptr @offhost.own_vtable\(ptr %vtable.stored\)";
    let edited = program.assert_edited(edit(&device), &[row, &global, translation]);
    assert!(!clangs_entry.is_match(&edited));
    let change = ["%vtable = load ptr", "%vtable = load volatile ptr"];
    assert_refused(&device, change, "a load of a vtable", edit);
    assert_refused(&device, ["%vtable", "%vptr"], "a virtual call", edit);
}

#[test]
fn a_gpus_ir_gets_modf_and_writable_privates() {
    let source = "int total;
                  #pragma omp declare target(total)
                  int main(int count, char **words) { double x = count;
                  #pragma omp target firstprivate(count) uses_allocators(omp_const_mem_alloc) \
                              allocate(omp_const_mem_alloc: count)
                  total = __builtin_modf(x, &x) + count; }";
    let program = Program::new("a.c", &format!("{ALLOCATORS}\n{source}"));
    let host = program.host();
    let gpu = program.device(NVIDIA, &offload_records_for_gpu(&host));
    let edit = |gpu: &str| edit_for_gpu(gpu, &host, unit());
    let patterns = [r"^define internal .*@offhost.modf.f64", r"^@count.* internal addrspace\(1\)"];
    let edited = program.assert_edited(edit(&gpu), &patterns);
    assert!(!edited.contains("addrspace(4)") && !edited.contains("@llvm.modf"));
    check_for_gpu(&edited_host(&host).unwrap(), &edited).unwrap();
    assert_refused(&gpu, ["declare { double, double }", "declare double"], "`modf`", edit);
    let change = ["internal addrspace(4)", "internal unnamed_addr addrspace(4)"];
    assert_refused(&gpu, change, "constant memory", edit);

    let names = exported(&edited);
    let has = |ending| names.iter().any(|name| name.ends_with(ending));
    assert!(has("total") && has("_kernel_environment") && has("_main_l8"), "{names:?}");
    assert!(!has("_dynamic_environment"), "{names:?}");
}

/// What `omp.h` declares of allocators. That header needs a C library.
const ALLOCATORS: &str = "typedef enum omp_allocator_handle_t { omp_null_allocator,
    omp_default_mem_alloc, omp_large_cap_mem_alloc, omp_const_mem_alloc, omp_high_bw_mem_alloc,
    omp_low_lat_mem_alloc, omp_cgroup_mem_alloc, omp_pteam_mem_alloc, omp_thread_mem_alloc,
    last = __UINTPTR_MAX__ } omp_allocator_handle_t;";

#[test]
fn a_class_that_a_gpu_lays_out_differently_is_refused() {
    let check = |padding: &str| {
        let source = format!(
            "class Base {{ long first; int second; {padding} }};
             struct Derived : Base {{ int third; }};
             int f(Derived *object) {{ return object->third; }}"
        );
        let program = Program::new("a.cpp", &source);
        check_layouts(&program.compile(HOST_TARGET), &program.compile(NVIDIA))
    };
    check("int filler;").unwrap();
    assert!(check("").unwrap_err().to_string().contains("`Derived` has another layout"));
}

#[test]
fn a_barrier_comes_before_each_guarded_store() {
    // LLVM's pass runs only on code that is linked with the device runtime, so this is an excerpt.
    let code = "region.check.tid3:\n  br i1 %first, label %region.guarded2, label %region.barrier\n\
                region.guarded2:\n  store i32 1, ptr %shared\n";
    let edited = with_barriers_before_guarded_stores(code).unwrap();
    assert!(edited.starts_with("region.check.tid3:\n  call void @__kmpc_barrier_simple_spmd("));
    let change = ["check.tid", "check.thread"];
    assert_refused(code, change, "a guarded store", with_barriers_before_guarded_stores);
}

#[test]
fn calls_to_cudas_runtime_get_their_line_and_variable() {
    let source = r#"extern "C" int cudaMalloc(void **, unsigned long);
                    void f(float *cells) { cudaMalloc((void **)&cells, 4); }"#;
    let program = Program::new("a.cpp", source);
    let host = program.compile(&format!("{HOST_TARGET} -gline-tables-only"));
    let edit = |host: &str| with_cuda_sites(host, &[]);
    let store = r"store ptr @offhost.site.[0-9]+, ptr @offhost_cuda_site\n.*@cudaMalloc";
    let edited = program.assert_edited(edit(&host), &[store]);
    let texts = String::from_iter(b"a.cpp\0cells\0".map(|byte| format!("\\{byte:02X}")));
    assert!(edited.contains(&format!("{{ i32 2, [12 x i8] c\"{texts}\" }}")), "{edited}");
    assert_refused(&host, ["filename:", "path:"], "the source location of a call", edit);

    let in_library = with_cuda_sites(&host, &[program.folder.path().into()]).unwrap();
    assert!(!in_library.contains("@offhost.site."));
}

#[test]
fn relocatable_cuda_code_registers_itself_and_shows_its_symbols() {
    let source = r#"extern "C" {
                    __attribute__((device)) int foreign();
                    __attribute__((device)) static int local() { return foreign(); }
                    __attribute__((device)) int own() { return local(); } }
                    __attribute__((device)) int defined = 1;"#;
    let program = Program::new("a.cu", source);
    let cuda =
        format!("{HOST_TARGET} -fgpu-rdc -nogpulib --no-offload-new-driver --cuda-gpu-arch=sm_80");
    let images = "-Xclang=-fcuda-include-gpubinary -Xclang=a.cu";
    let host = program.compile(&format!("{cuda} --cuda-host-only {images}"));
    let patterns = [r"call void @__cudaRegisterLinkedBinary\(", "^@__fatbinwrap.* internal alias"];
    program.assert_edited(edit_cuda_host(&host), &patterns);

    let symbols = device_symbols_for_host(
        &program.compile(&format!("{cuda} --cuda-device-only --cuda-feature=+ptx81")),
    );
    let patterns = [
        r#"^@"offhost.device.own" = weak"#,
        r#"^@"offhost.device.defined" = weak"#,
        r#"^@offhost.device_needs = .*\[ptr @"offhost.device.foreign"\]"#,
    ];
    assert!(!program.assert_edited(Ok(symbols), &patterns).contains("local"));
}
