//! The architectures of images and devices, and the rules for which device runs which image.

use std::fmt;
use std::str::FromStr;

use crate::amd::Gfx;
use crate::format::Format;

/// An instruction set, of an image or of a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Architecture {
    /// x86-64 at a microarchitecture level: 1 is the baseline, 3 has AVX2 and 4 has AVX-512.
    X86(u8),
    /// An NVIDIA GPU generation.
    Nvidia(Sm),
    /// The simulator of such a GPU, which runs PTX but not cubins. Only a device has this
    /// architecture.
    Simulated(Sm),
    /// An AMD GPU.
    Amd(Gfx),
}

/// An NVIDIA compute capability, such as `sm_90`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sm {
    /// Ten times the major version, plus the minor.
    pub number: u32,
    /// `a` if the code runs only on exactly this version, and `f` if it runs only within its
    /// family.
    pub suffix: Option<char>,
}

impl Architecture {
    /// Whether a device of this architecture can run an image.
    pub fn runs(self, format: Format, image: Self) -> bool {
        self.preference(format, image).is_some()
    }

    /// Ranks an image for a device of this architecture, where higher is better. Returns `None` if
    /// the device cannot run the image.
    pub(crate) fn preference(self, format: Format, image: Self) -> Option<(bool, u32, bool)> {
        match (self, image) {
            (Self::X86(device), Self::X86(level)) => {
                (level <= device).then_some((true, level.into(), false))
            }
            (Self::Nvidia(device), Self::Nvidia(sm)) => {
                let compiled = format == Format::Cubin;
                let same_family = sm.number / 10 == device.number / 10;
                let runs = match sm.suffix {
                    Some('a') => sm.number == device.number,
                    None if !compiled => sm.number <= device.number,
                    _ => sm.number <= device.number && same_family,
                };
                runs.then_some((compiled, sm.number, sm.suffix.is_some()))
            }
            (Self::Simulated(device), _) if format == Format::Ptx => {
                Self::Nvidia(device).preference(format, image)
            }
            (Self::Amd(device), Self::Amd(gfx)) => {
                device.runs(gfx).then(|| (!gfx.is_generic(), gfx.fixed_features(), false))
            }
            _ => None,
        }
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::X86(1) => write!(f, "x86-64"),
            Self::X86(level) => write!(f, "x86-64-v{level}"),
            Self::Nvidia(Sm { number, suffix: None }) => write!(f, "sm_{number}"),
            Self::Nvidia(Sm { number, suffix: Some(suffix) }) => write!(f, "sm_{number}{suffix}"),
            Self::Simulated(sm) => write!(f, "a simulated {}, which needs PTX", Self::Nvidia(*sm)),
            Self::Amd(gfx) => gfx.fmt(f),
        }
    }
}

impl FromStr for Architecture {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let sm = |digits: &str| {
            let suffix = digits.chars().last().filter(|last| matches!(last, 'a' | 'f'));
            let number = digits[..digits.len() - usize::from(suffix.is_some())].parse().ok()?;
            Some(Self::Nvidia(Sm { number, suffix }))
        };
        match text {
            "x86-64" => Some(Self::X86(1)),
            "x86-64-v2" => Some(Self::X86(2)),
            "x86-64-v3" => Some(Self::X86(3)),
            "x86-64-v4" => Some(Self::X86(4)),
            _ => text.strip_prefix("sm_").and_then(sm).or_else(|| Gfx::parse(text).map(Self::Amd)),
        }
        .ok_or_else(|| format!("unknown architecture `{text:.40}`"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Format::{CodeObject, Cubin, Elf, Ptx};

    fn preference(device: &str, format: Format, image: &str) -> Option<(bool, u32, bool)> {
        device.parse::<Architecture>().unwrap().preference(format, image.parse().unwrap())
    }

    #[test]
    fn a_cpu_takes_the_widest_vectors_that_it_has() {
        assert_eq!(preference("x86-64-v3", Elf, "x86-64-v4"), None);
        assert_eq!(preference("x86-64-v2", Elf, "x86-64-v3"), None);
        assert!(preference("x86-64-v2", Elf, "x86-64").is_some());
        assert!(
            preference("x86-64-v4", Elf, "x86-64-v4") > preference("x86-64-v4", Elf, "x86-64-v3")
        );
    }

    #[test]
    fn a_cubin_stays_in_its_family_and_ptx_does_not() {
        assert!(preference("sm_86", Cubin, "sm_80").is_some());
        assert_eq!(preference("sm_80", Cubin, "sm_86"), None);
        assert_eq!(preference("sm_90", Cubin, "sm_80"), None);
        assert!(preference("sm_120", Ptx, "sm_75").is_some());
        assert_eq!(preference("sm_75", Ptx, "sm_80"), None);
        assert!(preference("sm_86", Cubin, "sm_80") > preference("sm_86", Ptx, "sm_86"));
    }

    #[test]
    fn an_amd_image_needs_its_processor_and_the_features_that_it_fixes() {
        let rank = |image| preference("gfx942:sramecc+:xnack-", CodeObject, image);
        let best_first = ["gfx942:xnack-:sramecc+", "gfx942:xnack-", "gfx942", "gfx9-4-generic"];
        assert!(best_first.map(rank).is_sorted_by(|better, worse| better > worse));
        assert!(rank("gfx9-4-generic").is_some());
        for other in ["gfx942:xnack+", "gfx942:sramecc-", "gfx950", "gfx9-generic"] {
            assert_eq!(rank(other), None, "{other}");
        }
        assert!(preference("gfx1151", CodeObject, "gfx11-generic").is_some());
        assert_eq!(preference("gfx90a", CodeObject, "gfx9-generic"), None);
        assert_eq!(preference("gfx1100", CodeObject, "gfx1100:xnack-"), None);
    }

    #[test]
    fn names_are_written_as_they_are_read() {
        for name in ["sm_90a", "gfx90a:sramecc+:xnack-", "gfx10-3-generic", "gfx1300"] {
            assert_eq!(name.parse::<Architecture>().unwrap().to_string(), name);
        }
        for wrong in ["gfx", "gfx+90", "gfx90a:", "gfx90a:xnack", "gfx90a:fast+", "gfx8-generic"] {
            assert!(wrong.parse::<Architecture>().is_err(), "{wrong}");
        }
    }

    #[test]
    fn suffixes_narrow_the_match() {
        assert_eq!(preference("sm_103", Ptx, "sm_100a"), None);
        assert!(preference("sm_103", Ptx, "sm_100f").is_some());
        assert_eq!(preference("sm_120", Ptx, "sm_100f"), None);
        assert!(preference("sm_90", Cubin, "sm_90a") > preference("sm_90", Cubin, "sm_90"));
    }
}
