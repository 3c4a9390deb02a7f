//! The declarations of variables, registers and parameters.

use super::numbers::{Number, number, offset};
use super::tokens::Tokens;
use super::types::{Space, Type};
use crate::error::{Result, refuse};

const MAX_ALIGNMENT: u64 = 1 << 16;

#[derive(Clone)]
pub struct Variable<'a> {
    pub line: u32,
    pub name: &'a str,
    pub space: Space,
    /// Whether it is `.extern`.
    pub is_extern: bool,
    pub element: Type,
    pub alignment: u64,
    pub bytes: u64,
    /// For `%r<8>`, which declares the registers `%r0` to `%r7`.
    pub numbered: Option<u64>,
    pub initials: Vec<Initial<'a>>,
}

/// The initial value of one element.
#[derive(Clone, Copy)]
pub enum Initial<'a> {
    Number(Number),
    /// An address, shifted right. A byte array holds an address as eight of these.
    Address {
        name: &'a str,
        offset: u64,
        shift: u32,
    },
}

/// Parses a declaration after its state space, up to and including the semicolon.
pub fn declaration<'a>(
    tokens: &mut Tokens<'a>,
    space: &str,
    is_extern: bool,
) -> Result<Vec<Variable<'a>>> {
    let shared_part = Variable { is_extern, ..qualifiers(tokens, space)? };
    tokens.list(";", |tokens| declarator(tokens, shared_part.clone()))
}

pub fn parameter<'a>(tokens: &mut Tokens<'a>) -> Result<Variable<'a>> {
    if tokens.next != ".param" {
        return tokens.unexpected("`.param`");
    }
    let space = tokens.take();
    let variable = qualifiers(tokens, space)?;
    declarator(tokens, variable)
}

/// Parses the type and alignment. Returns a variable of one element, with no name yet.
fn qualifiers<'a>(tokens: &mut Tokens<'a>, space: &str) -> Result<Variable<'a>> {
    let line = tokens.line;
    let (mut element, mut alignment, mut is_pointer) = (None, None, false);
    while tokens.next.starts_with('.') {
        match &tokens.take()[1..] {
            // The qualifiers after `.ptr` describe the pointer's target.
            "ptr" => is_pointer = true,
            "align" if is_pointer => _ = tokens.integer()?,
            word if is_pointer && Space::named(word).is_some() => {}
            "align" => alignment = Some(tokens.integer()?),
            // A managed variable is treated as a global one. Sharing it is up to the host.
            "attribute" => ["(", ".managed", ")"].iter().try_for_each(|it| tokens.expect(it))?,
            word @ ("texref" | "surfref" | "samplerref") => {
                refuse!(line, "`.{word}` is for textures and surfaces, which are not supported")
            }
            word => match Type::named(word) {
                Some(kind) => element = Some(kind),
                None => refuse!(line, "a variable cannot be `.{word}` on the simulator"),
            },
        }
    }
    let (Some(element), Some(space)) = (element, Space::named(&space[1..])) else {
        return tokens.unexpected("a type");
    };
    let (bytes, alignment) = (element.bytes(), alignment.unwrap_or(element.bytes()));
    if !alignment.is_power_of_two() || alignment > MAX_ALIGNMENT {
        refuse!(line, "an alignment is a power of two up to {MAX_ALIGNMENT}, and not {alignment}");
    }
    let (name, initials) = ("", Vec::new());
    Ok(Variable {
        line,
        name,
        space,
        is_extern: false,
        element,
        alignment,
        bytes,
        numbered: None,
        initials,
    })
}

fn declarator<'a>(tokens: &mut Tokens<'a>, mut variable: Variable<'a>) -> Result<Variable<'a>> {
    variable.name = tokens.name()?;
    if tokens.accept("<") {
        variable.numbered = Some(tokens.integer()?);
        tokens.expect(">")?;
    }
    let mut has_size = true;
    while tokens.accept("[") {
        has_size &= tokens.next != "]";
        let count = if tokens.next == "]" { 0 } else { tokens.integer()? };
        variable.bytes = variable.bytes.saturating_mul(count);
        tokens.expect("]")?;
    }
    if tokens.accept("=") {
        variable.initials =
            if tokens.accept("{") { tokens.list("}", initial)? } else { vec![initial(tokens)?] };
    }
    let given_bytes = variable.initials.len() as u64 * variable.element.bytes();
    if has_size && given_bytes > variable.bytes {
        refuse!(variable.line, "`{}` has more values than elements", variable.name);
    }
    Ok(Variable { bytes: variable.bytes.max(given_bytes), ..variable })
}

fn initial<'a>(tokens: &mut Tokens<'a>) -> Result<Initial<'a>> {
    if tokens.has_name() {
        return address(tokens, 0);
    }
    match number(tokens)? {
        Number::Integer(mask) if mask != 0 && tokens.accept("(") => {
            let byte = address(tokens, mask.trailing_zeros())?;
            tokens.expect(")").map(|()| byte)
        }
        number => Ok(Initial::Number(number)),
    }
}

/// Parses an address in an initialiser. Only a global's address can appear there, and it equals its
/// generic address.
fn address<'a>(tokens: &mut Tokens<'a>, shift: u32) -> Result<Initial<'a>> {
    let mut name = tokens.name()?;
    if name == "generic" && tokens.accept("(") {
        name = tokens.name()?;
        tokens.expect(")")?;
    }
    Ok(Initial::Address { name, offset: offset(tokens)?, shift })
}
