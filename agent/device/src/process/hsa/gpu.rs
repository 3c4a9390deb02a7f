//! Finds GPUs among the runtime's agents, and the memory pools that each needs.

use anyhow::Context;

use super::host_memory::HostMemory;
use super::runtime::{Runtime, Value};
use super::sys::*;
use super::topology;
use crate::machine::reaches_host_memory;
use crate::process::backend::Outcome;
use crate::protocol::{Listed, Location};
use crate::{Description, DeviceId};

const ISA_PREFIX: &str = "amdgcn-amd-amdhsa--";
/// The GPU memory that a process takes before it allocates any. ROCr 6.3 reserves 140 MiB for
/// stacks with the first queue. The rest is for page tables and the runtime's own kernels.
const CONTEXT_BYTES: u64 = 192 << 20;

#[derive(Clone, Copy)]
pub struct Gpu {
    pub runtime: &'static Runtime,
    pub agent: Agent,
    /// The pool that device memory is allocated from.
    pub pool: Pool,
    /// Whether `pool` is host memory, as on an integrated GPU.
    pub uses_host_memory: bool,
    /// The CPU agent that owns `host_pool`, which holds kernels' arguments.
    pub host: Agent,
    host_pool: Pool,
    pub ticks_per_second: u64,
}

/// Lists the agents of one `DEVICE_TYPE`, in the runtime's order.
pub fn agents(runtime: &Runtime, kind: u32) -> Outcome<Vec<Agent>> {
    let mut found = Vec::new();
    for agent in runtime.agents()? {
        if runtime.agent_info(agent, AGENT_INFO_DEVICE)?.number() == u64::from(kind) {
            found.push(agent);
        }
    }
    Ok(found)
}

fn pools_in(runtime: &Runtime, agent: Agent, segment: u32) -> Outcome<Vec<Pool>> {
    let mut found = Vec::new();
    for pool in runtime.pools(agent)? {
        if runtime.pool_info(pool, AMD_MEMORY_POOL_INFO_SEGMENT)? == u64::from(segment) {
            found.push(pool);
        }
    }
    Ok(found)
}

/// Finds the first pool of these agents that has `flag` and allows allocation.
fn find_pool(runtime: &Runtime, agents: &[Agent], flag: u32) -> Outcome<Option<(Agent, Pool)>> {
    for &agent in agents {
        for pool in pools_in(runtime, agent, AMD_SEGMENT_GLOBAL)? {
            if runtime.pool_info(pool, AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED)? != 0
                && runtime.pool_info(pool, AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS)? as u32 & flag != 0
            {
                return Ok(Some((agent, pool)));
            }
        }
    }
    Ok(None)
}

impl Gpu {
    pub fn new(runtime: &'static Runtime, agent: Agent) -> Outcome<Self> {
        let cpus = agents(runtime, DEVICE_TYPE_CPU)?;
        let (host, host_pool) =
            find_pool(runtime, &cpus, AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT)?
                .context("the ROCm runtime has no memory for kernels' arguments")?;
        // An integrated GPU may have no pool of its own, and then uses the host's.
        let owners = [&[agent], &cpus[..]].concat();
        let (owner, pool) =
            find_pool(runtime, &owners, AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED)?
                .context("the ROCm runtime has no memory for the GPU")?;
        let ticks_per_second =
            runtime.system_info(SYSTEM_INFO_TIMESTAMP_FREQUENCY)?.number().max(1);
        let uses_host_memory = owner.handle != agent.handle;
        Ok(Self { runtime, agent, pool, uses_host_memory, host, host_pool, ticks_per_second })
    }

    pub fn describe(&self, id: DeviceId) -> Outcome<Listed> {
        let Self { runtime, agent, .. } = *self;
        let name = |attribute| runtime.agent_info(agent, attribute).map(Value::text);
        let size = |pool| runtime.pool_info(pool, AMD_MEMORY_POOL_INFO_SIZE);
        let shared = pools_in(runtime, agent, AMD_SEGMENT_GROUP)?.first().copied();
        let mut warnings = Vec::new();
        // A runtime that does not know this attribute has no such access.
        let access = runtime.system_info(AMD_SYSTEM_INFO_SVM_ACCESSIBLE_BY_DEFAULT);
        if access.is_ok_and(|access| access.number() != 0) {
            warnings.push(reaches_host_memory("XNACK"));
        }
        let description = Description {
            id,
            name: match name(AMD_AGENT_INFO_PRODUCT_NAME)? {
                product if product.is_empty() => name(AGENT_INFO_NAME)?,
                product => product,
            },
            architecture: runtime.isa_name(agent)?.trim_start_matches(ISA_PREFIX).to_owned(),
            memory_bytes: size(self.pool)?,
            context_bytes: CONTEXT_BYTES,
            is_exclusive_process: false,
            compute_units: self.attribute(AMD_AGENT_INFO_COMPUTE_UNIT_COUNT)?,
            max_block_threads: self.attribute(AGENT_INFO_WORKGROUP_MAX_SIZE)?,
            max_shared_bytes: shared.map_or(Ok(0), size)? as u32,
            warnings,
        };
        let domain = self.attribute(AMD_AGENT_INFO_DOMAIN)?;
        let place = self.attribute(AMD_AGENT_INFO_BDFID)?;
        let identity =
            format!("{domain:04x}:{:02x}:{:02x}.{}", place >> 8, place >> 3 & 31, place & 7);
        let location = topology::render_node(domain, place).map(|node| Location { node, identity });
        Ok(Listed { description, location })
    }

    /// Returns how many threads the GPU can hold at once.
    pub fn resident_threads(&self) -> Outcome<u64> {
        [
            AMD_AGENT_INFO_COMPUTE_UNIT_COUNT,
            AMD_AGENT_INFO_MAX_WAVES_PER_CU,
            AGENT_INFO_WAVEFRONT_SIZE,
        ]
        .map(|factor| self.attribute(factor).map(u64::from))
        .into_iter()
        .product()
    }

    pub fn attribute(&self, attribute: u32) -> Outcome<u32> {
        Ok(self.runtime.agent_info(self.agent, attribute)?.number() as u32)
    }

    pub fn allocate(&self, length: usize) -> Outcome<u64> {
        let address = self.runtime.allocate(self.pool, length)?;
        // If the pool is the host's, the GPU cannot access the memory until it is allowed to.
        let opened = self.runtime.allow(self.agent, address);
        opened
            .and_then(|()| self.runtime.clear(address, length))
            .inspect_err(|_| _ = self.runtime.free(address))?;
        Ok(address)
    }

    pub fn allocate_on_host(&self, length: usize) -> Outcome<HostMemory> {
        self.runtime.allocate_on_host(self.host_pool, length, self.agent)
    }

    /// Returns 0 if `end` came first.
    pub fn nanoseconds_between(&self, start: u64, end: u64) -> u64 {
        let ticks = u128::from(end.saturating_sub(start));
        (ticks * 1_000_000_000 / u128::from(self.ticks_per_second)) as u64
    }
}
