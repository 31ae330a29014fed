//! The options that every command takes, and what they open.

use std::path::PathBuf;
use std::sync::{Once, OnceLock};

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;
use uptake_analytics::Request;
use uptake_query::{PlanSource, QueryEngine, Snapshot};
use uptake_schemas::{Plan, ProjectId};
use uptake_server::Config;
use uptake_store::{Bucket, Location, Project, Store};

use crate::remote::Remote;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Data")]
pub struct Options {
    /// The directory that holds the telemetry, or s3://BUCKET/PREFIX
    #[arg(
        long,
        global = true,
        value_name = "DIR|URL",
        env = "UPTAKE_DATA",
        default_value = "./uptake-data"
    )]
    pub data: Location,
    /// Query a running Uptake at this URL instead of --data. Set its token in UPTAKE_TOKEN
    #[arg(long, global = true, value_parser = uptake_tap::url)]
    url: Option<uptake_tap::Uri>,
    /// The project to use [default: the token's project with --url, else `default`]
    #[arg(long, global = true, value_name = "NAME")]
    pub project: Option<ProjectId>,
    /// The rollout plan [default: ./rollout.toml if present, else the project's stored plan]
    #[arg(long, global = true, value_name = "FILE")]
    pub plan: Option<PathBuf>,
    /// A TOML file of deployment settings, such as limits, TLS and sign-in
    #[arg(long, global = true, value_name = "FILE", env = "UPTAKE_CONFIG")]
    config: Option<PathBuf>,
    /// The store, if it is in a bucket. It is opened once, so that a command shares its
    /// connections.
    #[arg(skip)]
    bucket: OnceCell<Store>,
    #[arg(skip)]
    engine: OnceLock<QueryEngine>,
}

/// The name that the project's log gives to whoever runs a command on the data directly.
pub fn author() -> String {
    let user = ["USER", "LOGNAME"].iter().find_map(|name| std::env::var(name).ok());
    user.map_or("the command line".into(), |user| format!("{user} (command line)"))
}

impl Options {
    pub fn config(&self) -> Result<Config> {
        let Some(path) = &self.config else { return Ok(Config::default()) };
        Config::read(path).with_context(|| format!("the configuration {}", path.display()))
    }

    /// The query engine, which is made on first use.
    pub fn engine(&self) -> Result<&QueryEngine> {
        if let Some(engine) = self.engine.get() {
            return Ok(engine);
        }
        let engine = self.config()?.query_engine(self.data.folder())?;
        Ok(self.engine.get_or_init(|| engine))
    }

    pub fn project(&self) -> ProjectId {
        self.project.clone().unwrap_or_default()
    }

    pub fn plan_source(&self) -> PlanSource {
        self.plan.clone().map_or(PlanSource::Default, PlanSource::File)
    }

    pub fn remote(&self) -> Result<Option<Remote>> {
        if self.url.is_none() && std::env::var_os("UPTAKE_TOKEN").is_some() {
            static NOTED: Once = Once::new();
            let data = &self.data;
            NOTED.call_once(|| {
                eprintln!("note: UPTAKE_TOKEN is used only with --url; this uses {data}")
            });
        }
        self.url.as_ref().map(|url| Remote::new(url, self.project.clone())).transpose()
    }

    /// The same options for other data.
    pub fn for_data(&self, data: Location) -> Self {
        Self { data, bucket: OnceCell::new(), engine: OnceLock::new(), ..self.clone() }
    }

    /// Opens the store. Gives `None` if its directory does not exist.
    async fn open(&self) -> Result<Option<Store>> {
        ensure!(
            self.url.is_none(),
            "this command needs the data itself, so it cannot be used with --url"
        );
        // A mistake in the configuration should stop a command before it touches the data.
        self.engine()?;
        let data = &self.data;
        match data {
            Location::Bucket(bucket) => {
                let store = self.bucket.get_or_try_init(|| open_bucket(bucket)).await;
                Ok(Some(store.with_context(|| data.to_string())?.clone()))
            }
            Location::Disk(folder) if !folder.try_exists().with_context(|| data.to_string())? => {
                Ok(None)
            }
            Location::Disk(folder) if !folder.is_dir() => bail!("--data {data} is not a directory"),
            Location::Disk(folder) => Ok(Some(Store::on_disk(folder)?)),
        }
    }

    /// Opens the store for reading. One that does not exist reads as empty.
    pub async fn read_store(&self) -> Result<Store> {
        Ok(self.open().await?.unwrap_or_else(Store::in_memory))
    }

    pub async fn create_store(&self) -> Result<Store> {
        if let (None, Some(folder)) = (self.open().await?, self.data.folder()) {
            // Whoever can read it needs no credential.
            let created = uptake_store::create_private_directory(folder);
            created.with_context(|| format!("cannot create {}", self.data))?;
        }
        self.open().await?.with_context(|| format!("{} has gone", self.data))
    }

    pub async fn create(&self) -> Result<Project> {
        Ok(self.create_store().await?.create(&self.project(), &author()).await?)
    }

    pub async fn read(&self) -> Result<Project> {
        Ok(self.read_store().await?.project(&self.project()))
    }

    pub async fn existing(&self) -> Result<Project> {
        let found = self.read_store().await?.find(&self.project()).await?;
        found.with_context(|| format!("{} has no project `{}`", self.data, self.project()))
    }

    /// The project that --project names, or else all projects.
    pub async fn chosen_projects(&self) -> Result<Vec<Project>> {
        if self.project.is_some() {
            return Ok(vec![self.existing().await?]);
        }
        let all = self.read_store().await?.projects().await?;
        ensure!(!all.is_empty(), "there is no data in {}", self.data);
        Ok(all)
    }

    pub async fn require_plan(&self) -> Result<Plan> {
        let plan = self.plan_source().load(&self.read().await?).await?;
        plan.context("there is no plan; draft one with `uptake init`, or name it with --plan")
    }

    /// Answers a request, either from the data or through `--url`.
    pub async fn answer<Q: Request<Answer: DeserializeOwned>>(
        &self,
        question: Q,
    ) -> Result<Q::Answer> {
        match self.remote()? {
            Some(remote) => {
                let text = remote.ask(Q::NAME, &question, &self.plan_source()).await?;
                serde_json::from_str(&text)
                    .context("the answer is not from Uptake; is --url right?")
            }
            None => self.ask(async |snapshot| Ok(question.answer(snapshot).await?)).await,
        }
    }

    /// Asks a question of everything acknowledged so far. It writes nothing.
    pub async fn ask<T>(&self, question: impl AsyncFnOnce(&Snapshot) -> Result<T>) -> Result<T> {
        let project = self.read().await?;
        let plan = self.plan_source().load(&project).await?;
        let answer = async {
            let mut snapshot = Snapshot::acknowledged(self.engine()?, &project, plan).await?;
            snapshot.site_url = self.config()?.server.public_url.map(Into::into);
            snapshot.notes().iter().for_each(|note| eprintln!("note: {note}"));
            question(&snapshot).await
        };
        let deadline = self.engine()?.limits().deadline();
        let seconds = deadline.as_secs();
        tokio::time::timeout(deadline, answer)
            .await
            .with_context(|| format!("the query took over {seconds} seconds"))?
    }
}

async fn open_bucket(bucket: &Bucket) -> Result<Store> {
    let store = Store::in_bucket(bucket)?;
    ensure!(
        !store.has_unfinished_copy().await?,
        "a backup or restore into it is under way, or failed. If it failed, delete the prefix and run it again"
    );
    Ok(store)
}
