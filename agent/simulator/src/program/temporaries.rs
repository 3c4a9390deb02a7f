//! Finds the registers that can share a row.
//!
//! Compilers give each value a register of its own. With a row for each, a warp's registers would
//! not fit in the cache. A temporary is a register that is written first and then used only in the
//! instructions that follow, with no branch target among them. So its row is free after its last use.

use foldhash::{HashMap, HashSet};

use crate::syntax::{Instruction, Operand, Statement};

/// The instructions whose first operand is a register that they read.
const WITHOUT_RESULT: [&str; 6] = ["bar", "barrier", "brx", "call", "nanosleep", "cp"];

/// Gives each temporary with the index of the last statement that uses it.
pub fn find<'a>(body: &[Statement<'a>], targets: &HashSet<&str>) -> HashMap<&'a str, usize> {
    let (mut temporaries, mut seen) = (HashMap::default(), HashSet::default());
    let (mut last_target, mut depth, mut shadowed) = (0, 0, HashSet::default());
    for (index, statement) in body.iter().enumerate() {
        match statement {
            Statement::Open => depth += 1,
            Statement::Close => depth -= 1,
            Statement::Variable(variable) if depth > 0 => _ = shadowed.insert(stem(variable.name)),
            Statement::Label(name) if targets.contains(name) => last_target = index,
            Statement::Instruction(instruction) => {
                for (name, is_result) in uses(instruction) {
                    let is_temporary = match temporaries.get(name) {
                        Some(&last_use) => last_use >= last_target,
                        None => seen.insert(name) && is_result,
                    };
                    match is_temporary {
                        true => temporaries.insert(name, index),
                        false => temporaries.remove(name),
                    };
                }
            }
            _ => {}
        }
    }
    temporaries.retain(|name, _| !shadowed.contains(stem(name)));
    temporaries
}

/// A name without its number.
pub fn stem(name: &str) -> &str {
    name.trim_end_matches(|c: char| c.is_ascii_digit())
}

/// Each name, and whether the instruction is sure to write it. Results come last.
pub fn uses<'a>(instruction: &Instruction<'a>) -> Vec<(&'a str, bool)> {
    let Instruction { guard, word, operands, .. } = instruction;
    let opcode = word.split('.').next().unwrap_or(word);
    let mut names = Vec::new();
    for operand in guard.iter().chain(operands.iter().skip(1)) {
        collect(operand, false, &mut names);
    }
    if let Some(first) = operands.first() {
        collect(first, guard.is_none() && !WITHOUT_RESULT.contains(&opcode), &mut names);
    }
    names
}

fn collect<'a>(operand: &Operand<'a>, is_result: bool, names: &mut Vec<(&'a str, bool)>) {
    match *operand {
        Operand::Name(name, _) => names.push((name, is_result)),
        Operand::Both(first, second) => names.extend([(first, is_result), (second, is_result)]),
        Operand::Negated(name) | Operand::Address(Some(name), _) => names.push((name, false)),
        Operand::List(ref members) => members.iter().for_each(|it| collect(it, is_result, names)),
        Operand::Number(_) | Operand::Address(None, _) => {}
    }
}
