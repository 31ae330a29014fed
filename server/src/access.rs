//! Who may reach the server, from its flags and configuration.

use anyhow::{Context, Result, bail, ensure};
use uptake_dashboards::Provider;
use url::Url;

use crate::config::{Config, SignIn};
use crate::perimeter::is_loopback;
use crate::roles::{Arguments, Ports};
use crate::secret::Secret;

/// Whether requests need a token or a session. Fails if the server would be open to other machines
/// by accident.
pub fn requires_auth(arguments: &Arguments, config: &Config, ports: &Ports) -> Result<bool> {
    let public = config.server.public_url.as_ref();
    if let Some(url) = public {
        let is_plain = url.query().or(url.fragment()).or(url.password()).is_none()
            && url.username().is_empty();
        let is_http = ["http", "https"].contains(&url.scheme());
        ensure!(is_plain && is_http, "write server.public_url as in https://tools.example/uptake");
    }
    let is_required = arguments.require_auth || config.sign_in.is_some();
    ensure!(
        !(is_required && arguments.allow_anonymous),
        "--allow-anonymous cannot go with [sign_in]"
    );
    if let Some(port) =
        ports.worker.as_ref().filter(|port| !port.is_loopback() && config.tls.is_none())
    {
        tracing::warn!(
            "{} has no TLS; set up [tls], or keep it on a private network",
            port.address
        );
    }
    let guarded = Vec::from_iter(ports.otlp.iter().flatten().chain(&ports.web));
    if guarded.is_empty() {
        return Ok(is_required);
    }
    let open_port =
        guarded.iter().find(|port| !port.is_loopback()).map(|port| port.address.to_string());
    let open_url =
        public.filter(|url| !url.host_str().is_some_and(is_loopback)).map(Url::to_string);
    let open_host = config.server.allowed_hosts.iter().find(|host| !is_loopback(host)).cloned();
    match open_port.clone().or(open_url).or(open_host) {
        Some(place) if arguments.allow_anonymous => {
            tracing::warn!("anyone who can reach {place} can read and change every project");
        }
        Some(place) if !is_required => bail!(
            "{place} is not on loopback, and there is no authentication. Give --require-auth and \
             make tokens with `uptake token create`, or set up [sign_in]. To let anyone in, give \
             --allow-anonymous"
        ),
        _ => {}
    }
    if let Some(place) = open_port.filter(|_| is_required && config.tls.is_none()) {
        tracing::warn!("{place} has no TLS; set up [tls], or let only a proxy with TLS reach it");
    }
    Ok(is_required)
}

pub fn provider(settings: &SignIn, public_url: Option<&Url>) -> Result<Provider> {
    let public = public_url
        .context("[sign_in] needs server.public_url, for the way back from the provider")?;
    let issuer = Url::parse(&settings.issuer).context("sign_in.issuer")?;
    let is_safe = issuer.scheme() == "https" || issuer.host_str().is_some_and(is_loopback);
    ensure!(is_safe, "sign_in.issuer must be an https URL");
    let client_secret = settings.client_secret.as_ref().map(Secret::read).transpose();
    Ok(Provider {
        issuer: settings.issuer.clone(),
        client_id: settings.client_id.clone(),
        client_secret: client_secret.context("sign_in.client_secret")?,
        redirect: format!("{}/sign-in/callback", public.as_str().trim_end_matches('/')).parse()?,
        scopes: settings.scopes.clone().unwrap_or(vec!["email".into(), "profile".into()]),
        groups_claim: settings.groups_claim.clone().unwrap_or("groups".into()),
        trust_unverified_email: settings.trust_unverified_email,
    })
}
