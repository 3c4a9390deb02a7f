//! Sizes and times, as numbers or as people type them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A number, or a text with a unit.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected a number, or a text such as \"512MiB\" or \"5s\"")]
enum Quantity {
    Number(f64),
    Text(String),
}

impl Quantity {
    fn read<T: FromStr>(self) -> Result<T, T::Err> {
        match self {
            Self::Number(number) => number.to_string().parse(),
            Self::Text(text) => text.parse(),
        }
    }
}

/// Bytes: a number, or a text such as `512MiB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "Quantity")]
#[schema(value_type = Quantity)]
pub struct Size(pub u64);

/// Seconds, or a text such as `500ms` or `2m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "Quantity", into = "Quantity")]
#[schema(value_type = Quantity)]
pub struct Time(pub Duration);

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        /// Sums of sizes below this cannot overflow.
        const MOST: u64 = 1 << 50;
        let size = text.trim().parse::<ByteSize>().ok().filter(|size| size.0 <= MOST);
        size.map(|size| Self(size.0)).ok_or("expected a size such as 512MiB or 2GiB, up to 1PiB")
    }
}

impl FromStr for Time {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const MOST: Duration = Duration::from_secs(20 * 366 * 86_400);
        let seconds =
            text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let time = seconds.or_else(|| humantime::parse_duration(text).ok());
        let time = time.filter(|time| !time.is_zero() && *time <= MOST);
        time.map(Self).ok_or("expected a time such as 500ms, 5s or 2m, up to 20 years")
    }
}

impl TryFrom<Quantity> for Size {
    type Error = &'static str;

    fn try_from(quantity: Quantity) -> Result<Self, Self::Error> {
        quantity.read()
    }
}

impl TryFrom<Quantity> for Time {
    type Error = &'static str;

    fn try_from(quantity: Quantity) -> Result<Self, Self::Error> {
        quantity.read()
    }
}

impl From<Time> for Quantity {
    fn from(time: Time) -> Self {
        Self::Text(time.to_string())
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        ByteSize(self.0).fmt(f)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json, to_value};

    use super::*;

    #[test]
    fn sizes_and_times_are_read_as_typed_and_survive_storing() {
        let sizes: [Size; 5] = from_value(json!(["1GiB", "1.5 kib", "2MB", "7", 9])).unwrap();
        assert_eq!(sizes.map(|size| size.0), [1 << 30, 1536, 2_000_000, 7, 9]);
        let times: [Time; 4] = from_value(json!(["5s", "0.5", "1m 30s", 2])).unwrap();
        assert_eq!(times.map(|time| time.0.as_millis()), [5000, 500, 90_000, 2000]);
        assert_eq!((sizes, times), from_value(to_value((sizes, times)).unwrap()).unwrap());

        assert!(["-1", "much", "9999PiB"].iter().all(|text| text.parse::<Size>().is_err()));
        assert!(
            ["0", "-1", "nan", "soon", "1e18"].iter().all(|text| text.parse::<Time>().is_err())
        );
    }
}
