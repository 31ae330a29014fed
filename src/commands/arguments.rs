//! `uptake arguments` compares agents' arguments with each tool's input schema.

use anyhow::Result;
use itertools::Itertools;
use serde_json::json;
use uptake_analytics::{ArgumentMistake, ArgumentMistakes, ArgumentsRequest};
use uptake_schemas::{count, plural};

use crate::options::Options;
use crate::output::{self, Format, printable};

const COLUMNS: [&str; 10] = [
    "tool",
    "path",
    "problem",
    "nearest",
    "expected",
    "calls",
    "errors",
    "clients",
    "first_seen",
    "last_seen",
];

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    question: ArgumentsRequest,
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
}

pub async fn run(options: &Options, Arguments { question, format }: Arguments) -> Result<()> {
    let mistakes = options.answer(question).await?;
    mistakes.notes.iter().for_each(|note| eprintln!("note: {}", printable(note)));
    let flat = |mistake: &ArgumentMistake| {
        let mut row = json!(mistake);
        row["clients"] = mistake.clients.join(", ").into();
        row
    };
    output::print(&match format {
        Format::Json => output::json(&mistakes)?,
        Format::Csv => {
            output::list(&COLUMNS, &mistakes.rows.iter().map(flat).collect_vec(), Format::Csv)?
        }
        Format::Table => summary(&mistakes),
    })
}

fn summary(
    ArgumentMistakes { rows, calls_judged, calls_with_mistakes, .. }: &ArgumentMistakes,
) -> String {
    let total = match calls_judged {
        0 => "No call could be judged.\n".into(),
        _ => format!(
            "{} of {} judged had a mistake.\n",
            count(*calls_with_mistakes),
            plural(*calls_judged, "call")
        ),
    };
    let cells = |it: &ArgumentMistake| {
        let should_be = it.nearest.clone().or(it.expected.clone()).unwrap_or_default();
        vec![
            it.tool.clone(),
            it.path.clone(),
            it.problem.to_string(),
            should_be,
            count(it.calls),
            count(it.errors),
            it.clients.iter().take(3).join(", "),
        ]
    };
    let headings = ["tool", "argument", "problem", "should be", "calls", "errors", "main clients"]
        .map(String::from);
    match rows.is_empty() {
        true => total,
        false => format!(
            "{}\n{total}",
            output::table(&headings, rows.iter().map(cells), |index| matches!(index, 4 | 5))
        ),
    }
}
