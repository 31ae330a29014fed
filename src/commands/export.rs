use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use uptake_analytics::{Exporting, count};

use crate::options::Options;

#[derive(clap::Args)]
pub struct Arguments {
    /// A new or empty folder
    dir: PathBuf,
    #[command(flatten)]
    exporting: Exporting,
}

pub async fn run(options: &Options, Arguments { dir, exporting }: Arguments) -> Result<()> {
    let shown = dir.display();
    let is_free = dir.read_dir().map_or(!dir.exists(), |mut entries| entries.next().is_none());
    ensure!(is_free, "{shown} is in use; name a new or empty folder");
    options.existing().await?;
    // Half an export must not be taken for a whole one.
    let parent = dir.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let staging = std::fs::create_dir_all(parent).and_then(|()| tempfile::tempdir_in(parent));
    let staging = staging.with_context(|| format!("cannot write beside {shown}"))?;
    let written = options
        .ask(async |snapshot| Ok(snapshot.export(&exporting, staging.path()).await?))
        .await?;
    ensure!(
        written.values().any(|&rows| rows > 0),
        "nothing matches; `uptake metrics --by tenant` lists the tenants"
    );
    std::fs::rename(staging.path(), &dir).with_context(|| format!("cannot write {shown}"))?;
    eprintln!(
        "Wrote to {shown}: {}.",
        written.iter().map(|(table, rows)| format!("{table} {}", count(*rows))).format(", ")
    );
    Ok(())
}
