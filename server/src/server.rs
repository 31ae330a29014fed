//! Starts and stops the parts of a server.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use uptake_collector::{CollectorRegistry, IngestError, Transport};
use uptake_dashboards::{AppState, Readiness};
use uptake_query::{PlanSource, QueryEngine, QueryError, Queue, worker_router};
use uptake_refine::Cadence;
use uptake_schemas::ProjectId;
use uptake_store::{Location, Store};

use crate::config::Config;
use crate::jobs::Jobs;
use crate::port::{self, Port};
use crate::process::{runtime, stop_signal};
use crate::roles::{Arguments, Ports, Role};
use crate::secret::Secret;
use crate::{access, bookkeeping};

/// Tells the user where a port listens. It is given the port's label and its URL.
type Announce = fn(&str, &str);

/// How long requests and the refine passes under way get to finish.
const DRAIN: Duration = Duration::from_secs(10);

const CADENCE_ON_DISK: Cadence =
    Cadence { busy: Duration::from_millis(500), idle: Duration::from_millis(500) };
/// How often the refine job looks for spans in a bucket. Each look costs requests, whatever it
/// finds.
const CADENCE_IN_A_BUCKET: Cadence =
    Cadence { busy: Duration::from_secs(2), idle: Duration::from_secs(15) };
/// How many gateway logs are correlated at once. Each is held in memory.
const UPLOADS_AT_ONCE: u16 = 2;

/// Checks the home project's plan and logs, so that a mistake stops the start and not the first
/// visitor. If the project is damaged and there are others to serve, this returns false instead of
/// failing.
async fn is_home_sound(store: &Store, home: &ProjectId, plan: &PlanSource) -> Result<bool> {
    let project = store.project(home);
    let checked: Result<_, QueryError> = async {
        plan.load(&project).await?;
        Ok((project.metadata().await?, project.recent_catalog().await?))
    }
    .await;
    match checked {
        Ok(_) => Ok(true),
        Err(error) if error.damage().is_some() && store.projects().await?.len() > 1 => {
            tracing::error!(project = %home, %error, "serving the other projects");
            Ok(false)
        }
        Err(error) => Err(error.into()),
    }
}

/// The bound ports of a server that has not yet opened its data.
pub struct Listeners {
    arguments: Arguments,
    config: Config,
    ports: Ports,
    requires_auth: bool,
}

impl Listeners {
    /// Fails if a port is taken, or would be open to other machines without authentication.
    pub async fn bind(arguments: Arguments, config: Config) -> Result<Self> {
        #[cfg(unix)]
        port::allow_many_connections();
        let ports = arguments.bind(config.tls.as_ref().map(port::acceptor).transpose()?).await?;
        let requires_auth = access::requires_auth(&arguments, &config, &ports)?;
        Ok(Self { arguments, config, ports, requires_auth })
    }
}

/// What a server serves.
pub struct Data {
    pub store: Store,
    pub location: Location,
    pub engine: QueryEngine,
    /// The project that gets spans sent without a token. Only its plan can come from a file.
    pub home: ProjectId,
    pub home_plan: PlanSource,
    /// Who is logged as having created the home project, if it is new.
    pub author: String,
}

/// A server that is ready to start. Nothing runs until [`Server::serve`].
pub struct Server {
    pub store: Store,
    is_in_bucket: bool,
    arguments: Arguments,
    registry: Option<CollectorRegistry>,
    home: ProjectId,
    home_plan: PlanSource,
    location: Location,
    config: Config,
    requires_auth: bool,
    ports: Ports,
    engine: QueryEngine,
}

