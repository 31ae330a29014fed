//! `uptake restore` copies a backup into place.

use anyhow::Result;
use uptake_store::Location;

use super::backup;
use crate::options::Options;
use crate::output;

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder or s3://BUCKET/PREFIX that `uptake backup` wrote
    #[arg(value_name = "DIR|URL")]
    backup: Location,
}

pub async fn run(options: &Options, Arguments { backup }: Arguments) -> Result<()> {
    let copied = backup::copy(&options.for_data(backup), &options.data).await?;
    output::print(&format!("Restored {copied} to {}.\n", options.data))
}
