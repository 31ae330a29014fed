//! `uptake backup` copies the data while it is in use.

use anyhow::{Context, Result, ensure};
use uptake_schemas::plural;
use uptake_store::{Location, Project, Store};

use crate::options::Options;
use crate::output;
use crate::staging::NewFolder;

#[derive(clap::Args)]
pub struct Arguments {
    /// Where to write the backup: a new or empty folder, or s3://BUCKET/PREFIX
    #[arg(value_name = "DIR|URL")]
    target: Location,
}

pub async fn run(options: &Options, Arguments { target }: Arguments) -> Result<()> {
    let copied = copy(options, &target).await?;
    output::print(&format!("Backed up {copied} to {target}.\n"))
}

/// Copies every project, and returns how many there were, in words.
pub async fn copy(source: &Options, target: &Location) -> Result<String> {
    let projects = source.chosen_projects().await?;
    match target {
        Location::Disk(folder) => {
            let folder = NewFolder::begin(folder, &source.data)?;
            folder.fill(async |path| fill(&Store::on_disk(path)?, &projects).await).await?;
        }
        Location::Bucket(bucket) => {
            ensure!(
                !source.data.contains(target),
                "{target} is inside the data; name a prefix outside it"
            );
            let store = Store::in_bucket(bucket).with_context(|| target.to_string())?;
            let is_free = store.begin_copy().await.with_context(|| target.to_string())?;
            ensure!(is_free, "{target} is in use; name an empty prefix");
            let filled = fill(&store, &projects).await;
            filled.with_context(|| format!("the copy in {target} is unfinished, so delete it"))?;
            store.finish_copy().await?;
        }
    }
    Ok(plural(projects.len() as u64, "project"))
}

async fn fill(copy: &Store, projects: &[Project]) -> Result<()> {
    for project in projects {
        let bytes = project.catalog().await?.files.iter().map(|file| file.bytes).sum();
        let bar = output::progress("copying", bytes, "{bytes}/{total_bytes}");
        project.back_up(&copy.project(project.id()), |bytes| bar.inc(bytes)).await?;
    }
    Ok(())
}
