//! The packet processor. Beyond what a GPU checks, it insists that each packet keeps its place in
//! the queue and is fenced against the whole system, since it could not show the lack of either.

use offhost_image::Hidden;

use crate::facts::{MAX_PACKETS, MAX_SHARED_BYTES, MAX_THREADS};
use crate::system::{Producer, Signal, Symbol, System, ticks};
use crate::twin::Function;
use crate::*;

const INVALID: u8 = 1;
const DISPATCH: u8 = 2;
const BARRIER_AND: u8 = 3;
/// The upper byte of a header: the barrier bit, and both fences with the scope of the system.
const IN_ORDER: u8 = 0x15;
const SHARED_BASE: u64 = 0x1_0000;
const PRIVATE_BASE: u64 = 0x2_0000;
/// Where a kernel that is told to fault claims to have written.
const WILD_ADDRESS: u64 = 0x10;

pub type ErrorCallback = extern "C" fn(Code, usize, usize);

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Packet([u8; 64]);

fn number(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

impl Packet {
    fn field(&self, offset: usize, size: usize) -> u64 {
        number(&self.0[offset..offset + size])
    }

    fn completion(&self) -> Option<usize> {
        Some(self.field(56, 8) as usize).filter(|&signal| signal != 0)
    }
}

pub struct Queue {
    /// The address of its `amd_queue_t`, whose field `id` holds its handle.
    address: usize,
    ring: usize,
    size: u64,
    pub write_index: u64,
    pub read_index: u64,
    /// The index after the last packet that the doorbell has announced.
    announced: u64,
    pub notes_times: bool,
    is_stopped: bool,
    callback: Option<(ErrorCallback, usize)>,
}

impl Queue {
    fn slot(&self, index: u64) -> *mut Packet {
        (self.ring as *mut Packet).wrapping_add((index % self.size) as usize)
    }

    fn read(&self, index: u64) -> Packet {
        // SAFETY: the slot lies in the ring, which is never freed.
        unsafe { self.slot(index).read() }
    }
}

/// Why a packet did not complete.
enum Stop {
    Waiting,
    Malformed(&'static str),
    Trapped(Code),
    Faulted(u64),
}

fn check(condition: bool, flaw: &'static str) -> std::result::Result<(), Stop> {
    if condition { Ok(()) } else { Err(Stop::Malformed(flaw)) }
}

impl System {
    pub fn create_queue(
        &mut self,
        size: u32,
        callback: Option<(ErrorCallback, usize)>,
    ) -> Result<usize> {
        require(size.is_power_of_two() && size <= MAX_PACKETS, INVALID_ARGUMENT)?;
        let handle = self.queues.handles().end;
        require(handle <= SETTINGS.own["queues"].parse().unwrap(), OUT_OF_RESOURCES)?;
        let mut unused = Packet([0xCD; 64]);
        unused.0[..2].copy_from_slice(&[INVALID, 0]);
        let ring = vec![unused; size as usize].leak().as_mut_ptr() as usize;
        let doorbell = self.signals.add(Signal::default());
        self.signal(doorbell).doorbell_of = Some(handle);

        let (public, size) = (vec![0_u64; 32].leak(), u64::from(size));
        public[1..5].copy_from_slice(&[ring as u64, doorbell as u64, size, handle as u64]);
        public[8] = PRIVATE_BASE << 32 | SHARED_BASE;
        let address = public.as_mut_ptr() as usize;
        self.queues.add(Queue {
            address,
            ring,
            size,
            write_index: 0,
            read_index: 0,
            announced: 0,
            notes_times: false,
            is_stopped: false,
            callback,
        });
        Ok(address)
    }

    pub fn queue(&mut self, handle: usize) -> &mut Queue {
        self.queues.get(handle).expect("a queue that the runtime made")
    }

    pub fn ring_doorbell(&mut self, queue: usize, last: u64) {
        let &mut Queue { announced, read_index, write_index, size, .. } = self.queue(queue);
        if last >= write_index || last.saturating_sub(read_index) >= size {
            return self
                .stop(queue, Stop::Malformed("the doorbell names a slot that is not its own"));
        }
        for index in announced..=last {
            let signal = self.queue(queue).read(index).completion();
            if let Some(Ok(signal)) = signal.map(|signal| self.signals.get(signal)) {
                signal.producer = Some(Producer::Packet { queue, index });
            }
        }
        self.queue(queue).announced = announced.max(last + 1);
    }

    /// Runs a queue up to and with the packet `last`, if it can.
    pub fn run_queue(&mut self, queue: usize, last: u64) {
        while self.queue(queue).read_index <= last && !self.queue(queue).is_stopped {
            let index = self.queue(queue).read_index;
            let packet = self.queue(queue).read(index);
            if let Err(stop) = self.run_packet(queue, &packet) {
                self.stop(queue, stop);
                // A later wait tries again.
                let signal = self.queue(queue).read(last).completion();
                if let Some(Ok(signal)) = signal.map(|signal| self.signals.get(signal)) {
                    signal.producer = Some(Producer::Packet { queue, index: last });
                }
                return;
            }
            // SAFETY: the slot lies in the ring, and is ours until the read index passes it.
            unsafe { self.queue(queue).slot(index).cast::<u16>().write(INVALID.into()) };
            self.queue(queue).read_index += 1;
        }
    }

    fn stop(&mut self, queue: usize, stop: Stop) {
        let code = match stop {
            Stop::Waiting => return,
            Stop::Faulted(address) => return self.fault_at(address),
            Stop::Trapped(code) => code,
            Stop::Malformed(flaw) => {
                eprintln!("malformed packet: {flaw}");
                INVALID_PACKET_FORMAT
            }
        };
        self.queue(queue).is_stopped = true;
        let &mut Queue { callback, address, .. } = self.queue(queue);
        self.callbacks.push(Box::new(move || match callback {
            Some((callback, data)) => callback(code, address, data),
            None => std::process::abort(),
        }));
    }

    fn run_packet(&mut self, queue: usize, packet: &Packet) -> std::result::Result<(), Stop> {
        let [kind, order, ..] = packet.0;
        if kind == INVALID {
            return Err(Stop::Waiting);
        }
        check(kind == DISPATCH || kind == BARRIER_AND, "its type is unknown")?;
        check(order == IN_ORDER, "it lacks the barrier bit or a fence")?;
        check(packet.field(48, 8) == 0, "a reserved field is not 0")?;
        let done = packet.completion();
        check(done.is_none_or(|done| self.signals.get(done).is_ok()), "its signal is unknown")?;
        let start = ticks();
        match kind {
            DISPATCH => self.run_dispatch(queue, packet)?,
            _ => self.run_barrier(packet)?,
        }
        let times = self.queue(queue).notes_times.then(|| [start, ticks()]);
        if let Some(done) = done {
            let signal = self.signal(done);
            (signal.value, signal.times, signal.producer) = (signal.value - 1, times, None);
        }
        Ok(())
    }

    fn run_barrier(&mut self, packet: &Packet) -> std::result::Result<(), Stop> {
        check(packet.field(2, 6) == 0, "a reserved field is not 0")?;
        let signals = (8..48).step_by(8).map(|offset| packet.field(offset, 8) as usize);
        for signal in signals.filter(|&signal| signal != 0) {
            check(self.signals.get(signal).is_ok(), "its signal is unknown")?;
            if !self.produce(signal) {
                return Err(Stop::Waiting);
            }
        }
        Ok(())
    }

    fn run_dispatch(&mut self, queue: usize, packet: &Packet) -> std::result::Result<(), Stop> {
        let shape = Shape::of(packet)?;
        let Ok(Symbol::Kernel { executable, twin }) =
            self.symbols.get(packet.field(32, 8) as usize).cloned()
        else {
            return Err(Stop::Malformed("its kernel object is unknown"));
        };
        check(self.executables.get(executable).is_ok(), "its kernel has been unloaded")?;
        let metadata = twin.gpu.dispatch.as_ref().unwrap();
        let threads = shape.block.iter().product::<u64>();
        check(threads <= metadata.max_block_threads.into(), "its work-group is too large")?;
        let shared_bytes = packet.field(28, 4).checked_sub(static_shared_bytes(&twin));
        let shared_bytes = shared_bytes.ok_or(Stop::Malformed("its group segment is too small"))?;
        check(!metadata.uses_dynamic_stack || packet.field(24, 4) > 0, "it has no stack")?;

        let (address, length) = (packet.field(40, 8), metadata.segment_bytes as usize);
        let alignment = metadata.segment_alignment.max(16);
        check(address.is_multiple_of(alignment.into()), "its arguments are not aligned")?;
        if !self.argument_memory.hold(address, length) || !self.granted.hold(address, length) {
            return Err(Stop::Faulted(address));
        }
        // SAFETY: the range has just been checked.
        let segment = unsafe { std::slice::from_raw_parts(address as *const u8, length) };
        let mut rest = segment.to_vec();
        for (kind, place) in &metadata.hidden {
            let expected = match *kind {
                Hidden::BlockCount(axis) => shape.grid[axis],
                Hidden::GroupSize(axis) => shape.block[axis],
                Hidden::GridDimensions => packet.field(2, 2),
                Hidden::DynamicSharedBytes => shared_bytes,
                Hidden::PrivateBase => PRIVATE_BASE,
                Hidden::SharedBase => SHARED_BASE,
                Hidden::Queue => self.queue(queue).address as u64,
            };
            let given = &mut rest[place.offset as usize..][..place.size as usize];
            check(number(given) == expected, "a hidden argument disagrees with it")?;
            given.fill(0);
        }
        let rest = &rest[twin.signature().packed_size() as usize..];
        check(rest.iter().all(|&byte| byte == 0), "an unused hidden argument is not 0")?;

        match SETTINGS.faulting_kernels.get(&twin.name) {
            Some(&MEMORY_FAULT) => return Err(Stop::Faulted(WILD_ADDRESS)),
            Some(&code) => return Err(Stop::Trapped(code)),
            None => {}
        }
        let ([x, y, z], [i, j, k]) = (shape.grid, shape.block);
        twin.run(segment, [x, y, z, i, j, k].map(|size| size as u32), shared_bytes as u32);
        Ok(())
    }
}

pub fn static_shared_bytes(twin: &Function) -> u64 {
    twin.gpu.resources.shared_bytes.unwrap_or(0)
}

/// In blocks, and in threads of a block.
struct Shape {
    grid: [u64; 3],
    block: [u64; 3],
}

impl Shape {
    fn of(packet: &Packet) -> std::result::Result<Self, Stop> {
        let dimensions = packet.field(2, 2) as usize;
        check((1..=3).contains(&dimensions), "it has no dimensions or too many")?;
        check(packet.field(10, 2) == 0, "a reserved field is not 0")?;
        let block = [4, 6, 8].map(|offset| packet.field(offset, 2));
        let threads = [12, 16, 20].map(|offset| packet.field(offset, 4));
        check(!block.contains(&0) && !threads.contains(&0), "a size is 0")?;
        check(threads[dimensions..].iter().all(|&size| size == 1), "an unused size is not 1")?;
        check(block.iter().product::<u64>() <= MAX_THREADS.into(), "its work-group is too large")?;
        check((0..3).all(|axis| threads[axis] % block[axis] == 0), "its grid is not whole blocks")?;
        check(packet.field(28, 4) <= MAX_SHARED_BYTES.into(), "its group segment is too large")?;
        Ok(Self { grid: [0, 1, 2].map(|axis| threads[axis] / block[axis]), block })
    }
}
