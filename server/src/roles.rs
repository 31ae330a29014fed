//! The roles that one process can have, and the ports that they need.

use anyhow::Result;
use tokio_rustls::TlsAcceptor;

use crate::port::Port;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Role {
    /// Receives spans over OTLP, and stores them
    Collector,
    /// Turns spans into calls, keeps the gate's history and sends alerts
    Refiner,
    /// Serves the dashboard and the API
    Web,
    /// Runs parts of large queries for other nodes
    Worker,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// Run only these roles [default: collector,refiner,web]
    #[arg(long, value_name = "ROLE[,ROLE]", value_delimiter = ',', ignore_case = true)]
    role: Vec<Role>,
    /// The address that receives OTLP over gRPC
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:4317")]
    otlp_grpc: String,
    /// The address that receives OTLP over HTTP
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:4318")]
    otlp_http: String,
    /// Where to serve the dashboard and the API; without the role `web`, only /healthz, /readyz and /metrics
    /// [default: 127.0.0.1:8080 with that role, else nowhere]
    #[arg(long, value_name = "ADDR")]
    web: Option<String>,
    /// The address that the role `worker` listens on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:4319")]
    worker: String,
    /// Refuse a request that has no token or session; [sign_in] in the configuration implies it
    #[arg(long)]
    pub require_auth: bool,
    /// Let anyone who can reach a port do everything, even from another machine
    #[arg(long, conflicts_with = "require_auth")]
    pub allow_anonymous: bool,
}

pub struct Ports {
    /// gRPC and HTTP.
    pub otlp: Option<[Port; 2]>,
    pub web: Option<Port>,
    pub worker: Option<Port>,
}

impl Arguments {
    pub fn is_all_in_one(&self) -> bool {
        self.role.is_empty()
    }

    /// Whether the process has this role. With no `--role`, it has all but `worker`.
    pub fn has(&self, role: Role) -> bool {
        self.role.contains(&role) || (self.is_all_in_one() && role != Role::Worker)
    }

    pub async fn bind(&self, tls: Option<TlsAcceptor>) -> Result<Ports> {
        let bind = async |flag, address: Option<&str>| match address {
            Some(address) => Port::bind(flag, address, tls.clone()).await.map(Some),
            None => Ok(None),
        };
        let of = |role, address| self.has(role).then_some(address);
        let grpc = bind("--otlp-grpc", of(Role::Collector, &*self.otlp_grpc)).await?;
        let http = bind("--otlp-http", of(Role::Collector, &*self.otlp_http)).await?;
        Ok(Ports {
            otlp: grpc.zip(http).map(Into::into),
            web: bind("--web", self.web.as_deref().or(of(Role::Web, "127.0.0.1:8080"))).await?,
            worker: bind("--worker", of(Role::Worker, &*self.worker)).await?,
        })
    }
}
