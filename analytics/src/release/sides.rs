//! Which calls are the candidate's, and which the baseline's.

use std::time::Duration;

use datafusion::prelude::*;
use itertools::Itertools;
use uptake_query::expr::{is_value, is_within};
use uptake_query::{Condition, Dimension, QueryError, note_on_unknown_server};
use uptake_schemas::{DAY, Interval, Timestamp};

use super::versions::{VersionUse, Versions};
use super::{Obstacle, ReleaseChoice, Releases};
use crate::listings::listings_in;
use crate::metrics::{Figures, total_figures};

/// If the shared time gives no verdict, all the candidate's calls are compared with an earlier time. That
/// is done only if more than this share of them came after the baseline stopped.
const MOST_SHARE_AFTER: f64 = 0.1;
/// It is also done if the baseline had less than this share of the candidate's calls beside it.
const LEAST_SHARE_BESIDE: f64 = 0.02;
/// The shared time reaches this far past the first call and the last.
const MARGIN: Duration = Duration::from_mins(1);
/// The most time of a baseline that did not run beside the candidate.
const MOST_TIME_BEFORE: Duration = DAY.saturating_mul(7);

/// The calls of one side.
#[derive(Clone, PartialEq)]
pub(super) struct SideOf {
    /// `None` stands for any.
    pub version: Option<String>,
    pub time: Interval,
    /// The share of its sessions that are judged.
    pub share: f64,
}

impl SideOf {
    fn new(version: Option<&str>, time: Interval) -> Self {
        Self { version: version.map(Into::into), time, share: 1.0 }
    }

    /// The time just after its last call.
    pub fn end(&self) -> Timestamp {
        self.time.last + Duration::from_nanos(1)
    }

    pub fn is_its_version(&self) -> Expr {
        self.version.as_ref().map_or(lit(true), |version| is_value(col("server_version"), version))
    }

    pub fn test(&self) -> Expr {
        is_within(self.time).and(self.is_its_version())
    }
}

/// The baseline and the candidate, in that order.
#[derive(Clone)]
pub(super) struct Pairing {
    pub sides: [SideOf; 2],
    /// Each side's name in the verdict's summary, such as `1.4.0` or `the time before`.
    pub names: [String; 2],
    pub ran_together: bool,
    /// The candidate's calls after the shared time, if it has any. They are on neither side.
    pub later: Option<Figures>,
}

/// The shortest start of `time`, or end of it, that `has_enough`. It is all of it if none has.
fn shortest(time: Interval, from_end: bool, has_enough: impl Fn(Interval) -> bool) -> Interval {
    let part = |minutes: u64| match (from_end, Duration::from_mins(minutes)) {
        (false, length) => Interval { last: time.last.min(time.first + length), ..time },
        (true, length) => Interval { first: time.first.max(time.last - length), ..time },
    };
    // A few fixed lengths keep the part the same from one look to the next.
    let lengths = std::iter::successors(Some(15), |minutes| Some(minutes + minutes / 3));
    lengths.map(part).find(|&part| part == time || has_enough(part)).unwrap_or(time)
}

impl Pairing {
    /// The sides, cut down to about `most` calls each.
    pub fn limited_to(&self, most: f64, versions: &Versions) -> [SideOf; 2] {
        let calls = |side: &SideOf, time| versions.calls_of_side(side.version.as_deref(), time);
        let mut sides = self.sides.clone();
        for (side, is_baseline) in sides.iter_mut().zip([true, false]) {
            side.time = match self.ran_together {
                true => shortest(side.time, false, |part| {
                    self.sides.iter().all(|it| calls(it, part) >= most)
                }),
                false => shortest(side.time, is_baseline, |part| calls(side, part) >= most),
            };
            // The share is 1, 1/2, 1/4 and so on, which keeps the same sessions from one look to the next.
            side.share = 0.5_f64.powf((calls(side, side.time) / most).log2().floor().max(0.0));
        }
        sides
    }
}

