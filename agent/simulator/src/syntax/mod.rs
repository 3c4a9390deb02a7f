//! Parses PTX into a syntax tree. It knows the form of instructions, but not their meaning.

mod numbers;
mod tokens;
mod types;
mod variables;

use foldhash::HashMap;
pub use numbers::Number;
use numbers::{number, offset};
use tokens::Tokens;
pub use types::{Integer, Real, Space, Type};
pub use variables::{Initial, Variable};

use crate::error::{Result, refuse};

const MAX_TEXT_BYTES: usize = 64 << 20;
/// The deepest nesting of braces in a function.
const MAX_DEPTH: usize = 64;
const NEWEST_TARGET: u32 = 80;

#[derive(Default)]
pub struct Module<'a> {
    /// The number in `sm_80`.
    pub target: u32,
    pub variables: Vec<Variable<'a>>,
    pub functions: Vec<Function<'a>>,
    /// The `.alias` directives: each alias, with the name of its function.
    pub aliases: Vec<(&'a str, &'a str)>,
    pub files: HashMap<u32, File<'a>>,
}

#[derive(Default)]
pub struct File<'a> {
    /// This is usually empty.
    pub folder: &'a str,
    pub name: &'a str,
}

/// A place in the source.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Location {
    pub file: u32,
    pub line: u32,
    column: u32,
}

#[derive(Default)]
pub struct Function<'a> {
    pub line: u32,
    pub name: &'a str,
    pub is_kernel: bool,
    pub results: Vec<Variable<'a>>,
    pub parameters: Vec<Variable<'a>>,
    /// From `.maxntid` or `.reqntid`.
    pub most_threads: Option<u64>,
    /// `None` for a function that is only declared.
    pub body: Option<Vec<Statement<'a>>>,
}

pub enum Statement<'a> {
    Open,
    Close,
    Label(&'a str),
    /// The name of a table for `brx.idx`, and its labels.
    BranchTargets(&'a str, Vec<&'a str>),
    Variable(Variable<'a>),
    /// A `.loc` directive: the source location of the instructions that follow.
    Source {
        location: Location,
        inlined_at: Option<Location>,
    },
    Instruction(Instruction<'a>),
}

pub struct Instruction<'a> {
    pub line: u32,
    pub guard: Option<Operand<'a>>,
    /// The opcode with its modifiers, as in `ld.global.f32`.
    pub word: &'a str,
    pub operands: Vec<Operand<'a>>,
}

#[derive(Clone)]
pub enum Operand<'a> {
    /// A name plus an offset, which is usually zero.
    Name(&'a str, u64),
    Negated(&'a str),
    /// Two results, as in `p|q`.
    Both(&'a str, &'a str),
    Number(Number),
    /// An address in brackets: a name, an offset, or both.
    Address(Option<&'a str>, u64),
    /// A list in braces or parentheses.
    List(Vec<Operand<'a>>),
}

pub fn parse(text: &str) -> Result<Module<'_>> {
    if text.len() > MAX_TEXT_BYTES {
        refuse!(1, "the simulator takes at most {} MiB", MAX_TEXT_BYTES >> 20);
    }
    let (tokens, mut module) = (&mut Tokens::new(text), Module::default());
    tokens.expect(".version")?;
    tokens.take();
    module.target = target(tokens)?;
    let mut is_extern = false;
    while !tokens.next.is_empty() {
        let (line, word) = (tokens.line, tokens.take());
        match word {
            ".extern" => is_extern = true,
            ".visible" | ".weak" | ".common" => {}
            ".entry" | ".func" => module.functions.push(function(tokens, word == ".entry")?),
            ".global" | ".const" | ".shared" => {
                module.variables.extend(variables::declaration(tokens, word, is_extern)?);
            }
            ".alias" => {
                let [alias, name] = tokens.list(";", Tokens::name)?[..] else {
                    refuse!(line, "`.alias` takes two names");
                };
                module.aliases.push((alias, name));
            }
            ".file" => {
                let file = module.files.entry(tokens.integer()? as u32).or_default();
                while tokens.next.starts_with('"') {
                    *file = File { folder: file.name, name: tokens.take().trim_matches('"') };
                }
                tokens.skip_rest_of_line(line);
            }
            ".section" => tokens.skip_through("}")?,
            ".pragma" => tokens.skip_through(";")?,
            _ => refuse!(line, "`{}` is not supported here", word.escape_debug()),
        }
        is_extern &= word == ".extern";
    }
    Ok(module)
}

fn target(tokens: &mut Tokens<'_>) -> Result<u32> {
    let line = tokens.line;
    tokens.expect(".target")?;
    let name = tokens.name()?;
    let level = name.strip_prefix("sm_").and_then(|level| level.parse().ok());
    let Some(level @ ..=NEWEST_TARGET) = level else {
        refuse!(line, "the simulator is an sm_{NEWEST_TARGET}, and cannot run code for {name}");
    };
    while tokens.accept(",") {
        tokens.name()?;
    }
    tokens.expect(".address_size")?;
    tokens.expect("64").map(|()| level)
}

fn function<'a>(tokens: &mut Tokens<'a>, is_kernel: bool) -> Result<Function<'a>> {
    let variables = |tokens: &mut Tokens<'a>| match tokens.accept("(") {
        true => tokens.list(")", variables::parameter),
        false => Ok(Vec::new()),
    };
    let mut function = Function { line: tokens.line, is_kernel, ..Function::default() };
    function.results = variables(tokens)?;
    function.name = tokens.name()?;
    function.parameters = variables(tokens)?;
    loop {
        let (line, word) = (tokens.line, tokens.take());
        match word {
            ";" => return Ok(function),
            "{" => return Ok(Function { body: Some(body(tokens)?), ..function }),
            ".maxntid" | ".reqntid" => {
                let mut threads = tokens.integer()?;
                while tokens.accept(",") {
                    threads = threads.saturating_mul(tokens.integer()?);
                }
                function.most_threads = Some(threads);
            }
            ".minnctapersm" | ".maxnctapersm" | ".maxnreg" => _ = tokens.integer()?,
            ".noreturn" => {}
            ".pragma" => tokens.skip_through(";")?,
            ".explicitcluster" | ".reqnctapercluster" | ".maxclusterrank" => {
                refuse!(line, "`{word}` is for clusters, which are not supported")
            }
            _ => refuse!(line, "`{}` is not supported for a function", word.escape_debug()),
        }
    }
}

