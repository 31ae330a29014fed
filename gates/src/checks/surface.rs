//! `surface`: the tools change only with a new version, and go only after notice.

use std::collections::BTreeMap;

use chrono::{Days, NaiveDate, TimeDelta};
use itertools::Itertools;
use uptake_schemas::{Timestamp, plural};

use super::{CheckBuilder, CheckContext, Outcome};
use crate::context::name_list;
use crate::inputs::Listing;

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
fn took_over(context: &CheckContext, old: &Listing, new: &Listing) -> Timestamp {
    let calendar = context.calendar();
    let end = Timestamp::from(old.last);
    let day = new.days.iter().filter(|&&day| day >= calendar.day_of(end)).min();
    day.map_or(end, |&day| calendar.start_of(day)).max(end).max(new.first.into())
}

/// Fails the check for each version whose tools changed, and returns how many there were.
fn check_versions(context: &CheckContext, check: &mut CheckBuilder) -> u64 {
    let listings = &context.inputs.listings;
    let mut faults = 0;
    let by_version = listings.iter().into_group_map_by(|it| &it.version);
    for (version, own) in by_version.into_iter().sorted_by_key(|it| it.0) {
        let Some(new) = own.last() else { continue };
        // A listing of no version may be a change from any other.
        let is_before =
            |old: &&Listing| (version.is_none() || old.version == *version) && old.last <= new.last;
        let Some(old) = listings.iter().filter(is_before).rfind(|old| differ(old, new)) else {
            continue;
        };
        let time = took_over(context, old, new);
        let when = context.calendar().day_of(time);
        match version {
            _ if time < context.since => {}
            None => check.mark_inconclusive(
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
    let unlisted = (context.calls().filter(|it| context.is_recent(it.day)))
        .filter_map(|it| it.version.as_ref())
        .filter(|&version| listings.iter().all(|it| it.version.as_ref() != Some(version)));
    if let Some(list) = name_list(unlisted).filter(|_| !listings.is_empty()) {
        check.mark_inconclusive(
            format!("These versions serve calls, and no listing of them has been seen: {list}."),
            "Let a client list the tools.",
        );
    }
    faults
}

/// Fails the check for tools that were removed without notice, and returns on how many days that
/// happened.
fn check_removals(context: &CheckContext, in_order: &[&Listing], check: &mut CheckBuilder) -> u64 {
    let plan = context.plan;
    let listings = &context.inputs.listings;
    let Some(latest) = listings.last() else { return 0 };
    let day = |time| context.calendar().day_of(time);
    let notice = Days::new(plan.thresholds.deprecation_days.into());
    let due = |tool: &str| Some(plan.tools.get(tool)?.deprecated?.0 + notice);
    let lacks_notice = |tool: &str, when: NaiveDate| {
        due(tool).is_none_or(|due| due > when)
            && plan.tools.values().all(|it| it.aliases.iter().all(|alias| alias != tool))
    };

    let mut gone = BTreeMap::new();
    for (old, new) in in_order.iter().tuple_windows() {
        let time = Timestamp::from(new.first);
        let missing = old.tools.iter().filter(|it| time >= context.since && !lists(new, &it.name));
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
        let Some(time) = later.map(|new| took_over(context, old, new)).min() else { continue };
        let when = day(time);
        let is_owed =
            due(tool).unwrap_or(when + notice) > context.today() && Some(when) >= context.restart;
        if latest.first < old.first && latest.last - old.last < ROLLING_DEPLOY {
            unsure.extend((time >= context.since && lacks_notice(tool, when)).then_some(tool));
        } else if is_owed || time >= context.since {
            gone.entry(tool).or_insert(when);
        }
    }
    if let Some(list) = name_list(unsure) {
        check.add_problem(Outcome::inconclusive_until(
            context.today() + Days::new(1),
            format!("The latest listing is an older one, which lacks {list}."),
            "Finish the deploy.",
        ));
    }

    let faults = gone.into_iter().filter(|&(tool, when)| lacks_notice(tool, when));
    let by_day = faults.map(|(tool, when)| (when, tool)).into_group_map();
    for (when, tools) in by_day.iter().sorted() {
        let days = plural(plan.thresholds.deprecation_days.into(), "day");
        let list = name_list(tools).unwrap_or_default();
        check.fail(
            format!("These tools were removed on {when} without {days} of notice: {list}."),
            "Restore them, and set `deprecated` or an alias.",
        );
    }
    by_day.len() as u64
}

pub(super) fn check(context: &CheckContext, check: &mut CheckBuilder) -> Outcome {
    let listings = &context.inputs.listings;
    let in_order = listings.iter().sorted_by_key(|it| it.first).collect_vec();
    let changes = (in_order.iter().tuple_windows())
        .filter(|(old, new)| Timestamp::from(new.first) >= context.since && differ(old, new))
        .count() as u64;
    let mut faults = check_versions(context, check) + check_removals(context, &in_order, check);
    if let Some(list) = name_list(&context.inputs.dead_aliases) {
        faults += 1;
        check.fail(
            format!("These old names are called, and no longer work: {list}."),
            "Keep each alias callable.",
        );
    }
    check.window = context.with_today();
    let observed = (!listings.is_empty()).then_some(faults as f64);
    check.measure(faults, changes.max(faults), observed, 0.0);
    if listings.is_empty() {
        check.mark_inconclusive(
            "No tool listing has been seen.",
            "Add the tap, or emit uptake.tools.listing.",
        );
    }
    super::golden_prompts::check(context, check);
    check.pass_unless_problems(format!(
        "The tools had {}, each in a new version, and none was removed without notice.",
        plural(changes, "change")
    ))
}

#[cfg(test)]
mod tests {

    use crate::Verdict::*;
    use crate::scenario::*;

    #[test]
    fn tools_may_change_only_in_a_new_version_and_go_only_after_notice() {
        let plan = statement("surface", "Golden prompts run on each release.");
        let more = [READ, WRITE, "acme_list_invoices"];
        for (version, tools, expected) in
            [("1.1", &more[..], Pass), ("1.0", &more[..], Fail), ("1.1", &[READ], Fail)]
        {
            let mut server = Scenario::healthy(&plan);
            server.add_listing(10, "1.0", &[READ, WRITE]);
            server.add_listing(5, version, tools);
            assert_eq!(server.verdict("surface"), expected, "{version} with {tools:?}");
        }
    }
}