/// The ways to pair the sides that a choice asks for, best first, or why there is none.
pub(super) async fn choose(
    releases: &Releases<'_>,
    choice: &ReleaseChoice,
) -> Result<Result<Vec<Pairing>, Obstacle>, QueryError> {
    let invalid = |text: &str| Err(QueryError::InvalidRequest(text.into()));
    let names = [choice.baseline.as_deref(), choice.candidate.as_deref()];
    match (&choice.change, names) {
        (Some(tool), [None, None]) => around_change(releases, tool, choice.from).await,
        (Some(_), _) => invalid("give either `change`, or `candidate` and `baseline`"),
        (None, [Some(one), Some(other)]) if one == other => {
            invalid("the candidate and the baseline must differ")
        }
        (None, names) => match named_versions(releases, names) {
            Ok(versions) => of_versions(releases, versions, choice.from).await,
            Err(obstacle) => Ok(Err(obstacle)),
        },
    }
}

fn named_versions(
    releases: &Releases,
    [baseline, candidate]: [Option<&str>; 2],
) -> Result<[VersionUse; 2], Obstacle> {
    const MAX_NAMES: usize = 8;
    let all = releases.versions();
    if releases.versions.whole_time().is_none() {
        let reason = note_on_unknown_server(releases.real.snapshot, &releases.plan.server)
            .unwrap_or("There are no calls to judge, apart from any test traffic.".into());
        return Err(Obstacle::new(reason, "Send spans, or check `--server` and `--environment`."));
    }
    if all.is_empty() {
        let fix = "Set the resource attribute `service.version`, or run the server behind `uptake wrap` or `uptake proxy`.";
        return Err(Obstacle::new("No call names the version that served it.", fix));
    }
    let find = |name: &str| {
        all.iter().find(|it| it.version == name.trim()).cloned().ok_or_else(|| {
            let known = all.iter().take(MAX_NAMES).map(|it| &it.version).join(", ");
            let reason = format!(
                "The version {name} has served no call. The newest that have are: {known}."
            );
            Obstacle::new(reason, "Wait for its calls, or correct its name.")
        })
    };
    let alone = |version: &str| {
        let fix = match all.len() {
            1 => "Give each release a `service.version` of its own.",
            _ => "Name a later one as the baseline.",
        };
        Obstacle::new(format!("There is no earlier version to compare {version} with."), fix)
    };
    let newest = || all.iter().find(|it| Some(&*it.version) != baseline).cloned();
    let candidate =
        candidate.map_or_else(|| newest().ok_or_else(|| alone(&all[0].version)), find)?;
    let usual =
        || releases.versions.baseline_of(&candidate).ok_or_else(|| alone(&candidate.version));
    Ok([baseline.map_or_else(usual, find)?, candidate])
}

/// The part of `time` from `from` on, or why there is none.
fn since(time: Interval, from: Option<Timestamp>) -> Result<Interval, Obstacle> {
    let first = from.map_or(time.first, |from| from.max(time.first));
    let none = || Obstacle::new("The candidate has no call in this time.", "Choose a longer time.");
    (first <= time.last).then_some(Interval { first, ..time }).ok_or_else(none)
}

async fn of_versions(
    releases: &Releases<'_>,
    [baseline, candidate]: [VersionUse; 2],
    from: Option<Timestamp>,
) -> Result<Result<Vec<Pairing>, Obstacle>, QueryError> {
    let life = match since(candidate.time, from) {
        Ok(life) => life,
        Err(obstacle) => return Ok(Err(obstacle)),
    };
    let pairing = |times: [Interval; 2], ran_together, later| Pairing {
        sides: [
            SideOf::new(Some(&baseline.version), times[0]),
            SideOf::new(Some(&candidate.version), times[1]),
        ],
        names: [baseline.version.clone(), candidate.version.clone()],
        ran_together,
        later,
    };
    let apart = pairing([time_before(baseline.time, life), life], false, None);
    let overlap = Interval {
        first: life.first.max(baseline.time.first),
        last: life.last.min(baseline.time.last),
    };
    if overlap.first > overlap.last {
        return Ok(Ok(vec![apart]));
    }

    let mut shared = overlap.widened(MARGIN);
    shared.first = shared.first.max(from.unwrap_or(shared.first));
    let after = Interval { first: shared.last + Duration::from_nanos(1), last: life.last };
    let (beside, later) = futures::try_join!(
        figures_in(releases, &baseline, overlap),
        figures_in(releases, &candidate, after)
    )?;
    let all = releases.versions.calls_in(Some(&candidate.version), life);
    let is_mostly_shared = later.calls_seen as f64 <= MOST_SHARE_AFTER * all
        && beside.calls_seen as f64 >= LEAST_SHARE_BESIDE * all;
    let together = (beside.calls > 0)
        .then(|| pairing([shared; 2], true, Some(later).filter(|it| it.calls > 0)));
    let apart = (together.is_none() || !is_mostly_shared).then_some(apart);
    Ok(Ok(together.into_iter().chain(apart).collect()))
}

