//! One client's connection, and its deadlines.

use std::convert::Infallible;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;
use uptake_query::MAX_QUERY_TIME;

#[derive(Clone, Copy)]
struct Deadlines {
    /// Until the headers of the first request are whole.
    first_request: Duration,
    between_requests: Duration,
    /// From a request's headers to the last byte of its reply.
    exchange: Duration,
    /// For what is still being sent once a deadline has passed.
    closing: Duration,
}

const DEADLINES: Deadlines = Deadlines {
    first_request: Duration::from_secs(30),
    // Longer than a load balancer's usual 60 seconds, so that the balancer closes first.
    between_requests: Duration::from_secs(120),
    exchange: Duration::from_secs(MAX_QUERY_TIME.as_secs() + 120),
    closing: Duration::from_secs(30),
};

#[derive(Clone, Copy)]
struct Activity {
    has_had_request: bool,
    open_exchanges: usize,
    /// When an exchange last began or ended.
    changed_at: Instant,
}

impl Activity {
    fn deadline(self, deadlines: Deadlines) -> Instant {
        self.changed_at
            + match self {
                Self { has_had_request: false, .. } => deadlines.first_request,
                Self { open_exchanges: 0, .. } => deadlines.between_requests,
                _ => deadlines.exchange,
            }
    }
}

/// A request whose reply has not been sent whole.
struct Exchange(watch::Sender<Activity>);

impl Exchange {
    fn begin(activity: &watch::Sender<Activity>) -> Self {
        activity.send_modify(|now| {
            let open_exchanges = now.open_exchanges + 1;
            *now = Activity { has_had_request: true, open_exchanges, changed_at: Instant::now() };
        });
        Self(activity.clone())
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.0.send_modify(|now| {
            now.open_exchanges -= 1;
            now.changed_at = Instant::now();
        });
    }
}

async fn overdue(activity: &mut watch::Receiver<Activity>, deadlines: Deadlines) {
    loop {
        let deadline = activity.borrow_and_update().deadline(deadlines);
        if !matches!(timeout_at(deadline, activity.changed()).await, Ok(Ok(()))) {
            return;
        }
    }
}

/// Answers requests until the client leaves, a deadline passes, or the server stops.
pub async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    router: Router,
    stop: CancellationToken,
) {
    serve_within(DEADLINES, stream, router, stop).await
}

async fn serve_within(
    deadlines: Deadlines,
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    router: Router,
    stop: CancellationToken,
) {
    let new = Activity { has_had_request: false, open_exchanges: 0, changed_at: Instant::now() };
    let (sender, mut activity) = watch::channel(new);
    let service = hyper::service::service_fn(move |request: Request<Incoming>| {
        let exchange = Exchange::begin(&sender);
        let router = router.clone();
        async move {
            let Ok(response) = router.oneshot(request).await;
            // The closure only makes the body own the exchange. `map_err` keeps the body's length.
            let hold = move |error| (error, &exchange).0;
            Ok::<_, Infallible>(response.map(|body| Body::new(body.map_err(hold))))
        }
    });
    let builder = Builder::new(TokioExecutor::new());
    let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
    tokio::select! {
        _ = &mut connection => return,
        () = overdue(&mut activity, deadlines) => {}
        () = stop.cancelled() => {}
    }
    if activity.borrow().has_had_request {
        connection.as_mut().graceful_shutdown();
        _ = timeout(deadlines.closing, connection).await;
    }
}

#[cfg(test)]
#[expect(clippy::disallowed_methods, reason = "a route to test with")]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    /// Returns what the server has sent by the time that it closes the connection.
    async fn until_closed(deadlines: Deadlines, sent: &str) -> String {
        let never = axum::routing::post(std::future::pending::<()>);
        let router = Router::new().route("/", axum::routing::get(async || "ok").merge(never));
        let (mut client, server) = tokio::io::duplex(4096);
        client.write_all(sent.as_bytes()).await.unwrap();
        tokio::spawn(serve_within(deadlines, server, router, CancellationToken::new()));
        let mut received = Vec::new();
        timeout(Duration::from_secs(20), client.read_to_end(&mut received)).await.unwrap().unwrap();
        String::from_utf8_lossy(&received).into()
    }

    #[tokio::test]
    async fn a_connection_is_closed_wherever_it_stalls() {
        let short = Duration::from_millis(50);
        let usual = Deadlines { closing: short, ..DEADLINES };
        for sent in ["", "POST / HTTP/1.1\r\nHo", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"] {
            until_closed(Deadlines { first_request: short, ..usual }, sent).await;
        }
        let get = "GET / HTTP/1.1\r\nHost: a\r\n\r\n";
        let reply = until_closed(Deadlines { between_requests: short, ..usual }, get).await;
        assert!(reply.contains("content-length: 2") && reply.ends_with("ok"), "{reply}");
        let post = "POST / HTTP/1.1\r\nHost: a\r\n\r\n";
        assert_eq!(until_closed(Deadlines { exchange: short, ..usual }, post).await, "");
    }
}
