//! `proxy` runs the tap in front of an HTTP server.

use std::net::TcpListener;

use anyhow::{Context, Result};
use hyper::Uri;
use hyper::header::HeaderName;
use uptake_conventions::on_loopback_by_default;

use super::options::{TapArgs, url};
use crate::proxy::{Upstream, proxy};
use crate::settings::Identity;

#[derive(clap::Args)]
pub struct Arguments {
    /// The MCP server's URL. A request keeps its own path, except that `/` goes to this URL's path
    #[arg(long, value_name = "URL", value_parser = url)]
    upstream: Uri,
    /// The address that clients connect to
    #[arg(long, value_name = "ADDR")]
    listen: String,
    /// Always send the upstream's host name as `Host`
    #[arg(long)]
    rewrite_host: bool,
    #[command(flatten)]
    tap_args: TapArgs,
    /// The claim of a bearer token that names the user
    #[arg(long, value_name = "CLAIM", default_value = "sub", help_heading = "Caller")]
    user_claim: Vec<String>,
    /// The claim that names the tenant
    #[arg(
        long,
        value_name = "CLAIM",
        value_delimiter = ',',
        default_value = "tenant_id,tenant,tid,org_id",
        help_heading = "Caller"
    )]
    tenant_claim: Vec<String>,
    /// A header that names the user. It must be set by something that you trust
    #[arg(long, value_name = "NAME", value_parser = public_header, help_heading = "Caller")]
    user_header: Option<HeaderName>,
    /// A header that names the tenant
    #[arg(long, value_name = "NAME", value_parser = public_header, help_heading = "Caller")]
    tenant_header: Option<HeaderName>,
    /// A header with the token's id
    #[arg(long, value_name = "NAME", value_parser = public_header, help_heading = "Caller")]
    token_id_header: Option<HeaderName>,
    /// The header with the token itself, which is never recorded [default: Authorization]
    #[arg(long, value_name = "NAME", help_heading = "Caller")]
    token_header: Option<HeaderName>,
}

fn public_header(text: &str) -> Result<HeaderName, String> {
    let name: HeaderName = text.parse().map_err(|_| "not the name of a header")?;
    if ["authorization", "cookie", "api-key"].iter().any(|word| name.as_str().ends_with(word)) {
        return Err("that header holds a secret; name it with --token-header".into());
    }
    Ok(name)
}

pub fn run(arguments: Arguments) -> Result<()> {
    let settings = arguments.tap_args.settings(Identity {
        user_header: arguments.user_header,
        tenant_header: arguments.tenant_header,
        token_id_header: arguments.token_id_header,
        token_header: arguments.token_header,
        user_claims: arguments.user_claim,
        tenant_claims: arguments.tenant_claim,
        ..Identity::default()
    });
    let address = on_loopback_by_default(&arguments.listen);
    let listener =
        TcpListener::bind(&address).with_context(|| format!("cannot listen on {address}"))?;
    let here = format!("http://{}{}", listener.local_addr()?, arguments.upstream.path());
    let upstream = Upstream { url: arguments.upstream, rewrite_host: arguments.rewrite_host };
    Ok(proxy(listener, upstream, settings, || eprintln!("Listening on {here}"))?)
}
