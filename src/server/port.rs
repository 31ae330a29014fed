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
use axum::serve::{Listener, ListenerExt};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::server::TlsStream;
use tokio_util::sync::CancellationToken;

use super::perimeter::Perimeter;
use crate::config::{Hosting, Tls};
use crate::options::on_loopback_by_default;

const LONGEST_HANDSHAKE: Duration = Duration::from_secs(10);

type Secured<L> = (TlsStream<<L as Listener>::Io>, <L as Listener>::Addr);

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
        private.with_context(|| format!("tls.key {} is no readable PEM key", key.display()))?;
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
        // Without this, a small reply can wait 40 ms for the sender's acknowledgement.
        let plain = self.listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        async move {
            let stop = stop.cancelled_owned();
            match self.tls {
                None => axum::serve(plain, router).with_graceful_shutdown(stop).await,
                Some(acceptor) => {
                    let secure = Secure { plain, acceptor, handshakes: JoinSet::new() };
                    axum::serve(secure, router).with_graceful_shutdown(stop).await
                }
            }
        }
    }
}

/// Handshakes run apart, so that a silent client holds up no other.
struct Secure<L: Listener> {
    plain: L,
    acceptor: TlsAcceptor,
    handshakes: JoinSet<Option<Secured<L>>>,
}

impl<L: Listener<Addr: 'static>> Listener for Secure<L> {
    type Io = TlsStream<L::Io>;
    type Addr = L::Addr;

    async fn accept(&mut self) -> (Self::Io, Self::Addr) {
        loop {
            tokio::select! {
                (stream, peer) = self.plain.accept() => {
                    let handshake = tokio::time::timeout(LONGEST_HANDSHAKE, self.acceptor.accept(stream));
                    self.handshakes.spawn(async { Some((handshake.await.ok()?.ok()?, peer)) });
                }
                Some(ended) = self.handshakes.join_next() => if let Ok(Some(accepted)) = ended {
                    return accepted;
                },
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<Self::Addr> {
        self.plain.local_addr()
    }
}
