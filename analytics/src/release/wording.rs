//! Turns a judgement into the verdict that users read.

use itertools::Itertools;
use uptake_gates::{ReleaseCheck, ReleaseJudgement, SideFigures, Verdict};
use uptake_schemas::{Interval, count, percent, plural};

use super::{Judged, JudgedSide, Obstacle, ReleaseChoice, ReleaseVerdict, Releases, SideOf};

const MAX_NAMES: usize = 10;

/// Takes back each check's pass, since the calls cannot show one.
fn withhold_passes(judgement: &mut ReleaseJudgement, obstacle: &Obstacle) {
    for check in judgement.checks.iter_mut().filter(|check| check.verdict == Verdict::Pass) {
        check.verdict = Verdict::Inconclusive;
        check.reason = format!("{} But it cannot pass. {}", check.reason, obstacle.reason);
    }
}

/// The check that says most about a verdict other than a pass.
fn main_check(checks: &[ReleaseCheck]) -> Option<&ReleaseCheck> {
    // A tool that fails says more than the whole does.
    let failed = checks.iter().filter(|check| check.verdict == Verdict::Fail);
    let failed = failed.min_by_key(|check| (check.id as u8, check.tool.is_none()));
    let undecided =
        checks.iter().filter(|it| it.tool.is_none() && it.verdict == Verdict::Inconclusive);
    let is_beyond_margin = |check: &ReleaseCheck| check.change > Some(check.margin);
    failed.or(undecided
        .rev()
        .max_by_key(|it| (is_beyond_margin(it), it.more_sessions.unwrap_or(u64::MAX))))
}

fn note_on_undecided_tools(checks: &[ReleaseCheck]) -> Option<String> {
    let with = |verdict| {
        checks.iter().filter(move |it| it.verdict == verdict).filter_map(|it| it.tool.as_deref())
    };
    let failed = with(Verdict::Fail).collect_vec();
    let undecided =
        with(Verdict::Inconclusive).unique().filter(|it| !failed.contains(it)).collect_vec();
    let rest = undecided.len().saturating_sub(MAX_NAMES) as u64;
    let rest = if rest > 0 { format!(" and {} more", count(rest)) } else { String::new() };
    let names = undecided.iter().take(MAX_NAMES).join(", ");
    (!names.is_empty()).then(|| {
        format!("These tools have too little evidence for a verdict of their own: {names}{rest}.")
    })
}

impl Releases<'_> {
    pub(super) fn without_sides(
        &self,
        choice: &ReleaseChoice,
        Obstacle { reason, fix }: Obstacle,
    ) -> ReleaseVerdict {
        let newest = || self.versions().into_iter().next().map(|it| it.version);
        ReleaseVerdict {
            verdict: Verdict::Inconclusive,
            candidate: choice.candidate.clone().or_else(newest),
            baseline: choice.baseline.clone(),
            server: self.plan.server.clone(),
            summary: reason,
            next: Some(fix),
            ran_together: false,
            sides: Vec::new(),
            checks: Vec::new(),
            new_errors: Vec::new(),
            changes: Vec::new(),
            examples: Vec::new(),
            notes: Vec::new(),
        }
    }

    pub(super) fn verdict_of(&self, judged: &Judged) -> ReleaseVerdict {
        let (Judged { pairing, sides, .. }, mut judgement) = (judged, judged.judgement.clone());
        let obstacles = judged.calls.obstacles();
        obstacles.iter().take(1).for_each(|obstacle| withhold_passes(&mut judgement, obstacle));
        let ReleaseJudgement { verdict, checks, sides: figures } = judgement;
        let verdict = verdict.max(judged.calls.best_verdict());

        let [baseline, candidate] = &pairing.names;
        let headline = match verdict {
            Verdict::Fail => format!("{candidate} is worse than {baseline}."),
            Verdict::Pass => format!(
                "{candidate} is within the margins of {baseline}, in error rate and in latency."
            ),
            _ => format!("There is not enough evidence to judge {candidate} against {baseline}."),
        };
        let (reason, next) = match obstacles.first().filter(|_| verdict != Verdict::Fail) {
            Some(first) => {
                (Some(first.reason.clone()), Some(obstacles.iter().map(|it| &it.fix).join(" ")))
            }
            None => main_check(&checks)
                .map_or((None, None), |it| (Some(it.reason.clone()), it.next.clone())),
        };
        // Trouble since the shared time is no part of the verdict, and must not hide among the notes.
        let limit =
            figures[0].error_rate.map_or(0.0, |it| it.value) + self.plan.release.error_margin;
        let later = pairing
            .later
            .as_ref()
            .filter(|it| verdict == Verdict::Pass && it.error_rate > Some(limit));
        let warning = later.map(|it| {
            format!(
                "But since {baseline} stopped, {} of its calls have failed.",
                percent(it.error_rate.unwrap_or_default(), None)
            )
        });

        let mut notes =
            Vec::from_iter(obstacles.iter().map(|it| format!("{} {}", it.reason, it.fix)));
        notes.extend(
            self.notes(judged).into_iter().chain([note_on_undecided_tools(&checks)]).flatten(),
        );
        let side = |((name, side), figures): ((&str, &SideOf), SideFigures)| JudgedSide {
            side: name.into(),
            version: side.version.clone(),
            from: side.time.first.to_utc(),
            to: side.end().to_utc(),
            figures,
        };
        ReleaseVerdict {
            verdict,
            candidate: sides[1].version.clone(),
            baseline: sides[0].version.clone(),
            server: self.plan.server.clone(),
            summary: [headline].into_iter().chain(reason).chain(warning).join(" "),
            next,
            ran_together: pairing.ran_together,
            sides: ["baseline", "candidate"]
                .into_iter()
                .zip(sides)
                .zip(figures)
                .map(side)
                .collect(),
            checks,
            new_errors: Vec::new(),
            changes: Vec::new(),
            examples: Vec::new(),
            notes,
        }
    }

    /// What the choice of calls means for the verdict.
    fn notes(&self, Judged { pairing, sides, calls, .. }: &Judged) -> [Option<String>; 6] {
        let unnamed = self.versions.calls_in(None, Interval::hull(sides[0].time, sides[1].time));
        [
            (!pairing.ran_together).then(|| {
                "The two did not run together for long enough, so the candidate is compared with another time. Other changes since then may be the cause of a difference.".into()
            }),
            pairing.later.as_ref().map(|later| format!(
                "The verdict is on the time that the two shared. It leaves out the candidate's {} since then. To judge those, give `--from {}`.",
                plural(later.calls, "call"),
                pairing.sides[1].end().to_utc().format("%FT%TZ")
            )),
            (*sides != pairing.sides).then(|| {
                "There are very many calls, so only a part of them was judged: the earliest of the candidate's, and a random share of the larger side's sessions. To judge a later time, give `--last`.".into()
            }),
            (calls.by_caller > 0).then(|| format!(
                "{} had a caller and no session, so each caller's calls of one hour count as a session.",
                plural(calls.by_caller, "call")
            )),
            (calls.alone > 0).then(|| format!(
                "{} had no session and no caller, so each counts as a session of its own. If their failures cluster, the verdict is too sure. Set `mcp.session.id` or `user.id`.",
                plural(calls.alone, "call")
            )),
            (unnamed >= 1.0 && sides[1].version.is_some()).then(|| {
                "Some calls of this time name no version, and are on neither side. Set `service.version` on all spans.".into()
            }),
        ]
    }
}
