//! `offhost mappings` and `dashboard`.

use anyhow::{Context, Result};
use clap::Args;
use offhost_api::{Activity, Mapping, Missing, MomentId, Name, Pass, Size, TablePage};
use serde_json::json;
use ureq::http::Method;

use super::connection::{Remote, escape};
use crate::console::{self, table};

const COLUMNS: [&str; 8] = [
    "name",
    "source",
    "guest_address",
    "device_address",
    "bytes",
    "count",
    "bytes_to_device",
    "bytes_from_device",
];

#[derive(Args)]
pub struct Mappings {
    /// A run's number, or a deployment for its latest job or instance
    run: Name,
    /// Show the table as it was at a moment of the run's history: `fullest`, or a moment's id
    #[arg(long, value_name = "MOMENT", value_parser = When::parse)]
    at: Option<When>,
    /// Only those with this in their name or file, at this FILE:LINE, or that hold this address
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    search: String,
    /// The column to sort by
    #[arg(long, value_name = "COLUMN", default_value = "guest_address", value_parser = COLUMNS)]
    sort: String,
    /// Put the largest first
    #[arg(long)]
    descending: bool,
    /// How many to skip
    #[arg(long, value_name = "N", default_value_t = 0)]
    offset: usize,
    /// The most to list
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u16).range(..=1000))]
    limit: u16,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Clone, Copy)]
enum When {
    Fullest,
    Moment(MomentId),
}

impl When {
    fn parse(text: &str) -> Result<Self> {
        match text {
            "fullest" => Ok(Self::Fullest),
            _ => text.parse().map(Self::Moment).context("give `fullest`, or a moment's id"),
        }
    }
}

#[derive(Args)]
pub struct Dashboard {
    #[command(flatten)]
    remote: Remote,
}

impl Mappings {
    pub fn execute(self) -> Result<()> {
        let Self { run, at, search, sort, descending, offset, limit, remote } = self;
        let client = remote.connect()?;
        let (id, search) = (client.run_named(&run)?, escape(&search));
        let Activity { missing, history, .. } = client.get(&format!("runs/{id}/activity"))?;
        missing
            .inspect(|&it| console::say(format_args!("run {id} has no table, as {}", explain(it))));
        let at = match at {
            None => None,
            Some(When::Moment(moment)) if !history.moments.is_empty() => Some(moment),
            Some(_) => Some(history.fullest.with_context(|| format!("run {id} has no history"))?),
        };
        let at = at.map(|moment| format!("&at={moment}")).unwrap_or_default();
        let page: TablePage = client.get(&format!("runs/{id}/mappings?search={search}&sort={sort}&descending={descending}&offset={offset}&limit={limit}{at}"))?;
        remote.show(&page, |page| {
            let heads = [
                "NAME",
                "SOURCE",
                "GUEST RANGE",
                "DEVICE ADDRESS",
                "SIZE",
                "COUNT",
                "TO DEVICE",
                "FROM DEVICE",
            ];
            let (shown, TablePage { matching, total, omitted, .. }) = (page.items.len(), page);
            let when = page.at.map(|moment| format!(" at moment {moment}")).unwrap_or_default();
            let lost = match (omitted, page.at) {
                (0, _) => String::new(),
                (_, Some(_)) => format!("; {omitted} were not kept"),
                (_, None) => format!("; {omitted} were not kept when the run ended"),
            };
            table(heads, page.items.iter().map(row))
                + &format!(
                    "{shown} shown, of {matching} that match and {total} in all{when}{lost}\n"
                )
        })
    }
}

fn explain(reason: Missing) -> &'static str {
    match reason {
        Missing::Queued => "it is queued",
        Missing::Request => "it is a request; its service's instance has the table",
        Missing::Interrupted => "its agent or its node ended while it ran",
        Missing::NotStarted => "its guest has not started",
        Missing::Lost => "that was lost",
    }
}

fn row(mapping: &Mapping) -> [String; 8] {
    let Mapping { place, guest_address, bytes, device, device_address, hold_count, .. } = mapping;
    let count = mapping.dynamic_count.map_or(mapping.kind.clone(), |count| count.to_string());
    [
        place.name.clone(),
        if place.file.is_empty() {
            String::new()
        } else {
            format!("{}:{}", place.file, place.line)
        },
        format!("{guest_address:#x}..{:#x}", guest_address.wrapping_add(*bytes)),
        format!("{device} {device_address:#x}"),
        Size(*bytes).to_string(),
        if *hold_count > 0 { format!("{count} + {hold_count} held") } else { count },
        Size(mapping.bytes_to_device).to_string(),
        Size(mapping.bytes_from_device).to_string(),
    ]
}

impl Dashboard {
    pub fn execute(self) -> Result<()> {
        let client = self.remote.connect()?;
        let pass: Pass = super::connection::parse(
            client.send(client.request(Method::POST, "passes"), "")?.into_body(),
        )?;
        let link = format!("{}/#pass={}", client.url, pass.secret);
        self.remote.show(&json!({"link": link}), |_| link.clone() + "\n")
    }
}
