//! Integer arithmetic and bits, against Rust's own and the manual's loops over single bits.

use crate::rig::{Random, cases, check};

fn integers(bits: u32) -> Vec<[u64; 4]> {
    let top = 1 << (bits - 1);
    let edges = [0, 1, 2, 15, 31, 32, 33, 64, 0x80, top - 1, top, top + 1, !1, !0];
    cases(bits, &edges, |random| random.next() >> random.pick(&[0, 0, 58]))
}

fn bit(value: u64, position: u64) -> u64 {
    value >> position & 1
}

fn from_bits(count: u32, bit: impl Fn(u64) -> u64) -> u64 {
    (0..count.into()).map(|position| bit(position) << position).sum()
}

macro_rules! arithmetic {
    ($($name:ident: $narrow:ty, $wide:ty;)*) => {$(
        #[test]
        fn $name() {
            let (name, bits) = (stringify!($name), <$narrow>::BITS);
            let cases = &integers(bits);
            let expect = |code: &str, result_bits, expected: &dyn Fn($narrow, $narrow, $narrow) -> u64| {
                check(&code.replace('T', name), result_bits, cases, |[a, b, c, _]| {
                    expected(a as _, b as _, c as _)
                });
            };
            let product = |a, b| <$wide>::from(a) * <$wide>::from(b);
            expect("add.T %z, %a, %b", bits, &|a, b, _| a.wrapping_add(b) as _);
            expect("sub.T %z, %a, %b", bits, &|a, b, _| a.wrapping_sub(b) as _);
            expect("mul.lo.T %z, %a, %b", bits, &|a, b, _| a.wrapping_mul(b) as _);
            expect("mul.hi.T %z, %a, %b", bits, &|a, b, _| (product(a, b) >> bits) as _);
            expect("mad.lo.T %z, %a, %b, %c", bits, &|a, b, c| a.wrapping_mul(b).wrapping_add(c) as _);
            expect("mad.hi.T %z, %a, %b, %c", bits, &|a, b, c| {
                c.wrapping_add((product(a, b) >> bits) as _) as _
            });
            if bits < 64 {
                expect("mul.wide.T %z, %a, %b", 2 * bits, &|a, b, _| product(a, b) as _);
                expect("mad.wide.T %z, %a, %b, 1", 2 * bits, &|a, b, _| (product(a, b) + 1) as _);
            }
            expect("div.T %z, %a, %b", bits, &|a, b, _| if b == 0 { !0 } else { a.wrapping_div(b) as _ });
            expect("rem.T %z, %a, %b", bits, &|a, b, _| if b == 0 { !0 } else { a.wrapping_rem(b) as _ });
            expect("min.T %z, %a, %b", bits, &|a, b, _| a.min(b) as _);
            expect("max.T %z, %a, %b", bits, &|a, b, _| a.max(b) as _);
            expect("neg.T %z, %a", bits, &|a, _, _| a.wrapping_neg() as _);
            expect("abs.T %z, %a", bits, &|a, _, _| a.abs_diff(0) as _);
            expect("sad.T %z, %a, %b, %c", bits, &|a, b, c| c.wrapping_add(a.abs_diff(b) as _) as _);
            expect("cvt.u32.T %r0, %b; shr.T %z, %a, %r0", bits, &|a, b, _| a.unbounded_shr(b as _) as _);
            expect("cvt.u32.T %r0, %b; shl.T %z, %a, %r0", bits, &|a, b, _| a.unbounded_shl(b as _) as _);
            expect("setp.lt.T %z, %a, %b", 1, &|a, b, _| (a < b).into());
            expect("setp.ne.T %z, %a, %b", 1, &|a, b, _| (a != b).into());
            expect("setp.gt.T %p0|%z, %a, %b", 1, &|a, b, _| (a <= b).into());
            expect("set.ge.u32.T %z, %a, %b", 32, &|a, b, _| if a >= b { !0 } else { 0 });
            expect("setp.eq.T %p0, %c, 0; setp.le.xor.T %z, %a, %b, !%p0", 1, &|a, b, c| {
                ((a <= b) ^ (c != 0)).into()
            });
            expect("setp.eq.T %p0, %c, 1; selp.T %z, %a, %b, %p0", bits, &|a, b, c| if c == 1 { a as _ } else { b as _ });
            expect("cvt.s64.T %z, %a", 64, &|a, _, _| a as _);
            expect("cvt.s8.T %z, %a", 32, &|a, _, _| a as i8 as _);
            expect("cvt.sat.s8.T %z, %a", 32, &|a, _, _| i128::from(a).clamp(-128, 127) as _);
            expect("cvt.sat.u32.T %z, %a", 32, &|a, _, _| i128::from(a).clamp(0, u32::MAX.into()) as _);
            expect("popc.T %z, %a", 32, &|a, _, _| a.count_ones().into());
            expect("clz.T %z, %a", 32, &|a, _, _| a.leading_zeros().into());
            expect("brev.T %z, %a", bits, &|a, _, _| a.reverse_bits() as _);
            expect("cnot.T %z, %a", bits, &|a, _, _| (a == 0).into());
            expect("not.T %z, %a; and.T %z, %z, %b; or.T %z, %z, %c; xor.T %z, %z, %a", bits, &|a, b, c| {
                ((!a & b | c) ^ a) as _
            });

            let (top, is_signed) = (u64::from(bits) - 1, name.starts_with('s'));
            let find = |a: u64| (0..=top).rev().find(|&i| bit(a, i) != bit(a, top) * u64::from(is_signed));
            expect("bfind.T %z, %a", 32, &|a, _, _| find(a as _).unwrap_or(!0));
            expect("bfind.shiftamt.T %z, %a", 32, &|a, _, _| find(a as _).map_or(!0, |i| top - i));
            check(&format!("bfe.{name} %z, %a, %b, %c"), bits, cases, |[a, start, length, _]| {
                let (start, length) = (start & 0xff, length & 0xff);
                let fill = if is_signed && length > 0 { bit(a, top.min(start + length - 1)) } else { 0 };
                from_bits(bits, |i| if i < length && start + i <= top { bit(a, start + i) } else { fill })
            });
            check(&format!("bfi.{name} %z, %a, %b, %c, %e"), bits, cases, |[a, b, start, length]| {
                let field = start & 0xff..(start & 0xff) + (length & 0xff);
                from_bits(bits, |i| if field.contains(&i) { bit(a, i - field.start) } else { bit(b, i) })
            });
        }
    )*};
}

