//! The parameters in a page's URL.

use itertools::Itertools;
use serde_json::Value;
use uptake_query::Dimension;
use url::form_urlencoded;

/// The parameters that give the range.
pub(super) const RANGE: [&str; 4] = ["days", "last", "from", "to"];
/// The filters that are no [`Condition`](uptake_query::Condition), besides the range.
pub(super) const OF_FILTER: [&str; 4] = ["server", "environment", "exclude_test", "label"];
/// What mail programs, chat programs and advertisers add to a link, besides `utm_*`.
const TRACKERS: [&str; 16] = [
    "fbclid",
    "gclid",
    "gbraid",
    "wbraid",
    "dclid",
    "msclkid",
    "twclid",
    "li_fat_id",
    "igshid",
    "mc_cid",
    "mc_eid",
    "mkt_tok",
    "_hsenc",
    "_hsmi",
    "_ga",
    "_gl",
];
/// The parameters that choose what a page shows, and do not filter calls.
pub(super) const OF_VIEW: [&str; 13] = [
    "by",
    "candidate",
    "baseline",
    "change",
    "table",
    "sort",
    "offset",
    "format",
    "q",
    "show",
    "trace",
    "at",
    "run",
];
/// The filters that may repeat, each adding to the earlier ones.
const REPEATED: [&str; 3] = ["is", "has", "lacks"];
/// Stands for an unknown value. A real one that looks so gets a `=` before it.
pub(super) const NONE: &str = "(none)";

#[derive(Clone, Default)]
pub(crate) struct QueryParams(Vec<(String, String)>);

impl QueryParams {
    /// A form sends what was not chosen as empty. For the server, that means all.
    pub fn parse(query: &str) -> Self {
        let mut pairs = Vec::new();
        for (name, value) in form_urlencoded::parse(query.as_bytes()) {
            let is_tracker = name.starts_with("utm_") || TRACKERS.contains(&&*name);
            if !is_tracker && (!value.is_empty() || name == "server") {
                pairs.push((name.into(), value.into()));
            }
        }
        Self(pairs.into_iter().unique().collect())
    }

    /// A parameter that has several values, and may have only one.
    pub fn given_twice(&self) -> Option<&str> {
        self.pairs().map(|(name, _)| name).duplicates().find(|name| !REPEATED.contains(name))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.pairs().find(|it| it.0 == name).map(|it| it.1)
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn keeping(&self, is_kept: impl Fn(&str, &str) -> bool) -> Self {
        Self(self.0.iter().filter(|(name, value)| is_kept(name, value)).cloned().collect())
    }

    pub fn with(&self, name: &str, value: &str) -> Self {
        let stays =
            |other: &str, old: &str| other != name || (REPEATED.contains(&name) && old != value);
        self.keeping(stays).and(name, value)
    }

    /// Adds a parameter, and keeps any other of its name.
    pub fn and(mut self, name: &str, value: &str) -> Self {
        self.0.push((name.into(), value.into()));
        self
    }

    pub fn with_all(self, pairs: &[(String, String)]) -> Self {
        pairs.iter().fold(self, |params, (name, value)| params.with(name, value))
    }

    pub fn into_pairs(self) -> Vec<(String, String)> {
        self.0
    }

    /// The filters that carry over from page to page.
    pub fn main(&self) -> Self {
        let is_dimension =
            |name: &str| name.parse().is_ok_and(|it: Dimension| it != Dimension::Session);
        self.keeping(|name, _| {
            RANGE.contains(&name) || name == "exclude_test" || is_dimension(name)
        })
    }

    pub fn filters(&self) -> Self {
        self.keeping(|name, _| !OF_VIEW.contains(&name))
    }

    pub fn fits_in_a_url(&self) -> bool {
        /// Proxies refuse a URL that is not much longer.
        const MAX_BYTES: usize = 6000;
        self.query().len() <= MAX_BYTES
    }

    /// The query string, with its `?` unless it is empty.
    pub fn query(&self) -> String {
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.0).finish();
        if query.is_empty() { query } else { format!("?{query}") }
    }
}

pub(crate) fn encode(value: &Value) -> String {
    match uptake_query::text_of(value) {
        _ if value.is_null() => NONE.into(),
        text if text.is_empty() || text == NONE || text.starts_with('=') => format!("={text}"),
        text => text,
    }
}

pub(crate) fn decode(text: &str) -> Option<&str> {
    (text != NONE).then(|| text.strip_prefix('=').unwrap_or(text))
}
