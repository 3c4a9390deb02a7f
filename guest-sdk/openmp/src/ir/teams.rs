//! Analyses what each kernel needs of its teams and threads, and passes that to the CPU device's
//! runtime in `device/teams.c`.
//!
//! A kernel that never asks for its team or thread number cannot tell how its loops are divided, so
//! it runs on one thread for each core. A kernel that asks gets the shape that its clauses name.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use anyhow::Result;
use bitflags::bitflags;
use regex::{Captures, Regex};

use super::kernels;
use super::text::{SYMBOL, expect_form, pattern};

bitflags! {
    /// All but the last two of these match `enum needs` in `device/league.h`.
    #[derive(Clone, Copy, Default, PartialEq)]
    struct Needs: u32 {
        const FORKS = 1;
        const ASKS_FOR_TEAM = 2;
        const ASKS_FOR_THREAD = 4;
        const REAL_THREADS = 8;
        const CALLS_UNSEEN = 16;
        const TEAMS_ONLY_LOOP = 32;
        const HAS_BARRIER = 64;
        /// It has a worksharing loop.
        const SHARES_LOOP = 128;
        /// It waits for the other threads of its team, if it has any.
        const WAITS = 256;
    }
}

/// A file defines one of these symbols if other files can call a function in it that has the need.
///
/// A function that forks needs real threads, because it may be called in a parallel region and
/// fibers do not nest.
const MARKERS: [(Needs, &str); 4] = [
    (Needs::ASKS_FOR_TEAM, "offhost_callees_ask_for_team"),
    (Needs::ASKS_FOR_THREAD, "offhost_callees_ask_for_thread"),
    (Needs::REAL_THREADS.union(Needs::FORKS), "offhost_callees_need_real_threads"),
    (Needs::WAITS, "offhost_callees_have_barrier"),
];

/// The prefixes of the other runtime functions that work in a fiber.
const FOR_FIBERS: &str = "__kmpc_aligned_alloc __kmpc_alloc __kmpc_barrier \
    __kmpc_end_masked __kmpc_end_master __kmpc_end_reduce __kmpc_end_single __kmpc_end_serialized \
    __kmpc_error __kmpc_for_static_fini __kmpc_fork_teams __kmpc_free __kmpc_global_thread_num \
    __kmpc_masked __kmpc_master __kmpc_push_num_teams __kmpc_reduce __kmpc_single \
    omp_get_device_num omp_get_thread_limit omp_get_wtime omp_is_initial_device";

/// A thread that does one of these may be spinning on another's store, or using a thread-local
/// variable. Neither works in a fiber.
const NOT_FOR_FIBERS: [&str; 3] = ["load atomic", "load volatile", "@llvm.threadlocal"];

static FUNCTION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(r"^(define [^@\n]*@({SYMBOL})\(.*\n(?:entry:\n)?)((?s:.*?)^\}})"))
});
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| pattern(&format!(r"@({SYMBOL})(\(?)")));
static PARALLEL_REGION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(r"@__kmpc_fork_call\(ptr [^,]*, i32 [0-9]+, ptr @({SYMBOL})"))
});
static INDIRECT_CALL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^  (%[^ ]+ = )?(call|invoke) [^@\n]* %[-A-Za-z0-9_$.]+\("));
/// Matches the atomic load that starts a compare-and-exchange loop, which is not a sign of
/// spinning.
static UPDATE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"load atomic .*\n *br label %atomic_cont"));

fn needs_of_routine(name: &str) -> Needs {
    let starts = |prefix: &str| name.starts_with(prefix);
    match name {
        "__kmpc_fork_call" | "__kmpc_serialized_parallel" => Needs::FORKS,
        "__kmpc_barrier" | "__kmpc_reduce" => Needs::WAITS,
        "__kmpc_push_num_threads" => Needs::empty(),
        "omp_get_team_num" | "omp_get_num_teams" => Needs::ASKS_FOR_TEAM,
        "omp_get_thread_num" | "omp_get_num_threads" | "omp_get_max_threads" => {
            Needs::ASKS_FOR_THREAD
        }
        "omp_get_ancestor_thread_num" | "omp_get_team_size" => {
            Needs::ASKS_FOR_THREAD | Needs::REAL_THREADS
        }
        // These use state that belongs to the operating system's thread.
        "__errno_location" | "__cxa_end_catch" | "fesetround" | "fesetenv" | "fetestexcept" => {
            Needs::REAL_THREADS
        }
        _ if starts("__kmpc_for_static_init") => Needs::SHARES_LOOP,
        _ if starts("__kmpc_dispatch_init") => Needs::SHARES_LOOP | Needs::REAL_THREADS,
        _ if starts("llvm.") || FOR_FIBERS.split_whitespace().any(starts) => Needs::empty(),
        _ if starts("__kmpc_") || starts("omp_") => Needs::REAL_THREADS,
        _ => Needs::CALLS_UNSEEN,
    }
}

