//! A short and seeded stand-in for the fuzzer.

use crate::hostile::load_and_run;
use crate::rig::Random;

const VARIED: &str = include_str!("varied.ptx");
const NUMBERS: [&str; 8] = ["0", "1", "-1", "31", "64", "4096", "0x80000000", "0x8000000000000000"];
const TYPES: [&str; 9] = ["pred", "s8", "u16", "s32", "u64", "s64", "f16", "bf16x2", "f64"];

#[test]
fn the_text_that_is_mutated_runs() {
    assert_eq!(load_and_run(VARIED.as_bytes()), Some(3));
}

#[test]
fn no_mutation_makes_it_panic() {
    let is_word = |c: char| c.is_alphanumeric() || c == '%' || c == '_';
    let words: Vec<_> = VARIED.split(|c| !is_word(c)).filter(|word| !word.is_empty()).collect();
    let (random, mut loaded) = (&mut Random(1), 0);
    for _ in 0..300 {
        let word = random.pick(&words);
        // Most words give way to one of their own kind, so that the text is still accepted.
        let other = match word.as_bytes() {
            _ if random.below(8) == 0 => random.pick(&words),
            [b'0'..=b'9', ..] | [b'%', ..] => random.pick(&NUMBERS),
            [b'b' | b'u' | b's' | b'f', b'0'..=b'9', ..] => random.pick(&TYPES),
            _ => random.pick(&words),
        };
        let start = word.as_ptr().addr() - VARIED.as_ptr().addr();
        let text = [&VARIED[..start], other, &VARIED[start + word.len()..]].concat();
        loaded += usize::from(load_and_run(text.as_bytes()).is_some());
    }
    assert!(loaded > 50, "only {loaded} were accepted");
}
