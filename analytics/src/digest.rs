//! One week's summary, for a manager.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use chrono::{DateTime, Days, NaiveDate, Utc};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uptake_findings::Finding;
use uptake_gates::{Gate, GateRequest, Verdict};
use uptake_query::{Dimension, Filter, QueryError, Selection, Snapshot};
use uptake_schemas::{Calendar, Timestamp};

use crate::Releases;
use crate::coverage::covers_start;
use crate::findings::{FindingsScope, find};
use crate::gates::{evaluate_gate, judged_plan};
use crate::metrics::{
    Figures, Measure, figures_by, note_on_expiry, note_on_sampling, total_figures,
};

/// The most drivers of each kind, releases and findings in a digest.
const MAX_DRIVERS: usize = 2;
const MAX_RELEASES: usize = 3;
const MAX_FINDINGS: usize = 5;

/// A tenant, a client or a tool whose calls changed most.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Driver {
    pub by: Dimension,
    pub name: String,
    pub calls: u64,
    pub previous: u64,
}

/// A version whose first call was in the week.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct WeeksRelease {
    pub version: String,
    pub first_seen: DateTime<Utc>,
    pub verdict: Verdict,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Digest {
    pub server: String,
    /// The week's Monday, in the plan's time zone.
    pub week: NaiveDate,
    #[schemars(with = "String")]
    pub timezone: chrono_tz::Tz,
    pub from: DateTime<Utc>,
    /// The end of the week, or the present if that is earlier.
    pub to: DateTime<Utc>,
    pub is_partial: bool,
    /// Without test traffic.
    pub totals: Figures,
    /// The same for as much of the week before. It is null unless the data covers that.
    pub previous: Option<Figures>,
    pub drivers: Vec<Driver>,
    /// The latest few, newest first, and how many the week had.
    pub releases: Vec<WeeksRelease>,
    pub total_releases: usize,
    /// The most important few of those that were open during the week, and how many those were.
    pub findings: Vec<Finding>,
    pub total_findings: usize,
    /// What to say if there are none.
    pub all_clear: String,
    /// The gate at the end of the week. It is null if it cannot be judged, and a note then says why.
    pub gate: Option<Gate>,
    pub link: String,
    pub notes: Vec<String>,
}

