//! Checks the `Host` and `Origin` headers. Without that, another site's page could make a browser
//! on this machine call a loopback port, with our cookies.

use std::net::IpAddr;

use axum::extract::Request;
use axum::http::header::{HOST, ORIGIN};
use axum::http::uri::Authority;
use url::Url;

pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost")
        || address.is_ok_and(|it| it.to_canonical().is_loopback())
}

#[derive(Clone)]
pub struct Perimeter {
    /// The permitted host names, beside those of loopback. `None` allows any.
    pub hosts: Option<Vec<String>>,
    pub public_url: Option<Url>,
}

impl Perimeter {
    pub fn check(&self, request: &Request) -> Result<(), String> {
        let header = |name| request.headers().get(name).map(|it| it.to_str().unwrap_or_default());
        // HTTP/2 has the authority in place of a Host header.
        let authority =
            request.uri().authority().cloned().or_else(|| header(HOST)?.parse::<Authority>().ok());
        let host = authority.as_ref().map_or("", Authority::host);
        let is_public = self
            .public_url
            .as_ref()
            .and_then(Url::host_str)
            .is_some_and(|it| it.eq_ignore_ascii_case(host));
        let is_listed = self
            .hosts
            .as_ref()
            .is_none_or(|all| all.iter().any(|it| it.eq_ignore_ascii_case(host)));
        if !is_loopback(host) && !is_public && !is_listed {
            return Err(format!(
                "the Host `{host}` is not this server's; if it is, set server.public_url or server.allowed_hosts"
            ));
        }
        let Some(origin) = header(ORIGIN) else { return Ok(()) };
        let is_ours = match &self.public_url {
            Some(url) => url.origin().ascii_serialization() == origin,
            None => origin
                .split_once("://")
                .zip(authority)
                .is_some_and(|((_, other), own)| own == other),
        };
        is_ours.then_some(()).ok_or(format!(
            "the Origin `{origin}` is another site; if it is this one, set server.public_url"
        ))
    }
}
