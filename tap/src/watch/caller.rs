//! The caller's identity as the request states it. Only the server can verify it.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hyper::HeaderMap;
use hyper::header::{AUTHORIZATION, HeaderName};
use serde_json::Value;

use crate::Settings;
use crate::read::short;

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Caller {
    pub user: Option<String>,
    pub tenant: Option<String>,
    pub token_id: Option<String>,
    /// The hash of the token. The token itself goes no further than this file.
    pub fingerprint: Option<String>,
}

impl Caller {
    pub fn new(headers: &HeaderMap, settings: &Settings) -> Self {
        let identity = &settings.identity;
        let header =
            |name: &HeaderName| Some(String::from_utf8_lossy(headers.get(name)?.as_bytes()));
        let credential = header(identity.token_header.as_ref().unwrap_or(&AUTHORIZATION));
        // A Basic password is too easy to guess from its hash.
        let token = credential.as_deref().and_then(|text| match text.trim().split_once(' ') {
            Some((scheme, _)) if scheme.eq_ignore_ascii_case("basic") => None,
            Some((_, token)) => Some(token.trim()),
            None => Some(text.trim()).filter(|token| !token.is_empty()),
        });
        let claims = token.and_then(claims_of).unwrap_or_default();
        let claim = |names: &[String]| names.iter().find_map(|name| short(&claims[name]));
        let stated = |name: &Option<HeaderName>| {
            let value = header(name.as_ref()?)?;
            let is_token = token.is_some_and(|token| value.ends_with(token) && token.len() >= 8);
            short(&value.into()).filter(|_| !is_token)
        };
        let fingerprint = token.map(|token| settings.hash(token));
        Self {
            user: stated(&identity.user_header)
                .or(claim(&identity.user_claims))
                .or(identity.user.clone()),
            tenant: (stated(&identity.tenant_header).or(claim(&identity.tenant_claims)))
                .or(identity.tenant.clone()),
            token_id: stated(&identity.token_id_header)
                .or(short(&claims["jti"]))
                .or(fingerprint.clone()),
            fingerprint,
        }
    }
}

/// Decodes a JWT's claims. The signature is not checked.
fn claims_of(token: &str) -> Option<Value> {
    let payload = token.split('.').nth(1)?.trim_end_matches('=');
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(payload).ok()?).ok()
}