arithmetic! {
    s16: i16, i32;
    u16: u16, u32;
    s32: i32, i64;
    u32: u32, u64;
    s64: i64, i128;
    u64: u64, u128;
}

#[track_caller]
fn expect(code: &str, expected: impl Fn(u32, u32, u32) -> u32) {
    check(code, 32, &integers(32), |[a, b, c, _]| expected(a as _, b as _, c as _).into());
}

#[test]
fn saturates() {
    expect("add.sat.s32 %z, %a, %b", |a, b, _| (a as i32).saturating_add(b as _) as _);
    expect("sub.sat.s32 %z, %a, %b", |a, b, _| (a as i32).saturating_sub(b as _) as _);
    expect("mad.hi.sat.s32 %z, %a, %b, %c", |a, b, c| {
        (c as i32).saturating_add(((a as i32 as i64 * b as i32 as i64) >> 32) as _) as _
    });
    let byte = |a: u32| (a as i32).clamp(0, 255) as u32;
    expect("cvt.pack.sat.u8.s32.b32 %z, %a, %b, %c", |a, b, c| c << 16 | byte(a) << 8 | byte(b));
    let half = |a: u32| (a as i32).clamp(-32768, 32767) as u16 as u32;
    expect("cvt.pack.sat.s16.s32 %z, %a, %b", |a, b, _| half(a) << 16 | half(b));
}

