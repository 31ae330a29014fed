//! An HTTP server on a free loopback port, for the parts that Uptake calls out to.

use axum::Router;
use tokio::runtime::Runtime;

pub struct Mock {
    pub url: String,
    _runtime: Runtime,
}

impl Mock {
    /// `routes` is given the server's own URL.
    pub fn new(routes: impl FnOnce(String) -> Router) -> Self {
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        runtime.spawn(axum::serve(listener, routes(url.clone())).into_future());
        Self { url, _runtime: runtime }
    }
}
