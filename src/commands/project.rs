//! `uptake project` creates and lists projects.

use anyhow::{Result, ensure};
use serde_json::json;
use uptake_schemas::ProjectId;

use crate::options::{Options, author};
use crate::output::{self, Format};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create a project
    Create { name: ProjectId },
    /// List the projects
    List {
        #[arg(long, value_enum, default_value_t, ignore_case = true)]
        format: Format,
    },
    /// Print each change of the project's plan, tokens and members, with its author
    Log {
        #[arg(long, value_enum, default_value_t, ignore_case = true)]
        format: Format,
    },
}

pub async fn run(options: &Options, command: Command) -> Result<()> {
    output::print(&match command {
        Command::Create { name } => {
            let store = options.create_store().await?;
            ensure!(store.find(&name).await?.is_none(), "the project `{name}` exists already");
            store.create(&name, &author()).await?;
            format!("Created `{name}`. Next: uptake token create --project {name} --scope ingest\n")
        }
        Command::List { format } => {
            let projects = match options.remote()? {
                Some(remote) => remote.projects().await?,
                None => {
                    let all = options.read_store().await?.projects().await?;
                    all.iter()
                        .map(|project| json!({"name": project.id(), "role": "admin"}))
                        .collect()
                }
            };
            output::list(&["name", "role"], &projects, format)?
        }
        Command::Log { format } => {
            let log = match options.remote()? {
                Some(remote) => remote.get(&["log"]).await?,
                None => options.existing().await?.metadata().await?.log.clone(),
            };
            output::list(&["time", "author", "change"], &log, format)?
        }
    })
}
