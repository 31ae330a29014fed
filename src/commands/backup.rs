use std::path::PathBuf;

use anyhow::Result;
use uptake_analytics::plural;
use uptake_store::Store;

use crate::options::Options;
use crate::output;
use crate::staging::NewFolder;

#[derive(clap::Args)]
pub struct Arguments {
    /// A new or empty folder. To restore, give it as --data, or copy it there
    dir: PathBuf,
}

pub async fn run(options: &Options, Arguments { dir }: Arguments) -> Result<()> {
    let projects = options.chosen_projects().await?;
    let folder = NewFolder::begin(&dir, &options.data)?;
    let copy = Store::on_disk(folder.path())?;
    for project in &projects {
        let bytes = project.catalog().await?.files.iter().map(|file| file.bytes).sum();
        let bar = output::progress("copying", bytes, "{bytes}/{total_bytes}");
        project.back_up(&copy.project(project.id()), |bytes| bar.inc(bytes)).await?;
    }
    folder.finish()?;
    output::print(&format!(
        "Backed up {} to {}.\n",
        plural(projects.len() as u64, "project"),
        dir.display()
    ))
}
