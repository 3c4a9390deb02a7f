//! Compiles a loop over lanes for each SIMD width, and picks the widest that this CPU has.
//!
//! The binary targets baseline x86-64, where vectors have 128 bits and `mul_add` is a library call.

#![allow(unsafe_code)]

use super::lanes::Lanes;

pub type OnLanes<R> = Box<dyn Fn(&mut Lanes<'_, '_>) -> R + Send + Sync>;

/// Only inlined code gets the wider vectors, so mark the closure `#[inline(always)]`.
pub fn vectorised<R>(work: impl Fn(&mut Lanes<'_, '_>) -> R + Send + Sync + 'static) -> OnLanes<R> {
    macro_rules! if_cpu_has {
        ($($feature:tt)*) => {
            if $(is_x86_feature_detected!($feature))&&* {
                // A closure is compiled with the target features of the function that contains it.
                $(#[target_feature(enable = $feature)])*
                fn compiled<R>(
                    work: impl Fn(&mut Lanes<'_, '_>) -> R + Send + Sync + 'static,
                ) -> OnLanes<R> {
                    Box::new(move |lanes| work(lanes))
                }
                // SAFETY: the CPU has each feature that the function and its closure may use.
                return unsafe { compiled(work) };
            }
        };
    }
    if_cpu_has!("avx512f" "avx512bw" "avx512dq" "avx512vl" "bmi1" "bmi2" "lzcnt");
    if_cpu_has!("avx2" "fma" "bmi1" "bmi2" "lzcnt");
    Box::new(work)
}