/// The baseline's time for a candidate that it did not run beside: the days before the candidate, and
/// whatever the baseline served meanwhile.
fn time_before(baseline: Interval, candidate: Interval) -> Interval {
    // A baseline that came later, which only a name can choose, has no time before.
    let end = if baseline.first <= candidate.last { candidate } else { baseline };
    let first = baseline.last.min(end.first) - MOST_TIME_BEFORE;
    Interval { first: first.max(baseline.first), last: baseline.last.min(end.last) }
}

/// A version's calls and errors in this time.
async fn figures_in(
    releases: &Releases<'_>,
    of: &VersionUse,
    time: Interval,
) -> Result<Figures, QueryError> {
    if time.first > time.last {
        return Ok(Figures::default());
    }
    let mut then =
        releases.real.during(Some(time.first), Some(time.last + Duration::from_nanos(1)))?;
    then.filter.conditions.push(Condition::Is(Dimension::ServerVersion, Some(of.version.clone())));
    total_figures(&then, &[]).await
}

/// The sides of the latest change of a tool's description or schema. They are the two versions if the
/// change came with one, and otherwise the times before and after it.
async fn around_change(
    releases: &Releases<'_>,
    tool: &str,
    from: Option<Timestamp>,
) -> Result<Result<Vec<Pairing>, Obstacle>, QueryError> {
    let listings = listings_in(&releases.all_traffic()?).await?;
    let entries = listings.iter().sorted_by_key(|listing| listing.first).filter_map(|listing| {
        let entry = listing.tools.iter().find(|it| it.name == tool)?;
        Some((listing, (&entry.description, &entry.schema)))
    });
    let entries = entries.collect_vec();
    let changes = entries.iter().tuple_windows().filter(|(old, new)| old.1 != new.1).collect_vec();
    let (Some(((old, _), (new, _))), Some(whole)) =
        (changes.last(), releases.versions.whole_time())
    else {
        let reason = format!(
            "No change of the description or schema of {tool} has been seen, with calls around it."
        );
        let fix =
            "Uptake sees one in the server's tool list, which the tap and the middleware record.";
        return Ok(Err(Obstacle::new(reason, fix)));
    };
    if let Some((old, new)) =
        old.version.as_deref().zip(new.version.as_deref()).filter(|(old, new)| old != new)
    {
        return match named_versions(releases, [Some(old), Some(new)]) {
            Ok(versions) => of_versions(releases, versions, from).await,
            Err(obstacle) => Ok(Err(obstacle)),
        };
    }
    let changed = Timestamp::from(new.first);
    let earlier_change = changes.iter().nth_back(1).map(|(_, (listing, _))| listing.first.into());
    let first = earlier_change.unwrap_or(whole.first).max(changed - MOST_TIME_BEFORE);
    let before = Interval { first, last: changed - Duration::from_nanos(1) };
    Ok(since(Interval { first: changed, last: whole.last }, from).map(|after| {
        vec![Pairing {
            sides: [before, after].map(|time| SideOf::new(new.version.as_deref(), time)),
            names: ["the time before".into(), format!("The time since {tool} changed")],
            ran_together: false,
            later: None,
        }]
    }))
}
