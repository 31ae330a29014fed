//! Compares a release with the one before it. This chooses the two sides and reads their calls, and
//! `uptake-gates` judges them.

mod calls;
mod details;
mod sides;
mod versions;
mod wording;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uptake_gates::{GateRequest, Release, ReleaseCheck, ReleaseJudgement, SideFigures, Verdict};
use uptake_query::{Filter, QueryError, Selection, Snapshot, compute};
use uptake_schemas::{Plan, Timestamp};

use crate::gates::judged_plan;
use calls::SideCalls;
pub use details::{ErrorKind, NewError, ToolChange, TraceExample};
use sides::{Pairing, SideOf};
pub use versions::VersionUse;
use versions::Versions;

/// About how many calls of each side are judged at first, and then if those leave it inconclusive.
/// Stopping at a verdict is sound, since the tests hold at every look.
const MOST_CALLS: [f64; 2] = [150_000.0, 1_200_000.0];

/// What to compare. With nothing set, it is the newest version and the one that served most calls
/// before it.
#[derive(Clone, Default)]
pub struct ReleaseChoice {
    pub candidate: Option<String>,
    pub baseline: Option<String>,
    /// In place of two versions, the latest change of this tool's description or schema.
    pub change: Option<String>,
    /// Leaves out the candidate's calls before this time.
    pub from: Option<Timestamp>,
}

/// The calls of one side that were judged.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct JudgedSide {
    /// `baseline` or `candidate`.
    pub side: String,
    pub version: Option<String>,
    pub from: DateTime<Utc>,
    pub to: DateTime<Utc>,
    #[serde(flatten)]
    pub figures: SideFigures,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReleaseVerdict {
    pub verdict: Verdict,
    pub candidate: Option<String>,
    pub baseline: Option<String>,
    pub server: String,
    /// The verdict and its main reason, in words.
    pub summary: String,
    /// What would decide it, if it is inconclusive.
    pub next: Option<String>,
    /// Whether the sides are compared over the time that they shared.
    pub ran_together: bool,
    /// The baseline and then the candidate. It is empty if there is nothing to compare.
    pub sides: Vec<JudgedSide>,
    /// The two overall checks, and then each tool's, with the worst first.
    pub checks: Vec<ReleaseCheck>,
    /// The errors that only the candidate has, commonest first.
    pub new_errors: Vec<NewError>,
    /// The tools whose description or schema differs, and how often agents choose them.
    pub changes: Vec<ToolChange>,
    /// Traces of the calls that failed the release.
    pub examples: Vec<TraceExample>,
    /// What the verdict rests on.
    pub notes: Vec<String>,
}

/// Why there can be no pass, and how to change that.
struct Obstacle {
    reason: String,
    fix: String,
}

impl Obstacle {
    fn new(reason: impl Into<String>, fix: &str) -> Self {
        Self { reason: reason.into(), fix: fix.into() }
    }
}

/// Only the verdict on a version, for a list of them.
pub struct BareVerdict {
    pub verdict: Verdict,
    /// It is `None` if there is nothing to compare with.
    pub baseline: Option<String>,
}

/// One comparison of two sides. Its judgement is in full, or only a verdict.
struct Judged<J = ReleaseJudgement> {
    pairing: Pairing,
    /// The part of the pairing's sides that was read.
    sides: [SideOf; 2],
    calls: SideCalls,
    judgement: J,
}

/// The versions of one server in its judged environments, up to some time.
pub struct Releases<'a> {
    /// All its calls but test traffic.
    real: Selection<'a>,
    plan: Plan,
    versions: Versions,
}

impl<'a> Releases<'a> {
    /// The server and the environment default as a gate's do. Calls from `until` on are ignored.
    pub async fn of(
        snapshot: &'a Snapshot,
        server: Option<String>,
        environment: Option<String>,
        until: Option<Timestamp>,
    ) -> Result<Self, QueryError> {
        let plan =
            judged_plan(snapshot, &GateRequest { server, environment, ..GateRequest::default() })?;
        let real =
            snapshot.select(Filter { to: until, exclude_test: true, ..Filter::of_plan(&plan) })?;
        let versions = Versions::of(&real, &plan).await?;
        Ok(Self { real, plan, versions })
    }

    /// The versions that have calls, newest first.
    pub fn versions(&self) -> Vec<VersionUse> {
        self.versions.newest_first()
    }

    /// The calls that releases are judged on.
    pub fn filter(&self) -> &Filter {
        &self.real.filter
    }

    /// The verdict that [`Self::compare`] gives on a version against its usual baseline.
    pub async fn verdict_on(&self, version: &str) -> Result<BareVerdict, QueryError> {
        let choice = ReleaseChoice { candidate: Some(version.into()), ..ReleaseChoice::default() };
        let judged = self.judged(&choice, |it| it.verdict(), |it| *it).await?;
        let Ok(Judged { sides: [baseline, _], calls, judgement, .. }) = judged else {
            return Ok(BareVerdict { verdict: Verdict::Inconclusive, baseline: None });
        };
        Ok(BareVerdict { verdict: judgement.max(calls.best_verdict()), baseline: baseline.version })
    }

    /// The verdict, with all that explains it.
    pub async fn compare(&self, choice: &ReleaseChoice) -> Result<ReleaseVerdict, QueryError> {
        let judged = match self.judged(choice, |it| it.judge(), |it| it.verdict).await? {
            Ok(judged) => judged,
            Err(obstacle) => return Ok(self.without_sides(choice, obstacle)),
        };
        let mut verdict = self.verdict_of(&judged);
        details::add(self, &judged.sides, &judged.calls, &mut verdict).await?;
        Ok(verdict)
    }

    /// Tries each pairing in turn, on more and more of its calls, until there is a verdict.
    async fn judged<J: Send + 'static>(
        &self,
        choice: &ReleaseChoice,
        judge: fn(&Release) -> J,
        verdict_in: fn(&J) -> Verdict,
    ) -> Result<Result<Judged<J>, Obstacle>, QueryError> {
        let pairings = match sides::choose(self, choice).await? {
            Ok(pairings) => pairings,
            Err(obstacle) => return Ok(Err(obstacle)),
        };
        let mut latest: Option<Judged<J>> = None;
        for (pairing, most) in pairings.into_iter().cartesian_product(MOST_CALLS) {
            let sides = pairing.limited_to(most, &self.versions);
            if latest.as_ref().is_some_and(|it| {
                verdict_in(&it.judgement) != Verdict::Inconclusive || it.sides == sides
            }) {
                continue;
            }
            // The earlier try's calls are freed before the next are read.
            drop(latest);
            let calls = SideCalls::read(self, &sides).await?;
            let (margins, run_together) = (self.plan.release.clone(), pairing.ran_together);
            let (judgement, calls) =
                compute(move || (judge(&calls.as_release(&margins, run_together)), calls)).await?;
            latest = Some(Judged { pairing, sides, calls, judgement });
        }
        Ok(Ok(latest.expect("there is a pairing")))
    }
}
