//! Shows the host's linker what a file's relocatable device code defines and needs, so that it takes
//! from an archive the members which only device code refers to.

use std::sync::LazyLock;

use regex::Regex;

use super::pattern;

static FUNCTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^((?:define|declare) [^@]*)@([A-Za-z_][A-Za-z0-9_$]*)\("));
static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^@([A-Za-z_][A-Za-z0-9_$]*) = ([a-z_]+)"));

/// Other files have their own copy of these, or cannot name them.
const NOT_SHARED: [&str; 4] = ["internal", "private", "linkonce_odr", "available_externally"];

/// Gives IR for the host. Nothing refers to its list of needs, so the linker drops that, and says
/// nothing of what it cannot find. The device's link names that better.
pub fn device_symbols_for_host(device_code: &str) -> String {
    let functions = FUNCTION.captures_iter(device_code).map(|it| it.extract().1);
    let variables = VARIABLE.captures_iter(device_code).map(|it| it.extract().1);
    let (mut code, mut needs) = (String::new(), Vec::new());
    for [start, name] in functions.chain(variables.map(|[name, linkage]| [linkage, name])) {
        let symbol = format!("@\"offhost.device.{name}\"");
        if start == "external" || start.starts_with("declare") {
            code += &format!("{symbol} = external constant i8\n");
            needs.push(format!("ptr {symbol}"));
        } else if !start.split(' ').any(|word| NOT_SHARED.contains(&word)) {
            code += &format!("{symbol} = weak constant i8 0\n");
        }
    }
    let (count, needs) = (needs.len(), needs.join(", "));
    code + &format!("@offhost.device_needs = weak constant [{count} x ptr] [{needs}]\n")
}
