//! The sentences that several pages lead with.

use std::collections::BTreeMap;

use itertools::Itertools;
use uptake_analytics::{BreakdownRow, Figures, Measure};
use uptake_query::Dimension;
use uptake_schemas::plural;

use crate::view::{View, share};

/// How much the server, a tool or a tenant was used. The view's changes must have been weighed.
pub(super) fn on_use(view: &View, totals: &Figures) -> Option<String> {
    let users = totals
        .users
        .filter(|&users| users > 0)
        .map(|users| format!(" from {}", plural(users, "user")));
    let (calls, trend) = (plural(totals.calls, "call"), view.trend_of(Measure::Calls));
    let about = if totals.estimated { "About " } else { "" };
    match totals.calls {
        0 => (!trend.is_empty()).then(|| format!("There were no calls{trend}.")),
        _ => Some(format!("{about}{calls}{}{trend}.", users.unwrap_or_default())),
    }
}

pub(super) fn on_errors(view: &View, totals: &Figures) -> Option<String> {
    let at_least = if totals.calls_with_errors_visible < totals.calls { "at least " } else { "" };
    match totals.errors {
        _ if totals.calls == 0 => None,
        0 if at_least.is_empty() => Some("No call failed.".into()),
        0 => Some("No call is known to have failed.".into()),
        _ => Some(format!(
            "The error rate is {at_least}{}{}.",
            share(totals.error_rate),
            view.trend_of(Measure::ErrorRate)
        )),
    }
}

/// Names the value of a dimension that has the most calls, unless others have as many. A value may have
/// several rows, as a client has one for each audience.
pub(super) fn on_busiest(rows: &[BreakdownRow], dimension: Dimension) -> Option<String> {
    let mut totals = BTreeMap::<_, (u64, f64)>::new();
    for row in rows.iter().filter(|row| row.figures.calls > 0) {
        let (calls, share) = totals.entry(row.key(dimension)).or_default();
        *calls += row.figures.calls;
        *share += row.figures.share.unwrap_or_default();
    }
    let unnamed_calls = totals.remove(&None).map_or(0, |(calls, _)| calls);
    let busiest = totals.into_iter().max_set_by_key(|(_, (calls, _))| *calls);
    let &(name, (calls, its_share)) = busiest.first()?;
    let (name, share) = (name?, share(Some(its_share)));
    let known = if unnamed_calls >= calls { "known " } else { "" };
    Some(match busiest.len() {
        1 => format!("The busiest {known}{dimension} is {name}, with {share} of the calls."),
        tied => {
            format!("The {tied} busiest {known}{dimension}s each have {share} of the calls.")
        }
    })
}
