//! The driver's functions, with the numbers of cuda.h.

use std::ffi::{CStr, c_char};
use std::sync::{LazyLock, Mutex};

use crate::gpu::{Gpu, Work};
use crate::modules::Function;
use crate::*;

const MAX_SHARED_BYTES: u32 = 227 << 10;
const MAX_THREADS: u32 = 1024;

static GPU: LazyLock<Mutex<Gpu>> = LazyLock::new(Mutex::default);

/// What must have happened before a call.
#[derive(PartialEq)]
enum Needs {
    Nothing,
    Init,
    Context,
}

fn enter(name: &str, needs: Needs, body: impl FnOnce(&mut Gpu) -> Result<()>) -> Result<()> {
    let mut gpu = GPU.lock().unwrap();
    require(needs == Needs::Nothing || gpu.is_initialised, NOT_INITIALIZED)?;
    require(needs != Needs::Context || gpu.has_context, INVALID_CONTEXT)?;
    let fault = gpu.fault.filter(|_| needs == Needs::Context);
    fault.or(SETTINGS.failing_calls.get(name).copied()).map_or_else(|| body(&mut gpu), Err)
}

macro_rules! exports {
    ($gpu:ident; $($needs:ident fn $name:ident($($parameter:ident: $ty:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_variables, unused_unsafe)]
        unsafe extern "C" fn $name($($parameter: $ty),*) -> Code {
            let body = |$gpu: &mut Gpu| {
                // SAFETY: the caller's pointers are as cuda.h demands.
                unsafe { $body };
                Ok(())
            };
            enter(stringify!($name), Needs::$needs, body).err().unwrap_or(0)
        }
    )*};
}

fn words(code: Code) -> Result<[&'static CStr; 2]> {
    Ok(match code {
        INVALID_VALUE => [c"CUDA_ERROR_INVALID_VALUE", c"invalid argument"],
        OUT_OF_MEMORY => [c"CUDA_ERROR_OUT_OF_MEMORY", c"out of memory"],
        NO_DEVICE => [c"CUDA_ERROR_NO_DEVICE", c"no device"],
        INVALID_PTX => [c"CUDA_ERROR_INVALID_PTX", c"the PTX does not compile"],
        ILLEGAL_ADDRESS => [c"CUDA_ERROR_ILLEGAL_ADDRESS", c"illegal memory access"],
        INVALID_CLUSTER_SIZE => [c"CUDA_ERROR_INVALID_CLUSTER_SIZE", c"invalid cluster size"],
        _ => return Err(INVALID_VALUE),
    })
}

