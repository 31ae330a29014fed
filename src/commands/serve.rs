use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use axum::Router;
use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Handle};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use uptake_analytics::PlanSource;
use uptake_collector::{Collector, grpc_router, http_router};
use uptake_dashboards::Site;
use uptake_refine::Refiner;
use uptake_schemas::Timestamp;
use uptake_store::Project;

use crate::options::{Options, on_loopback_by_default};
use crate::watch::{self, Watch};

/// How long requests and the refine pass under way get to finish.
const DRAIN: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Arguments {
    /// Where to take OTLP over gRPC
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:4317")]
    otlp_grpc: String,
    /// Where to take OTLP over HTTP
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:4318")]
    otlp_http: String,
    /// Where to show the dashboard
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    web: String,
}

pub async fn run(options: &Options, arguments: Arguments) -> Result<()> {
    let project = options.create()?;
    if project.records().await?.simulated {
        eprintln!(
            "warning: this project holds the demo's simulated data; give real data another --data"
        );
    }
    Server::collect(options, arguments, project, options.plan_source()).await?.serve().await
}

/// A server whose collector runs. The refine job and the dashboard start with [`Server::serve`].
pub struct Server {
    project: Project,
    plan: PlanSource,
    otlp_grpc: SocketAddr,
    pub otlp_http: SocketAddr,
    web: TcpListener,
    alerts: watch::Settings,
    parts: JoinSet<std::io::Result<()>>,
    stop: CancellationToken,
}

impl Server {
    pub async fn collect(
        options: &Options,
        arguments: Arguments,
        project: Project,
        plan: PlanSource,
    ) -> Result<Self> {
        // A bad plan or an unreadable log should stop the start, not the first visitor.
        plan.load(&project).await?;
        project.catalog().await?;
        let grpc = bind("--otlp-grpc", &arguments.otlp_grpc).await?;
        let http = bind("--otlp-http", &arguments.otlp_http).await?;
        let web = bind("--web", &arguments.web).await?;
        let collector = Collector::start(&project, &options.config()?.collector).await?;
        let (otlp_grpc, otlp_http) = (grpc.local_addr()?, http.local_addr()?);
        let (mut parts, stop) = (JoinSet::new(), CancellationToken::new());
        parts.spawn(listen(grpc, grpc_router(collector.clone()), stop.clone()));
        parts.spawn(listen(http, http_router(collector), stop.clone()));
        Ok(Self {
            project,
            plan,
            otlp_grpc,
            otlp_http,
            web,
            alerts: options.config()?.alerts,
            parts,
            stop,
        })
    }

    /// Runs until it is told to stop.
    pub async fn serve(self) -> Result<()> {
        let Self { project, plan, otlp_grpc, otlp_http, web, alerts, mut parts, stop } = self;
        let told_to_stop = stop_signal()?;
        let refine = Refiner::new(project.clone(), Timestamp::now).run(stop.clone());
        let runtime = Handle::current();
        // A pass computes for long stretches, so it gets a thread of its own.
        let (done, finished) = tokio::sync::oneshot::channel();
        std::thread::Builder::new().name("refine".into()).spawn(move || {
            runtime.block_on(refine);
            done.send(())
        })?;
        parts.spawn(async {
            finished.await.map_err(|_| std::io::Error::other("the refine job crashed"))
        });

        let queries = Builder::new_multi_thread().thread_name("query").enable_all().build()?;
        queries
            .spawn(Watch { project: project.clone(), plan: plan.clone(), settings: alerts }.run());
        let address = web.local_addr()?;
        let site = Site {
            project,
            plan,
            otlp_http: otlp_http.to_string(),
            otlp_grpc: otlp_grpc.to_string(),
            queries: queries.handle().clone(),
        };
        parts.spawn(listen(web, uptake_dashboards::router(site), stop.clone()));
        eprintln!(
            "OTLP/gRPC  http://{otlp_grpc}\nOTLP/HTTP  http://{otlp_http}\nDashboard  http://{address}"
        );

        let ended_early = tokio::select! {
            () = told_to_stop => None,
            ended = parts.join_next() => ended,
        };
        stop.cancel();
        let drained =
            tokio::time::timeout(DRAIN, async { while parts.join_next().await.is_some() {} }).await;
        queries.shutdown_background();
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

async fn bind(flag: &str, address: &str) -> Result<TcpListener> {
    let address = on_loopback_by_default(address);
    let listener = TcpListener::bind(&address).await;
    let listener = listener.with_context(|| {
        format!("cannot listen on {address} (choose another HOST:PORT with {flag})")
    })?;
    if !listener.local_addr()?.ip().is_loopback() {
        eprintln!("warning: anyone who can reach {address} can use it; there is no authentication");
    }
    Ok(listener)
}

async fn listen(
    listener: TcpListener,
    router: Router,
    stop: CancellationToken,
) -> std::io::Result<()> {
    // Without this, a small reply can wait 40 ms for the sender's acknowledgement.
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    axum::serve(listener, router).with_graceful_shutdown(stop.cancelled_owned()).await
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
