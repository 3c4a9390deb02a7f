//! Shows the host's linker which symbols a file's relocatable device code defines and needs. The
//! linker then also takes from an archive the members that only device code refers to.

use std::sync::LazyLock;

use regex::Regex;

use super::text::pattern;

static FUNCTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^((?:define|declare) [^@]*)@([A-Za-z_][A-Za-z0-9_$]*)\("));
static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^@([A-Za-z_][A-Za-z0-9_$]*) = ([a-z_]+)"));

/// Symbols with these linkages are either private to the file, or defined in every file that uses
/// them.
const NOT_SHARED: [&str; 4] = ["internal", "private", "linkonce_odr", "available_externally"];

/// Returns IR to append to the host's.
///
/// Nothing refers to its list of needed symbols, so the linker drops the list and does not report
/// those that are missing. The device's link reports them with a better message, as it does any
/// symbol that this function misses.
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
