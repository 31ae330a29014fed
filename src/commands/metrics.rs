//! `uptake metrics` prints the figures.

use anyhow::Result;
use itertools::Itertools;
use uptake_analytics::{Attempt, BreakdownRow, Figures, Metrics, MetricsRequest};
use uptake_query::Dimension;
use uptake_schemas::{count, duration, percent, plural};

use crate::options::Options;
use crate::output::{self, Format};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    question: MetricsRequest,
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
}

pub async fn run(options: &Options, arguments: Arguments) -> Result<()> {
    let keys: Vec<_> = arguments.question.by.iter().copied().unique().collect();
    let metrics = options.answer(arguments.question).await?;
    output::print(&match arguments.format {
        Format::Json => output::json(&metrics)?,
        Format::Csv => csv(&metrics, &keys)?,
        Format::Table => table(&metrics, &keys),
    })
}

fn csv(metrics: &Metrics, keys: &[Dimension]) -> Result<String> {
    let totals = BreakdownRow {
        keys: keys.iter().map(|&key| (key, None)).collect(),
        figures: metrics.totals.clone(),
        attempt: keys.contains(&Dimension::Tool).then_some(Attempt::default()),
    };
    let columns = output::fields(&totals)?.keys().cloned().collect_vec();
    let rows = if keys.is_empty() { std::slice::from_ref(&totals) } else { &metrics.rows };
    output::csv(&columns, &rows.iter().map(output::fields).collect::<Result<Vec<_>>>()?)
}

fn table(metrics: &Metrics, keys: &[Dimension]) -> String {
    let figures = [
        "calls",
        "share",
        "errors",
        "error rate",
        "writes",
        "unclassified",
        "users",
        "p50",
        "p95",
        "p99",
        "downstream",
    ];
    let headings =
        keys.iter().map(Dimension::to_string).chain(figures.map(str::to_owned)).collect_vec();
    let cells = |it: &Figures| {
        let share = |fraction: Option<f64>| fraction.map(|fraction| percent(fraction, None));
        [
            Some(format!("{}{}", if it.estimated { "~" } else { "" }, count(it.calls))),
            share(it.share),
            Some(count(it.errors)),
            it.error_rate.map(|rate| percent(rate, Some(metrics.error_rate_limit))),
            Some(count(it.writes)),
            Some(count(it.unclassified)),
            it.users.filter(|_| it.calls_with_user > 0).map(count),
            it.p50_ms.map(duration),
            it.p95_ms.map(duration),
            it.p99_ms.map(duration),
            share(it.downstream_share),
        ]
        .map(|cell| cell.unwrap_or_else(|| "-".into()))
    };
    let rows = metrics.rows.iter().map(|row| {
        let name = |(key, value): &(Dimension, Option<String>)| {
            let label = row.attempt.and_then(Attempt::label).filter(|_| *key == Dimension::Tool);
            let mark = label.map(|it| format!(" ({it})")).unwrap_or_default();
            format!("{}{mark}", value.as_deref().unwrap_or("(unknown)"))
        };
        row.keys.iter().map(name).chain(cells(&row.figures)).collect()
    });
    let label =
        (0..keys.len()).map(|index| if index == 0 { "(all)".into() } else { String::new() });
    let total = label.chain(cells(&metrics.totals)).collect();
    let table = output::table(&headings, rows.chain([total]), |index| index >= keys.len());

    let mut lines =
        Vec::from_iter(metrics.server.as_ref().map(|server| format!("Server: {server}.")));
    if let Some(first) = metrics.active.first().filter(|_| metrics.totals.calls_with_user > 0) {
        let users = metrics.active.iter().map(|it| {
            format!(
                "{} in {}",
                it.distinct.users.map_or("unknown".into(), count),
                plural(it.days, "day")
            )
        });
        lines.push(format!("Active users up to {}: {}.", first.last_day, users.format(", ")));
    }
    let lines =
        lines.iter().chain(&metrics.notes).map(|line| output::printable(line) + "\n").join("");
    if lines.is_empty() { table } else { format!("{table}\n{lines}") }
}
