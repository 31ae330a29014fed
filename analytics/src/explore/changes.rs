//! How a release, or a new description or schema, moved a tool's use.

use std::time::Duration;

use chrono::{DateTime, Utc};
use futures::future::try_join_all;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::json;
use uptake_schemas::Timestamp;

use super::{Record, record};
use crate::sql::collect;
use crate::{Dimension, Filter, QueryError, Selection};

const COMPARED: Duration = Duration::from_hours(7 * 24);
/// A release's new description is seen only with the next listing. Changes this close are one event.
const TOGETHER: Duration = Duration::from_hours(1);
const MAX_CHANGES: usize = 8;
const MAX_PLACES: usize = 8;

const VERSIONS: &str = "
    SELECT min(time) AS time, coalesce(server_version, '') AS change FROM selected GROUP BY 2 ORDER BY 1, 2";

#[derive(Deserialize)]
struct Change {
    time: DateTime<Utc>,
    change: String,
}

impl Selection<'_> {
    /// When the data begins, and when each release, description or schema was first seen.
    async fn changes(&self, tool: &str) -> Result<(Option<Timestamp>, Vec<Change>), QueryError> {
        let versions: Vec<Change> = collect(self.query(self.rows.clone(), VERSIONS).await?).await?;
        let began = versions.first().map(|it| it.time.into());
        let releases = versions.into_iter().skip(1).filter(|it| !it.change.is_empty());
        let mut changes = releases
            .map(|it| Change { change: format!("Release {}", it.change), ..it })
            .collect_vec();

        let listings = self.listings().await?;
        let entries = (listings.iter().sorted_by_key(|it| it.first)).filter_map(|listing| {
            Some((listing.first, listing.tools.iter().find(|it| it.name == tool)?))
        });
        for ((_, old), (time, new)) in entries.tuple_windows() {
            if old.description != new.description {
                changes
                    .push(Change { time, change: format!("New description: {}", new.description) });
            } else if old.schema != new.schema {
                changes.push(Change { time, change: "New schema".into() });
            }
        }
        Ok((began, changes))
    }

    /// The figures of equal times before and after each of the latest changes in the range, and how
    /// many changes the range has. A release reaches each environment at its own time, so each is
    /// compared alone, and no further than its next change.
    pub async fn around_changes(
        &self,
        tool: &str,
        now: Timestamp,
    ) -> Result<(Vec<Record>, usize), QueryError> {
        let mut all = Vec::new();
        for place in self
            .during(None, None)?
            .by(&[Dimension::Server, Dimension::Environment])
            .await?
            .iter()
            .take(MAX_PLACES)
        {
            let server = place.key(Dimension::Server).map(str::to_owned);
            let environment =
                Some(place.key(Dimension::Environment).unwrap_or_default().to_owned());
            let whole = Filter {
                server: server.clone(),
                environment: environment.clone(),
                ..Filter::default()
            };
            let (began, changes) = self.snapshot.select(whole)?.changes(tool).await?;
            let times = changes.iter().map(|it| Timestamp::from(it.time)).collect_vec();
            for (change, &at) in changes
                .into_iter()
                .zip(&times)
                .filter(|(_, at)| self.filter.holds(**at) && **at < now)
            {
                let away = |time: &Timestamp| Duration::from_nanos(time.0.abs_diff(at.0));
                let others = times.iter().map(away).filter(|&it| it > TOGETHER);
                let length = others
                    .chain([began.unwrap_or(at), now].iter().map(away))
                    .fold(COMPARED, Duration::min);
                let own = Filter {
                    server: server.clone(),
                    environment: environment.clone(),
                    ..self.filter.clone()
                };
                all.push((change, length, own));
            }
        }
        all.sort_by_key(|it| std::cmp::Reverse(it.0.time));
        let mut compared = Vec::new();
        for (change, length, filter) in all.iter().take(MAX_CHANGES) {
            compared.push(self.compare(change, *length, filter));
        }
        Ok((try_join_all(compared).await?, all.len()))
    }

    async fn compare(
        &self,
        change: &Change,
        length: Duration,
        filter: &Filter,
    ) -> Result<Record, QueryError> {
        let (at, place) = (Timestamp::from(change.time), self.snapshot.select(filter.clone())?);
        let before = place.during(Some(at - length), Some(at))?.totals().await?;
        let after = place.during(Some(at), Some(at + length))?.totals().await?;
        Ok(record(json!({
            "time": change.time, "change": change.change, "compared_ms": length.as_millis() as u64,
            "server": filter.server, "environment": filter.environment.as_ref().filter(|it| !it.is_empty()),
            "from": (at - length).to_utc(), "to": (at + length).to_utc(),
            "calls_before": before.calls, "calls_after": after.calls,
            "error_rate_before": before.error_rate, "error_rate_after": after.error_rate,
            "p95_ms_before": before.p95_ms, "p95_ms_after": after.p95_ms,
        })))
    }
}
