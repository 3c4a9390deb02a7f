//! Resolves the names in one function, and assigns its registers' rows and its frame's slots.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::globals::Globals;
use super::symbol::{Function, Symbol};
use super::temporaries;
use crate::error::{Result, refuse};
use crate::machine::{AlignedRow, LANES, Register, Slot, Source};
use crate::syntax::{Space, Statement, Variable};
use crate::{MAX_BLOCK_THREADS, MAX_REGISTERS, MAX_STACK_BYTES, syntax};

/// This register receives the results that are named `_`.
const SINK: Register = Register(1);
const MAX_KERNEL_PARAMETER_BYTES: u32 = 32764;

const MAX_CONSTANTS: usize = 1 << 18;

/// A module's constants. Each has a whole row, so that instructions read it as they do a register.
#[derive(Default)]
pub struct Constants {
    pub rows: Vec<AlignedRow>,
    numbers: HashMap<u64, u32>,
}

/// A name, with the number of the `{ }` block that declares it. Blocks are numbered as they open.
type Key<'a> = (usize, &'a str);

/// A `{ }` block that is open.
#[derive(Default)]
struct Braces {
    number: usize,
    /// The end of the frame when it was opened.
    frame_end: u32,
    /// The registers that the block declares. Their rows become free when it closes.
    registers: Vec<Register>,
}

/// The names that an instruction can use.
pub struct Scope<'a, 'module> {
    constants: &'a mut Constants,
    globals: &'a mut Globals<'module>,
    pub function: Function,
    open: Vec<Braces>,
    frame_end: u32,
    symbols: HashMap<Key<'a>, Symbol>,
    /// The declarations of the form `%r<8>`, with their count and width. Each such register gets
    /// its row on first use.
    numbered: HashMap<Key<'a>, (u64, u32)>,
    /// Each table is resolved once, however many instructions use it.
    branch_tables: HashMap<&'a str, Arc<[u32]>>,
    /// The last statement that uses each temporary.
    pub temporaries: HashMap<&'a str, usize>,
    /// Rows that are free, because their temporaries have had their last use.
    free_registers: Vec<Register>,
}

impl<'a, 'module> Scope<'a, 'module> {
    pub fn new(
        declared: &'a syntax::Function<'a>,
        first_instruction: u32,
        globals: &'a mut Globals<'module>,
        constants: &'a mut Constants,
    ) -> Result<Self> {
        let function = Function {
            name: declared.name.into(),
            is_kernel: declared.is_kernel,
            first_instruction,
            register_count: SINK.0 + 1,
            frame_bytes: 0,
            frame_alignment: 1,
            has_local_variables: false,
            parameters: Vec::new(),
            results: Vec::new(),
            most_threads: declared.most_threads.unwrap_or(u64::MAX).min(MAX_BLOCK_THREADS.into())
                as u32,
            shared_arrays: HashSet::default(),
            named_functions: HashSet::default(),
        };
        let (symbols, numbered, branch_tables, temporaries) = Default::default();
        let open = vec![Braces::default()];
        let mut scope = Self {
            constants,
            globals,
            function,
            open,
            frame_end: 0,
            symbols,
            numbered,
            branch_tables,
            temporaries,
            free_registers: Vec::new(),
        };
        scope.symbols.insert((0, "_"), Symbol::Register(SINK, 64));

        let mut arguments_end = 0;
        for parameter in &declared.parameters {
            let slot = match declared.is_kernel {
                true => append(&mut arguments_end, parameter, MAX_KERNEL_PARAMETER_BYTES)?,
                false => scope.add_to_frame(parameter)?,
            };
            let symbol = if declared.is_kernel { Symbol::KernelParameter } else { Symbol::InFrame };
            scope.symbols.insert((0, parameter.name), symbol(slot));
            scope.function.parameters.push(slot);
        }
        for result in &declared.results {
            let slot = scope.add_to_frame(result)?;
            scope.symbols.insert((0, result.name), Symbol::InFrame(slot));
            scope.function.results.push(slot);
        }
        Ok(scope)
    }

