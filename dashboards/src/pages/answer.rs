//! The sentences that several pages lead with.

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

/// Names the first of a breakdown's rows that has a name, unless others have as many calls.
pub(super) fn on_busiest(rows: &[BreakdownRow], dimension: Dimension) -> Option<String> {
    let used = rows.iter().filter(|row| row.figures.calls > 0);
    let mut named = used.filter_map(|row| Some((row.key(dimension)?, &row.figures)));
    let (name, figures) = named.next()?;
    let known = if rows[0].key(dimension).is_none() { "known " } else { "" };
    let share = share(figures.share);
    Some(match named.filter(|(_, other)| other.calls == figures.calls).count() {
        0 => format!("The busiest {known}{dimension} is {name}, with {share} of the calls."),
        tied => {
            format!("The {} busiest {known}{dimension}s each have {share} of the calls.", tied + 1)
        }
    })
}
