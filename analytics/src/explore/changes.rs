//! How a release, or a new description or schema, moved a tool's use.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use serde::Deserialize;
use uptake_query::{Dimension, Filter, QueryError, Selection, Snapshot};
use uptake_schemas::Timestamp;

use crate::listings::listings_in;
use crate::metrics::{Figures, figures_by, figures_in_windows};

/// The longest time that is compared on each side of a change.
const MAX_COMPARED: Duration = Duration::from_hours(7 * 24);
/// Changes this close are one event, since a release's new description is seen only with the next listing.
const TOGETHER: Duration = Duration::from_hours(1);
const MAX_CHANGES: usize = 8;
/// The most pairs of a server and an environment that are searched for changes.
const MAX_DEPLOYMENTS: usize = 8;

const VERSIONS: &str = "
    SELECT min(time) AS time, coalesce(server_version, '') AS version
    FROM selected GROUP BY 2 ORDER BY 1, 2";

/// A change, and the tool's calls, errors and percentiles in equal times before and after it.
pub struct Comparison {
    /// What changed, in words.
    pub change: String,
    pub server: Option<String>,
    pub environment: Option<String>,
    /// The start of the time before the change.
    pub from: DateTime<Utc>,
    /// When the change was first seen.
    pub time: DateTime<Utc>,
    /// The end of the time after the change.
    pub to: DateTime<Utc>,
    /// The length of each of the two times.
    pub compared_ms: u64,
    pub before: Figures,
    pub after: Figures,
}

/// The comparisons of the latest changes in a range, newest first.
pub struct Comparisons {
    pub latest: Vec<Comparison>,
    /// The number of changes in the whole range.
    pub total: usize,
}

/// A server in one environment, as a filter names them.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Deployment {
    server: Option<String>,
    environment: Option<String>,
}

/// One change of one server in one environment.
struct Change {
    description: String,
    time: Timestamp,
    /// How much time on each side is free of other changes, and has data.
    length: Duration,
    deployment: Deployment,
}

/// Every release, and every new description or schema of the tool, that a deployment has had.
async fn changes_of(
    snapshot: &Snapshot,
    deployment: Deployment,
    tool: &str,
    now: Timestamp,
) -> Result<Vec<Change>, QueryError> {
    #[derive(Deserialize)]
    struct Version {
        time: DateTime<Utc>,
        version: String,
    }
    let Deployment { server, environment } = deployment.clone();
    let selection = snapshot.select(Filter { server, environment, ..Filter::default() })?;
    let versions: Vec<Version> = selection.fetch(selection.rollups()?, VERSIONS).await?;
    let releases = versions.iter().skip(1).filter(|release| !release.version.is_empty());
    let mut events = releases
        .map(|release| (release.time, format!("Release {}", release.version)))
        .collect_vec();

    let listings = listings_in(&selection).await?;
    let entries = (listings.iter().sorted_by_key(|listing| listing.first)).filter_map(|listing| {
        Some((listing.first, listing.tools.iter().find(|listed| listed.name == tool)?))
    });
    for ((_, old), (time, new)) in entries.tuple_windows() {
        if old.description != new.description {
            events.push((time, format!("New description: {}", new.description)));
        } else if old.schema != new.schema {
            events.push((time, "New schema".into()));
        }
    }

    let times = events.iter().map(|(time, _)| Timestamp::from(*time)).collect_vec();
    let data_began = versions.first().map(|first| Timestamp::from(first.time));
    let change = |(time, description): (DateTime<Utc>, String)| {
        let time = Timestamp::from(time);
        let distance = |other: Timestamp| Duration::from_nanos(other.0.abs_diff(time.0));
        let to_other_changes = times.iter().copied().map(distance).filter(|&gap| gap > TOGETHER);
        let to_ends_of_data = [data_began.unwrap_or(time), now].map(distance);
        let length = to_other_changes.chain(to_ends_of_data).fold(MAX_COMPARED, Duration::min);
        Change { description, time, length, deployment: deployment.clone() }
    };
    Ok(events.into_iter().map(change).collect())
}

/// Compares some changes of one deployment.
async fn compare(
    selection: &Selection<'_>,
    Deployment { server, environment }: Deployment,
    changes: Vec<Change>,
) -> Result<Vec<Comparison>, QueryError> {
    let filter = Filter {
        server: server.clone(),
        environment: environment.clone(),
        ..selection.filter.clone()
    };
    let sides = |&Change { time, length, .. }: &Change| [time - length..time, time..time + length];
    let windows = changes.iter().flat_map(sides).collect_vec();
    let figures = figures_in_windows(&selection.snapshot.select(filter)?, &windows).await?;
    let comparison = |(change, (before, after)): (Change, _)| Comparison {
        change: change.description,
        server: server.clone(),
        environment: environment.clone().filter(|name| !name.is_empty()),
        from: (change.time - change.length).to_utc(),
        time: change.time.to_utc(),
        to: (change.time + change.length).to_utc(),
        compared_ms: change.length.as_millis() as u64,
        before,
        after,
    };
    Ok(changes.into_iter().zip(figures.into_iter().tuples()).map(comparison).collect())
}

/// Compares a tool's figures before and after each of the latest changes in the selection's range.
/// A release reaches each environment at its own time, so each environment is compared alone.
pub async fn around_changes(
    selection: &Selection<'_>,
    tool: &str,
    now: Timestamp,
) -> Result<Comparisons, QueryError> {
    let ever = selection.during(None, None)?;
    let deployments = figures_by(&ever, &[Dimension::Server, Dimension::Environment], &[]).await?;
    let mut changes = Vec::new();
    for row in deployments.iter().take(MAX_DEPLOYMENTS) {
        let deployment = Deployment {
            server: row.key(Dimension::Server).map(str::to_owned),
            environment: Some(row.key(Dimension::Environment).unwrap_or_default().to_owned()),
        };
        changes.extend(changes_of(selection.snapshot, deployment, tool, now).await?);
    }
    changes.retain(|change| selection.filter.holds(change.time) && change.time < now);
    changes.sort_by_key(|change| Reverse(change.time));
    let total = changes.len();
    let mut by_deployment = BTreeMap::<Deployment, Vec<Change>>::new();
    for change in changes.into_iter().take(MAX_CHANGES) {
        by_deployment.entry(change.deployment.clone()).or_default().push(change);
    }
    let mut latest = Vec::new();
    for (deployment, changes) in by_deployment {
        latest.extend(compare(selection, deployment, changes).await?);
    }
    latest.sort_by_key(|comparison| Reverse(comparison.time));
    Ok(Comparisons { latest, total })
}
