//! Tells the device's runtime what each kernel needs of its teams and threads.
//!
//! A kernel that never asks for its team or its thread cannot tell how its loops are shared out,
//! so it runs on as many threads as there are cores. One that asks gets the shape that it names.
//! `device/teams.c` acts on this.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::sync::LazyLock;

use regex::Regex;

use super::{SYMBOL, kernels, pattern};

/// The flags of `enum needs`.
const FORKS: u32 = 1;
const ASKS_FOR_TEAM: u32 = 2;
const ASKS_FOR_THREAD: u32 = 4;
/// It calls into another file, or through a pointer.
const CALLS_UNSEEN: u32 = 8;
const SHARES_LOOP: u32 = 16;

/// A file defines one of these where other files can reach a function of its that asks.
const MARKERS: [(u32, &str); 2] = [
    (ASKS_FOR_TEAM, "offhost_callees_ask_for_team"),
    (ASKS_FOR_THREAD, "offhost_callees_ask_for_thread"),
];

static FUNCTION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(r"^(define [^@\n]*@({SYMBOL})\(.*\n(?:entry:\n)?)((?s:.*?))^\}}"))
});
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| pattern(&format!(r"@({SYMBOL})(\()?")));
static PARALLEL_REGION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(r"@__kmpc_fork_call\(ptr [^,]*, i32 [0-9]+, ptr @({SYMBOL})"))
});
static INDIRECT_CALL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^  (%[^ ]+ = )?(call|invoke) [^@\n]* %[-A-Za-z0-9_$.]+\("));

fn needs_of_routine(name: &str) -> u32 {
    match name {
        "__kmpc_fork_call" | "__kmpc_fork_call_if" => FORKS,
        "omp_get_team_num" | "omp_get_num_teams" => ASKS_FOR_TEAM,
        "omp_get_thread_num" | "omp_get_num_threads" | "omp_get_max_threads" => ASKS_FOR_THREAD,
        "omp_get_ancestor_thread_num" | "omp_get_team_size" => ASKS_FOR_THREAD,
        _ if name.starts_with("__kmpc_for_static_init") => SHARES_LOOP,
        _ if name.starts_with("__kmpc_dispatch_init") => SHARES_LOOP,
        _ if name.starts_with("llvm.") || name.starts_with("__kmpc_") => 0,
        _ => CALLS_UNSEEN,
    }
}

/// Begins each kernel with a call that says its needs.
pub fn with_needs_declared(code: &str) -> String {
    let needs = needs_of_functions(code);
    let mut mended = String::with_capacity(code.len());
    let (mut copied, mut shared_needs) = (0, 0);
    let called_by_pointer = taken_addresses(code);
    for function in FUNCTION.captures_iter(code) {
        let (_, [head, name, _]) = function.extract();
        let own_needs = needs.get(name).copied().unwrap_or(0);
        if head.starts_with("define weak_odr protected") && name.contains(kernels::PREFIX) {
            let body = function.get(3).expect("it is not optional").start();
            mended += &code[std::mem::replace(&mut copied, body)..body];
            if function[3].contains("@__kmpc_") || own_needs != 0 {
                let _ = writeln!(
                    mended,
                    "  call void @offhost_begin_kernel(ptr %dyn_ptr, i32 {own_needs})"
                );
            }
        } else if called_by_pointer.contains(name)
            || !head.starts_with("define internal") && !head.starts_with("define linkonce_odr")
        {
            shared_needs |= own_needs;
        }
    }
    mended += &code[copied..];
    mended += "declare void @offhost_begin_kernel(ptr, i32) nounwind\n";
    for (_, marker) in MARKERS.iter().filter(|(flag, _)| shared_needs & flag != 0) {
        let _ = writeln!(mended, "@{marker} = weak hidden constant i8 1");
    }
    mended
}

/// The functions that something other than libomp may call through a pointer.
fn taken_addresses(code: &str) -> HashSet<&str> {
    let lines = code.lines().filter(|line| !line.contains("@__kmpc_"));
    let references = lines.flat_map(|line| REFERENCE.captures_iter(line));
    references
        .filter(|found| found.get(2).is_none())
        .filter_map(|found| Some(found.get(1)?.as_str()))
        .collect()
}

/// What each function needs, itself or through those that it names.
fn needs_of_functions(code: &str) -> HashMap<&str, u32> {
    let bodies: HashMap<_, _> = FUNCTION
        .captures_iter(code)
        .map(|found| found.extract())
        .map(|(_, [_, name, body])| (name, body))
        .collect();
    let mut callers: HashMap<&str, Vec<&str>> = HashMap::new();
    let mut pending = Vec::new();
    for (&name, body) in &bodies {
        let mut own_needs = if INDIRECT_CALL.is_match(body) { CALLS_UNSEEN } else { 0 };
        for reference in REFERENCE.captures_iter(body) {
            let callee = reference.get(1).expect("it is not optional").as_str();
            if bodies.contains_key(callee) {
                callers.entry(callee).or_default().push(name);
            } else if reference.get(2).is_some() {
                own_needs |= needs_of_routine(callee);
            }
        }
        pending.push((name, own_needs));
    }

    let mut needs = HashMap::new();
    spread(&mut needs, pending, &callers);
    // A parallel region with no loop to share does its work once for each thread.
    let regions = PARALLEL_REGION.captures_iter(code).map(|fork| fork.extract::<1>().1[0]);
    let is_replicated = |region: &&str| needs.get(region).is_none_or(|own| own & SHARES_LOOP == 0);
    let replicated =
        regions.filter(is_replicated).map(|region| (region, ASKS_FOR_THREAD)).collect();
    spread(&mut needs, replicated, &callers);
    needs
}

/// Adds needs to functions, and to all that lead to them.
fn spread<'a>(
    needs: &mut HashMap<&'a str, u32>,
    mut pending: Vec<(&'a str, u32)>,
    callers: &HashMap<&str, Vec<&'a str>>,
) {
    while let Some((name, added)) = pending.pop() {
        let known = needs.entry(name).or_default();
        if added & !*known != 0 {
            *known |= added;
            pending.extend(callers.get(name).into_iter().flatten().map(|&caller| (caller, added)));
        }
    }
}
