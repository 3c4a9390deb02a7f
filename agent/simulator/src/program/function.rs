//! Decodes the statements of one function.

use foldhash::HashSet;

use super::{Code, Globals, Scope, temporaries};
use crate::error::Result;
use crate::instructions::{self, Instruction};
use crate::syntax::{self, Operand, Statement};

pub struct Function {
    pub name: String,
    pub is_kernel: bool,
    pub first_instruction: u32,
    pub register_count: u32,
    pub frame_bytes: u32,
    pub frame_alignment: u32,
    pub has_local_variables: bool,
    /// The parameters' slots. They are in the function's frame or, for a kernel, in the launch's
    /// arguments.
    pub parameters: Vec<Slot>,
    pub results: Vec<Slot>,
    pub most_threads: u32,
    pub shared_arrays: HashSet<usize>,
    /// The functions that this one calls, or takes the address of.
    pub named_functions: HashSet<usize>,
}

#[derive(Clone, Copy)]
pub struct Slot {
    pub offset: u32,
    pub bytes: u32,
}

pub fn decode<'a>(
    declared: &'a syntax::Function<'a>,
    body: &'a [Statement<'a>],
    globals: &'a mut Globals<'_>,
    code: &'a mut Code,
) -> Result<Function> {
    let Code { instructions, places, constants } = code;
    let mut scope = Scope::new(declared, instructions.len() as u32, globals, constants)?;
    let targets = branch_targets(body);
    let (mut joins, mut braces) = (scope.declare_labels(body, &targets), 0);
    scope.temporaries = temporaries::find(body, &targets);
    for (index, statement) in body.iter().enumerate() {
        match statement {
            Statement::Open => {
                braces += 1;
                scope.open_braces(braces);
            }
            Statement::Close => scope.close_braces(),
            Statement::Variable(variable) => scope.declare(variable)?,
            &Statement::Source { location, inlined_at } => places.move_to(location, inlined_at),
            Statement::BranchTargets(name, labels) => {
                scope.declare_table(name, labels, declared.line)?
            }
            Statement::Instruction(instruction) => {
                let decoded = instructions::decode(instruction, &mut scope)?;
                joins.extend(decoded.may_part_lanes().then_some(instructions.len() as u32 + 1));
                instructions.push(decoded);
                places.add_instruction(instruction.line);
                scope.free_temporaries(instruction, index);
            }
            Statement::Label(_) => {}
        }
    }
    instructions.push(Instruction::RETURN);
    places.add_instruction(declared.line);
    places.end_function();
    joins.into_iter().for_each(|label| instructions[label as usize].is_join = true);
    Ok(scope.function)
}

/// Collects the labels that branches lead to. Most other labels are for a debugger.
fn branch_targets<'a>(body: &[Statement<'a>]) -> HashSet<&'a str> {
    let mut targets = HashSet::default();
    for statement in body {
        match statement {
            Statement::BranchTargets(_, labels) => targets.extend(labels),
            Statement::Instruction(instruction)
                if instruction.word.starts_with("bra")
                    && let [Operand::Name(label, _)] = instruction.operands[..] =>
            {
                targets.insert(label);
            }
            _ => {}
        }
    }
    targets
}
