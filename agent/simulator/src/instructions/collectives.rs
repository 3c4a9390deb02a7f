//! Warp collectives: `shfl`, `vote`, `match`, `redux`, `activemask` and `bar.warp`.

use super::decoder::Decoder;
use super::operation::{Action, Exchange, Operation, infallible};
use crate::error::Result;
use crate::machine::{Condition, LANES, Register, Row, Source, each};
use crate::syntax::Type;

/// One lane's inputs to a collective, once all the lanes in its member mask have arrived.
struct View<'a> {
    lane: usize,
    /// The lane's member mask, without the lanes that have exited.
    members: u32,
    offers: &'a Row,
    /// The lane's other operands.
    operands: [u64; 2],
}

impl View<'_> {
    fn members_whose_offer(&self, is_counted: impl Fn(u64) -> bool) -> u32 {
        each(self.members)
            .filter(|&member| is_counted(self.offers[member]))
            .map(|member| 1 << member)
            .sum()
    }
}

pub fn decode(decoder: &mut Decoder<'_, '_, '_>) -> Result<Operation> {
    if decoder.opcode == "activemask" {
        let (_, result) = (decoder.required("b32")?, decoder.result()?);
        return infallible(move |lanes| lanes.write(result, &[lanes.mask.into(); LANES]));
    }
    decoder.required("sync")?;
    if decoder.flag("warp") {
        let members = decoder.source(Type::U32)?;
        let exchange = Exchange { members, offered: members, act: Box::new(|_| Ok(())) };
        return Ok(Operation::Exchange(Box::new(exchange)));
    }
    let (kind, results) = (decoder.kind()?, decoder.result_and_predicate()?);
    let integer = kind.as_integer();
    match decoder.opcode {
        "shfl" => {
            let mode = decoder.required("up down bfly idx")?;
            let operands = [decoder.source(kind)?, decoder.source(kind)?, decoder.source(kind)?];
            exchange(decoder, results, operands, move |view| {
                let source = source_lane(mode, view.lane, view.operands);
                (view.offers[source.unwrap_or(view.lane)], source.is_some())
            })
        }
        "vote" => {
            let mode = decoder.required("all any uni ballot")?;
            let Condition { predicate, is_negated } = decoder.condition()?;
            exchange(decoder, results, [predicate; 3], move |view| {
                let true_lanes = view.members_whose_offer(|offer| (offer & 1 == 1) != is_negated);
                let outcome = match mode {
                    "all" => (true_lanes == view.members).into(),
                    "any" => (true_lanes != 0).into(),
                    "uni" => (true_lanes == 0 || true_lanes == view.members).into(),
                    _ => true_lanes.into(),
                };
                (outcome, false)
            })
        }
        "match" => {
            let (needs_all, offered) =
                (decoder.required("any all")? == "all", decoder.source(kind)?);
            exchange(decoder, results, [offered; 3], move |view| {
                let own = integer.extend(view.offers[view.lane]);
                let alike = view.members_whose_offer(|offer| integer.extend(offer) == own);
                (
                    if needs_all && alike != view.members { 0 } else { alike.into() },
                    alike == view.members,
                )
            })
        }
        _ => {
            let combine: fn(i128, i128) -> i128 =
                match decoder.required("add min max and or xor")? {
                    _ if !matches!(kind, Type::Integer(_)) => return decoder.unsupported(),
                    "add" => |a, b| a + b,
                    "min" => i128::min,
                    "max" => i128::max,
                    "and" => |a, b| a & b,
                    "or" => |a, b| a | b,
                    _ => |a, b| a ^ b,
                };
            let offered = decoder.source(kind)?;
            exchange(decoder, results, [offered; 3], move |view| {
                let offers = each(view.members).map(|member| integer.value(view.offers[member]));
                (offers.reduce(combine).unwrap_or(0) as u64, false)
            })
        }
    }
}

/// Builds a collective. It decodes the last operand, which is the member mask. `answer` computes a
/// lane's result and predicate.
fn exchange(
    decoder: &mut Decoder<'_, '_, '_>,
    (result, predicate): (Register, Option<Register>),
    [offered, operands @ ..]: [Source; 3],
    answer: impl Fn(&View<'_>) -> (u64, bool) + Send + Sync + 'static,
) -> Result<Operation> {
    let members = decoder.source(Type::U32)?;
    // A vote or a reduction has the same result for all lanes with the same member mask.
    let is_common = matches!(decoder.opcode, "vote" | "redux");
    let act: Action = Box::new(move |lanes| {
        let mut known = None;
        for lane in each(lanes.mask) {
            let members = lanes.row(members)[lane] as u32 & lanes.alive;
            let (value, holds) = match known {
                Some((named, answer)) if is_common && named == members => answer,
                _ => {
                    let operands = operands.map(|it| lanes.row(it)[lane]);
                    answer(&View { lane, members, offers: lanes.offers, operands })
                }
            };
            known = Some((members, (value, holds)));
            lanes.set(result, lane, value);
            if let Some(predicate) = predicate {
                lanes.set(predicate, lane, holds.into());
            }
        }
        Ok(())
    });
    Ok(Operation::Exchange(Box::new(Exchange { members, offered, act })))
}

/// Returns the lane that a shuffle reads, if that is within the reader's segment of the warp.
fn source_lane(mode: &str, lane: usize, [amount, bounds]: [u64; 2]) -> Option<usize> {
    let [lane, amount, clamp, segment] =
        [lane as u64, amount, bounds, bounds >> 8].map(|bits| (bits & 31) as i32);
    let (first, bound) = (lane & segment, lane & segment | clamp & !segment);
    let source = match mode {
        "up" => lane - amount,
        "down" => lane + amount,
        "bfly" => lane ^ amount,
        _ => first | amount & !segment,
    };
    (if mode == "up" { source >= bound } else { source <= bound }).then_some(source as usize)
}
