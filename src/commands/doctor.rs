//! `uptake doctor` says what the telemetry lacks.

use anyhow::Result;
use itertools::Itertools;
use uptake_analytics::{Diagnosis, FilterArgs};
use uptake_schemas::{count, percent, plural};

use crate::options::Options;
use crate::output::{self, Format};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    filters: FilterArgs,
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
}

pub async fn run(options: &Options, Arguments { filters, format }: Arguments) -> Result<()> {
    let diagnosis = options.answer(filters).await?;
    output::print(&match format {
        Format::Json => output::json(&diagnosis)?,
        Format::Csv => output::csv_of(&diagnosis.fields)?,
        Format::Table => summary(&diagnosis),
    })
}

fn summary(diagnosis: &Diagnosis) -> String {
    let Diagnosis { calls, writes, emitters, fields, notes, fixes, .. } = diagnosis;
    let mut parts = vec![format!("{}, {}.\n", plural(*calls, "call"), plural(*writes, "write"))];
    if !emitters.is_empty() {
        let headings = ["emitter", "server", "last seen", "calls", "duplicates", "client side"];
        let rows = emitters.iter().map(|it| {
            let server = it.server.as_deref().unwrap_or("(unknown)");
            let names = [&it.emitter, server, &it.last_seen.format("%F %R UTC").to_string()]
                .map(str::to_owned);
            names.into_iter().chain([it.calls, it.set_aside, it.client_side].map(count)).collect()
        });
        parts.push(output::table(&headings.map(str::to_owned), rows, |index| index >= 3));
    }
    if *calls > 0 {
        let headings = [
            "field",
            "of calls",
            "of writes",
            "from",
            "figures it limits",
            "checks that cannot pass",
        ];
        let share = |share: Option<f64>| share.map_or("-".into(), |share| percent(share, None));
        let rows = fields.iter().map(|it| {
            let shares = [it.field.clone(), share(it.share), share(it.share_of_writes)];
            [shares, [it.attribute.clone(), it.figures.join(", "), it.checks.join(", ")]].concat()
        });
        parts.push(output::table(&headings.map(str::to_owned), rows, |index| {
            matches!(index, 1 | 2)
        }));
    }
    for lines in [notes, fixes].into_iter().filter(|lines| !lines.is_empty()) {
        parts.push(lines.iter().map(|line| output::printable(line) + "\n").join(""));
    }
    parts.join("\n")
}