impl Server {
    pub async fn new(listeners: Listeners, data: Data) -> Result<Self> {
        let Listeners { arguments, config, ports, requires_auth } = listeners;
        let Data { store, location, engine, home, home_plan, author } = data;
        let is_in_bucket = location.folder().is_none();
        let is_home_sound = is_home_sound(&store, &home, &home_plan).await?;
        if is_in_bucket
            && [Role::Collector, Role::Refiner, Role::Web].iter().any(|&it| arguments.has(it))
        {
            store.try_writing().await.with_context(|| location.to_string())?;
        }
        let is_open =
            !requires_auth && (arguments.has(Role::Collector) || arguments.has(Role::Web));
        if is_open && is_home_sound {
            store.create(&home, &author).await?;
        }
        let anonymous = is_open.then(|| store.project(&home));
        let mut registry = None;
        if arguments.has(Role::Collector) {
            let settings = config.collector()?;
            if is_home_sound {
                settings.check_key(&store.project(&home)).await?;
            }
            registry = Some(CollectorRegistry::new(store.clone(), settings, anonymous));
        }
        Ok(Self {
            engine,
            store,
            is_in_bucket,
            arguments,
            registry,
            home,
            home_plan,
            location,
            config,
            requires_auth,
            ports,
        })
    }

    /// See [`AppState::data_flags`].
    fn data_flags(&self) -> Result<String> {
        let data = match self.location.folder() {
            Some(folder) => std::path::absolute(folder)?.display().to_string(),
            None => self.location.to_string(),
        };
        let project =
            (self.home != ProjectId::default()).then(|| format!(" --project {}", self.home));
        Ok(format!("--data {}{}", shlex::try_quote(&data)?, project.unwrap_or_default()))
    }

    fn site(&self, queries: Handle) -> Result<AppState> {
        let Config { server, sign_in, tls, .. } = &self.config;
        let public_url = server.public_url.clone();
        let provider = sign_in.as_ref().map(|it| access::provider(it, public_url.as_ref()));
        // Nobody can send to 0.0.0.0.
        let host = public_url.as_ref().and_then(|url| url.host_str()).unwrap_or("THIS-HOST");
        let url = |port: &Port| match port.address.ip() {
            ip if ip.is_unspecified() => port.url().replace("0.0.0.0", host).replace("[::]", host),
            _ => port.url(),
        };
        let [otlp_grpc, otlp_http] = match &self.ports.otlp {
            Some(ports) => ports.each_ref().map(url),
            None => [4317, 4318].map(|port| format!("http://A-COLLECTOR:{port}")),
        };
        let metrics_token = server.metrics_token.as_ref().map(Secret::read).transpose();
        let admin_token = server.admin_token.as_ref().map(Secret::read_key).transpose();
        let must_write = self.arguments.has(Role::Collector) || self.arguments.has(Role::Refiner);
        Ok(AppState {
            store: self.store.clone(),
            home: self.home.clone(),
            home_plan: self.home_plan.clone(),
            has_pages: self.arguments.has(Role::Web),
            requires_auth: self.requires_auth,
            provider: provider.transpose()?,
            admins: sign_in.iter().flat_map(|it| it.admins.clone()).collect(),
            session_length: Duration::from_secs(server.session_seconds.get().into()),
            metrics_token: metrics_token.context("server.metrics_token")?,
            admin_token: admin_token.context("server.admin_token")?,
            is_https: public_url.as_ref().map_or(tls.is_some(), |url| url.scheme() == "https"),
            public_url,
            otlp_http: server
                .public_otlp_url
                .as_ref()
                .map_or(otlp_http, |url| url.as_str().trim_end_matches('/').into()),
            otlp_grpc,
            data_flags: self.data_flags()?,
            queries,
            engine: self.engine.clone(),
            uploads: Queue::new(
                UPLOADS_AT_ONCE,
                self.config.queries.max_waiting,
                self.config.queries.deadline(),
            ),
            readiness: Readiness::new(must_write),
        })
    }

    /// Runs until it is told to stop.
    pub async fn serve(self, announce: Announce) -> Result<()> {
        // Planning a query never yields. A project gets half of the turns, so with one thread more
        // than that, its planning cannot occupy every thread.
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads = cores.max(usize::from(self.config.queries.max_running.get()) / 2 + 1);
        let queries = runtime().worker_threads(threads).thread_name("query").build()?;
        let result = self.run(announce, queries.handle()).await;
        queries.shutdown_background();
        result
    }

