//! The options that every command takes, and what they open.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use uptake_analytics::{DEADLINE, PlanSource, Snapshot};
use uptake_schemas::{Plan, ProjectId};
use uptake_store::Project;

#[derive(clap::Args)]
#[command(next_help_heading = "Data")]
pub struct Options {
    /// The directory that holds the telemetry
    #[arg(long, global = true, value_name = "DIR", default_value = "./uptake-data")]
    pub data: PathBuf,
    /// The project inside that directory
    #[arg(long, global = true, value_name = "NAME", default_value = "default")]
    pub project: ProjectId,
    /// The rollout plan [default: ./rollout.toml if present, else the project's stored plan]
    #[arg(long, global = true, value_name = "FILE")]
    pub plan: Option<PathBuf>,
    /// Deployment settings
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub collector: uptake_collector::Settings,
    pub alerts: crate::watch::Settings,
}

impl Options {
    pub fn config(&self) -> Result<Config> {
        let Some(path) = &self.config else { return Ok(Config::default()) };
        let read = || anyhow::Ok(toml::from_str(&std::fs::read_to_string(path)?)?);
        read().with_context(|| format!("the configuration {}", path.display()))
    }

    pub fn plan_source(&self) -> PlanSource {
        self.plan.clone().map_or(PlanSource::Default, PlanSource::File)
    }

    /// `None` if the directory does not exist.
    pub fn open(&self) -> Result<Option<Project>> {
        self.config()?;
        let data = self.data.display();
        if self.data.to_string_lossy().contains("://") {
            bail!("--data {data}: only a local directory is supported");
        }
        if !self.data.try_exists().with_context(|| format!("--data {data}"))? {
            return Ok(None);
        }
        if !self.data.is_dir() {
            bail!("--data {data} is not a directory");
        }
        Ok(Some(Project::on_disk(&self.data, &self.project)?))
    }

    pub fn create(&self) -> Result<Project> {
        if let Some(project) = self.open()? {
            return Ok(project);
        }
        std::fs::create_dir_all(&self.data)
            .with_context(|| format!("cannot create {}", self.data.display()))?;
        Ok(Project::on_disk(&self.data, &self.project)?)
    }

    pub async fn require_plan(&self) -> Result<Plan> {
        let plan =
            self.plan_source().load(&self.open()?.unwrap_or_else(Project::in_memory)).await?;
        plan.context("there is no plan; draft one with `uptake init`, or name it with --plan")
    }

    /// Asks a question of everything acknowledged so far. It writes nothing.
    pub async fn ask<T>(&self, question: impl AsyncFnOnce(&Snapshot) -> Result<T>) -> Result<T> {
        let project = self.open()?.unwrap_or_else(Project::in_memory);
        let plan = self.plan_source().load(&project).await?;
        if project.records().await?.simulated {
            eprintln!("note: this project holds the demo's simulated data");
        }
        let answer = async {
            let snapshot = Snapshot::acknowledged(&project, plan).await?;
            if snapshot.spans() == 0 {
                eprintln!(
                    "note: project `{}` in {} holds no spans",
                    self.project,
                    self.data.display()
                );
            }
            question(&snapshot).await
        };
        let seconds = DEADLINE.as_secs();
        tokio::time::timeout(DEADLINE, answer)
            .await
            .with_context(|| format!("the query took over {seconds} seconds"))?
    }
}

/// `:8080` is `127.0.0.1:8080`.
pub fn on_loopback_by_default(address: &str) -> String {
    if address.starts_with(':') { format!("127.0.0.1{address}") } else { address.to_owned() }
}

/// Accepts the words of an enum in any letter case, and lists them in the help.
pub fn word<T>() -> impl clap::builder::TypedValueParser<Value = T>
where
    T: strum::VariantNames
        + std::str::FromStr<Err = strum::ParseError>
        + Clone
        + Send
        + Sync
        + 'static,
{
    use clap::builder::{PossibleValuesParser, TypedValueParser};
    PossibleValuesParser::new(T::VARIANTS).try_map(|word| word.parse())
}
