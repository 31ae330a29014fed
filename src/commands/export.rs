//! `uptake export` writes the tables as plain files.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use itertools::Itertools;
use uptake_analytics::{ExportArgs, export_tables};
use uptake_schemas::count;

use crate::options::Options;
use crate::staging::NewFolder;

#[derive(clap::Args)]
pub struct Arguments {
    /// Where to write the files: a new or empty folder
    dir: PathBuf,
    #[command(flatten)]
    export_args: ExportArgs,
}

pub async fn run(options: &Options, Arguments { dir, export_args }: Arguments) -> Result<()> {
    let shown = dir.display();
    options.existing().await?;
    let staging = NewFolder::begin(&dir, &options.data)?;
    let export = async |path: &std::path::Path| {
        let written = options
            .ask(async |snapshot| Ok(export_tables(snapshot, &export_args, path).await?))
            .await?;
        ensure!(
            written.values().any(|&rows| rows > 0),
            "nothing matches; `uptake metrics --by tenant` lists the tenants"
        );
        Ok(written)
    };
    let written = staging.fill(export).await?;
    eprintln!(
        "Wrote to {shown}: {}.",
        written.iter().map(|(table, rows)| format!("{table} {}", count(*rows))).format(", ")
    );
    Ok(())
}