exports! {
    gpu;

    Nothing fn cuInit(flags: u32) {
        if SETTINGS.devices == 0 {
            eprintln!("the stand-in has no GPU");
            return Err(NO_DEVICE);
        }
        gpu.is_initialised = true;
    }
    Nothing fn cuGetErrorName(code: Code, name: &mut *const c_char) { *name = words(code)?[0].as_ptr() }
    Nothing fn cuGetErrorString(code: Code, text: &mut *const c_char) { *text = words(code)?[1].as_ptr() }

    Init fn cuDeviceGetCount(count: &mut i32) { *count = SETTINGS.devices as i32 }
    Init fn cuDeviceGet(device: &mut i32, ordinal: i32) {
        require((0..SETTINGS.devices as i32).contains(&ordinal), INVALID_DEVICE)?;
        *device = ordinal;
    }
    Init fn cuDeviceGetName(name: *mut c_char, capacity: i32, device: i32) {
        libc::strncpy(name, c"Stand-in GPU".as_ptr(), capacity as usize);
    }
    Init fn cuDeviceTotalMem_v2(bytes: &mut u64, device: i32) { *bytes = SETTINGS.memory }
    Init fn cuDeviceGetAttribute(value: &mut u32, attribute: u32, device: i32) {
        *value = match attribute {
            1 => MAX_THREADS,
            8 => 48 << 10, // Shared memory without opting in.
            16 => 4,       // Multiprocessors.
            20 => 3 * setting("exclusive") as u32, // The compute mode.
            39 => 2048,    // Threads that a multiprocessor holds.
            88 => setting("hmm") as u32,
            75 => 9,       // The compute capability's major,
            76 => 0,       // and its minor.
            97 => MAX_SHARED_BYTES,
            _ => return Err(INVALID_VALUE),
        };
    }
    Init fn cuDeviceGetPCIBusId(address: *mut c_char, capacity: i32, device: i32) {
        libc::snprintf(address, capacity as usize, c"0000:%02X:00.0".as_ptr(), device);
    }
    Init fn cuDeviceGetUuid(uuid: &mut [u8; 16], device: i32) { *uuid = [device as u8; 16] }
    Init fn cuDeviceGetUuid_v2(uuid: &mut [u8; 16], device: i32) { *uuid = [device as u8; 16] }
    Init fn cuDevicePrimaryCtxSetFlags_v2(device: i32, flags: u32) { gpu.blocks = flags == 4 }
    Init fn cuDevicePrimaryCtxRetain(context: &mut usize, device: i32) { *context = 1 }
    Init fn cuCtxSetCurrent(context: usize) { gpu.has_context = context == 1 }
    Context fn cuCtxSynchronize() { gpu.wait_for_all()? }

    Context fn cuMemAlloc_v2(address: &mut u64, length: usize) { *address = gpu.allocate(length)? }
    Context fn cuMemFree_v2(address: u64) { gpu.allocations.free(address).ok_or(INVALID_VALUE)? }
    Context fn cuMemHostRegister_v2(address: u64, length: u64, flags: u32) {
        gpu.pinned.0.insert(address, length);
    }
    Context fn cuMemcpyHtoDAsync_v2(to: u64, from: u64, length: usize, stream: usize) {
        gpu.check_device_range(to, length).and(gpu.check_host_range(from, length))?;
        gpu.post(stream, Work::Copy { to, from, length })?;
    }
    Context fn cuMemcpyDtoHAsync_v2(to: u64, from: u64, length: usize, stream: usize) {
        gpu.check_host_range(to, length).and(gpu.check_device_range(from, length))?;
        gpu.post(stream, Work::Copy { to, from, length })?;
    }
    Context fn cuMemcpyHtoD_v2(to: u64, from: *const u8, length: usize) {
        gpu.check_device_range(to, length)?;
        (to as *mut u8).copy_from(from, length);
    }
    Context fn cuMemcpyDtoH_v2(to: *mut u8, from: u64, length: usize) {
        gpu.check_device_range(from, length)?;
        to.copy_from(from as *const u8, length);
    }
    Context fn cuMemcpyDtoDAsync_v2(to: u64, from: u64, length: usize, stream: usize) {
        gpu.check_device_range(to, length).and(gpu.check_device_range(from, length))?;
        gpu.post(stream, Work::Copy { to, from, length })?;
    }
    Context fn cuMemsetD8Async(to: u64, byte: u8, length: usize, stream: usize) {
        gpu.check_device_range(to, length)?;
        gpu.post(stream, Work::Fill { to, byte, length })?;
    }

    Context fn cuLinkCreate_v2(count: u32, options: *const u32, values: *const usize, linker: &mut usize) {
        let option = |wanted| (0..count as usize).find(|&at| *options.add(at) == wanted).map(|at| *values.add(at));
        // The error log and its size.
        (gpu.error_log, *linker) = (option(5).zip(option(6)), 1);
    }
    Context fn cuLinkAddData_v2(linker: usize, kind: u32, ptx: *const u8) {
        require(kind == 1, INVALID_VALUE)?;
        modules::take_host_memory()?;
        let compiled = modules::load(ptx);
        if let (Err(_), Some((log, size))) = (&compiled, gpu.error_log) {
            libc::strncpy(log as *mut c_char, c"the stand-in has no CPU build of this image".as_ptr(), size);
        }
        gpu.compiled = Some(compiled?);
    }
    // The CPU build passes for the cubin, and the next load takes the module that goes with it.
    Context fn cuLinkComplete(linker: usize, cubin: &mut *const u8, length: &mut usize) {
        let build = &gpu.compiled.as_ref().ok_or(INVALID_VALUE)?.cpu_build;
        (*cubin, *length) = (build.as_ptr(), build.len());
    }
    Context fn cuLinkDestroy(linker: usize) { gpu.error_log = None }
    Context fn cuModuleLoadData(module: &mut usize, image: *const u8) {
        let compiled = gpu.compiled.take().filter(|it| modules::starts_with(image, &it.cpu_build));
        *module = gpu.modules.add(compiled.map_or_else(|| modules::load(image), Ok)?);
    }
    Context fn cuModuleUnload(module: usize) { gpu.modules.remove(module)?; }
    Context fn cuModuleGetFunction(function: &mut usize, module: usize, name: *const c_char) {
        let twin = gpu.modules.get(module)?.function(CStr::from_ptr(name).to_str().unwrap()).ok_or(NOT_FOUND)?;
        *function = gpu.functions.add(Function { twin, module, dynamic_shared_bytes: 48 << 10 });
    }
    Context fn cuModuleGetGlobal_v2(address: &mut u64, size: Option<&mut u64>, module: usize, name: *const c_char) {
        let length;
        (*address, length) = gpu.modules.get(module)?.global(CStr::from_ptr(name).to_str().unwrap()).ok_or(NOT_FOUND)?;
        gpu.globals.0.insert(*address, length);
        size.into_iter().for_each(|size| *size = length);
    }
    Context fn cuFuncGetAttribute(value: &mut u32, attribute: u32, function: usize) {
        let function = gpu.functions.get(function)?;
        *value = match attribute {
            0 => MAX_THREADS,
            1 => 0, // Static shared memory, which a CPU build keeps on its stack.
            3 => setting("local-bytes") as u32,
            8 => function.dynamic_shared_bytes,
            _ => return Err(INVALID_VALUE),
        };
    }
    Context fn cuFuncSetAttribute(function: usize, attribute: u32, value: u32) {
        require(attribute == 8 && value <= MAX_SHARED_BYTES, INVALID_VALUE)?;
        gpu.functions.get(function)?.dynamic_shared_bytes = value;
    }
    Context fn cuLaunchKernel(
        function: usize, x: u32, y: u32, z: u32, i: u32, j: u32, k: u32, shared_bytes: u32,
        stream: usize, places: *const *const u8, extra: usize
    ) {
        let (function, shape) = (gpu.functions.get(function)?.clone(), [x, y, z, i, j, k]);
        require(!shape.contains(&0) && i * j * k <= MAX_THREADS && extra == 0, INVALID_VALUE)?;
        require(shared_bytes <= function.dynamic_shared_bytes, INVALID_VALUE)?;
        require(u64::from(x).is_multiple_of(setting("cluster")), INVALID_CLUSTER_SIZE)?;
        let arguments = function.twin.pack(|index, _| *places.add(index));
        gpu.post(stream, Work::Launch { function, arguments, shape, shared_bytes })?;
    }

    Context fn cuStreamCreate(stream: &mut usize, flags: u32) { *stream = gpu.streams.add(Default::default()) }
    Context fn cuStreamQuery(stream: usize) { gpu.query_stream(stream)? }
    Context fn cuStreamSynchronize(stream: usize) {
        // Where work takes long, a wait that spins is a mistake.
        require(gpu.blocks || setting("queries") < u64::MAX, NOT_SUPPORTED)?;
        gpu.run(stream, u64::MAX)?;
    }
    Context fn cuStreamWaitEvent(stream: usize, event: usize, flags: u32) { gpu.hold_back(stream, event)? }
    Context fn cuEventCreate(event: &mut usize, flags: u32) { *event = gpu.events.add(Default::default()) }
    Context fn cuEventRecord(event: usize, stream: usize) { gpu.record(event, stream)? }
    Context fn cuEventQuery(event: usize) { gpu.query(event)? }
    Context fn cuEventSynchronize(event: usize) { gpu.wait_for_event(event)? }
    Context fn cuEventElapsedTime(milliseconds: &mut f32, start: usize, end: usize) {
        let (start, end) = (gpu.time(start)?, gpu.time(end)?);
        *milliseconds = ((end - start).as_secs_f32() - (start - end).as_secs_f32()) * 1e3;
    }
}
