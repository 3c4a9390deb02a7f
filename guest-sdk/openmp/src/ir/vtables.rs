//! Makes virtual calls work on mapped objects.
//!
//! A mapped object keeps the guest's vtable pointer, so that it is still valid when it is copied
//! back. Each side gets a row for every vtable of the host, and device code translates each vtable
//! pointer that it loads. `device/vtables.h` declares the rows.

use std::collections::HashSet;
use std::fmt::Write;
use std::sync::LazyLock;

use anyhow::Result;
use regex::{Captures, Regex};

use super::kernels;
use super::kernels::UnitName;
use super::text::{ENTRY_SECTION, SYMBOL, expect_form, pattern};

const ROW_MARKER: &str = "offhost: vtable:";

/// The templates that [`Vtables::requests`] instantiates. There are two, so that the inner one is
/// instantiated at the end of the file, after all destructors are defined.
pub const REQUEST: &str = "
template <class Class> void offhost_map(Class &object) {
#pragma omp target enter data map(to : object)
}
template <class Class> void offhost_request(Class &object) { offhost_map(object); }
";

static LOCAL: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^@"?(_ZTV[^ "]*)"? = internal "#));
static MENTION: LazyLock<Regex> = LazyLock::new(|| pattern(r#"@"?(_ZTV[A-Za-z0-9_$]*)"?"#));
static DEFINITION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"^@("?_ZTV[^ ]*) = ([a-z_ ]*)constant (\{ [^}]* \}) "#));
static GLOBAL: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("^@({SYMBOL}) = ")));
static LOAD: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^  (%vtable[0-9]*) = (load ptr, ptr [^!\n]*?)(, !.*)?$"));

struct Vtable {
    symbol: String,
    /// Its type in the IR.
    layout: String,
    class: String,
    /// A hash that is the same in each file that has this vtable.
    key: u64,
}

/// The vtables that the host's side of one file defines.
pub struct Vtables {
    all: Vec<Vtable>,
    unit: UnitName,
}

