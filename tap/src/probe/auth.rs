//! Probes a server's authentication from outside. Requests go only to the server's own origin.

use std::io::{self, Read};

use hyper::{StatusCode, Uri};
use reqwest::Url;
use serde_json::Value;
use uptake_conventions::ProbeStep;

use super::http::{Http, unreachable};
use super::initialize;

const WELL_KNOWN: &str = "/.well-known/oauth-protected-resource";

fn step(name: &str, passed: Option<bool>, detail: impl Into<String>) -> ProbeStep {
    ProbeStep { name: name.into(), passed, detail: detail.into() }
}

/// Checks the server's metadata, its challenge and its audience validation. `foreign_token` is a
/// valid token that was issued for another audience.
pub fn probe_auth(url: &Uri, foreign_token: Option<String>) -> io::Result<Vec<ProbeStep>> {
    let (anonymous, resource) =
        (Http::new(url, None)?, Url::parse(&url.to_string()).map_err(io::Error::other)?);
    let response = anonymous.post(&initialize())?;
    let header = response
        .headers()
        .get("www-authenticate")
        .and_then(|it| it.to_str().ok())
        .unwrap_or_default();
    let challenge = match response.status() {
        StatusCode::UNAUTHORIZED if header.to_lowercase().contains("bearer") => step(
            "challenge",
            Some(true),
            "A request with no token gets 401 and a Bearer challenge.",
        ),
        StatusCode::UNAUTHORIZED => {
            step("challenge", Some(false), "The 401 has no Bearer challenge in WWW-Authenticate.")
        }
        status if status.is_success() || status == StatusCode::FORBIDDEN => step(
            "challenge",
            Some(false),
            format!("A request with no token gets {status}, not 401."),
        ),
        status => {
            return Err(io::Error::other(format!(
                "the server answered {status}; is this its MCP endpoint?"
            )));
        }
    };
    let named = header
        .split_once("resource_metadata=")
        .and_then(|it| it.1.trim_start_matches('"').split(['"', ',', ' ']).next());
    let metadata = metadata(&anonymous, &resource, named)?;

    let audience = match foreign_token
        .map(|token| Http::new(url, Some(token))?.post(&initialize()))
        .transpose()?
    {
        None => step("audience", None, "Not tried: no token for another audience was given."),
        Some(response) => {
            let status = response.status();
            let is_refused = [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&status);
            let passed = (is_refused || status.is_success()).then_some(is_refused);
            step("audience", passed, format!("A token for another audience gets {status}."))
        }
    };
    Ok(vec![metadata, challenge, audience])
}

/// Checks the protected-resource metadata (RFC 9728), which must name this resource and an
/// authorization server. It is fetched from the URL in the challenge, or else from the well-known
/// path with or without the resource's own path.
fn metadata(http: &Http, resource: &Url, named: Option<&str>) -> io::Result<ProbeStep> {
    let path = resource.path().trim_end_matches('/');
    let places = match named.and_then(|url| Url::parse(url).ok()) {
        Some(url) if url.origin() != resource.origin() => {
            return Ok(step(
                "metadata",
                None,
                "Not tried: the challenge puts the metadata on another origin.",
            ));
        }
        Some(url) => vec![url],
        None => [path, ""]
            .iter()
            .filter_map(|path| resource.join(&format!("{WELL_KNOWN}{path}")).ok())
            .collect(),
    };
    for place in places {
        let response = http.client.get(place).send().map_err(unreachable)?;
        if !response.status().is_success() {
            continue;
        }
        let document: Value = serde_json::from_reader(response.take(1 << 20)).unwrap_or_default();
        let is_ours =
            document["resource"].as_str().and_then(|it| Url::parse(it).ok()).is_some_and(|it| {
                it.origin() == resource.origin()
                    && ["", path].contains(&it.path().trim_end_matches('/'))
            });
        return Ok(match (is_ours, document["authorization_servers"][0].is_string()) {
            (false, _) => {
                step("metadata", Some(false), "The metadata's `resource` is not this server.")
            }
            (_, false) => {
                step("metadata", Some(false), "The metadata names no authorization server.")
            }
            _ => step(
                "metadata",
                Some(true),
                "The metadata names this server and an authorization server.",
            ),
        });
    }
    Ok(step("metadata", Some(false), "No protected-resource metadata is published."))
}
