//! AMD's target ids, and its rules for which GPU runs which code.

use std::fmt;

/// A target id, such as `gfx90a:xnack-` or `gfx11-generic`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gfx {
    processor: Processor,
    /// Whether each of [`FEATURES`] is on. `None` means that the code works either way, or that the
    /// GPU lacks the feature.
    features: [Option<bool>; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Processor {
    /// A specific processor, by the hexadecimal digits of its name: 0x90A is `gfx90a`.
    Named(u16),
    Generic(&'static Family),
}

/// The processors that one generic target covers.
#[derive(Debug, PartialEq, Eq)]
struct Family {
    name: &'static str,
    /// The low byte of `e_flags`.
    machine: u8,
    /// For each processor: the digits of its name, and the low byte of its `e_flags`.
    members: &'static [(u16, u8)],
}

/// Each feature's name, and the position of its two bits in `e_flags`.
const FEATURES: [(&str, u32); 2] = [("sramecc", 10), ("xnack", 8)];

#[rustfmt::skip]
const FAMILIES: [Family; 6] = [
    Family { name: "9", machine: 0x51, members: &[
        (0x900, 0x2C), (0x902, 0x2D), (0x904, 0x2E), (0x906, 0x2F), (0x909, 0x31), (0x90C, 0x32),
    ] },
    Family { name: "9-4", machine: 0x5F, members: &[(0x942, 0x4C), (0x950, 0x4F)] },
    Family { name: "10-1", machine: 0x52, members: &[
        (0x1010, 0x33), (0x1011, 0x34), (0x1012, 0x35), (0x1013, 0x42),
    ] },
    Family { name: "10-3", machine: 0x53, members: &[
        (0x1030, 0x36), (0x1031, 0x37), (0x1032, 0x38), (0x1033, 0x39), (0x1034, 0x3E),
        (0x1035, 0x3D), (0x1036, 0x45),
    ] },
    Family { name: "11", machine: 0x54, members: &[
        (0x1100, 0x41), (0x1101, 0x46), (0x1102, 0x47), (0x1103, 0x44), (0x1150, 0x43),
        (0x1151, 0x4A), (0x1152, 0x55), (0x1153, 0x58),
    ] },
    Family { name: "12", machine: 0x59, members: &[(0x1200, 0x48), (0x1201, 0x4E)] },
];

/// The processors that no generic target covers.
#[rustfmt::skip]
const OTHERS: [(u16, u8); 9] = [
    (0x801, 0x28), (0x802, 0x29), (0x803, 0x2A), (0x908, 0x30), (0x90A, 0x3F), (0x940, 0x40),
    (0x941, 0x4B), (0x1250, 0x49), (0x1251, 0x5A),
];

impl Gfx {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut parts = text.strip_prefix("gfx")?.split(':');
        let name = parts.next().filter(|name| !name.starts_with('+'))?;
        let processor = match name.strip_suffix("-generic") {
            Some(name) => Processor::Generic(FAMILIES.iter().find(|family| family.name == name)?),
            None => Processor::Named(u16::from_str_radix(name, 16).ok()?),
        };
        let mut features = [None; 2];
        for part in parts {
            let name = part.strip_suffix(['+', '-'])?;
            features[FEATURES.iter().position(|(known, _)| *known == name)?] =
                Some(part.ends_with('+'));
        }
        Some(Self { processor, features })
    }

    pub(super) fn from_flags(flags: u32) -> Option<Self> {
        let machine = flags as u8;
        let generic = FAMILIES.iter().find(|family| family.machine == machine);
        let mut named = FAMILIES.iter().flat_map(|family| family.members).chain(&OTHERS);
        let named = named.find(|member| member.1 == machine).map(|member| member.0);
        // In the two bits, 0 means unsupported, 1 any, 2 off and 3 on.
        let features =
            FEATURES.map(|(_, at)| (flags >> at & 2 != 0).then_some(flags >> at & 1 != 0));
        Some(Self {
            processor: generic.map(Processor::Generic).or(named.map(Processor::Named))?,
            features,
        })
    }

    pub(crate) fn runs(self, image: Self) -> bool {
        let has_instructions = match (self.processor, image.processor) {
            (Processor::Named(device), Processor::Generic(family)) => {
                family.members.iter().any(|member| member.0 == device)
            }
            (device, image) => device == image,
        };
        let mut features = self.features.into_iter().zip(image.features);
        has_instructions && features.all(|(has, needs)| needs.is_none() || needs == has)
    }

    /// Whether this is a generic target, which covers a family of processors.
    pub fn is_generic(self) -> bool {
        matches!(self.processor, Processor::Generic(_))
    }

    pub(crate) fn fixed_features(self) -> u32 {
        self.features.iter().flatten().count() as u32
    }
}

impl fmt::Display for Gfx {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.processor {
            Processor::Named(digits) => write!(f, "gfx{digits:x}"),
            Processor::Generic(family) => write!(f, "gfx{}-generic", family.name),
        }?;
        FEATURES.iter().zip(self.features).try_for_each(|((name, _), setting)| match setting {
            Some(is_on) => write!(f, ":{name}{}", if is_on { '+' } else { '-' }),
            None => Ok(()),
        })
    }
}
