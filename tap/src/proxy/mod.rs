//! The reverse proxy for an HTTP server. It handles both Streamable HTTP and legacy SSE.

pub(crate) mod endpoint_event;
mod tee;
mod upstream;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Either, Full};
use hyper::body::{Body, Incoming};
use hyper::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HeaderValue};
use hyper::http::request::Parts;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_rustls::{ConfigBuilderExt, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use rustls::crypto::aws_lc_rs;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpListener;

use crate::Settings;
use crate::feed::{Ending, Event, Feed, Side};
use crate::lineage::{Lineage, carried};
use crate::read::{Frame, LONGEST_VALUE, Piece};
use endpoint_event::EndpointEvent;
use tee::{Passage, Tee};
pub use upstream::Upstream;

/// The idle timeout of upstream connections. Node.js and uvicorn close theirs after 5 seconds, and
/// a request must not race that.
const IDLE: Duration = Duration::from_secs(4);
const CONNECT: Duration = Duration::from_secs(30);
const DRAIN: Duration = Duration::from_millis(500);

type Passed = Either<Full<Bytes>, Tee>;

struct Proxy {
    upstream: Upstream,
    client: Client<HttpsConnector<HttpConnector>, Passed>,
    feed: Option<Feed>,
    propagate: bool,
}

/// Runs the proxy until SIGINT or SIGTERM, and then flushes its spans. `ready` is called once the
/// signal handlers are installed.
pub fn proxy(
    listener: std::net::TcpListener,
    upstream: Upstream,
    settings: Settings,
    ready: impl FnOnce(),
) -> io::Result<()> {
    let client = Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE)
        .build(connector(&upstream)?);
    let host = upstream.url.authority().map(ToString::to_string).unwrap_or_default();
    let propagate = settings.propagate;
    let feed = Feed::start(settings, host);
    // One thread, since handing a request between threads would cost more than forwarding it.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let proxy = Arc::new(Proxy { upstream, client, feed: feed.clone(), propagate });
    let served = runtime.block_on(serve(listener, proxy, ready));
    feed.inspect(Feed::finish);
    runtime.shutdown_background();
    served
}

fn connector(upstream: &Upstream) -> io::Result<HttpsConnector<HttpConnector>> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT));
    let tls = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let tls = tls.with_safe_default_protocol_versions().map_err(io::Error::other)?;
    // Loading the system's certificates fails where there are none.
    let tls = match upstream.url.scheme_str() {
        Some("https") => tls.with_native_roots()?,
        _ => tls.with_root_certificates(RootCertStore::empty()),
    };
    let connector = HttpsConnectorBuilder::new().with_tls_config(tls.with_no_client_auth());
    Ok(connector.https_or_http().enable_http1().wrap_connector(tcp))
}

async fn serve(
    listener: std::net::TcpListener,
    proxy: Arc<Proxy>,
    ready: impl FnOnce(),
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let (listener, connections) = (TcpListener::from_std(listener)?, GracefulShutdown::new());
    #[cfg(unix)]
    let (mut interrupt, mut terminate) = {
        use tokio::signal::unix::{SignalKind, signal};
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
    };
    #[cfg(windows)]
    let (mut interrupt, mut terminate) =
        (tokio::signal::windows::ctrl_c()?, tokio::signal::windows::ctrl_break()?);
    ready();
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            _ = interrupt.recv() => break,
            _ = terminate.recv() => break,
        };
        let Ok((stream, _)) = accepted else {
            // Out of file descriptors, most likely, until some connection ends.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        let proxy = proxy.clone();
        let service = service_fn(move |request| proxy.clone().forward(request));
        let connection = http1::Builder::new()
            .auto_date_header(false)
            .serve_connection(TokioIo::new(stream), service);
        tokio::spawn(connections.watch(connection));
    }
    drop(listener);
    let _ = tokio::time::timeout(DRAIN, connections.shutdown()).await;
    Ok(())
}

fn is_plain_event_stream(headers: &hyper::HeaderMap) -> bool {
    let kind = headers.get(CONTENT_TYPE).map(|it| it.as_bytes().to_ascii_lowercase());
    kind.is_some_and(|it| it.starts_with(b"text/event-stream"))
        && !headers.contains_key(CONTENT_ENCODING)
}

impl Proxy {
    async fn forward(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> hyper::Result<Response<Passed>> {
        let (mut head, body) = request.into_parts();
        let open =
            |feed: &Feed| feed.open(Some(Box::new((head.uri.clone(), head.headers.clone()))));
        let passage = self.feed.as_ref().and_then(open).map(Passage::new);

        // Read a small message whole, so that it is recorded even if the server never accepts it.
        let is_small = body.size_hint().exact().is_some_and(|size| size <= LONGEST_VALUE as u64);
        let body = match &passage {
            Some(passage) if is_small && head.method == Method::POST => {
                let message = body.collect().await?.to_bytes();
                Either::Left(Full::new(self.observe(message, &mut head, passage)))
            }
            _ => Either::Right(Tee::new(body, passage.as_ref(), Side::Client, &head.headers)),
        };
        // Only legacy SSE starts its session with a GET.
        let may_be_legacy =
            head.method == Method::GET && !head.headers.contains_key("mcp-session-id");
        let replaced_host = self.upstream.address(&mut head);

        match self.client.request(Request::from_parts(head, body)).await {
            Ok(response) => {
                let (mut head, body) = response.into_parts();
                upstream::remove_hop_by_hop(&mut head.headers);
                if replaced_host.is_some() {
                    self.upstream.keep_redirect_here(&mut head.headers);
                }
                if let Some(passage) = &passage {
                    passage.exchange.send(Event::Answered(head.status, head.headers.clone()));
                }
                head.version = hyper::Version::HTTP_11;
                let mut body = Tee::new(body, passage.as_ref(), Side::Server, &head.headers);
                if may_be_legacy && is_plain_event_stream(&head.headers) {
                    head.headers.remove(CONTENT_LENGTH);
                    body.endpoint_event = Some(EndpointEvent::of(self.upstream.url.clone()));
                }
                Ok(Response::from_parts(head, Either::Right(body)))
            }
            Err(error) => {
                let ending = if error.is_connect() { Ending::Unreachable } else { Ending::Server };
                passage.inspect(|passage| passage.ended_by(ending));
                let causes =
                    std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source());
                let text =
                    format!("the MCP server did not answer: {}\n", causes.last().unwrap_or(&error));
                let mut response = Response::new(Either::Left(Full::from(text)));
                *response.status_mut() = StatusCode::BAD_GATEWAY;
                Ok(response)
            }
        }
    }

    /// Sends a whole request body to the feed, and returns the body to forward to the server.
    fn observe(&self, message: Bytes, head: &mut Parts, passage: &Arc<Passage>) -> Bytes {
        let header = |name: &str| Some(head.headers.get(name)?.to_str().ok()?.to_owned());
        let changed = self.propagate.then(|| Lineage::pass_on(&message, carried(header))).flatten();
        let Some((lineage, changed)) = changed else {
            if let Some(mut reader) = passage.reader(Side::Client, &head.headers) {
                reader.push(&message);
            }
            return message;
        };
        head.headers.insert(CONTENT_LENGTH, changed.len().into());
        head.headers.insert(
            "traceparent",
            HeaderValue::from_str(&lineage.traceparent()).expect("hex digits"),
        );
        let frame = Frame { json: message.into(), elided: 0 };
        passage.exchange.pass(Side::Client, Piece::Message(frame), Some(lineage));
        changed.into()
    }
}
