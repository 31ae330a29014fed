//! `uptake init` drafts a plan.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use chrono::Utc;
use uptake_analytics::first_day_of;
use uptake_schemas::{DraftInputs, Plan, draft_plan, plural};

use crate::listing::Source;
use crate::options::Options;
use crate::output;

#[derive(clap::Args)]
pub struct Arguments {
    /// The server's service.name [default: what the server calls itself, or the only one stored]
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// The file to create, or - for stdout
    #[arg(short, long, value_name = "FILE", default_value = "rollout.toml")]
    output: PathBuf,
    #[command(flatten)]
    source: Source,
}

pub async fn run(options: &Options, Arguments { server, output, source }: Arguments) -> Result<()> {
    let found = source.read(options, server).await?;
    let server =
        found.server.as_deref().context("the server's name is not known; give --server")?;
    let first_day = options.ask(async |snapshot| Ok(first_day_of(snapshot, server).await?)).await?;
    let today = Utc::now().date_naive();
    let text = draft_plan(&DraftInputs {
        server,
        started: first_day.map_or(today, |day| day.min(today)),
        transport: found.transport,
        environments: &found.environments,
        tools: &found.tools,
    });
    Plan::parse(&text).context("the draft would not be a valid plan")?;
    if output.as_os_str() == "-" {
        return output::print(&text);
    }
    let written =
        std::fs::File::create_new(&output).and_then(|mut file| file.write_all(text.as_bytes()));
    written
        .with_context(|| format!("cannot create {} (choose another with -o)", output.display()))?;
    let tools = plural(found.tools.len() as u64, "tool");
    output::print(&format!(
        "Wrote {} with {tools}. Check each tier, then remove its `unconfirmed`.\n",
        output.display()
    ))
}
