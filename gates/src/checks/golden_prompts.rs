//! The part of `surface` that asks whether the golden prompts pass on today's tools.

use chrono::TimeDelta;
use itertools::Itertools;
use uptake_schemas::{GoldenRun, ListedTool, count, plural};

use super::{CheckBuilder, CheckContext};
use crate::context::name_list;
use crate::inputs::Listing;

/// A canary's listing that was seen this shortly before the latest one is still in use.
const STILL_IN_USE: TimeDelta = TimeDelta::hours(1);

/// The hashes of the latest listing, and of any newer one that runs beside it.
fn hashes_in_use(listings: &[Listing]) -> Vec<String> {
    let Some(latest) = listings.last() else { return Vec::new() };
    let is_in_use =
        |it: &&Listing| it.first >= latest.first && latest.last - it.last < STILL_IN_USE;
    listings.iter().filter(is_in_use).map(|it| ListedTool::hash_of(&it.tools)).unique().collect()
}

/// Judges the latest results for each listing in use. A team that has never submitted any may state
/// that the prompts run.
pub(super) fn check(context: &CheckContext, check: &mut CheckBuilder) {
    let runs = &context.inputs.golden_runs;
    if runs.is_empty() {
        return check.require_statement(context, "that golden-prompt tests run");
    }
    for hash in hashes_in_use(&context.inputs.listings) {
        match runs.iter().rfind(|run| run.listing == hash) {
            None => check.mark_inconclusive(
                format!("No golden-prompt results are for the tools as they are now, whose listing has the hash {hash}."),
                "Run the prompts again, and submit the results with `uptake golden submit`.",
            ),
            Some(GoldenRun { failed: 0, passed, skipped, time, .. }) => check.warnings.push(format!(
                "{} passed on {}, against the listing {hash}. Skipped: {}.",
                plural(*passed, "golden prompt"),
                context.calendar().day_of((*time).into()), count(*skipped)
            )),
            Some(GoldenRun { failed, passed, failures, .. }) => check.fail(
                format!(
                    "{} of {} failed: {}.",
                    count(*failed),
                    plural(failed + passed, "golden prompt"),
                    name_list(failures).unwrap_or_default()
                ),
                "Fix the descriptions or the prompts, and submit new results.",
            ),
        }
    }
}
