//! The files beside the library.

use std::collections::HashMap;
use std::ffi::CStr;
use std::path::Path;

use crate::Code;

pub struct Settings {
    pub devices: u64,
    pub memory: u64,
    pub failing_calls: HashMap<String, Code>,
    pub faulting_kernels: HashMap<String, Code>,
    pub own: HashMap<String, String>,
    pub images: Vec<u8>,
}

impl Settings {
    /// `own` holds the library's own keys, with their defaults.
    pub fn read(library: &str, own: &[(&str, &str)]) -> Self {
        let mut settings = Self {
            devices: 1,
            memory: 8 << 30,
            failing_calls: HashMap::new(),
            faulting_kernels: HashMap::new(),
            own: own.iter().map(|&(key, value)| (key.into(), value.into())).collect(),
            images: sibling(&format!("{library}.images")),
        };
        for line in String::from_utf8(sibling(&format!("{library}.conf"))).unwrap().lines() {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["devices", count] => settings.devices = count.parse().unwrap(),
                ["memory", bytes] => settings.memory = bytes.parse().unwrap(),
                ["fail", name, code] => _ = settings.failing_calls.insert(name.into(), parse(code)),
                ["fault", name, code] => {
                    _ = settings.faulting_kernels.insert(name.into(), parse(code))
                }
                [key, value] if settings.own.contains_key(key) => {
                    _ = settings.own.insert(key.into(), value.into())
                }
                _ => panic!("{library}.conf: {line}"),
            }
        }
        settings
    }
}

fn parse(code: &str) -> Code {
    code.strip_prefix("0x")
        .map_or_else(|| code.parse(), |hex| Code::from_str_radix(hex, 16))
        .unwrap()
}

fn sibling(name: &str) -> Vec<u8> {
    // SAFETY: a zeroed record is valid, and the loader fills it in for an address in this library.
    let own_path = unsafe {
        let mut info = std::mem::zeroed::<libc::Dl_info>();
        assert_ne!(libc::dladdr(sibling as *const _, &raw mut info), 0);
        CStr::from_ptr(info.dli_fname).to_str().unwrap()
    };
    std::fs::read(Path::new(own_path).with_file_name(name)).unwrap()
}
