//! One listening port, with TLS or without.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::Request;
use axum::http::HeaderMap;
use axum::middleware::{Next, from_fn};
use axum::response::Response;
use axum::serve::Listener;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use uptake_conventions::on_loopback_by_default;

use crate::config::{Hosting, Tls};
use crate::connection;
use crate::perimeter::Perimeter;

const LONGEST_HANDSHAKE: Duration = Duration::from_secs(10);

pub fn acceptor(Tls { certificate, key }: &Tls) -> Result<TlsAcceptor> {
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
    let chain: Vec<_> =
        chain.with_context(|| format!("tls.certificate {}", certificate.display()))?;
    anyhow::ensure!(
        !chain.is_empty(),
        "tls.certificate {} holds no certificate",
        certificate.display()
    );
    // The parser's error could quote the key.
    let private = PrivateKeyDer::from_pem_file(key).ok();
    let private =
        private.with_context(|| format!("tls.key {} is not a readable PEM key", key.display()))?;
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let config = config
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, private);
    let mut config = config.context("tls.certificate and tls.key cannot be used together")?;
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(Arc::new(config).into())
}

pub struct Port {
    listener: TcpListener,
    pub address: SocketAddr,
    tls: Option<TlsAcceptor>,
}

impl Port {
    pub async fn bind(flag: &str, address: &str, tls: Option<TlsAcceptor>) -> Result<Self> {
        let address = on_loopback_by_default(address);
        let listener = TcpListener::bind(&address).await.with_context(|| {
            format!("cannot listen on {address} (choose another HOST:PORT with {flag})")
        })?;
        Ok(Self { address: listener.local_addr()?, listener, tls })
    }

    pub fn is_loopback(&self) -> bool {
        self.address.ip().to_canonical().is_loopback()
    }

    pub fn url(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }

    pub fn serve<Refuse: Fn(&HeaderMap, String) -> Response + Clone + Send + Sync + 'static>(
        self,
        router: Router,
        hosting: &Hosting,
        refuse: Refuse,
        stop: CancellationToken,
    ) -> impl Future<Output = std::io::Result<()>> + use<Refuse> {
        let hosts = self.is_loopback().then(|| hosting.allowed_hosts.clone());
        let perimeter = Arc::new(Perimeter { hosts, public_url: hosting.public_url.clone() });
        let router = router.layer(from_fn(move |request: Request, next: Next| {
            let refusal =
                perimeter.check(&request).err().map(|reason| refuse(request.headers(), reason));
            async {
                match refusal {
                    Some(refusal) => refusal,
                    None => next.run(request).await,
                }
            }
        }));
        accept(self.listener, self.tls, router, stop)
    }
}

/// Returns once `stop` is cancelled and every connection has closed.
async fn accept(
    mut listener: TcpListener,
    tls: Option<TlsAcceptor>,
    router: Router,
    stop: CancellationToken,
) -> std::io::Result<()> {
    let connections = TaskTracker::new();
    // Axum's `accept` waits out an error, such as having too many open files.
    while let Some((stream, _)) = stop.run_until_cancelled(Listener::accept(&mut listener)).await {
        // Without this, a small reply can wait 40 ms for the sender's acknowledgement.
        _ = stream.set_nodelay(true);
        let tls = tls.clone();
        let router = router.clone();
        let stop = stop.clone();
        connections.spawn(async move {
            let Some(acceptor) = tls else { return connection::serve(stream, router, stop).await };
            let handshake = tokio::time::timeout(LONGEST_HANDSHAKE, acceptor.accept(stream));
            if let Some(Ok(Ok(stream))) = stop.run_until_cancelled(handshake).await {
                connection::serve(stream, router, stop).await;
            }
        });
    }
    drop(listener);
    connections.close();
    connections.wait().await;
    Ok(())
}

/// Raises the limit on open files. Each connection is one, and the usual 1,024 is too few for many
/// teams' senders. Windows has no such limit.
#[cfg(unix)]
pub fn allow_many_connections() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::debug!(%error, "cannot raise the limit on open files");
    }
}
