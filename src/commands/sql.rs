//! `uptake sql` runs a read-only query.

use anyhow::Result;
use uptake_analytics::SqlRequest;
use uptake_query::Rows;

use crate::options::Options;
use crate::output::{self, Format};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    question: SqlRequest,
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
}

pub async fn run(options: &Options, arguments: Arguments) -> Result<()> {
    let Rows { columns, rows } = options.answer(arguments.question).await?;
    output::print(&match arguments.format {
        Format::Json => output::json(&rows)?,
        Format::Csv => output::csv(&columns, &rows)?,
        // A query plan is text of many lines, which a cell would escape.
        Format::Table if columns == ["plan_type", "plan"] => {
            let lines = rows
                .iter()
                .flat_map(|row| row.values())
                .map(output::text_of)
                .collect::<Vec<_>>()
                .join("\n");
            lines.lines().map(|line| output::printable(line) + "\n").collect()
        }
        Format::Table => {
            let cells = rows.iter().map(|row| row.values().map(output::text_of).collect());
            let is_number = |index: usize| rows.iter().any(|row| row[&columns[index]].is_number());
            output::table(&columns, cells, is_number)
        }
    })
}
