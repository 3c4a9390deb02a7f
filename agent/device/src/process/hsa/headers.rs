//! Tests that have a C compiler check the bindings in `sys` against HSA's headers.

use std::ffi::c_void;
use std::io::Write;
use std::process::{Command, Output, Stdio};

use super::sys;

pub trait InC {
    fn in_c() -> String;
}

macro_rules! spellings {
    ($($ty:ty = $in_c:literal),*) => {$(
        impl InC for $ty {
            fn in_c() -> String {
                $in_c.to_owned()
            }
        }
    )*};
}

spellings! {
    () = "void", c_void = "void", i8 = "char", i32 = "int", i64 = "int64_t", u32 = "uint32_t",
    u64 = "uint64_t", usize = "size_t"
}

impl<T: InC> InC for *const T {
    fn in_c() -> String {
        format!("{} const *", T::in_c())
    }
}

impl<T: InC> InC for *mut T {
    fn in_c() -> String {
        format!("{} *", T::in_c())
    }
}

impl<A: InC, B: InC, R: InC> InC for extern "C" fn(A, B) -> R {
    fn in_c() -> String {
        pointer_to_function::<R>(&[A::in_c(), B::in_c()])
    }
}

impl<A: InC, B: InC, C: InC> InC for extern "C" fn(A, B, C) {
    fn in_c() -> String {
        pointer_to_function::<()>(&[A::in_c(), B::in_c(), C::in_c()])
    }
}

fn pointer_to_function<R: InC>(parameters: &[String]) -> String {
    format!("{} (*)({})", R::in_c(), parameters.join(", "))
}

pub fn function<R: InC>(name: &str, parameters: &[String]) -> String {
    let ours = pointer_to_function::<R>(parameters);
    format!("__builtin_types_compatible_p(__typeof__(&{name}), {ours})")
}

pub fn whole<T: InC>() -> String {
    format!(
        "sizeof({0}) == {1} && _Alignof({0}) == {2}",
        T::in_c(),
        size_of::<T>(),
        align_of::<T>()
    )
}

pub fn start<T: InC>() -> String {
    format!("sizeof({}) >= {}", T::in_c(), size_of::<T>())
}

pub fn field<T: InC, Field>(name: &str, offset: usize) -> String {
    let (record, name, size) = (T::in_c(), name.trim_start_matches("r#"), size_of::<Field>());
    format!("offsetof({record}, {name}) == {offset} && sizeof((({record} *)0)->{name}) == {size}")
}

fn compile(claims: &[String]) -> Output {
    let mut compiler = Command::new("cc");
    compiler.args(["-fsyntax-only", "-xc", "-"]).stdin(Stdio::piped()).stderr(Stdio::piped());
    let mut source = "#include <hsa/hsa_ext_amd.h>\n#include <hsa/amd_hsa_queue.h>\n".to_owned();
    source.extend(claims.iter().map(|claim| format!("_Static_assert({claim}, \"{claim}\");\n")));
    let mut compiler = compiler.spawn().expect("cc is missing");
    compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    compiler.wait_with_output().unwrap()
}

#[test]
fn the_bindings_agree_with_the_headers() {
    for claims in [sys::claims_of_constants(), sys::claims_of_records(), sys::claims_of_functions()]
    {
        let Output { status, stderr, .. } = compile(&claims);
        assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
    }
}

#[test]
fn a_wrong_binding_would_show() {
    for wrong in [
        field::<sys::Queue, u32>("size", 16),
        field::<sys::Queue, u64>("size", 24),
        function::<i64>("hsa_signal_load_relaxed", &[sys::Agent::in_c()]),
    ] {
        let complaint = String::from_utf8(compile(&[wrong]).stderr).unwrap();
        assert!(complaint.contains("static assertion failed"), "{complaint}");
    }
}