#[test]
fn multiplies_parts_of_words() {
    let signed = |a: u32| i64::from((a << 8) as i32 >> 8);
    expect("mul24.lo.s32 %z, %a, %b", |a, b, _| (signed(a) * signed(b)) as _);
    expect("mad24.hi.u32 %z, %a, %b, %c", |a, b, c| {
        c.wrapping_add(((u64::from(a & 0xff_ffff) * u64::from(b & 0xff_ffff)) >> 16) as _)
    });
    expect("dp4a.u32.s32 %z, %a, %b, %c", |a, b, c| {
        let pairs = a.to_le_bytes().into_iter().zip(b.to_le_bytes());
        c.wrapping_add_signed(pairs.map(|(a, b)| i32::from(a) * i32::from(b as i8)).sum())
    });
    expect("dp2a.hi.s32.u32 %z, %a, %b, %c", |a, b, c| {
        let [_, _, low, high] = b.to_le_bytes().map(i32::from);
        c.wrapping_add_signed(i32::from(a as i16) * low + (a as i32 >> 16) * high)
    });
}

#[test]
fn carries_between_words() {
    let expect = |code, expected: fn(u128, u128) -> u128| {
        let wide = |low: u64, high: u64| u128::from(high) << 64 | u128::from(low);
        check(code, 64, &integers(64), |[a, b, c, e]| {
            (expected(wide(a, c), wide(b, e)) >> 64) as _
        });
    };
    expect("add.cc.u64 _, %a, %b; addc.u64 %z, %c, %e", u128::wrapping_add);
    expect("sub.cc.u64 _, %a, %b; subc.u64 %z, %c, %e", u128::wrapping_sub);
    expect("add.cc.u64 _, %a, %b; addc.cc.u64 _, %c, %e; addc.u64 %z, 0, 0", |a, b| {
        u128::from(a.checked_add(b).is_none()) << 64
    });
    expect("sub.cc.u64 _, %a, %b; subc.cc.u64 _, %c, %e; addc.u64 %z, 0, 0", |a, b| {
        u128::from(a >= b) << 64
    });
    self::expect("mad.lo.cc.u32 _, %a, %b, %c; madc.hi.u32 %z, %a, %b, 0", |a, b, c| {
        ((u64::from(a) * u64::from(b) + u64::from(c)) >> 32) as _
    });
}

#[test]
fn shifts_and_masks() {
    expect("shf.l.wrap.b32 %z, %a, %a, %c", |a, _, c| a.rotate_left(c));
    expect("shf.r.wrap.b32 %z, %a, %a, %c", |a, _, c| a.rotate_right(c));
    expect("shf.l.clamp.b32 %z, %a, %b, %c", |a, b, c| {
        b.unbounded_shl(c) | a.unbounded_shr(32 - c.min(32))
    });
    expect("shf.r.clamp.b32 %z, %a, %b, %c", |a, b, c| {
        a.unbounded_shr(c) | b.unbounded_shl(32 - c.min(32))
    });
    let field = |start: u32, length: u32| {
        from_bits(32, |i| i.checked_sub(start.into()).is_some_and(|i| i < length.into()).into())
            as u32
    };
    expect("bmsk.clamp.b32 %z, %a, %b", |a, b, _| field(a, b));
    expect("bmsk.wrap.b32 %z, %a, %b", |a, b, _| field(a % 32, b % 32));
    expect("szext.clamp.u32 %z, %a, %b", |a, b, _| a & field(0, b));
    expect("szext.wrap.s32 %z, %a, %b", |a, b, _| match b % 32 {
        0 => 0,
        kept => ((a << (32 - kept)) as i32 >> (32 - kept)) as _,
    });
    expect("lop3.b32 %z, %a, %b, %c, 0x1a", |a, b, c| (a & b | c) ^ a);
    expect("slct.b32.s32 %z, %a, %b, %c", |a, b, c| if c as i32 >= 0 { a } else { b });
    expect("mov.b32 {%h0, %h1}, %a; mov.b32 %z, {%h1, %h0}", |a, _, _| a.rotate_left(16));
}

