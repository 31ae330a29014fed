//! Breadth, segments and retention. None of them holds an id.

use chrono::{Days, NaiveDate};
use datafusion::prelude::{DataFrame, col};
use serde::{Deserialize, Serialize};
use uptake_query::{Dimension, QueryError, Selection};
use uptake_schemas::Calendar;

use crate::metrics::CallerTotals;
use crate::users::UserHistory;

const COHORTS: u64 = 10;

const LABELS: &str = "
    SELECT label, sum(weight) / sum(sum(weight)) OVER () AS call_share, count_ids(own_user) AS users
    FROM selected GROUP BY label ORDER BY 2 DESC, 1";

/// How concentrated use is. Each field is a share of all calls.
#[derive(Debug, Serialize)]
pub struct Breadth {
    pub top_user: Option<f64>,
    pub top_10_users: Option<f64>,
    pub top_tenant: Option<f64>,
    pub top_tool: Option<f64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SegmentRow {
    #[serde(default)]
    pub segment: String,
    pub label: Option<String>,
    pub call_share: f64,
    pub users: u64,
    #[serde(default)]
    pub user_share: Option<f64>,
}

/// The users whose first call was in one week.
#[derive(Debug, Serialize)]
pub struct Cohort {
    pub week: NaiveDate,
    pub users: u64,
    /// The share that called in each whole week after it.
    pub retained: Vec<f64>,
}

pub async fn breadth_of(callers: &CallerTotals<'_>) -> Result<Breadth, QueryError> {
    #[derive(Default, Deserialize)]
    struct Calls {
        whole: Option<f64>,
        of_top_tool: Option<f64>,
    }
    let sql = "
        SELECT sum(calls) AS whole, max(calls) FILTER (WHERE tool IS NOT NULL) AS of_top_tool
        FROM (SELECT plan_tool AS tool, sum(weight) AS calls FROM selected GROUP BY 1)";
    let selection = callers.selection;
    let Calls { whole, of_top_tool } = selection.fetch_one(selection.call_rollups()?, sql).await?;
    let share = |calls: Option<f64>| Some(calls? / whole?);
    Ok(Breadth {
        top_user: share(callers.calls_of_top(Dimension::User, 1)),
        top_10_users: share(callers.calls_of_top(Dimension::User, 10)),
        top_tenant: share(callers.calls_of_top(Dimension::Tenant, 1)),
        top_tool: share(of_top_tool),
    })
}

/// The rows of one segment, with the most calls first.
async fn labels_of(
    selection: &Selection<'_>,
    segment: &str,
) -> Result<Vec<SegmentRow>, QueryError> {
    // Rollups with labels have one user each, and no set of them.
    let with_user =
        |calls: DataFrame| calls.with_column("own_user", selection.snapshot.set_of(col("user_id")));
    // Most segments have few labels, and then need no query to find the largest.
    let calls = selection.call_rollups()?.with_column("label", selection.own_label(segment)?)?;
    // One more row is for the calls with no label, and another shows that there are too many.
    let sql = format!("{LABELS} LIMIT {}", Selection::MAX_LABELS + 2);
    let rows: Vec<SegmentRow> = selection.fetch(with_user(calls)?, &sql).await?;
    if rows.iter().filter(|row| row.label.is_some()).count() <= Selection::MAX_LABELS {
        return Ok(rows);
    }
    selection
        .fetch(with_user(selection.with_label(selection.call_rollups()?, segment)?)?, LABELS)
        .await
}

pub async fn segments_of(
    selection: &Selection<'_>,
    users: Option<u64>,
) -> Result<Vec<SegmentRow>, QueryError> {
    let mut rows = Vec::new();
    let is_its = |plan: &&uptake_schemas::Plan| {
        selection.filter.server.as_ref().is_none_or(|it| *it == plan.server)
    };
    let names: Vec<_> = selection
        .snapshot
        .plan
        .iter()
        .filter(is_its)
        .flat_map(|plan| plan.segments.keys())
        .collect();
    for name in names {
        for row in labels_of(selection, name).await? {
            let user_share =
                users.filter(|&it| it > 0).map(|users| row.users as f64 / users as f64);
            rows.push(SegmentRow { segment: name.clone(), user_share, ..row });
        }
    }
    Ok(rows)
}

/// The weekly cohorts, without the unfinished week of `today`. There are none once any calls have
/// expired, since a user's first stored call may not have been their first.
pub async fn cohorts_of(
    selection: &Selection<'_>,
    today: NaiveDate,
) -> Result<Vec<Cohort>, QueryError> {
    if selection.snapshot.calls_expired_before().is_some() {
        return Ok(Vec::new());
    }
    let monday = |back: u64| Calendar::monday_of(today) - Days::new(7 * back);
    let start = |back: u64| selection.snapshot.calendar.start_of(monday(back));
    let ever = selection.during(None, selection.filter.to)?;
    let (from, to) = (Some(start(COHORTS)), Some(start(0)));
    let history = UserHistory::of(&ever, from, to, Dimension::Week).await?;
    let newcomers = history.newcomers();
    let cohort = |back: u64| {
        let members = newcomers.get(&start(back)).filter(|members| members.count() > 0)?;
        let active = |later| {
            history.periods.get(&start(later)).map_or(0, |week| members.count_shared_with(week))
        };
        let users = members.count();
        let retained = (1..back).rev().map(|later| active(later) as f64 / users as f64);
        Some(Cohort { week: monday(back), users, retained: retained.collect() })
    };
    Ok((1..=COHORTS).rev().filter_map(cohort).collect())
}
