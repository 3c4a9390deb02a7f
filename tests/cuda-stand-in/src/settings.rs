//! The files beside the library.

use std::collections::HashMap;
use std::ffi::CStr;
use std::path::Path;
use std::sync::LazyLock;

use crate::Code;

pub struct Settings {
    pub devices: u64,
    pub memory: u64,
    pub failing_calls: HashMap<String, Code>,
    pub faulting_kernels: HashMap<String, Code>,
    pub images: Vec<u8>,
}

pub static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
    let (failing_calls, faulting_kernels) = Default::default();
    let images = sibling("libcuda.images");
    let mut settings =
        Settings { devices: 1, memory: 8 << 30, failing_calls, faulting_kernels, images };
    for line in String::from_utf8(sibling("libcuda.conf")).unwrap().lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["devices", count] => settings.devices = count.parse().unwrap(),
            ["memory", bytes] => settings.memory = bytes.parse().unwrap(),
            ["fail", name, code] => {
                _ = settings.failing_calls.insert(name.into(), code.parse().unwrap())
            }
            ["fault", name, code] => {
                _ = settings.faulting_kernels.insert(name.into(), code.parse().unwrap())
            }
            _ => panic!("libcuda.conf: {line}"),
        }
    }
    settings
});

fn sibling(name: &str) -> Vec<u8> {
    // SAFETY: a zeroed record is valid, and the loader fills it in for an address in this library.
    let own_path = unsafe {
        let mut info = std::mem::zeroed::<libc::Dl_info>();
        assert_ne!(libc::dladdr(sibling as *const _, &raw mut info), 0);
        CStr::from_ptr(info.dli_fname).to_str().unwrap()
    };
    std::fs::read(Path::new(own_path).with_file_name(name)).unwrap()
}
