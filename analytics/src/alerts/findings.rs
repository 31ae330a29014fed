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

    /// Whether `later` is the finding that was told as this one. One may name more values than the other,
    /// but none that differ.
    fn is_like(&self, later: &Self) -> bool {
        let agree = self
            .values
            .iter()
            .all(|(name, hash)| later.values.get(name).is_none_or(|it| it == hash));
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
    let mut alerts = Vec::new();
    // Those that are not fixed come first, so they keep their alerts open.
    for finding in findings {
        let identity = Identity::of(finding, secret, now);
        let same_slice =
            open.iter().position(|(_, it)| it.values == identity.values && it.is_like(&identity));
        let earlier = same_slice.or_else(|| open.iter().position(|(_, it)| it.is_like(&identity)));
        match (earlier.map(|place| open.remove(place).0), finding.state == FindingState::Fixed) {
            (None, false) => alerts.push(alert_of(identity.key(), finding, calendar)),
            (Some(key), true) => alerts.push(alert_of(fixed_key(key), finding, calendar)),
            _ => {}
        }
    }
    alerts
}
