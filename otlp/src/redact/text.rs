//! Masking inside text.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid pattern")
}

static URL_SECRETS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(://)(?:[^\s/?#"]*@)?([^\s?#"]*)(?:[?#][^\s"]*)?"#));

static TOKENS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i-u:\bbearer +[\w.~+/=-]{8,})|(?-u:\bBasic +[\w+/]{12,}=*|\beyJ[\w-]+\.[\w-]+\.[\w-]*)",
    )
});

/// An ordinary value, less the URL queries, URL passwords and bearer tokens inside it.
pub(super) fn plain<'a>(text: impl Into<Cow<'a, str>>) -> Cow<'a, str> {
    let mut text = text.into();
    // Most values are ids, which can skip both patterns. A URL has a colon, `Bearer` and `Basic` are followed
    // by a space, and a JSON web token starts with `eyJ`. A new pattern must add its own byte here.
    if memchr::memchr3(b':', b' ', b'J', text.as_bytes()).is_none() {
        return text;
    }
    if text.contains("://") {
        text = URL_SECRETS.replace_all(&text, "$1$2").into_owned().into();
    }
    if text.len() >= 15 && TOKENS.is_match(&text) {
        text = TOKENS.replace_all(&text, super::REDACTED).into_owned().into();
    }
    text
}

/// A URL or a path, without its query and fragment. A tool's arguments often end up in the path of
/// a downstream request, so segments that look like ids or addresses are masked.
pub(super) fn url(text: &str) -> String {
    let url = plain(text.split(['?', '#']).next().unwrap_or_default());
    let is_version = |segment: &str| {
        segment.len() <= 4 && segment.strip_prefix('v').is_some_and(|it| it.parse::<f32>().is_ok())
    };
    let is_value = |segment: &str| {
        segment.contains(|it: char| it.is_ascii_digit() || it == '@') && !is_version(segment)
    };
    let origin_segments = if url.contains("://") { 3 } else { 0 };
    let mask = |(place, it)| if place >= origin_segments && is_value(it) { "…" } else { it };
    url.split('/').enumerate().map(mask).collect::<Vec<_>>().join("/")
}

/// Masks the URL in a span's name. Some instrumentation names a span `GET /path?query`.
pub(crate) fn span_name(name: String) -> String {
    match name.split_once(' ') {
        Some((method, target)) if target.starts_with('/') || target.contains("://") => {
            format!("{method} {}", url(target))
        }
        _ if name.starts_with('/') => url(&name),
        _ => plain(name).into(),
    }
}

/// Keeps only OpenTelemetry's own entry of a `tracestate`, which has the sampling rate. Sentry puts
/// whole URLs in its entry.
pub(crate) fn trace_state(state: &str) -> Option<String> {
    state.split(',').map(str::trim).find(|entry| entry.starts_with("ot=")).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_values_lose_only_what_is_secret() {
        let cleaned = |text: &str| plain(text).into_owned();
        assert_eq!(cleaned("see postgres://app:pw@db/x?ssl=1 now"), "see postgres://db/x now");
        assert_eq!(cleaned("sent Bearer abc.def.ghi"), "sent [redacted]");
        assert_eq!(cleaned("jwt=eyJhbGci.eyJzdWIi.c2ln"), "jwt=[redacted]");
        assert_eq!(cleaned("Visual Studio Code"), "Visual Studio Code");
        assert_eq!(span_name("GET /invoices?key=abc".into()), "GET /invoices");
        assert_eq!(
            url("http://10.0.0.1:80/v2/invoices/INV-7#a"),
            "http://10.0.0.1:80/v2/invoices/…"
        );
        assert_eq!(trace_state("sentry.url=/a?b=c, ot=th:8").as_deref(), Some("ot=th:8"));
    }
}
