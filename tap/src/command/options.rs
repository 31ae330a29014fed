//! The options that `wrap` and `proxy` share.

use hyper::Uri;

use crate::settings::{Identity, Settings};

#[derive(clap::Args)]
pub struct TapArgs {
    /// Where to send spans: OTLP/HTTP if it ends in /v1/traces or has port 4318, else gRPC
    /// [default: the OTEL_EXPORTER_OTLP_* variables, else http://127.0.0.1:4318/v1/traces]
    #[arg(long, value_name = "URL", value_parser = url)]
    endpoint: Option<Uri>,
    /// The name to report the server under [default: OTEL_SERVICE_NAME]
    #[arg(long, value_name = "NAME")]
    service: Option<String>,
    /// Write our trace context into each request's `_meta`, so that the server's spans nest under it
    #[arg(long)]
    propagate: bool,
    /// A tool argument that asks for a dry run, in addition to `dry_run`. May be repeated
    #[arg(long, value_name = "NAME")]
    dry_run_argument: Vec<String>,
    /// Send the value of this argument, for the write audit, as in void_invoice:invoice_id. May be
    /// repeated
    #[arg(long, value_name = "TOOL:ARGUMENT")]
    keep_argument: Vec<uptake_conventions::KeptArgument>,
}

impl TapArgs {
    pub fn settings(self, identity: Identity) -> Settings {
        let Self {
            endpoint,
            service,
            propagate,
            dry_run_argument: dry_run_arguments,
            keep_argument: keep_arguments,
        } = self;
        let hash_key = std::env::var("UPTAKE_HASH_KEY").unwrap_or_default();
        Settings {
            endpoint,
            service,
            propagate,
            dry_run_arguments,
            keep_arguments,
            hash_key,
            identity,
        }
    }
}

/// Parses an HTTP or HTTPS URL that a user typed.
pub fn url(text: &str) -> Result<Uri, String> {
    let is_http = |url: &Uri| matches!(url.scheme_str(), Some("http" | "https"));
    match text.trim().parse().ok().filter(is_http) {
        Some(url) if url.authority().is_some_and(|it| it.as_str().contains('@')) => {
            Err("the URL cannot hold a user or a password".into())
        }
        url => url.ok_or("write a whole URL, as in http://127.0.0.1:8000/path".into()),
    }
}
