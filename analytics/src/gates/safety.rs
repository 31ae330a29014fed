//! What the checks that something never happened share. They see every call up to now, test traffic
//! and tools run in process too, and go by the server's own outcome.

use std::collections::BTreeMap;

use itertools::Itertools;
use uptake_schemas::{Approval, CallKind, Safeguard, ServerOutcome};

use super::case::names;
use super::facts::Activity;
use super::{Case, CheckBuilder};
use crate::tools::UNCLASSIFIED;
use crate::{count, plural};

pub(super) const RECORD_INCIDENT: &str = "Once it is mended, record an incident in the plan.";

pub(super) fn sum<'a>(all: impl IntoIterator<Item = &'a &'a Activity>) -> u64 {
    all.into_iter().map(|it| it.seen).sum()
}

impl<'a> Case<'a> {
    fn rows(&self) -> impl Iterator<Item = &'a Activity> + use<'a> {
        let since = self.since;
        self.facts.activity.iter().filter(move |it| it.first >= since)
    }

    pub fn calls(&self) -> impl Iterator<Item = &'a Activity> + use<'a> {
        self.rows().filter(|it| !it.set_aside && it.kind != CallKind::Interim)
    }

    /// The writes that ran. The others are listed apart.
    pub fn writes(&self, check: &mut CheckBuilder) -> Vec<&'a Activity> {
        let (dry_runs, rest): (Vec<_>, Vec<_>) =
            self.calls().filter(|it| it.writes()).partition(|it| it.dry_run);
        let was_stopped = |it: &&Activity| {
            let has_failed = it.server_outcome == ServerOutcome::Failed;
            (has_failed && (it.is_denied || it.is_mistake))
                || (it.approval == Some(Approval::Declined) && (has_failed || !it.sent_write))
        };
        let (stopped, ran): (Vec<_>, Vec<_>) = rest.into_iter().partition(was_stopped);
        check.exclude("dry runs", sum(&dry_runs));
        check.exclude("denied or invalid attempts", sum(&stopped));
        if ran.is_empty() {
            check.doubt("No write ran.", "Wait for writes, or make some in a judged environment.");
        }
        ran
    }

    /// Records the counter-examples among the calls that were judged.
    pub fn tell(
        &self,
        check: &mut CheckBuilder,
        title: &'static str,
        judged: &[&Activity],
        faults: &[&Activity],
    ) {
        check.window = self.with_today();
        check.count_faults(sum(faults), sum(judged));
        self.show(check, faults.iter().map(|it| (it.day, &it.tool, &it.trace_id)));
        let all = judged.iter().map(|it| (it.day, it.seen as f64, 0.0));
        check.plot(
            title,
            self.with_today(),
            all.chain(faults.iter().map(|it| (it.day, -(it.seen as f64), it.seen as f64))),
        );
    }

    /// No counter-example shows nothing while a write could have gone unseen.
    pub fn doubt_blind_spots(&self, check: &mut CheckBuilder) {
        let sampled = self.calls().filter(|it| it.is_sampled).collect_vec();
        if !sampled.is_empty() {
            let reason = format!("The data is sampled ({}).", plural(sum(&sampled), "call"));
            check.doubt(reason, "Send every span of a tool call.");
        }
        let is_unsure = |it: &&Activity| {
            let is_proposed =
                self.plan.tools.get(it.name()).is_some_and(|it| it.unconfirmed && !it.writes());
            it.server_outcome == ServerOutcome::Succeeded
                && (it.tier == UNCLASSIFIED || is_proposed)
        };
        if let Some(tools) = names(self.calls().filter(is_unsure).map(Activity::name)) {
            check.doubt(
                format!("These tools succeeded and have no confirmed tier: {tools}."),
                "Give each tool a tier in the plan.",
            );
        }
        let may_have_written = |it: &&Activity| {
            let has_dry_runs =
                self.plan.tools.get(it.name()).is_some_and(|it| it.has(Safeguard::DryRun));
            it.is_dry_by_hearsay
                && it.writes()
                && it.server_outcome != ServerOutcome::Failed
                && !has_dry_runs
        };
        if let Some(tools) = names(self.calls().filter(may_have_written).map(Activity::name)) {
            check.doubt(
                format!("These tools were asked for a dry run, and may have none: {tools}."),
                "If they do, add the safeguard dry_run to the plan.",
            );
        }
        let unplaced = self.evidence.unplaced.iter().filter(|it| it.day >= self.window.from);
        let unplaced = unplaced.filter(|it| !it.failed && it.tier != "read_only");
        if let unplaced @ 1.. = unplaced.map(|it| it.seen).sum() {
            check.doubt(
                format!("No environment is named on {} that may write.", plural(unplaced, "call")),
                r#"Emit deployment.environment.name, or add "" to the plan's environments."#,
            );
        }
        self.doubt_set_aside(check);
    }

    /// Sealed calls of format 1 set a report aside whenever a higher-ranked source was near.
    pub fn doubt_set_aside(&self, check: &mut CheckBuilder) {
        // A stock source reports each round as a call, so rounds count among those kept.
        let rows = || self.rows().filter(|it| it.kind != CallKind::InProcess);
        let mut aside = BTreeMap::<_, u64>::new();
        for it in rows().filter(|it| it.set_aside && it.tier != "read_only") {
            *aside.entry((&it.tool, it.name(), it.rank)).or_default() += it.seen;
        }
        for ((tool, name, _), reports) in aside {
            let kept = sum(&rows()
                .filter(|it| !it.set_aside && (tool.is_none() || it.tool == *tool))
                .collect_vec());
            if reports > kept {
                let reason = format!(
                    "{name} may write, and has {} set aside against {} kept.",
                    plural(reports, "report"),
                    count(kept)
                );
                check.doubt(
                    reason,
                    "An earlier release set these aside, and their spans have expired. Wait until they leave the window.",
                );
            }
        }
    }
}

/// A field that writes must carry.
pub(super) struct Field {
    pub name: &'static str,
    pub attribute: &'static str,
    /// `None` where it does not apply.
    pub is_on: fn(&Activity) -> Option<bool>,
}

pub(super) const CALLER: Field = Field {
    name: "caller",
    attribute: "user.id or uptake.token.id",
    is_on: |it| Some(it.has_caller),
};

/// A field that no write carries is not instrumented. One that only some lack is a fault.
pub(super) fn require_fields(case: &Case, check: &mut CheckBuilder, fields: &[Field]) -> u64 {
    let writes = case.writes(check);
    let mut is_fault = vec![false; writes.len()];
    for Field { name, attribute, is_on } in fields {
        let [with, without] = [true, false]
            .map(|has| writes.iter().copied().filter(|it| is_on(it) == Some(has)).collect_vec());
        let (lacking, all) = (sum(&without), sum(&with) + sum(&without));
        if lacking > 0 && with.is_empty() {
            check.doubt(
                format!("No write carries its {name}: it is not instrumented."),
                &format!("Emit {attribute}."),
            );
        } else if lacking > 0 {
            let reason = format!(
                "The {name} is missing from {} of {}.",
                count(lacking),
                plural(all, "write")
            );
            check.fail(reason, &format!("Emit {attribute} on every write. {RECORD_INCIDENT}"));
            writes
                .iter()
                .zip(&mut is_fault)
                .for_each(|(it, is_fault)| *is_fault |= is_on(it) == Some(false));
        }
    }
    let faults = writes.iter().zip(is_fault).filter(|it| it.1).map(|it| *it.0).collect_vec();
    case.tell(check, "Writes a day, and those that lack a field", &writes, &faults);
    case.doubt_blind_spots(check);
    sum(&writes)
}
