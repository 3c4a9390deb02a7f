//! `printf`, against the C library's.

use std::ffi::CString;

use offhost_simulator::printf;

use crate::rig::kernel;

const FORMAT: u64 = 0x100;
const TEXT: u64 = 0x200;

/// With the packed arguments at address zero, and "text" at [`TEXT`].
fn print(format: &str, arguments: &[u8]) -> String {
    let mut memory = [0; 0x300];
    for (address, bytes) in [(0, arguments), (FORMAT, format.as_bytes()), (TEXT, b"text")] {
        memory[address as usize..][..bytes.len()].copy_from_slice(bytes);
    }
    let read = &mut |address, bytes: &mut [u8]| {
        memory
            .get(address as usize..)
            .map(|rest| bytes.copy_from_slice(&rest[..bytes.len()]))
            .ok_or(())
    };
    String::from_utf8(printf::format(read, FORMAT, 0).unwrap().0).unwrap()
}

macro_rules! with_libc {
    ($format:expr, $($argument:expr),*) => {{
        let (format, mut text) = (CString::new($format).unwrap(), [0_u8; 512]);
        // SAFETY: the buffer's length is given, and each caller's arguments suit its format.
        let length = unsafe {
            libc::snprintf(text.as_mut_ptr().cast(), text.len(), format.as_ptr(), $($argument),*)
        };
        String::from_utf8(text[..length as usize].into()).unwrap()
    }};
}

fn formats(conversions: &str) -> impl Iterator<Item = String> {
    let fields = ["", "8", "-8", "+", " ", "#", "08", ".0", ".3", "+012.5", "-#9.2", "#.0", "#010"];
    conversions
        .split(' ')
        .flat_map(move |conversion| fields.map(|field| format!("<%{field}{conversion}>")))
}

#[test]
#[allow(unsafe_code)]
fn formats_as_the_c_library_does() {
    for format in formats("d i u o x X hd hhu") {
        for value in [0, 1, -1, 70000, i32::MIN] {
            assert_eq!(
                print(&format, &value.to_le_bytes()),
                with_libc!(&*format, value),
                "{format}"
            );
        }
    }
    for format in formats("ld llu zx") {
        for value in [0, -1, i64::MIN, 1 << 40] {
            assert_eq!(
                print(&format, &value.to_le_bytes()),
                with_libc!(&*format, value),
                "{format}"
            );
        }
    }
    for format in formats("f lf e E g G a") {
        for value in [0.0, -0.0, 0.5, 2.5, -1234.5678, 1e-5, 1e100, f64::INFINITY, f64::NAN] {
            assert_eq!(
                print(&format, &value.to_le_bytes()),
                with_libc!(&*format, value),
                "{format}"
            );
        }
    }
    for format in ["%s", "%7s", "%-7s|", "%.2s"] {
        assert_eq!(print(format, &TEXT.to_le_bytes()), with_libc!(format, c"text".as_ptr()));
    }
    let (format, words) = ("%*.*d%% %3c %p", [-6, 3, 42, 65, 0x1234, 0]);
    assert_eq!(
        print(format, bytemuck::cast_slice(&words)),
        with_libc!(format, -6, 3, 42, 65, 0x1234_usize)
    );
}

#[test]
fn a_hostile_format_does_no_harm() {
    assert_eq!(print("%n %s", &[]), "%n (null)");
    assert_eq!(print("%99999999999999999999d", &[]).len(), 4096);
}

#[test]
fn each_thread_prints_with_its_own_arguments() {
    // The format is "%d:%g ".
    let declarations = ".global .u8 format[7] = {37, 100, 58, 37, 103, 32};
        .extern .func (.param .b32 count) vprintf(.param .b64 a, .param .b64 b);";
    let body = ".local .align 8 .b8 values[16]; .param .b64 a; .param .b64 b; .param .b32 c;
        st.local.u32 [values], %t; st.local.f64 [values+8], 1.5; cvta.local.u64 %d0, values;
        st.param.b64 [a], format; st.param.b64 [b], %d0; call (c), vprintf, (a, b);
        ld.param.b32 %r0, [c]; st.u32 [%own], %r0;";
    let mut counts = [0; 2];
    let printed = kernel(body).with(declarations).on(1, 2).run_on(&mut counts).unwrap();
    assert_eq!((&*printed, counts), ("0:1.5 1:1.5 ", [2, 2]));
}