/// Inserts a call at the start of each kernel, which declares its needs to the runtime. Each
/// parallel region's body gets a call too, with which `device/signals.c` prepares libomp's threads.
pub fn with_needs_declared(code: &str, teams_only_loop: bool) -> Result<String> {
    check_forms(code)?;
    let (calls, called_by_pointer) = (CallGraph::of(code), taken_addresses(code));
    let regions: HashSet<_> = parallel_regions(code).collect();
    let mut shared_needs = Needs::empty();
    let declare = |function: &Captures<'_>| {
        let (whole, [head, name, body]) = function.extract();
        let needs = calls.needs_of(name);
        let is_kernel =
            head.starts_with("define weak_odr protected") && name.contains(kernels::PREFIX);
        if is_kernel && (body.contains("@__kmpc_") || !needs.is_empty()) {
            let flags = (needs
                | if teams_only_loop { Needs::TEAMS_ONLY_LOOP } else { Needs::empty() })
            .bits();
            return format!(
                "{head}  call void @offhost_begin_kernel(ptr %dyn_ptr, i32 {flags})\n{body}"
            );
        }
        // Each file that calls an inline function has its own copy.
        let is_local =
            head.starts_with("define internal") || head.starts_with("define linkonce_odr");
        if !is_kernel && (!is_local || called_by_pointer.contains(name)) {
            shared_needs |= needs;
        }
        match regions.contains(name) {
            true => format!("{head}  call void @offhost_prepare_thread()\n{body}"),
            false => whole.into(),
        }
    };
    let mut edited = FUNCTION.replace_all(code, declare).into_owned();
    edited += "declare void @offhost_begin_kernel(ptr, i32) nounwind\n";
    edited += "declare void @offhost_prepare_thread() nounwind\n";
    for (_, marker) in MARKERS.iter().filter(|(needs, _)| shared_needs.intersects(*needs)) {
        edited += &format!("@{marker} = weak hidden constant i8 1\n");
    }
    Ok(edited)
}

fn check_forms(code: &str) -> Result<()> {
    let head = pattern(&format!(r"^define [^@]*@{SYMBOL}\(.* \{{$"));
    expect_form(code, "a function", &pattern("^define "), &head)?;
    // The functions that are outlined from a kernel share its prefix, and are internal.
    let with_prefix = pattern(&format!(r#"^define [^@\n]*@"?{}"#, kernels::PREFIX));
    let kernel = pattern(r"^define (internal |weak_odr protected .*%dyn_ptr[,)])");
    expect_form(code, "a kernel", &with_prefix, &kernel)?;
    let any_fork = pattern(r"^  call [^@\n]*@__kmpc_fork_call\(ptr @");
    expect_form(code, "a parallel region", &any_fork, &PARALLEL_REGION)
}

/// Yields the functions that are the bodies of parallel regions.
fn parallel_regions(code: &str) -> impl Iterator<Item = &str> {
    PARALLEL_REGION.captures_iter(code).map(|fork| fork.extract::<1>().1[0])
}

/// Yields each global name that the code mentions, and whether the mention is a call.
fn references(code: &str) -> impl Iterator<Item = (&str, bool)> {
    REFERENCE
        .captures_iter(code)
        .map(|found| found.extract().1)
        .map(|[name, call]| (name, call == "("))
}

/// Returns the functions that something other than libomp may call through a pointer.
fn taken_addresses(code: &str) -> HashSet<&str> {
    let is_use = |line: &&str| !line.contains("@__kmpc_") && !line.starts_with("@.offloading");
    let mentions = code.lines().filter(is_use).flat_map(references);
    mentions.filter(|(_, is_call)| !is_call).map(|(name, _)| name).collect()
}

/// The needs of each function, including those of all functions that it refers to.
#[derive(Default)]
struct CallGraph<'a> {
    callers: HashMap<&'a str, Vec<&'a str>>,
    needs: HashMap<&'a str, Needs>,
}

impl<'a> CallGraph<'a> {
    fn of(code: &'a str) -> Self {
        let functions = FUNCTION.captures_iter(code).map(|found| found.extract().1);
        let bodies: HashMap<_, _> = functions.map(|[_, name, body]| (name, body)).collect();
        let (mut graph, mut own_needs) = (Self::default(), Vec::new());
        for (&name, body) in &bodies {
            let mut needs = Needs::empty();
            needs.set(Needs::CALLS_UNSEEN, INDIRECT_CALL.is_match(body));
            let plain_body = UPDATE.replace_all(body, "");
            needs.set(
                Needs::REAL_THREADS,
                NOT_FOR_FIBERS.iter().any(|text| plain_body.contains(text)),
            );
            for (callee, is_call) in references(body) {
                if bodies.contains_key(callee) {
                    graph.callers.entry(callee).or_default().push(name);
                } else if is_call {
                    needs |= needs_of_routine(callee);
                }
            }
            own_needs.push((name, needs));
        }
        graph.spread(own_needs);

        let regions = parallel_regions(code);
        graph.spread(
            regions.map(|region| (region, needs_of_region(graph.needs_of(region)))).collect(),
        );
        graph
    }

    fn needs_of(&self, function: &str) -> Needs {
        self.needs.get(function).copied().unwrap_or_default()
    }

    /// Adds needs to functions, and propagates them to all their callers.
    fn spread(&mut self, mut pending: Vec<(&'a str, Needs)>) {
        while let Some((name, added)) = pending.pop() {
            let known = self.needs.entry(name).or_default();
            if !known.contains(added) {
                *known |= added;
                let callers = self.callers.get(name).into_iter().flatten();
                pending.extend(callers.map(|&caller| (caller, added)));
            }
        }
    }
}

/// Returns the extra needs of a function that is the body of a parallel region.
fn needs_of_region(body: Needs) -> Needs {
    let mut needs = Needs::empty();
    // Without a worksharing loop, the body runs once for each thread, so their number is
    // observable.
    needs.set(Needs::ASKS_FOR_THREAD, !body.contains(Needs::SHARES_LOOP));
    needs.set(Needs::REAL_THREADS, body.contains(Needs::FORKS));
    needs.set(Needs::HAS_BARRIER, body.contains(Needs::WAITS));
    needs
}