    /// Declares all labels first, because a branch may precede its label. Returns the indices of
    /// the instructions that are branch targets.
    pub fn declare_labels(
        &mut self,
        body: &'a [Statement<'a>],
        targets: &HashSet<&str>,
    ) -> Vec<u32> {
        let (mut next, mut labels) = (self.function.first_instruction, Vec::new());
        let (mut open, mut braces) = (Vec::new(), 0);
        for statement in body {
            match statement {
                Statement::Open => {
                    braces += 1;
                    open.push(braces);
                }
                Statement::Close => _ = open.pop(),
                Statement::Label(name) if targets.contains(name) => {
                    self.symbols
                        .insert((open.last().copied().unwrap_or(0), name), Symbol::Label(next));
                    labels.push(next);
                }
                Statement::Instruction(_) => next += 1,
                _ => {}
            }
        }
        labels
    }

    pub fn open_braces(&mut self, number: usize) {
        self.open.push(Braces { number, frame_end: self.frame_end, registers: Vec::new() });
    }

    pub fn close_braces(&mut self) {
        let closed = self.open.pop().expect("the parser pairs braces");
        self.frame_end = closed.frame_end;
        self.free_registers.extend(closed.registers);
    }

    pub fn declare(&mut self, variable: &'a Variable<'a>) -> Result<()> {
        let depth = self.open.len() - 1;
        let key = (self.open[depth].number, variable.name);
        let bits = variable.element.bits();
        self.function.has_local_variables |= variable.space == Space::Local;
        let symbol = match (variable.space, variable.numbered) {
            (Space::Register, Some(count)) => {
                self.numbered.insert(key, (count, bits));
                return Ok(());
            }
            (Space::Register, None) => {
                let register = self.add_register(variable.line, depth > 0)?;
                self.open[depth].registers.push(register);
                Symbol::Register(register, bits)
            }
            (Space::Local | Space::Parameter, _) => Symbol::InFrame(self.add_to_frame(variable)?),
            _ => self.globals.declare(variable)?,
        };
        self.symbols.insert(key, symbol);
        Ok(())
    }

    pub fn declare_table(&mut self, name: &'a str, labels: &[&'a str], line: u32) -> Result<()> {
        let table = labels.iter().map(|label| match self.resolve(label, line)? {
            Symbol::Label(instruction) => Ok(instruction),
            _ => refuse!(line, "`{label}` in the table `{name}` is not a label"),
        });
        let table = table.collect::<Result<_>>()?;
        self.branch_tables.insert(name, table);
        Ok(())
    }

    pub fn free_temporaries(&mut self, instruction: &syntax::Instruction<'a>, statement: usize) {
        for (name, _) in temporaries::uses(instruction) {
            if self.temporaries.get(name) == Some(&statement)
                && name != "_"
                && let Some(&Symbol::Register(register, _)) = self.symbols.get(&(0, name))
            {
                self.temporaries.remove(name);
                self.free_registers.push(register);
            }
        }
    }

    fn add_register(&mut self, line: u32, is_temporary: bool) -> Result<Register> {
        if let Some(register) = self.free_registers.pop_if(|_| is_temporary) {
            return Ok(register);
        }
        if self.function.register_count == MAX_REGISTERS {
            refuse!(line, "a function may use {MAX_REGISTERS} registers");
        }
        self.function.register_count += 1;
        Ok(Register(self.function.register_count - 1))
    }

    fn add_to_frame(&mut self, variable: &Variable<'_>) -> Result<Slot> {
        let slot = append(&mut self.frame_end, variable, MAX_STACK_BYTES)?;
        self.function.frame_bytes = self.function.frame_bytes.max(self.frame_end);
        self.function.frame_alignment =
            self.function.frame_alignment.max(variable.alignment as u32);
        Ok(slot)
    }

    pub fn constant(&mut self, value: u64, line: u32) -> Result<Source> {
        let Constants { rows, numbers } = self.constants;
        if rows.len() == MAX_CONSTANTS {
            refuse!(line, "a module may have {MAX_CONSTANTS} different constants");
        }
        Ok(Source::Constant(*numbers.entry(value).or_insert_with(|| {
            rows.push(AlignedRow([value; LANES]));
            rows.len() as u32 - 1
        })))
    }

    pub fn branch_table(&self, name: &str) -> Option<Arc<[u32]>> {
        self.branch_tables.get(name).cloned()
    }

    pub fn resolve(&mut self, name: &'a str, line: u32) -> Result<Symbol> {
        let prefix = temporaries::stem(name);
        let number = name[prefix.len()..].parse::<u64>().ok();
        for depth in (0..self.open.len()).rev() {
            let braces = self.open[depth].number;
            if let Some(&symbol) = self.symbols.get(&(braces, name)) {
                return Ok(self.noted(symbol));
            }
            if let Some(&(count, bits)) = self.numbered.get(&(braces, prefix))
                && number.is_some_and(|number| number < count)
            {
                let register = self.add_register(line, self.temporaries.contains_key(name))?;
                let symbol = Symbol::Register(register, bits);
                self.symbols.insert((braces, name), symbol);
                return Ok(symbol);
            }
        }
        match self.globals.symbol(name) {
            Some(symbol) => Ok(self.noted(symbol)),
            None if name.starts_with("cuda") || name.starts_with("__cudaCDP") => {
                refuse!(line, "`{name}` is for dynamic parallelism, which is not supported")
            }
            None if name.starts_with('%') && name.contains("cluster") => {
                refuse!(line, "`{name}` is for clusters, which are not supported")
            }
            None => refuse!(line, "`{name}` is not defined, or not supported"),
        }
    }

    fn noted(&mut self, symbol: Symbol) -> Symbol {
        match symbol {
            Symbol::Shared(array) => _ = self.function.shared_arrays.insert(array),
            Symbol::Function(index) => _ = self.function.named_functions.insert(index),
            _ => {}
        }
        symbol
    }
}

fn append(end: &mut u32, variable: &Variable<'_>, most_bytes: u32) -> Result<Slot> {
    let offset = end.next_multiple_of(variable.alignment as u32);
    if variable.bytes.saturating_add(offset.into()) > most_bytes.into() {
        refuse!(
            variable.line,
            "`{}` does not fit: its state space is limited to {most_bytes} bytes",
            variable.name
        );
    }
    *end = offset + variable.bytes as u32;
    Ok(Slot { offset, bytes: variable.bytes as u32 })
}
