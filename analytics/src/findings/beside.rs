//! The releases and the changes of a tool's description that came just before a finding began.

use chrono::{DateTime, TimeDelta, Utc};
use itertools::Itertools;
use serde::Deserialize;
use uptake_findings::{Finding, FindingKind};
use uptake_query::{Filter, QueryError};

use super::watched::Watched;
use crate::listings::listings_in;

/// How long before a finding a change may have come. It may also be first seen a little after.
const BEFORE: TimeDelta = TimeDelta::hours(3);
const AFTER: TimeDelta = TimeDelta::hours(1);

const VERSIONS: &str = "
SELECT server_version AS version, min(time) AS time FROM selected
WHERE server_version <> '' GROUP BY 1 ORDER BY 2, 1";

/// A release, or a change of one tool.
struct Change {
    time: DateTime<Utc>,
    tool: Option<String>,
    words: String,
}

async fn changes(watched: &Watched<'_>) -> Result<Vec<Change>, QueryError> {
    #[derive(Deserialize)]
    struct Version {
        version: String,
        time: DateTime<Utc>,
    }
    let all = watched
        .history
        .snapshot
        .select(Filter { exclude_test: false, ..watched.history.filter.clone() })?;
    let (versions, listings) =
        futures::try_join!(all.fetch::<Version>(all.rollups()?, VERSIONS), listings_in(&all))?;
    let release = |it: Version| Change {
        time: it.time,
        tool: None,
        words: format!("Version {} was released", it.version),
    };
    let mut changes = versions.into_iter().skip(1).map(release).collect_vec();
    for (old, new) in listings.iter().sorted_by_key(|listing| listing.first).tuple_windows() {
        for tool in &new.tools {
            let what = match old.tools.iter().find(|it| it.name == tool.name) {
                Some(before) if before.schema != tool.schema => "schema",
                Some(before) if before.description != tool.description => "description",
                _ => continue,
            };
            let name = all.snapshot.tools.planned_name(Some(&watched.plan.server), &tool.name);
            changes.push(Change {
                time: new.first,
                tool: Some(name.into()),
                words: format!("The {what} of {name} changed"),
            });
        }
    }
    Ok(changes)
}

pub(super) async fn add_changes(
    watched: &Watched<'_>,
    findings: &mut [Finding],
) -> Result<(), QueryError> {
    const MAX_CHANGES: usize = 3;
    let may_follow_a_change = |it: &&mut Finding| it.kind != FindingKind::Runaway;
    let mut findings = findings.iter_mut().filter(may_follow_a_change).peekable();
    let changes = if findings.peek().is_some() { changes(watched).await? } else { Vec::new() };
    for finding in findings.collect_vec() {
        let is_beside = |it: &&Change| {
            (finding.since - BEFORE..=finding.since + AFTER).contains(&it.time)
                && (it.tool.is_none()
                    || finding.slice.tool.is_none()
                    || it.tool == finding.slice.tool)
        };
        let sentence = |it: &Change| {
            let time = watched.history.snapshot.calendar.format_time(it.time);
            format!("{} at about that time ({time}).", it.words)
        };
        let sentences =
            changes.iter().filter(is_beside).take(MAX_CHANGES).map(sentence).collect_vec();
        finding.beside.splice(..0, sentences);
    }
    Ok(())
}
