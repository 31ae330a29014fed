//! `uptake plan` checks or stores the plan.

use anyhow::{Context, Result};
use reqwest::Method;
use uptake_analytics::validate_custom_checks;
use uptake_dashboards::ProjectInfo;
use uptake_schemas::PLAN_SCHEMA;

use crate::options::{Options, author};
use crate::output;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Validate the plan, and show any mistake with its line number
    Check,
    /// Store the plan in the project, with its segments' files
    Push,
    /// Print the plan's JSON Schema
    Schema,
}

pub async fn run(options: &Options, command: Command) -> Result<()> {
    output::print(&match command {
        Command::Schema => PLAN_SCHEMA.into(),
        Command::Check => {
            let plan = options.require_plan().await?;
            validate_custom_checks(&plan).await?;
            format!("The plan is valid. Its hash is {}.\n", plan.hash)
        }
        Command::Push => push(options).await?,
    })
}

async fn push(options: &Options) -> Result<String> {
    let file = options.plan_source().read_file().await?;
    let (source, plan) = file.context("there is no ./rollout.toml; name the plan with --plan")?;
    let project = if let Some(remote) = options.remote()? {
        let body = Some(serde_json::to_value(source)?);
        let info: ProjectInfo = remote.call(Method::PUT, &["plan"], body).await?;
        if info.plan_hash.as_ref() != Some(&plan.hash) {
            eprintln!(
                "warning: the server reads another plan from a file, which overrides this one"
            );
        }
        info.name
    } else {
        validate_custom_checks(&plan).await?;
        options.create().await?.store_plan(&source, &plan.hash, &author()).await?;
        options.project()
    };
    Ok(format!("The project `{project}` has the plan {}.\n", plan.hash))
}
