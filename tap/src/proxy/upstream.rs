//! Rewrites a request's URL and headers for the upstream server.

use std::net::IpAddr;

use hyper::header::{CONNECTION, HOST, HeaderValue, LOCATION};
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use hyper::{HeaderMap, Uri, Version};

/// The MCP server that the proxy forwards to.
pub struct Upstream {
    /// The server's URL. It must have a scheme and a host.
    pub url: Uri,
    /// Always send the server's own host name in `Host`, for a server that shares its address with
    /// others.
    pub rewrite_host: bool,
}

impl Upstream {
    /// Points the request at the server. Paths are kept, so that OAuth metadata and legacy SSE
    /// work, except that `/` maps to the upstream URL's path. Returns the client's `Host` if it was
    /// replaced.
    pub(super) fn address(&self, request: &mut Parts) -> Option<HeaderValue> {
        let mut parts = self.url.clone().into_parts();
        if ["/", self.url.path()].contains(&request.uri.path()) {
            if let Some(query) = request.uri.query().filter(|&it| Some(it) != self.url.query()) {
                let own = self.url.query().map(|own| format!("{own}&")).unwrap_or_default();
                parts.path_and_query = format!("{}?{own}{query}", self.url.path()).parse().ok();
            }
        } else {
            parts.path_and_query = request.uri.path_and_query().cloned();
        }
        request.uri = Uri::from_parts(parts).unwrap_or_else(|_| self.url.clone());
        request.version = Version::HTTP_11;
        remove_hop_by_hop(&mut request.headers);

        // Keep a public host name, so that the server's check against DNS rebinding still sees it.
        // Replace the proxy's bare address, which would fail that check and is not the name that
        // the client means.
        let host = Authority::try_from(request.headers.get(HOST)?.as_bytes()).ok()?;
        let name = host.host().trim_matches(['[', ']']);
        let is_bare = name == "localhost" || name.parse::<IpAddr>().is_ok();
        let is_replaced = is_bare || self.rewrite_host || self.url.scheme_str() == Some("https");
        is_replaced.then(|| request.headers.remove(HOST))?
    }

    /// Makes a redirect to the server's own address relative, so that the client stays on the
    /// proxy.
    pub(super) fn keep_redirect_here(&self, headers: &mut HeaderMap) {
        let path =
            headers.get(LOCATION).and_then(|location| own_path(location.as_bytes(), &self.url));
        // A redirect from HTTP to HTTPS on the same host must keep its scheme.
        let is_same_scheme = |location: &HeaderValue| {
            Uri::try_from(location.as_bytes()).is_ok_and(|it| it.scheme() == self.url.scheme())
        };
        if let Some(Ok(path)) =
            path.filter(|_| is_same_scheme(&headers[LOCATION])).map(HeaderValue::try_from)
        {
            headers.insert(LOCATION, path);
        }
    }
}

/// The path and query of a URL that leads to the upstream's host and port.
pub(super) fn own_path(url: &[u8], upstream: &Uri) -> Option<String> {
    let url = Uri::try_from(url).ok()?;
    let host = |url: &Uri| match url.host()?.to_ascii_lowercase().as_str() {
        "127.0.0.1" | "[::1]" => Some("localhost".to_owned()),
        other => Some(other.to_owned()),
    };
    let port = |url: &Uri| url.port_u16().filter(|port| ![80, 443].contains(port));
    let is_own =
        url.scheme().is_some() && (host(&url), port(&url)) == (host(upstream), port(upstream));
    // A relative URL that starts with two slashes names another host.
    url.path_and_query().map(ToString::to_string).filter(|path| is_own && !path.starts_with("//"))
}

/// Removes the hop-by-hop headers, which apply to only one side of the proxy.
pub(super) fn remove_hop_by_hop(headers: &mut HeaderMap) {
    if let Some(listed) = headers.remove(CONNECTION) {
        listed
            .to_str()
            .unwrap_or_default()
            .split(',')
            .for_each(|name| drop(headers.remove(name.trim())));
    }
    for name in ["keep-alive", "proxy-connection", "upgrade"] {
        headers.remove(name);
    }
}
