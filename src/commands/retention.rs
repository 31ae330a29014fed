//! `uptake retention` shows or sets how long data is kept.

use anyhow::{Result, ensure};
use uptake_refine::Refiner;
use uptake_schemas::Timestamp;

use crate::options::{Options, author};
use crate::output;

#[derive(Clone, Copy)]
struct Days(Option<u16>);

fn days(text: &str) -> Result<Days, &'static str> {
    match text.trim().trim_end_matches(['d', 'D']) {
        word if word.eq_ignore_ascii_case("forever") => Ok(Days(None)),
        number => number
            .parse()
            .ok()
            .filter(|it| (1..=36_500).contains(it))
            .map(|it| Days(Some(it)))
            .ok_or("give 1 to 36500 days, or `forever`"),
    }
}

#[derive(clap::Args)]
pub struct Arguments {
    /// Keep spans for this many days, or `forever`. Calls stay after their spans expire, and no
    /// longer change
    #[arg(long, value_name = "DAYS", value_parser = days)]
    spans: Option<Days>,
    /// Keep calls for this many days, or `forever`. Their spans are deleted a day later
    #[arg(long, value_name = "DAYS", value_parser = days)]
    calls: Option<Days>,
}

pub async fn run(options: &Options, Arguments { spans, calls }: Arguments) -> Result<()> {
    let project = options.existing().await?;
    let mut retention = project.metadata().await?.retention;
    retention.spans_days = spans.map_or(retention.spans_days, |it| it.0);
    retention.calls_days = calls.map_or(retention.calls_days, |it| it.0);
    let outlasts =
        retention.spans_days.zip(retention.calls_days).is_some_and(|(spans, calls)| spans > calls);
    ensure!(!outlasts, "that would keep {retention}, but spans cannot be kept longer than calls");
    if spans.or(calls).is_some() {
        project.set_retention(retention, &author()).await?;
        Refiner::new(project.clone(), Timestamp::now).expire().await?;
        project.purge(Timestamp::now()).await?;
    }
    let catalog = project.catalog().await?;
    let lines = [
        Some(format!("This project keeps {retention}.\n")),
        catalog.rules.retention_state.sealed.map(|it| {
            format!(
                "Calls before {} no longer change, and spans of that time are refused.\n",
                it.utc_day()
            )
        }),
        catalog
            .rules
            .retention_state
            .expired
            .map(|it| format!("Calls before {} are deleted.\n", it.utc_day())),
        (catalog.late_spans > 0).then(|| {
            format!(
                "Dropped, because they came just as their time was sealed: {} spans.\n",
                catalog.late_spans
            )
        }),
    ];
    output::print(&lines.into_iter().flatten().collect::<String>())
}
