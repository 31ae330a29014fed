//! `uptake golden` keeps the results of golden prompts.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use reqwest::Method;
use uptake_analytics::GoldenResults;
use uptake_schemas::{GoldenRun, ListedTool, count};

use crate::listing::Source;
use crate::options::Options;
use crate::output;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Keep the JUnit results of your golden prompts, for the check `surface`. Exits 1 if one failed
    ///
    /// The results hold for the tools that the prompts ran against, so give those too.
    Submit {
        /// JUnit XML, as most test runners write it
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
        /// The server's name in Uptake [default: the plan's server, else the name that it gives]
        #[arg(long, value_name = "NAME")]
        server: Option<String>,
        #[command(flatten)]
        source: Source,
    },
}

pub async fn run(
    options: &Options,
    Command::Submit { files, server, source }: Command,
) -> Result<ExitCode> {
    // The telemetry's listing may be an earlier release's, which the prompts never saw.
    ensure!(
        source.is_given(),
        "give the tools that the prompts ran against, with --upstream, --listing or -- CMD"
    );
    let read = |path: &PathBuf| {
        let name = path.display().to_string();
        Ok((name.clone(), std::fs::read_to_string(path).context(name)?))
    };
    let junit = files.iter().map(read).collect::<Result<_>>()?;
    let remote = options.remote()?;
    let plan = match &remote {
        Some(_) => options.plan_source().read_file().await?.map(|(_, plan)| plan),
        None => options.plan_source().load(&options.read().await?).await?,
    };
    let found = source.read(options, server.or(plan.map(|plan| plan.server))).await?;
    let server = found.server.context("name the server with --server")?;
    let results = GoldenResults { server, listing: ListedTool::hash_of(&found.tools), junit };
    let run: GoldenRun = match remote {
        Some(remote) => {
            remote.call(Method::POST, &["golden"], Some(serde_json::to_value(results)?)).await?
        }
        None => {
            let run = results.into_run().map_err(anyhow::Error::msg)?;
            options.create().await?.store_golden_run(&run).await?;
            run
        }
    };
    let [passed, failed, skipped] = [run.passed, run.failed, run.skipped].map(count);
    let line = format!(
        "Kept the results for {} with the listing {}: {passed} passed, {failed} failed, {skipped} skipped.",
        run.server, run.listing
    );
    output::print(&(output::printable(&line) + "\n"))?;
    Ok(ExitCode::from(u8::from(run.failed > 0)))
}
