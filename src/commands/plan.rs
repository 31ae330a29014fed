use anyhow::Result;
use uptake_schemas::PLAN_SCHEMA;

use crate::options::Options;
use crate::output;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Read the plan, and show any mistake with its line
    Check,
    /// Print the plan's JSON Schema
    Schema,
}

pub async fn run(options: &Options, command: Command) -> Result<()> {
    match command {
        Command::Schema => output::print(PLAN_SCHEMA),
        Command::Check => output::print(&format!(
            "The plan is valid. Its hash is {}.\n",
            options.require_plan().await?.hash
        )),
    }
}