impl Vtables {
    pub fn of_host(
        code: &str,
        unit: UnitName,
        demangle: impl FnOnce(Vec<&str>) -> Result<Vec<String>>,
    ) -> Result<Self> {
        let defined = pattern(r#"^@"?_ZTV[^ ]* = .* x ptr\] \[ptr "#);
        expect_form(code, "a vtable", &defined, &DEFINITION)?;
        let found = DEFINITION.captures_iter(code).map(|definition| definition.extract::<3>().1);
        let found: Vec<_> =
            found.filter(|[_, linkage, _]| !linkage.contains("available_externally")).collect();
        let names = demangle(found.iter().map(|[symbol, ..]| symbol.trim_matches('"')).collect())?;
        let vtable = |([symbol, linkage, layout], name): ([&str; 3], String)| {
            let scope = if linkage.contains("internal") { unit.to_string() } else { String::new() };
            Vtable {
                symbol: symbol.into(),
                layout: layout.into(),
                class: name.trim_start_matches("vtable for ").into(),
                key: kernels::digest(&[symbol.as_bytes(), scope.as_bytes()]),
            }
        };
        Ok(Self { all: found.into_iter().zip(names).map(vtable).collect(), unit })
    }

    /// Returns source lines that map each class once, to be appended after [`REQUEST`].
    ///
    /// clang emits a vtable for the device only where a variable of exactly that class is mapped,
    /// but objects are usually mapped through a pointer to their base.
    pub fn requests(&self) -> Vec<String> {
        let is_programs_own = |vtable: &&Vtable| !vtable.class.starts_with("std::");
        let request = |vtable: &Vtable| {
            // Only an explicit instantiation may name a private class.
            let class = vtable.class.replace("(anonymous namespace)::", "");
            format!("template void offhost_request<::{class}>(::{class} &);\n")
        };
        let has_name = |line: &String| !line.contains(['$', '\'']);
        self.all.iter().filter(is_programs_own).map(request).filter(has_name).collect()
    }

    pub fn host_rows(&self) -> String {
        let row = |Vtable { symbol, key, .. }: &Vtable| {
            format!(
                "@offhost.vtable.{key:x} = internal constant {{ i64, ptr }} {{ i64 {}, ptr @{symbol} }}, \
                 section \"offhost_vtables\", align 8\n",
                key.cast_signed()
            )
        };
        self.all.iter().map(row).collect()
    }

    pub fn device_rows(&self, device_code: &str) -> String {
        if self.all.is_empty() {
            return String::new();
        }
        let known: HashSet<_> =
            GLOBAL.captures_iter(device_code).map(|global| global.extract::<1>().1[0]).collect();
        let mut rows = String::new();
        for Vtable { symbol, layout, class, key } in &self.all {
            if !known.contains(&**symbol) {
                let _ = writeln!(rows, "@{symbol} = extern_weak constant i8");
            }
            let name = format!("@offhost.vtable.{}.{key:x}", self.unit);
            let text: String =
                class.bytes().chain([0]).map(|byte| format!("\\{byte:02X}")).collect();
            let _ = writeln!(
                rows,
                "{name}.class = private constant [{} x i8] c\"{text}\"\n\
                 {name} = hidden externally_initialized global {{ [16 x i8], i64, i64, i64, ptr, ptr }} \
                 {{ [16 x i8] c\"{ROW_MARKER}\", i64 {}, i64 0, \
                 i64 ptrtoint (ptr getelementptr ({layout}, ptr null, i32 1) to i64), \
                 ptr @{symbol}, ptr {name}.class }}, section \"offhost_vtables\", align 8",
                class.len() + 1,
                key.cast_signed(),
            );
        }
        rows
    }
}

/// Removes clang's own offload entries for vtables. They are meant for GPUs, and name symbols that
/// the device may lack.
///
/// One that this misses fails the device's link, or its look-up when the image is loaded.
pub fn without_clangs_entries(code: &str) -> String {
    let is_for_vtable = |line: &&str| {
        line.starts_with('@')
            && (line.contains(ENTRY_SECTION) || line.contains("addr = protected constant ptr"))
            && (line.contains("ptr @_ZTV") || line.contains("ptr @\"_ZTV"))
    };
    code.split_inclusive('\n').filter(|line| !is_for_vtable(line)).collect()
}

/// Translates a guest's vtable pointer. It is inlined, so an object that was constructed on the
/// device costs only a comparison.
const TRANSLATION: &str = "
define internal ptr @offhost.own_vtable(ptr %vtable) alwaysinline nounwind {
  %address = ptrtoint ptr %vtable to i64
  %is_guests = icmp ult i64 %address, 1099511627776
  br i1 %is_guests, label %guests, label %own
guests:
  %translated = call ptr @offhost_own_vtable(ptr %vtable)
  ret ptr %translated
own:
  ret ptr %vtable
}
declare ptr @offhost_own_vtable(ptr) nounwind memory(none)
";

pub fn with_pointers_translated(code: &str) -> Result<String> {
    expect_form(code, "a load of a vtable", &pattern("^  %vtable[0-9]* = load "), &LOAD)?;
    let any_slot = pattern("^  %vfn[0-9]* = getelementptr inbounds ptr, ");
    expect_form(code, "a virtual call", &any_slot, &pattern(", ptr %vtable[0-9]*,"))?;
    let translated = "  $1.stored = $2$3\n  $1 = call ptr @offhost.own_vtable(ptr $1.stored)";
    Ok(match LOAD.is_match(code) {
        true => LOAD.replace_all(code, translated).into_owned() + TRANSLATION,
        false => code.into(),
    })
}

/// Makes local vtables global, under names that include the unit's. The trial link can only
/// override a global symbol.
///
/// A vtable that this misses makes that link stricter, so it can only cause a link error.
pub fn with_none_local(code: &str, unit: UnitName) -> String {
    let locals: HashSet<_> =
        LOCAL.captures_iter(code).map(|local| local.extract::<1>().1[0]).collect();
    let global = LOCAL.replace_all(code, "@$1 = hidden ");
    let with_unit = |mention: &Captures<'_>| match locals.contains(&mention[1]) {
        true => format!("@{}.{unit}", &mention[1]),
        false => mention[0].into(),
    };
    MENTION.replace_all(&global, with_unit).into_owned()
}
