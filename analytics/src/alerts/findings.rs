//! Tells of each finding once when it appears, and once more when it is fixed.
//!
//! A finding has no lasting id, since its slice and its start can shift as evidence grows. An alert's key
//! therefore holds enough to recognise it again: `finding KIND SINCE TOLD HASH…`, with a keyed hash of the
//! server and of each value of the slice. The alert that it is fixed has the same key after `fixed`.

use std::collections::BTreeMap;

use itertools::Itertools;
use uptake_findings::{Finding, FindingKind, FindingState, Slice};
use uptake_schemas::{Calendar, Timestamp};
use uptake_store::{Alert, ProjectMetadata};

/// How far, in seconds, the start of a finding may shift as evidence grows.
const SHIFT: i64 = 2 * 3600;
/// The same for the kinds that are looked for only in the latest calls, whose start moves on with those.
const SHIFT_OF_LATEST: i64 = 7 * 24 * 3600;

/// What a key says of a finding.
struct Identity {
    kind: String,
    since: i64,
    /// When it was told, or is about to be.
    told: i64,
    /// The hash of each value, by the name of its filter.
    values: BTreeMap<String, String>,
}

impl Identity {
    fn of(finding: &Finding, secret: &[u8; 32], now: Timestamp) -> Self {
        // These kinds can have several findings for one slice, which their advice tells apart.
        let is_told_by_advice =
            matches!(finding.kind, FindingKind::Telemetry | FindingKind::Arguments);
        let advice = is_told_by_advice.then_some(("advice", finding.next.as_str()));
        let values =
            finding.slice.pairs().chain([("server", finding.server.as_str())]).chain(advice);
        let hash = |(name, value): (&str, &str)| {
            (name.into(), blake3::keyed_hash(secret, value.as_bytes()).to_hex()[..12].into())
        };
        Self {
            kind: finding.kind.to_string(),
            since: finding.since.timestamp(),
            told: now.to_utc().timestamp(),
            values: values.map(hash).collect(),
        }
    }

    fn parse(key: &str) -> Option<Self> {
        let (_, kind, since, told, values) = key.split(' ').collect_tuple()?;
        let values = values
            .split(',')
            .filter_map(|pair| pair.split_once('='))
            .map(|(name, hash)| (name.into(), hash.into()));
        Some(Self {
            kind: kind.into(),
            since: since.parse().ok()?,
            told: told.parse().ok()?,
            values: values.collect(),
        })
    }

    fn key(&self) -> String {
        let values = self.values.iter().map(|(name, hash)| format!("{name}={hash}")).join(",");
        format!("finding {} {} {} {values}", self.kind, self.since, self.told)
    }

    fn is_within(&self, wider: &Self) -> bool {
        wider.values.iter().all(|(name, hash)| self.values.get(name) == Some(hash))
    }

    /// Whether `later` is the finding that was told as this one. Its slice may have narrowed or widened, but
    /// one that has spread to the whole server is news.
    fn is_like(&self, later: &Self) -> bool {
        let is_of_whole_server =
            later.values.keys().all(|name| ["server", "advice"].contains(&&**name));
        let agree = later.is_within(self) || (self.is_within(later) && !is_of_whole_server);
        let is_of_latest = [FindingKind::Runaway, FindingKind::DuplicateWrite]
            .iter()
            .any(|it| it.to_string() == self.kind);
        let shift = (self.since - later.since).abs();
        let has_same_start = match self.values == later.values {
            true => {
                later.since <= self.told
                    || shift <= if is_of_latest { SHIFT_OF_LATEST } else { SHIFT }
            }
            false => shift <= SHIFT,
        };
        self.kind == later.kind && agree && has_same_start
    }
}