fn body<'a>(tokens: &mut Tokens<'a>) -> Result<Vec<Statement<'a>>> {
    let (mut statements, mut depth) = (Vec::new(), 0);
    loop {
        let line = tokens.line;
        if tokens.next == "@" || tokens.has_name() {
            statements.extend(label_or_instruction(tokens)?);
            continue;
        }
        match tokens.take() {
            "}" if depth == 0 => return Ok(statements),
            "{" if depth == MAX_DEPTH => refuse!(line, "braces may be nested {MAX_DEPTH} deep"),
            "{" => {
                depth += 1;
                statements.push(Statement::Open);
            }
            "}" => {
                depth -= 1;
                statements.push(Statement::Close);
            }
            word @ (".reg" | ".local" | ".param" | ".shared" | ".global" | ".const") => {
                let declared = variables::declaration(tokens, word, false)?;
                statements.extend(declared.into_iter().map(Statement::Variable));
            }
            ".loc" => statements.push(source(tokens)?),
            ".pragma" => tokens.skip_through(";")?,
            ";" => {}
            "" => refuse!(line, "the text ends inside a function"),
            word => refuse!(line, "`{}` is not supported in a function", word.escape_debug()),
        }
    }
}

/// Parses the rest of a `.loc` directive.
fn source<'a>(tokens: &mut Tokens<'a>) -> Result<Statement<'a>> {
    let place = |tokens: &mut Tokens<'a>| {
        let mut number = || tokens.integer().map(|number| number as u32);
        Ok(Location { file: number()?, line: number()?, column: number()? })
    };
    let (location, mut inlined_at) = (place(tokens)?, None);
    while tokens.accept(",") {
        if tokens.accept("inlined_at") {
            inlined_at = Some(place(tokens)?);
        } else {
            tokens.expect("function_name")?;
            tokens.take();
            offset(tokens)?;
        }
    }
    Ok(Statement::Source { location, inlined_at })
}

fn label_or_instruction<'a>(tokens: &mut Tokens<'a>) -> Result<Option<Statement<'a>>> {
    let line = tokens.line;
    let guard = tokens.accept("@").then(|| plain_operand(tokens)).transpose()?;
    let word = tokens.name()?;
    if guard.is_some() || !tokens.accept(":") {
        // These have their own syntax for operands, so they must be refused before those are
        // parsed.
        if let Some("tex" | "tld4" | "txq" | "suld" | "sust" | "sured" | "suq") =
            word.split('.').next()
        {
            refuse!(line, "`{word}` is for textures and surfaces, which are not supported");
        }
        let operands = tokens.list(";", operand)?;
        return Ok(Some(Statement::Instruction(Instruction { line, guard, word, operands })));
    }
    if tokens.accept(".branchtargets") {
        return Ok(Some(Statement::BranchTargets(word, tokens.list(";", Tokens::name)?)));
    }
    // Prototypes are skipped. An indirect call is checked at run time, against its actual callee.
    if tokens.accept(".callprototype") || tokens.accept(".calltargets") {
        return tokens.skip_through(";").map(|()| None);
    }
    Ok(Some(Statement::Label(word)))
}

fn operand<'a>(tokens: &mut Tokens<'a>) -> Result<Operand<'a>> {
    if tokens.accept("{") {
        tokens.list("}", plain_operand).map(Operand::List)
    } else if tokens.accept("(") {
        tokens.list(")", plain_operand).map(Operand::List)
    } else if tokens.accept("[") {
        let address = match tokens.has_name() {
            true => Operand::Address(Some(tokens.take()), offset(tokens)?),
            false => Operand::Address(None, tokens.integer()?),
        };

        tokens.expect("]").map(|()| address)
    } else {
        plain_operand(tokens)
    }
}

fn plain_operand<'a>(tokens: &mut Tokens<'a>) -> Result<Operand<'a>> {
    if tokens.accept("!") {
        return tokens.name().map(Operand::Negated);
    }
    if tokens.accept("WARP_SZ") {
        return Ok(Operand::Number(Number::Integer(32)));
    }
    if !tokens.has_name() {
        return number(tokens).map(Operand::Number);
    }
    let name = tokens.take();
    match tokens.accept("|") {
        true => Ok(Operand::Both(name, tokens.name()?)),
        false => Ok(Operand::Name(name, offset(tokens)?)),
    }
}
