//! Incidents: faults that the plan records as found and fixed.
//!
//! Once an incident is over, its check judges only the time after it, and cannot pass until it has had
//! [`CLEAN_DAYS`] days of telemetry.

use chrono::{Days, NaiveDate};
use uptake_schemas::{Calendar, Incident, Moment, Timestamp};

use crate::context::CheckContext;
use crate::freshness::gaps;

pub(crate) const CLEAN_DAYS: usize = 7;

/// The first instant after an incident. One that ends on a date lasts for that whole day.
pub(crate) fn end_of(incident: &Incident, calendar: Calendar) -> Timestamp {
    match incident.to {
        Moment::Day(day) => calendar.start_of(day + Days::new(1)),
        time => calendar.instant(time),
    }
}

/// The ends of a check's incidents that had begun by the end of the evaluation date.
fn ends<'a>(context: &CheckContext<'a>, check: &str) -> impl Iterator<Item = Timestamp> {
    let calendar = context.calendar();
    let end_of_today = context.end_of_today();
    (context.plan.incidents.iter())
        .filter(move |incident| incident.check.eq_ignore_ascii_case(check))
        .filter(move |incident| calendar.instant(incident.from) < end_of_today)
        .map(move |incident| end_of(incident, calendar))
}

/// The context of a check, without the time up to the end of its last finished incident.
pub(crate) fn after_incidents<'a>(mut context: CheckContext<'a>, check: &str) -> CheckContext<'a> {
    let last_end = ends(&context, check).filter(|&end| end < context.end_of_today()).max();
    if let Some(end) = last_end {
        let first_day = context.calendar().first_whole_day_from(end);
        context.since = context.since.max(end);
        context.restart = context.restart.max(Some(first_day));
        context.window.from = context.window.from.max(first_day).min(context.today());
    }
    context
}

/// The first day on which a check can have had its clean days, if that is still to come. A gap in the
/// telemetry does not count, since it is not known to be clean.
pub(crate) fn first_clean_day(context: &CheckContext, check: &str) -> Option<NaiveDate> {
    let first_day = context.calendar().first_whole_day_from(ends(context, check).max()?);
    let gaps = gaps(context.inputs, context.today());
    let last_needed =
        first_day.iter_days().filter(|day| !gaps.contains(day)).nth(CLEAN_DAYS - 1)?;
    last_needed.succ_opt().filter(|&day| day > context.today())
}

#[cfg(test)]
mod tests {

    use crate::Verdict::*;
    use crate::scenario::*;

    #[test]
    fn a_check_passes_again_seven_days_after_its_incident() {
        for (days, expected) in [(7, Inconclusive), (8, Pass)] {
            let day = days_ago(days);
            let mut server = Scenario::healthy(&format!(
                "incidents = [{{ check = 'read_only', from = {day}, to = {day}, cause = 'A flag', fix = 'Removed' }}]"
            ));
            server.add_call(days, WRITE);
            assert_eq!(server.verdict("read_only"), expected);
        }
    }
}