/// The values of a dimension whose calls rose or fell most between two weeks.
async fn drivers(weeks: &[Selection<'_>; 2], by: Dimension) -> Result<Vec<Driver>, QueryError> {
    let mut calls = BTreeMap::<String, [u64; 2]>::new();
    for (place, week) in weeks.iter().enumerate() {
        for row in figures_by(week, &[by], &[]).await? {
            row.key(by)
                .into_iter()
                .for_each(|name| calls.entry(name.into()).or_default()[place] = row.figures.calls);
        }
    }
    // One value alone is the total again.
    let has_choice = calls.len() > 1;
    let changed = calls.into_iter().filter(|(_, [now, then])| has_choice && now != then);
    let most =
        changed.sorted_by_key(|(_, [now, then])| Reverse(now.abs_diff(*then))).take(MAX_DRIVERS);
    Ok(most.map(|(name, [calls, previous])| Driver { by, name, calls, previous }).collect())
}

/// The latest versions that were first seen in a week, each with its verdict, and their whole number.
async fn releases(
    week: &Selection<'_>,
    environment: Option<String>,
) -> Result<(Vec<WeeksRelease>, usize), QueryError> {
    let Filter { server, to, .. } = week.filter.clone();
    let releases = Releases::of(week.snapshot, server, environment, to).await?;
    let mut versions = releases.versions();
    // The oldest version was there when the data began.
    versions.pop();
    versions.retain(|it| week.filter.holds(it.time.first));
    let mut judged = Vec::new();
    for it in versions.iter().take(MAX_RELEASES) {
        let verdict = releases.verdict_on(&it.version).await?.verdict;
        judged.push(WeeksRelease {
            version: it.version.clone(),
            first_seen: it.time.first.to_utc(),
            verdict,
        });
    }
    Ok((judged, versions.len()))
}

/// Turns the refusal of one part into a note, so that the other parts are still given.
fn unless_refused<T>(
    result: Result<T, QueryError>,
    part: &str,
    notes: &mut Vec<String>,
) -> Result<Option<T>, QueryError> {
    match result {
        Err(QueryError::InvalidRequest(reason)) => {
            notes.push(format!("{part} cannot be judged: {reason}."));
            Ok(None)
        }
        result => result.map(Some),
    }
}

/// The digest of the week that holds `day`, which is by default the last whole week.
pub async fn digest(
    snapshot: &Snapshot,
    day: Option<NaiveDate>,
    server: Option<String>,
    environment: Option<String>,
    now: Timestamp,
) -> Result<Digest, QueryError> {
    const MEASURES: [Measure; 4] =
        [Measure::Users, Measure::Tenants, Measure::Sessions, Measure::P95];
    let calendar = snapshot.calendar;
    let monday = Calendar::monday_of(day.unwrap_or(calendar.day_of(now) - Days::new(7)));
    let [before, from, end] =
        [monday - Days::new(7), monday, monday + Days::new(7)].map(|day| calendar.start_of(day));
    if now <= from {
        return Err(QueryError::InvalidRequest(format!("the week of {monday} has not begun")));
    }
    let to = end.min(now);
    let length = Duration::from_nanos(to.0.abs_diff(from.0));
    let request = GateRequest {
        as_of: calendar.day_of(to),
        now: to,
        until: Some(to),
        server,
        environment,
        ..GateRequest::default()
    };
    let plan = judged_plan(snapshot, &request)?;
    let real = snapshot.select(Filter { exclude_test: true, ..Filter::of_plan(&plan) })?;
    let weeks = [
        real.during(Some(from), Some(to))?,
        real.during(Some(before), Some(if to == end { from } else { from.min(before + length) }))?,
    ];

    let totals = total_figures(&weeks[0], &MEASURES).await?;
    let mut notes =
        Vec::from_iter(note_on_expiry(&weeks[0]).into_iter().chain(note_on_sampling(&totals)));
    let (mut previous, mut all_drivers) = (None, Vec::new());
    if covers_start(&real.during(None, Some(to))?, before).await?
        && Some(before) >= snapshot.calls_expired_before()
    {
        previous = Some(total_figures(&weeks[1], &MEASURES).await?);
        for by in [Dimension::Tenant, Dimension::Client, Dimension::Tool] {
            all_drivers.extend(drivers(&weeks, by).await?);
        }
    }
    let environment = request.environment.clone();
    let releases = Box::pin(releases(&weeks[0], environment.clone())).await;
    let (releases, total_releases) =
        unless_refused(releases, "Releases", &mut notes)?.unwrap_or_default();
    let gate =
        unless_refused(Box::pin(evaluate_gate(snapshot, &request)).await, "The gate", &mut notes)?;
    let found = find(
        snapshot,
        &FindingsScope { server: Some(plan.server.clone()), environment, now: to, lately: length },
    )
    .await?;
    Ok(Digest {
        link: format!(
            "{}?from={monday}&to={}",
            plan.pages_of(&snapshot.project),
            monday + Days::new(7)
        ),
        server: plan.server,
        week: monday,
        timezone: snapshot.calendar.0,
        from: from.to_utc(),
        to: to.to_utc(),
        is_partial: to < end,
        totals,
        previous,
        drivers: all_drivers,
        releases,
        total_releases,
        total_findings: found.findings.len(),
        all_clear: found.all_clear().replace("needs", "needed"),
        findings: found.findings.into_iter().take(MAX_FINDINGS).collect(),
        gate,
        notes: notes.into_iter().chain(found.notes).collect(),
    })
}
