//! `surface`: the tools change only with a new version, and go only after notice.

use std::collections::BTreeMap;

use chrono::{Days, NaiveDate, TimeDelta};
use itertools::Itertools;
use uptake_schemas::Timestamp;

use super::case::names;
use super::facts::Listing;
use super::{Calendar, Case, CheckBuilder, Outcome};
use crate::plural;

/// For this long, the listings of two versions may alternate.
const ROLLING_DEPLOY: TimeDelta = TimeDelta::days(1);

fn differ(one: &Listing, other: &Listing) -> bool {
    let [one, other] =
        [one, other].map(|it| it.tools.iter().map(|it| (&it.name, &it.description, &it.schema)));
    !one.eq(other)
}

fn lists(listing: &Listing, tool: &str) -> bool {
    listing.tools.iter().any(|it| it.name == tool)
}

/// When `new` was first seen after the last of `old`, to the day.
fn took_over(case: &Case, old: &Listing, new: &Listing) -> Timestamp {
    let (calendar, end) = (Calendar(case.plan.timezone), Timestamp::from(old.last));
    let day = new.days.iter().filter(|&&day| day >= calendar.day_of(end)).min();
    day.map_or(end, |&day| calendar.start_of(day)).max(end).max(new.first.into())
}

/// Returns how many versions changed their tools.
fn check_versions(case: &Case, check: &mut CheckBuilder) -> u64 {
    let (listings, mut faults) = (&case.facts.listings, 0);
    let by_version = listings.iter().into_group_map_by(|it| &it.version);
    for (version, own) in by_version.into_iter().sorted_by_key(|it| it.0) {
        let Some(new) = own.last() else { continue };
        // A listing of no version may be a change from any other.
        let is_before =
            |old: &&Listing| (version.is_none() || old.version == *version) && old.last <= new.last;
        let Some(old) = listings.iter().filter(is_before).rfind(|old| differ(old, new)) else {
            continue;
        };
        let time = took_over(case, old, new);
        let when = Calendar(case.plan.timezone).day_of(time);
        match version {
            _ if time < case.since => {}
            None => check.doubt(
                format!("The tools changed on {when}, in an unknown version."),
                "Emit service.version.",
            ),
            Some(version) => {
                faults += 1;
                check.fail(
                    format!("The tools changed on {when} within version {version}."),
                    "Raise the version with each change.",
                );
            }
        }
    }
    let unlisted = (case.calls().filter(|it| case.is_recent(it.day)))
        .filter_map(|it| it.version.as_ref())
        .filter(|&version| listings.iter().all(|it| it.version.as_ref() != Some(version)));
    if let Some(list) = names(unlisted).filter(|_| !listings.is_empty()) {
        check.doubt(
            format!("These versions serve calls, and no listing of them has been seen: {list}."),
            "Let a client list the tools.",
        );
    }
    faults
}

/// Returns on how many days tools went without notice.
fn check_removals(case: &Case, in_order: &[&Listing], check: &mut CheckBuilder) -> u64 {
    let (plan, listings) = (case.plan, &case.facts.listings);
    let Some(latest) = listings.last() else { return 0 };
    let day = |time| Calendar(plan.timezone).day_of(time);
    let notice = Days::new(plan.thresholds.deprecation_days.into());
    let due = |tool: &str| Some(plan.tools.get(tool)?.deprecated?.0 + notice);
    let lacks_notice = |tool: &str, when: NaiveDate| {
        due(tool).is_none_or(|due| due > when)
            && plan.tools.values().all(|it| it.aliases.iter().all(|alias| alias != tool))
    };

    let mut gone = BTreeMap::new();
    for (old, new) in in_order.iter().tuple_windows() {
        let time = Timestamp::from(new.first);
        let missing = old.tools.iter().filter(|it| time >= case.since && !lists(new, &it.name));
        gone.extend(missing.map(|it| (it.name.as_str(), day(time))));
    }
    // What is still gone counts for as long as it should have stayed, also after a rollback.
    let last_with: BTreeMap<_, _> = listings
        .iter()
        .flat_map(|listing| listing.tools.iter().map(move |it| (it.name.as_str(), listing)))
        .collect();
    let mut unsure = Vec::new();
    for (tool, old) in last_with.into_iter().filter(|(tool, _)| !lists(latest, tool)) {
        let later = listings.iter().filter(|it| it.last > old.last);
        let Some(time) = later.map(|new| took_over(case, old, new)).min() else { continue };
        let when = day(time);
        let is_owed =
            due(tool).unwrap_or(when + notice) > case.today() && Some(when) >= case.restart;
        if latest.first < old.first && latest.last - old.last < ROLLING_DEPLOY {
            unsure.extend((time >= case.since && lacks_notice(tool, when)).then_some(tool));
        } else if is_owed || time >= case.since {
            gone.entry(tool).or_insert(when);
        }
    }
    if let Some(list) = names(unsure) {
        check.add_problem(Outcome::inconclusive_until(
            case.today() + Days::new(1),
            format!("The latest listing is an older one, which lacks {list}."),
            "Finish the deploy.",
        ));
    }

    let faults = gone.into_iter().filter(|&(tool, when)| lacks_notice(tool, when));
    let by_day = faults.map(|(tool, when)| (when, tool)).into_group_map();
    for (when, tools) in by_day.iter().sorted() {
        let days = plural(plan.thresholds.deprecation_days.into(), "day");
        let list = names(tools).unwrap_or_default();
        check.fail(
            format!("These tools went on {when} without {days} of notice: {list}."),
            "Restore them, and set `deprecated` or an alias.",
        );
    }
    by_day.len() as u64
}

pub(super) fn check(case: &Case, check: &mut CheckBuilder) -> Outcome {
    let listings = &case.facts.listings;
    let in_order = listings.iter().sorted_by_key(|it| it.first).collect_vec();
    let changes = (in_order.iter().tuple_windows())
        .filter(|(old, new)| Timestamp::from(new.first) >= case.since && differ(old, new))
        .count() as u64;
    let mut faults = check_versions(case, check) + check_removals(case, &in_order, check);
    if let Some(list) = names(&case.facts.dead_aliases) {
        faults += 1;
        check.fail(
            format!("These old names are called, and no longer work: {list}."),
            "Keep each alias callable.",
        );
    }
    check.window = case.with_today();
    let observed = (!listings.is_empty()).then_some(faults as f64);
    check.measure(faults, changes.max(faults), observed, 0.0);
    if listings.is_empty() {
        check.doubt("No tool listing has been seen.", "Add the tap, or emit uptake.tools.listing.");
    }
    case.require_statement(check, "that golden-prompt tests run");
    check.pass_unless_problems(format!(
        "The tools had {}, each in a new version, and none went without notice.",
        plural(changes, "change")
    ))
}
