//! What `serve` and `demo` run: three ports, and each project's jobs.

mod access;
mod jobs;
mod perimeter;
mod port;
mod watch;

use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use uptake_analytics::PlanSource;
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
pub use watch::Alerts;

/// How long requests and the refine passes under way get to finish.
const DRAIN: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Arguments {
    /// Where to take OTLP over gRPC
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:4317")]
    otlp_grpc: String,
    /// Where to take OTLP over HTTP
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:4318")]
    otlp_http: String,
    /// Where to serve the dashboard and the API
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    web: String,
    /// Refuse a request that has no token or session; [sign_in] in the configuration implies it
    #[arg(long)]
    require_auth: bool,
    /// Let anyone who reaches a port do everything, though it is not on loopback
    #[arg(long, conflicts_with = "require_auth")]
    allow_anonymous: bool,
}

/// Its ports are bound, and nothing runs until [`Server::serve`].
pub struct Server {
    pub store: Store,
    pub intake: Intake,
    home: ProjectId,
    home_plan: PlanSource,
    config: Config,
    requires_auth: bool,
    /// gRPC, HTTP and the web.
    ports: [Port; 3],
}

impl Server {
    pub async fn bind(
        options: &Options,
        arguments: Arguments,
        home_plan: PlanSource,
    ) -> Result<Self> {
        let config = options.config()?;
        let tls = config.tls.as_ref().map(port::acceptor).transpose()?;
        let ports = [
            Port::bind("--otlp-grpc", &arguments.otlp_grpc, tls.clone()).await?,
            Port::bind("--otlp-http", &arguments.otlp_http, tls.clone()).await?,
            Port::bind("--web", &arguments.web, tls).await?,
        ];
        let requires_auth = access::requires_auth(&arguments, &config, ports.each_ref())?;
        let (store, home) = (options.create_store()?, options.project());
        // A bad plan or an unreadable log should stop the start, not the first visitor.
        home_plan.load(&store.project(&home)).await?;
        store.project(&home).catalog().await?;
        let anonymous =
            if requires_auth { None } else { Some(store.create(&home, &author()).await?) };
        let settings = config.collector()?;
        settings.check_key(&store.project(&home)).await?;
        let intake = Intake::new(store.clone(), settings, anonymous);
        Ok(Self { store, intake, home, home_plan, config, requires_auth, ports })
    }

    fn site(&self, queries: tokio::runtime::Handle) -> Result<Site> {
        let Config { server, sign_in, tls, .. } = &self.config;
        let public_url = server.public_url.clone();
        let provider = sign_in.as_ref().map(|it| access::provider(it, public_url.as_ref()));
        // Nobody can send to 0.0.0.0.
        let host = public_url.as_ref().and_then(|url| url.host_str()).unwrap_or("THIS-HOST");
        let [otlp_grpc, otlp_http, _] = self.ports.each_ref().map(|port| match port.address.ip() {
            ip if ip.is_unspecified() => port.url().replace("0.0.0.0", host).replace("[::]", host),
            _ => port.url(),
        });
        let metrics_token = server.metrics_token.as_ref().map(Secret::read).transpose();
        Ok(Site {
            store: self.store.clone(),
            home: self.home.clone(),
            home_plan: self.home_plan.clone(),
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

    async fn run(self, queries: &tokio::runtime::Handle) -> Result<()> {
        let (site, told_to_stop) = (self.site(queries.clone())?, stop_signal()?);
        let Self { store, intake, home, home_plan, config, ports, .. } = self;
        let (webhooks, watch_every) = (config.alerts.webhooks(&home)?, config.alerts.pause());
        for project in webhooks.keys() {
            if store.find(project).await?.is_none() {
                tracing::warn!("there is a webhook for `{project}`, which is no project yet");
            }
        }
        let jobs = Jobs { store, home, home_plan, webhooks, watch_every, queries: queries.clone() };
        let (urls, [grpc, http, web]) = (ports.each_ref().map(Port::url), ports);

        let (mut parts, stop) = (JoinSet::new(), CancellationToken::new());
        parts.spawn(jobs.run(stop.clone()));
        for (port, transport) in [(grpc, Transport::Grpc), (http, Transport::Http)] {
            let refuse =
                move |headers: &_, reason| transport.refuse(headers, Refusal::Forbidden(reason));
            parts.spawn(port.serve(
                transport.router(intake.clone()),
                &config.server,
                refuse,
                stop.clone(),
            ));
        }
        let refuse = |_: &_, reason| uptake_dashboards::refuse(reason);
        parts.spawn(web.serve(
            uptake_dashboards::router(site),
            &config.server,
            refuse,
            stop.clone(),
        ));
        for (port, url) in ["OTLP/gRPC", "OTLP/HTTP", "Dashboard"].iter().zip(&urls) {
            announce(port, url);
        }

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