    /// The public URL, or else this process's own dashboard, if a link can name its address.
    fn site_url(&self) -> Option<String> {
        let own = self.ports.web.as_ref().filter(|_| self.arguments.has(Role::Web));
        let own = own.filter(|port| !port.address.ip().is_unspecified()).map(Port::url);
        self.config.server.public_url.clone().map(Into::into).or(own)
    }

    async fn jobs(&self, queries: &Handle) -> Result<Jobs> {
        let Config { alerts, cluster, .. } = &self.config;
        let webhooks = alerts.webhooks(&self.home)?;
        for project in webhooks.keys() {
            if self.store.find(project).await?.is_none() {
                tracing::warn!("there is a webhook for `{project}`, which is not a project yet");
            }
        }
        // A lone server that restarts must not wait for its own old heartbeat to expire.
        let is_alone = self.arguments.is_all_in_one() && !self.is_in_bucket;
        Ok(Jobs {
            store: self.store.clone(),
            home: self.home.clone(),
            home_plan: self.home_plan.clone(),
            webhooks,
            watch_every: alerts.pause(),
            cadence: if self.is_in_bucket { CADENCE_IN_A_BUCKET } else { CADENCE_ON_DISK },
            engine: self.engine.clone(),
            site_url: self.site_url(),
            takeover: (!is_alone)
                .then(|| Duration::from_secs(cluster.takeover_seconds.get().into())),
            queries: queries.clone(),
        })
    }

    /// Starts each role's parts, and then says where they listen.
    async fn start(
        self,
        announce: Announce,
        queries: &Handle,
        stop: &CancellationToken,
    ) -> Result<JoinSet<std::io::Result<()>>> {
        let mut parts = JoinSet::new();
        let mut listening = Vec::new();
        let site = self.ports.web.is_some().then(|| self.site(queries.clone())).transpose()?;
        let secret =
            self.ports.worker.is_some().then(|| self.config.cluster.secret()).transpose()?;
        if self.arguments.has(Role::Refiner) {
            parts.spawn(self.jobs(queries).await?.run(stop.clone()));
        }
        parts.spawn(bookkeeping::keep(self.store.clone(), stop.clone()));
        let Ports { otlp, web, worker } = self.ports;
        let hosting = &self.config.server;
        if let Some(([grpc, http], registry)) = otlp.zip(self.registry) {
            for (label, port, transport) in
                [("OTLP/gRPC", grpc, Transport::Grpc), ("OTLP/HTTP", http, Transport::Http)]
            {
                let refuse = move |headers: &_, reason| {
                    transport.refuse(headers, IngestError::Forbidden(reason))
                };
                listening.push((label, port.url()));
                parts.spawn(port.serve(
                    transport.router(registry.clone()),
                    hosting,
                    refuse,
                    stop.clone(),
                ));
            }
        }
        let refuse = uptake_dashboards::refuse;
        if let Some((port, secret)) = worker.zip(secret) {
            listening.push(("Worker", port.url()));
            let router = worker_router(&self.engine, &self.store, &secret, queries.clone())?;
            parts.spawn(port.serve(router, hosting, refuse, stop.clone()));
        }
        if let Some((port, site)) = web.zip(site) {
            listening.push((if site.has_pages { "Dashboard" } else { "Health" }, port.url()));
            parts.spawn(port.serve(uptake_dashboards::router(site), hosting, refuse, stop.clone()));
        }
        listening.iter().for_each(|(label, url)| announce(label, url));
        Ok(parts)
    }

    async fn run(self, announce: Announce, queries: &Handle) -> Result<()> {
        let told_to_stop = stop_signal()?;
        let stop = CancellationToken::new();
        let mut parts = self.start(announce, queries, &stop).await?;
        let ended_early = tokio::select! {
            () = told_to_stop => None,
            ended = parts.join_next() => ended,
        };
        stop.cancel();
        let drained =
            tokio::time::timeout(DRAIN, async { while parts.join_next().await.is_some() {} }).await;
        if let Some(ended) = ended_early {
            ended??;
            bail!("a part of the server stopped by itself");
        }
        if drained.is_err() {
            // All that was acknowledged is stored, so cutting the rest short loses nothing.
            std::process::exit(0);
        }
        Ok(())
    }
}
