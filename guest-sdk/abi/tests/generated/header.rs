//! Writes `offhost_abi.h`.

use offhost_abi::schema::{CALLS, ConstantSet, ENUMERATIONS, FLAG_SETS, Field, Item, RECORDS};
use offhost_abi::{DEFAULT_QUEUE, INFINITE_COUNT, MODULE, UNKNOWN_PARAMETERS};

use crate::compact;

pub fn generate() -> String {
    let sets: String = ENUMERATIONS.iter().chain(FLAG_SETS).map(constants).collect();
    let records: String = RECORDS.iter().map(record).collect();
    let calls: String = CALLS.iter().map(call).collect();
    format!(
        "/* The interface {MODULE}. Generated from guest-sdk/abi by `make regenerate`; do not edit. */
#ifndef OFFHOST_ABI_H
#define OFFHOST_ABI_H

#include <stdint.h>

typedef uint64_t oh_handle_t;
typedef uint64_t oh_device_address_t;

#define OH_DEFAULT_QUEUE ((oh_handle_t){DEFAULT_QUEUE})
#define OH_INFINITE_COUNT {INFINITE_COUNT:#X}u
#define OH_UNKNOWN_PARAMETERS {UNKNOWN_PARAMETERS:#X}u

#define OH_IMPORT_(name) __attribute__((import_module(\"{MODULE}\"), import_name(#name)))
{sets}{records}{calls}
#endif
"
    )
}

fn snake_case(name: &str) -> String {
    let mut snake = String::new();
    for (previous, letter) in " ".chars().chain(name.chars()).zip(name.chars()) {
        if previous.is_lowercase() && letter.is_uppercase() {
            snake.push('_');
        }
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}

fn c_type(ty: &str) -> String {
    match ty {
        "u8" => "void".to_owned(),
        "u32" => "uint32_t".to_owned(),
        "u64" => "uint64_t".to_owned(),
        named => format!("oh_{}_t", snake_case(named)),
    }
}

fn comment(indent: &str, text: &str) -> String {
    let mut lines = vec![format!("{indent}/*")];
    for word in text.split_whitespace() {
        if lines.last().unwrap().len() + word.len() > 96 {
            lines.push(format!("{indent} *"));
        }
        *lines.last_mut().unwrap() += &format!(" {word}");
    }
    lines.join("\n") + " */\n"
}

fn constants(set: &ConstantSet) -> String {
    let prefix = snake_case(set.name.trim_end_matches("Kind").trim_end_matches("Flags"));
    let members = set.constants.iter().map(|member| {
        let name = format!("oh_{prefix}_{}", snake_case(member.name)).to_uppercase();
        format!("{}  {name} = {},\n", comment("  ", member.doc), member.value)
    });
    let (doc, ty) = (comment("", set.doc), c_type(set.name));
    format!("\n{doc}typedef uint32_t {ty};\nenum {{\n{}}};\n", members.collect::<String>())
}

fn record(record: &Item) -> String {
    let fields = record.fields.iter().map(|Field { name, ty, doc }| {
        let ty = compact(ty);
        let declaration = match ty.trim_matches(['[', ']']).split_once("; ") {
            Some(("u8", length)) => format!("char {name}[{length}]"),
            Some((element, length)) => format!("{} {name}[{length}]", c_type(element)),
            None => format!("{} {name}", c_type(&ty)),
        };
        format!("{}  {declaration};\n", comment("  ", doc))
    });
    let (doc, ty) = (comment("", record.doc), c_type(record.name));
    format!("\n{doc}typedef struct {{\n{}}} {ty};\n", fields.collect::<String>())
}

/// An import that takes 64-bit addresses, and a wrapper that takes pointers.
fn call(call: &Item) -> String {
    let (mut imported, mut declared, mut passed) = (Vec::new(), Vec::new(), Vec::new());
    for Field { name, ty, .. } in call.fields {
        let ty = compact(ty).replace("OutBytes", "Out<u8>");
        match ty.trim_end_matches('>').split_once('<') {
            Some((direction, target)) => {
                let qualifier = if direction == "In" { "const " } else { "" };
                imported.push("uint64_t".to_owned());
                declared.push(format!("{qualifier}{} *{name}", c_type(target)));
                passed.push(format!("(uintptr_t){name}"));
            }
            None => {
                imported.push(c_type(&ty));
                declared.push(format!("{} {name}", c_type(&ty)));
                passed.push(name.to_string());
            }
        }
    }
    let [imported, declared, passed] = [imported, declared, passed].map(|list| list.join(", "));
    let (name, doc) = (call.name, comment("", call.doc));
    format!(
        "
OH_IMPORT_({name}) oh_status_t oh_raw_{name}({imported});
{doc}static inline oh_status_t oh_{name}({declared}) {{
  return oh_raw_{name}({passed});
}}
"
    )
}
