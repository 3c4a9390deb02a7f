//! Finds the registers that can share a row.
//!
//! Compilers give each value its own register. With a row for each, a warp's registers would not
//! fit in the cache. A temporary is a register that is written before it is read, and has no branch
//! target between its uses. Its row is therefore free after its last use.

use foldhash::{HashMap, HashSet};

use crate::syntax::{Instruction, Operand, Statement};

/// The instructions whose first operand is a register that they read.
const WITHOUT_RESULT: [&str; 6] = ["bar", "barrier", "brx", "call", "nanosleep", "cp"];

/// Returns each temporary, with the index of the last statement that uses it.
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

/// Strips the number from a register's name: `%r12` becomes `%r`.
pub fn stem(name: &str) -> &str {
    name.trim_end_matches(|c: char| c.is_ascii_digit())
}

/// Lists the names that an instruction uses, each with whether it is certainly written. Results
/// come last.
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
