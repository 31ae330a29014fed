//! `surface`: the tools change only with a new version, and go only after notice.

use chrono::Days;
use itertools::Itertools;
use uptake_schemas::Timestamp;

use super::case::names;
use super::facts::Listing;
use super::{Calendar, Case, Check};
use crate::plural;

pub(super) fn check(case: &Case, check: &mut Check) {
    let (plan, listings) = (case.plan, &case.facts.listings);
    let surface = |it: &Listing| {
        it.tools
            .iter()
            .map(|it| format!("{:?}", (&it.name, &it.description, &it.schema)))
            .collect_vec()
    };
    let day = |time| Calendar(plan.timezone).day_of(Timestamp::from(time));
    let notice = Days::new(plan.thresholds.deprecation_days.into());
    let (mut changes, mut faults) = (0, 0);
    let in_order = listings.iter().sorted_by_key(|it| it.first).collect_vec();
    for (index, new) in in_order
        .iter()
        .enumerate()
        .skip(1)
        .filter(|(_, it)| Timestamp::from(it.first) >= case.since)
    {
        let (earlier, when) = (&in_order[..index], day(new.first));
        if surface(earlier[index - 1]) == surface(new) {
            continue;
        }
        changes += 1;
        // During a rolling deploy, listings of two versions alternate. That is no fault.
        match &new.version {
            None => check.doubt(
                format!("The tools changed on {when}, in an unknown version."),
                "Emit service.version.",
            ),
            Some(version)
                if earlier
                    .iter()
                    .any(|it| it.version == new.version && surface(it) != surface(new)) =>
            {
                faults += 1;
                check.fail(
                    format!("The tools changed on {when} within version {version}."),
                    "Raise the version with each change.",
                );
            }
            Some(_) => {}
        }
        let is_gone = |name: &&String| new.tools.iter().all(|it| it.name != **name);
        let had_notice = |name: &&String| {
            let deprecated = plan.tools.get(*name).and_then(|it| it.deprecated);
            deprecated.is_some_and(|it| it.0 + notice <= when)
                || plan.tools.values().any(|it| it.aliases.contains(name))
        };
        if let Some(list) = names(
            earlier[index - 1]
                .tools
                .iter()
                .map(|it| &it.name)
                .filter(is_gone)
                .filter(|it| !had_notice(it)),
        ) {
            faults += 1;
            let days = plural(plan.thresholds.deprecation_days.into(), "day");
            check.fail(
                format!("These tools went on {when} without {days} of notice: {list}."),
                "Restore them, and set `deprecated` or an alias.",
            );
        }
    }
    if let Some(list) = names(&case.facts.dead_aliases) {
        faults += 1;
        check.fail(
            format!("These old names are called, and no longer work: {list}."),
            "Keep each alias callable.",
        );
    }
    check.window = case.with_today();
    check.measure(faults, changes, (!listings.is_empty()).then_some(faults as f64), 0.0);
    if listings.is_empty() {
        check.doubt("No tool listing has been seen.", "Add the tap, or emit uptake.tools.listing.");
    }
    case.require_statement(check, "that golden-prompt tests run");
    check.pass(format!(
        "The tools had {}, each in a new version, and none went without notice.",
        plural(changes, "change")
    ));
}
