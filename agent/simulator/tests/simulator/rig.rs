//! Wraps a few lines of PTX in a kernel, and runs it.

use offhost_simulator::{Fault, Launch, Memory, Options, Program, Refusal};
use parking_lot::Mutex;

pub const HEADER: &str = ".version 8.0 .target sm_80 .address_size 64";
pub const POISON: u32 = 0xcdcd_cdcd;

/// A kernel whose one argument is an array named `data`.
///
/// Its body starts on line 2 of the PTX. There `%t` is the thread's index, `%i` its index in the
/// grid, `%data` the array's address, and `%own` that of word `%i`.
#[derive(Clone, Copy)]
pub struct Kernel<'a> {
    /// They follow the kernel.
    pub declarations: &'a str,
    pub body: &'a str,
    pub blocks: u32,
    pub threads: u32,
    pub shared_bytes: u32,
    pub options: Options<'a>,
}

pub fn kernel(body: &str) -> Kernel<'_> {
    let options = Options::default();
    Kernel { declarations: "", body, blocks: 1, threads: 32, shared_bytes: 0, options }
}

impl<'a> Kernel<'a> {
    pub fn with(self, declarations: &'a str) -> Self {
        Self { declarations, ..self }
    }

    pub fn on(self, blocks: u32, threads: u32) -> Self {
        Self { blocks, threads, ..self }
    }

    pub fn load(self, memory: &Memory) -> Result<Program, Refusal> {
        let Self { declarations, body, .. } = self;
        let text = format!(
            "{HEADER} .entry k(.param .u64 data) {{ \
             .reg .pred %p<4>; .reg .b16 %h<4>; .reg .b32 %t, %i, %r<64>; .reg .b64 %data, %own, %d<64>; \
             mov.u32 %t, %tid.x; mov.u32 %r0, %ctaid.x; mov.u32 %r1, %ntid.x; mad.lo.u32 %i, %r0, %r1, %t; \
             ld.param.u64 %data, [data]; mad.wide.u32 %own, %i, 4, %data;\n{body}\n}}\n{declarations}"
        );
        Program::load(text.as_bytes(), memory, 1 << 20)
    }

    /// Changes the array, and gives what was printed.
    pub fn run_on<T: bytemuck::Pod>(self, data: &mut [T]) -> Result<String, Fault> {
        let (memory, bytes) = (Memory::default(), bytemuck::cast_slice_mut(data));
        let address = memory.allocate(bytes.len() as u64).unwrap();
        memory.describe(address, bytes.len() as u64, "`data`").unwrap();
        memory.write(address, bytes).unwrap();
        let program = self.load(&memory).unwrap();
        let printed = Mutex::new(Vec::new());
        let launch = Launch {
            grid: [self.blocks, 1, 1],
            block: [self.threads, 1, 1],
            shared_bytes: self.shared_bytes,
            arguments: &address.to_le_bytes(),
            cores: 2,
            output: &|text| printed.lock().extend_from_slice(text),
        };
        program.launch_with(&program.kernel("k").unwrap(), &launch, self.options, &memory)?;
        memory.read(address, bytes).unwrap();
        Ok(String::from_utf8(printed.into_inner()).unwrap())
    }

    fn zeros(self) -> Vec<u32> {
        vec![0; (self.blocks * self.threads) as usize]
    }

    /// Runs it on a zero for each thread, and gives the array.
    #[track_caller]
    pub fn run(self) -> Vec<u32> {
        let mut data = self.zeros();
        self.run_on(&mut data).unwrap();
        data
    }

    /// Each thread must leave a function of its index in `%r0`.
    #[track_caller]
    pub fn gives(self, expected: impl Fn(u32) -> u32) {
        let body = format!("{}\nst.u32 [%own], %r0;", self.body);
        let expected: Vec<_> = (0..self.blocks * self.threads).map(expected).collect();
        assert_eq!(Kernel { body: &body, ..self }.run(), expected, "{}", self.body);
    }

    #[track_caller]
    pub fn fault(self) -> Fault {
        self.run_on(&mut self.zeros()).unwrap_err()
    }
}

/// Compares the low bits of `%z` with a function of the operands `%a`, `%b`, `%c` and `%e`.
///
/// The registers are wider than most instructions need, so each must ignore the bits above its own.
#[track_caller]
pub fn check(code: &str, bits: u32, cases: &[[u64; 4]], expected: impl Fn([u64; 4]) -> u64) {
    let body = format!(
        ".reg .b64 %a, %b, %c, %e, %z; mad.wide.u32 %d0, %i, 32, %data; \
         ld.v2.b64 {{%a, %b}}, [%d0]; ld.v2.b64 {{%c, %e}}, [%d0+16];\n{code};\nst.b64 [%d0], %z;"
    );
    // A whole warp takes one way through the simulator, and the rest of the block another.
    for (threads, cases) in [(32, cases), (31, &cases[..cases.len().min(310)])] {
        let (blocks, mut data) = (cases.len().div_ceil(threads), cases.to_vec());
        data.resize(blocks * threads, [0; 4]);
        kernel(&body).on(blocks as u32, threads as u32).run_on(&mut data).unwrap();
        for (&case, [result, ..]) in cases.iter().zip(data) {
            let [result, expected] =
                [result, expected(case)].map(|it| it & u64::MAX >> (64 - bits));
            assert!(result == expected, "{code} of {case:x?} gave {result:#x}, not {expected:#x}");
        }
    }
}

/// SplitMix64, so that each run has the same cases.
pub struct Random(pub u64);

impl Random {
    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.next() as usize % bound
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

/// Each pair of the edges and then random values, with noise above their bits.
pub fn cases(bits: u32, edges: &[u64], mut value: impl FnMut(&mut Random) -> u64) -> Vec<[u64; 4]> {
    let (random, mut cases) = (&mut Random(bits.into()), Vec::new());
    for &a in edges {
        cases.extend(edges.iter().map(|&b| [a, b, random.pick(edges), random.pick(edges)]));
    }
    cases.extend((0..256).map(|_| [(); 4].map(|()| value(random))));
    for operand in cases.as_flattened_mut() {
        *operand = *operand & u64::MAX >> (64 - bits) | random.next().unbounded_shl(bits);
    }
    cases
}
