//! `uptake auth` probes a server's authentication.

use std::process::ExitCode;

use anyhow::{Context, Result};
use uptake_schemas::{Probe, ProbeStep, Timestamp};
use uptake_server::Secret;
use uptake_tap::{Uri, probe_auth};

use crate::options::Options;
use crate::output::{self, Format};
use uptake_tap::url;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Probe your own server, and keep the result for the `auth` check; exits 1 on a fault
    ///
    /// If UPTAKE_FOREIGN_TOKEN holds a valid token for another audience, the server must refuse it.
    Check {
        /// The server's MCP endpoint
        #[arg(value_name = "URL", value_parser = url)]
        endpoint: Uri,
        #[arg(long, value_enum, default_value_t, ignore_case = true)]
        format: Format,
    },
}

pub async fn run(
    options: &Options,
    Command::Check { endpoint: url, format }: Command,
) -> Result<ExitCode> {
    let project = options.create().await?;
    let server = options.plan_source().load(&project).await?.map(|plan| plan.server);
    let token = Secret::of_variable("UPTAKE_FOREIGN_TOKEN")?;
    // A query may hold a credential.
    let shown = url.to_string().split('?').next().unwrap_or_default().to_owned();
    let steps = tokio::task::spawn_blocking(move || probe_auth(&url, token)).await?;
    let steps = steps.with_context(|| format!("cannot probe {shown}"))?;
    let has_failed = steps.iter().any(|step| step.passed == Some(false));
    let line = |ProbeStep { name, passed, detail }: &ProbeStep| {
        format!(
            "{name}: {}. {detail}\n",
            passed.map_or("unknown", |it| if it { "pass" } else { "fail" })
        )
    };
    let text = match format {
        Format::Json => output::json(&steps)?,
        Format::Csv => output::csv_of(&steps)?,
        Format::Table => steps.iter().map(line).collect(),
    };
    project.store_probe(&Probe { time: Timestamp::now(), server, url: shown, steps }).await?;
    output::print(&text)?;
    Ok(ExitCode::from(u8::from(has_failed)))
}
