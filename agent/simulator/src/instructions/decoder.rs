//! Consumes an instruction's modifiers and operands. An instruction with any left over is refused.

use super::operation::{Operation, all_lanes, each_lane};
use crate::error::{Result, refuse};
use crate::machine::{Address, Condition, FRAME_POINTER, Register, Source};
use crate::memory::{shared_address, windows};
use crate::symbols::{Scope, Symbol};
use crate::syntax::{Instruction, Integer, Operand, Space, Type};

pub struct Decoder<'d, 'a, 'module> {
    pub opcode: &'a str,
    pub line: u32,
    pub scope: &'d mut Scope<'a, 'module>,
    word: &'a str,
    modifiers: Vec<&'a str>,
    operands: &'a [Operand<'a>],
}

impl<'d, 'a, 'module> Decoder<'d, 'a, 'module> {
    pub fn new(written: &'a Instruction<'a>, scope: &'d mut Scope<'a, 'module>) -> Self {
        let &Instruction { line, word, ref operands, .. } = written;
        // The split is bounded. Any excess stays together as one modifier, which is then refused.
        let mut parts = word.splitn(16, '.');
        Self {
            opcode: parts.next().unwrap_or(word),
            modifiers: parts.collect(),
            line,
            scope,
            word,
            operands,
        }
    }

    pub fn unsupported<T>(&self) -> Result<T> {
        refuse!(self.line, "the instruction `{}` is not supported", self.word)
    }

    pub fn wrong_operands<T>(&self) -> Result<T> {
        refuse!(self.line, "`{}` cannot take these operands", self.word)
    }

    pub fn finish(&self) -> Result<()> {
        match self.modifiers.first() {
            Some(modifier) => {
                refuse!(self.line, "`.{modifier}` is not supported in `{}`", self.word)
            }
            None if self.operands.is_empty() => Ok(()),
            None => self.wrong_operands(),
        }
    }

    /// Consumes the first modifier that `meaning` recognises.
    pub fn modifier<T>(&mut self, meaning: impl Fn(&str) -> Option<T>) -> Option<T> {
        let (index, meant) =
            self.modifiers.iter().enumerate().find_map(|(i, name)| Some((i, meaning(name)?)))?;
        self.modifiers.remove(index);
        Some(meant)
    }