#[test]
fn finds_the_nth_set_bit() {
    for (base, offset, found) in
        [(3, 1, 3), (3, -1, 3), (2, 1, 3), (2, -1, 1), (2, 0, !0), (3, 3, 7)]
    {
        let case = [0xaaaa_aaaa, base, offset as u64, 0];
        check("fns.b32 %z, %a, %b, %c", 32, &[case], |_| found);
    }
}

#[test]
fn permutes_bytes() {
    expect("prmt.b32 %z, %a, %b, %c", |a, b, c| {
        let bytes = [a.to_le_bytes(), b.to_le_bytes()].concat();
        u32::from_le_bytes([0, 4, 8, 12].map(|shift| match c as usize >> shift & 15 {
            plain @ ..8 => bytes[plain],
            sign => (bytes[sign - 8] as i8 >> 7) as u8,
        }))
    });
    // These are the rows of the manual's table, since each byte holds its own number.
    for (mode, rows) in [
        ("f4e", [0x03020100, 0x04030201, 0x05040302, 0x06050403]),
        ("b4e", [0x05060700, 0x06070001, 0x07000102, 0x00010203]),
        ("rc8", [0x00000000, 0x01010101, 0x02020202, 0x03030303]),
        ("ecl", [0x03020100, 0x03020101, 0x03020202, 0x03030303]),
        ("ecr", [0x00000000, 0x01010100, 0x02020100, 0x03020100]),
        ("rc16", [0x01000100, 0x03020302, 0x01000100, 0x03020302]),
    ] {
        expect(&format!("prmt.b32.{mode} %z, 0x03020100, 0x07060504, %a"), |a, _, _| {
            rows[a as usize % 4]
        });
    }
}

#[test]
fn video_instructions_work_on_each_part() {
    let random = &mut Random(1);
    let cases: Vec<_> = (0..256).map(|_| [(); 4].map(|()| random.next())).collect();
    let bytewise = |code, part: fn(u8, u8) -> u8| {
        check(code, 32, &cases, |[a, b, ..]| {
            u64::from_le_bytes(std::array::from_fn(|i| {
                part(a.to_le_bytes()[i], b.to_le_bytes()[i])
            }))
        });
    };
    bytewise("vadd4.u32.u32.u32 %z, %a, %b, %c", u8::wrapping_add);
    bytewise("vsub4.s32.s32.s32.sat %z, %a, %b, %c", |a, b| (a as i8).saturating_sub(b as _) as _);
    bytewise("vmin4.s32.s32.s32 %z, %a, %b, %c", |a, b| (a as i8).min(b as _) as _);
    bytewise("vmax4.u32.u32.u32 %z, %a, %b, %c", u8::max);
    bytewise("vset4.u32.u32.lt %z, %a, %b, %c", |a, b| (a < b).into());
    bytewise("vavrg4.s32.s32.s32 %z, %a, %b, %c", |a, b| {
        ((f32::from(a as i8) + f32::from(b as i8)) / 2.0).round() as i8 as _
    });
    expect("vabsdiff2.u32.u32.u32.add %z, %a, %b, %c", |a, b, c| {
        c.wrapping_add((a & 0xffff).abs_diff(b & 0xffff) + (a >> 16).abs_diff(b >> 16))
    });
    expect("vshr.u32.u32.u32.clamp.add %z, %a, %b, %c", |a, b, c| {
        a.unbounded_shr(b).wrapping_add(c)
    });
    expect("vshl.u32.u32.u32.wrap %z, %a, %b", |a, b, _| a.wrapping_shl(b));
}
