//! What `serve` and `demo` run: the ports of its roles, and each project's jobs.

mod access;
mod findings;
mod jobs;
mod perimeter;
mod port;
mod roles;
mod watch;

use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use uptake_analytics::{PlanSource, worker_router};
use uptake_collector::{Intake, Refusal, Transport};
use uptake_dashboards::Site;
use uptake_schemas::ProjectId;
use uptake_store::Store;

use crate::config::{Config, Secret};
use crate::logging::announce;
use crate::options::{Options, author};
use jobs::Jobs;
pub use perimeter::is_loopback;
use port::Port;
pub use roles::Arguments;
use roles::{Ports, Role};
pub use watch::Alerts;

/// How long requests and the refine passes under way get to finish.
const DRAIN: Duration = Duration::from_secs(10);

/// Each pass costs a bucket some requests, whatever its size.
const PASS_EVERY_ON_DISK: Duration = Duration::from_millis(500);
const PASS_EVERY_IN_A_BUCKET: Duration = Duration::from_secs(2);

/// Its ports are bound, and nothing runs until [`Server::serve`].
pub struct Server {
    pub store: Store,
    is_in_bucket: bool,
    arguments: Arguments,
    intake: Option<Intake>,
    home: ProjectId,
    home_plan: PlanSource,
    config: Config,
    requires_auth: bool,
    ports: Ports,
}

impl Server {
    pub async fn bind(
        options: &Options,
        arguments: Arguments,
        home_plan: PlanSource,
    ) -> Result<Self> {
        let config = options.config()?;
        let ports = arguments.bind(config.tls.as_ref().map(port::acceptor).transpose()?).await?;
        let requires_auth = access::requires_auth(&arguments, &config, &ports)?;
        let (store, home) = (options.create_store().await?, options.project());
        let is_in_bucket = options.data.folder().is_none();
        // A bad plan, an unreadable log or an unfit bucket should stop the start, not the first visitor.
        home_plan.load(&store.project(&home)).await?;
        store.project(&home).catalog().await?;
        if is_in_bucket
            && [Role::Collector, Role::Refiner, Role::Web].iter().any(|&it| arguments.has(it))
        {
            store.try_writing().await.with_context(|| options.data.to_string())?;
        }
        let is_open =
            !requires_auth && (arguments.has(Role::Collector) || arguments.has(Role::Web));
        let anonymous = if is_open { Some(store.create(&home, &author()).await?) } else { None };
        let mut intake = None;
        if arguments.has(Role::Collector) {
            let settings = config.collector()?;
            settings.check_key(&store.project(&home)).await?;
            intake = Some(Intake::new(store.clone(), settings, anonymous));
        }
        Ok(Self {
            store,
            is_in_bucket,
            arguments,
            intake,
            home,
            home_plan,
            config,
            requires_auth,
            ports,
        })
    }

    fn site(&self, queries: Handle) -> Result<Site> {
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
        Ok(Site {
            store: self.store.clone(),
            home: self.home.clone(),
            home_plan: self.home_plan.clone(),
            has_pages: self.arguments.has(Role::Web),
            requires_auth: self.requires_auth,
            provider: provider.transpose()?,
            admins: sign_in.iter().flat_map(|it| it.admins.clone()).collect(),
            session_length: Duration::from_secs(server.session_seconds.get().into()),
            metrics_token: metrics_token.context("server.metrics_token")?,
            is_https: public_url.as_ref().map_or(tls.is_some(), |url| url.scheme() == "https"),
            public_url,
            otlp_http: server
                .public_otlp_url
                .as_ref()
                .map_or(otlp_http, |url| url.as_str().trim_end_matches('/').into()),
            otlp_grpc,
            queries,
        })
    }

    /// Runs until it is told to stop.
    pub async fn serve(self) -> Result<()> {
        let queries = crate::runtime().thread_name("query").build()?;
        let result = self.run(queries.handle()).await;
        queries.shutdown_background();
        result
    }

    async fn jobs(&self, queries: &Handle) -> Result<Jobs> {
        let Config { alerts, cluster, .. } = &self.config;
        let webhooks = alerts.webhooks(&self.home)?;
        for project in webhooks.keys() {
            if self.store.find(project).await?.is_none() {
                tracing::warn!("there is a webhook for `{project}`, which is no project yet");
            }
        }
        // A lone server that restarts must not wait for the one that it was.
        let is_alone = self.arguments.is_all_in_one() && !self.is_in_bucket;
        Ok(Jobs {
            store: self.store.clone(),
            home: self.home.clone(),
            home_plan: self.home_plan.clone(),
            webhooks,
            watch_every: alerts.pause(),
            pass_every: if self.is_in_bucket { PASS_EVERY_IN_A_BUCKET } else { PASS_EVERY_ON_DISK },
            takeover: (!is_alone)
                .then(|| Duration::from_secs(cluster.takeover_seconds.get().into())),
            queries: queries.clone(),
        })
    }

    /// Starts each role's parts, and then says where they listen.
    async fn start(
        self,
        queries: &Handle,
        stop: &CancellationToken,
    ) -> Result<JoinSet<std::io::Result<()>>> {
        let (mut parts, mut listening) = (JoinSet::new(), Vec::new());
        let site = self.ports.web.is_some().then(|| self.site(queries.clone())).transpose()?;
        let secret =
            self.ports.worker.is_some().then(|| self.config.cluster.secret()).transpose()?;
        if self.arguments.has(Role::Refiner) {
            parts.spawn(self.jobs(queries).await?.run(stop.clone()));
        }
        parts.spawn(findings::keep(self.store.clone(), stop.clone()));
        let (Ports { otlp, web, worker }, hosting) = (self.ports, &self.config.server);
        if let Some(([grpc, http], intake)) = otlp.zip(self.intake) {
            for (label, port, transport) in
                [("OTLP/gRPC", grpc, Transport::Grpc), ("OTLP/HTTP", http, Transport::Http)]
            {
                let refuse = move |headers: &_, reason| {
                    transport.refuse(headers, Refusal::Forbidden(reason))
                };
                listening.push((label, port.url()));
                parts.spawn(port.serve(
                    transport.router(intake.clone()),
                    hosting,
                    refuse,
                    stop.clone(),
                ));
            }
        }
        let refuse = |_: &_, reason| uptake_dashboards::refuse(reason);
        if let Some((port, secret)) = worker.zip(secret) {
            listening.push(("Worker", port.url()));
            let router = worker_router(&self.store, &secret, queries.clone())?;
            parts.spawn(port.serve(router, hosting, refuse, stop.clone()));
        }
        if let Some((port, site)) = web.zip(site) {
            listening.push((if site.has_pages { "Dashboard" } else { "Health" }, port.url()));
            parts.spawn(port.serve(uptake_dashboards::router(site), hosting, refuse, stop.clone()));
        }
        listening.iter().for_each(|(label, url)| announce(label, url));
        Ok(parts)
    }

    async fn run(self, queries: &Handle) -> Result<()> {
        let (told_to_stop, stop) = (stop_signal()?, CancellationToken::new());
        let mut parts = self.start(queries, &stop).await?;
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

fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