/// The finding as an alert. It never names a user, since a chat channel is read by many.
fn alert_of(key: String, finding: &Finding, calendar: Calendar) -> Alert {
    let Finding { kind, server, summary, .. } = finding;
    let state = match finding.state {
        FindingState::Fixed => "Fixed: ",
        FindingState::Back => "Back: ",
        _ => "",
    };
    let advice = finding.beside.iter().chain([&finding.next]).filter(|_| finding.until.is_none());
    let unnamed =
        Finding { slice: Slice { user: None, ..finding.slice.clone() }, ..finding.clone() };
    let about = if summary.starts_with(server) { String::new() } else { format!("{server}: ") };
    Alert {
        key,
        text: format!("{state}{about}{summary}"),
        title: format!("{state}{} on {server}", kind.title()),
        details: [finding.facts(calendar)].into_iter().chain(advice.cloned()).collect(),
        link: Some(finding.link.clone()),
        data: serde_json::to_value(unnamed).ok(),
    }
}

/// The alerts that these findings call for, given those that have been sent or are waiting.
pub fn finding_alerts(
    findings: &[Finding],
    metadata: &ProjectMetadata,
    secret: &[u8; 32],
    calendar: Calendar,
    now: Timestamp,
) -> Vec<Alert> {
    let told = metadata
        .alerts
        .iter()
        .chain(metadata.undelivered_alerts.iter().map(|it| &it.key))
        .collect_vec();
    let fixed_key = |key: &str| key.replacen("finding", "fixed", 1);
    let open =
        told.iter().filter(|key| key.starts_with("finding ") && !told.contains(&&fixed_key(key)));
    let mut open = open.rev().filter_map(|key| Some((*key, Identity::parse(key)?))).collect_vec();
    let identities = findings.iter().map(|it| Identity::of(it, secret, now)).collect_vec();
    // A finding with the very slice of an alert has the first claim to it. Among those, the ones that are not
    // fixed come first, so they keep their alerts open.
    let mut keys = vec![None; findings.len()];
    for must_be_equal in [true, false] {
        for (key, identity) in keys.iter_mut().zip(&identities).filter(|(key, _)| key.is_none()) {
            let is_its = |told: &Identity| {
                told.is_like(identity) && (!must_be_equal || told.values == identity.values)
            };
            *key = open.iter().position(|(_, told)| is_its(told)).map(|place| open.remove(place).0);
        }
    }
    let alert = |(finding, identity, key): (&Finding, Identity, Option<&String>)| match (
        key,
        finding.state == FindingState::Fixed,
    ) {
        (None, false) => Some(alert_of(identity.key(), finding, calendar)),
        (Some(key), true) => Some(alert_of(fixed_key(key), finding, calendar)),
        _ => None,
    };
    itertools::izip!(findings, identities, keys).filter_map(alert).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outage_is_told_though_a_smaller_finding_was_just_before() {
        let now = Timestamp(1_772_452_800_000_000_000);
        let finding = |tool: Option<&str>, tenant: Option<&str>| Finding {
            kind: FindingKind::Errors,
            slice: Slice {
                tool: tool.map(Into::into),
                tenant: tenant.map(Into::into),
                ..Slice::default()
            },
            since: now.to_utc(),
            until: None,
            state: FindingState::New,
            summary: format!("{tool:?} {tenant:?}"),
            server: "acme".into(),
            callers: 0,
            beside: Vec::new(),
            next: String::new(),
            link: String::new(),
            examples: Vec::new(),
        };
        let mut metadata = ProjectMetadata::default();
        let alerts = |findings: &[Finding], metadata: &ProjectMetadata| {
            finding_alerts(findings, metadata, &[0; 32], Calendar(chrono_tz::UTC), now)
        };
        let export = finding(Some("export"), None);
        let first = alerts(std::slice::from_ref(&export), &metadata);
        metadata.alerts.extend(first.into_iter().map(|it| it.key));
        let texts = |findings: &[Finding]| {
            alerts(findings, &metadata).into_iter().map(|it| it.text).collect_vec()
        };
        assert_eq!(texts(&[finding(None, None), export]), ["acme: None None"]);
        assert_eq!(texts(&[finding(None, None)]).len(), 1);
        assert_eq!(texts(&[finding(None, Some("red"))]).len(), 1);
        assert_eq!(texts(&[finding(Some("export"), Some("red"))]).len(), 0);
    }
}