    /// Consumes one modifier that is among `names`, a list separated by spaces.
    pub fn one_of(&mut self, names: &'static str) -> Option<&'static str> {
        self.modifier(|given| names.split(' ').find(|&name| name == given))
    }

    pub fn required(&mut self, names: &'static str) -> Result<&'static str> {
        self.one_of(names).map_or_else(|| self.unsupported(), Ok)
    }

    pub fn flag(&mut self, name: &'static str) -> bool {
        self.one_of(name).is_some()
    }

    pub fn has(&self, name: &str) -> bool {
        self.modifiers.contains(&name)
    }

    pub fn has_prefix(&self, prefix: &str) -> bool {
        self.modifiers.iter().any(|name| name.starts_with(prefix))
    }

    pub fn is_for_reals(&self) -> bool {
        self.modifiers
            .iter()
            .any(|name| matches!(Type::named(name), Some(Type::Real(_) | Type::Pair(_))))
    }

    pub fn kind(&mut self) -> Result<Type> {
        self.modifier(Type::named).map_or_else(|| self.unsupported(), Ok)
    }

    pub fn integer_kind(&mut self) -> Result<Integer> {
        match self.kind()? {
            Type::Integer(integer) => Ok(integer),
            _ => self.unsupported(),
        }
    }

    pub fn space(&mut self) -> Space {
        self.modifier(|name| Space::named(name).filter(|&space| space != Space::Register))
            .unwrap_or(Space::Generic)
    }

    pub fn peek(&self, ahead: usize) -> Option<&'a Operand<'a>> {
        self.operands.get(ahead)
    }

    pub fn operand(&mut self) -> Result<&'a Operand<'a>> {
        self.operands.split_off_first().map_or_else(|| self.wrong_operands(), Ok)
    }

    /// Consumes a vector operand of `count` members. A single member needs no braces.
    pub fn vector(&mut self, count: usize) -> Result<&'a [Operand<'a>]> {
        let members = match self.operand()? {
            Operand::List(members) => members,
            single => std::slice::from_ref(single),
        };
        if members.len() == count { Ok(members) } else { self.wrong_operands() }
    }

    pub fn symbol(&mut self, name: &'a str) -> Result<Symbol> {
        self.scope.resolve(name, self.line)
    }

    fn register(&mut self, name: &'a str) -> Result<Register> {
        match self.symbol(name)? {
            Symbol::Register(register, _) => Ok(register),
            _ => self.wrong_operands(),
        }
    }

    pub fn result(&mut self) -> Result<Register> {
        Ok(self.results(1)?[0])
    }

    pub fn results(&mut self, count: usize) -> Result<Vec<Register>> {
        let members = self.vector(count)?.iter().map(|member| match *member {
            Operand::Name(name, 0) => self.register(name),
            _ => self.wrong_operands(),
        });
        members.collect()
    }

    /// Consumes a result and its optional predicate, as in `d|p`.
    pub fn result_and_predicate(&mut self) -> Result<(Register, Option<Register>)> {
        let Some(&Operand::Both(first, second)) = self.peek(0) else {
            return Ok((self.result()?, None));
        };
        self.operand()?;
        Ok((self.register(first)?, Some(self.register(second)?)))
    }

    pub fn constant(&mut self, value: u64) -> Result<Source> {
        self.scope.constant(value, self.line)
    }

    fn source_of(&mut self, operand: &'a Operand<'a>, kind: Type) -> Result<Source> {
        match *operand {
            Operand::Number(number) => self.constant(number.bits_as(kind)),
            Operand::Name(name, offset) => match self.address_of(name, offset)? {
                Address { base, offset: 0, .. } => Ok(base),
                _ => self.wrong_operands(),
            },
            _ => self.wrong_operands(),
        }
    }

    pub fn source(&mut self, kind: Type) -> Result<Source> {
        Ok(self.source_vector(kind, 1)?[0])
    }

    pub fn source_vector(&mut self, kind: Type, count: usize) -> Result<Vec<Source>> {
        self.vector(count)?.iter().map(|member| self.source_of(member, kind)).collect()
    }

    /// Consumes a result followed by `N` sources, which is the form of most instructions.
    pub fn result_and_sources<const N: usize>(
        &mut self,
        kind: Type,
    ) -> Result<(Register, [Source; N])> {
        let (result, mut sources) = (self.result()?, [Source::Constant(0); N]);
        sources.iter_mut().try_for_each(|source| self.source(kind).map(|given| *source = given))?;
        Ok((result, sources))
    }

    /// Consumes a result and `N` sources, and computes the result one lane at a time.
    pub fn scalar<const N: usize>(
        &mut self,
        kind: Type,
        function: impl Fn([u64; N]) -> u64 + Send + Sync + 'static,
    ) -> Result<Operation> {
        let (result, sources) = self.result_and_sources(kind)?;
        each_lane(result, sources, function)
    }

    /// Like [`Self::scalar`], for a function that is simple enough to be vectorised.
    pub fn simd<const N: usize>(
        &mut self,
        kind: Type,
        function: impl Fn([u64; N]) -> u64 + Send + Sync + 'static,
    ) -> Result<Operation> {
        let (result, sources) = self.result_and_sources(kind)?;
        all_lanes(result, sources, function)
    }

    pub fn next_is_predicate(&mut self) -> Result<bool> {
        let Some(&Operand::Name(name, _)) = self.peek(0) else { return Ok(false) };
        Ok(matches!(self.symbol(name)?, Symbol::Register(_, 1)))
    }

    pub fn condition_of(&mut self, operand: &'a Operand<'a>) -> Result<Condition> {
        Ok(match *operand {
            Operand::Negated(name) => {
                Condition { predicate: Source::Register(self.register(name)?), is_negated: true }
            }
            _ => Condition {
                predicate: self.source_of(operand, Type::Predicate)?,
                is_negated: false,
            },
        })
    }

    pub fn condition(&mut self) -> Result<Condition> {
        self.operand().and_then(|operand| self.condition_of(operand))
    }

    /// Resolves a name to a register's value, or to a variable's address in its own state space.
    pub fn address_of(&mut self, name: &'a str, offset: u64) -> Result<Address> {
        let in_register = |register, bits: u32, offset| {
            Ok(Address { base: Source::Register(register), mask: u64::MAX >> (64 - bits), offset })
        };
        let start = match self.symbol(name)? {
            Symbol::Register(register, bits) => return in_register(register, bits, offset),
            Symbol::InFrame(slot) => {
                return in_register(FRAME_POINTER, 64, offset.wrapping_add(slot.offset.into()));
            }
            Symbol::Global(address) => address,
            Symbol::Shared(array) => shared_address(array),
            Symbol::KernelParameter(slot) => windows::PARAMETERS + u64::from(slot.offset),
            Symbol::Function(index) => windows::FUNCTIONS + index as u64,
            Symbol::Label(_) | Symbol::Routine(_) => return self.wrong_operands(),
        };
        Ok(Address { base: self.constant(start.wrapping_add(offset))?, mask: u64::MAX, offset: 0 })
    }

    /// Consumes an address in brackets. A variable implies its own state space, even if the
    /// instruction names none.
    pub fn address(&mut self, space: Space) -> Result<(Space, Address)> {
        match *self.operand()? {
            Operand::Address(Some(name), offset) => {
                let space = match (space, self.symbol(name)?) {
                    (Space::Generic, Symbol::Shared(_)) => Space::Shared,
                    (Space::Generic, Symbol::InFrame(_)) => Space::Local,
                    _ => space,
                };
                Ok((space, self.address_of(name, offset)?))
            }
            Operand::Address(None, offset) => {
                Ok((space, Address { base: self.constant(offset)?, mask: u64::MAX, offset: 0 }))
            }
            _ => self.wrong_operands(),
        }
    }
}
