//! Rises in latency. The typical duration is the geometric mean of the calls that succeeded.

use std::ops::Range;
use std::sync::OnceLock;

use foldhash::HashMap;
use itertools::Itertools;

use super::past::{Past, StuckSessions};
use super::remainder::{Group, Remainder};
use super::scope::Scope;
use super::{Candidate, EVIDENCE, Examined, MIN_SESSIONS, Rise, as_episodes, explain};
use crate::periods::by_period;
use crate::statistics::{Share, best_run, median};
use crate::{CallKey, Name, Sums, Traffic};

/// Calls must typically take this many times as long as usual, and this many milliseconds more.
const MIN_RATIO: f64 = 1.5;
const MIN_INCREASE_MS: f64 = 20.0;
/// The evidence is for durations that are more than this many times the usual ones.
const MARGIN: f64 = 1.15;
/// The fewest calls of a tool that say how long it usually takes.
const MIN_HISTORY: f64 = 20.0;
/// The fewest sessions of a slice that say how long its calls usually take.
const MIN_PAST_SESSIONS: f64 = 10.0;
/// The least variance that is assumed of the logarithm of a duration.
const MIN_VARIANCE: f64 = 0.1;
/// The calls of a session are alike, so this many count as one while runs are searched.
const CLUSTERING: f64 = 2.0;

/// Here a share is a mean: `hits` is the sum of some logarithms, and `trials` is their number.
type Mean = Share;

fn mean(sum: Mean) -> f64 {
    if sum.trials > 0.0 { sum.hits / sum.trials } else { 0.0 }
}

fn logs_of(sums: Sums) -> Mean {
    Mean { hits: sums.log_ms, trials: sums.timed }
}

/// How long each kind of call took before a period.
struct Usual<'a> {
    remainder: &'a Remainder<'a>,
    past: &'a Past,
    end: usize,
}

impl Usual<'_> {
    /// The usual logarithm for a key. One with few calls leans on its tool.
    fn log_of(&self, key: CallKey) -> Option<f64> {
        let [of_tool, of_key] = self.past.of(self.remainder, key, self.end).map(logs_of);
        (of_tool.trials >= MIN_HISTORY).then(|| of_key.rate_near(mean(of_tool), 3.0))
    }
}

/// How some calls differ from the usual.
#[derive(Clone, Copy, Default)]
struct Excess {
    calls: f64,
    /// The sums of the logarithms, of the usual ones, and of the squared differences.
    logs: f64,
    usual_logs: f64,
    squares: f64,
}

impl Excess {
    fn of<'a>(
        groups: impl Iterator<Item = &'a Group<'a>>,
        usual: &Usual,
        sums_of: impl Fn(&Group) -> Sums,
    ) -> Self {
        let mut excess = Self::default();
        for (group, log) in groups.filter_map(|group| Some((group, usual.log_of(group.key)?))) {
            let sums = sums_of(group);
            excess.calls += sums.timed;
            excess.logs += sums.log_ms;
            excess.usual_logs += sums.timed * log;
            excess.squares +=
                sums.log_ms_squared - 2.0 * log * sums.log_ms + sums.timed * log * log;
        }
        excess
    }

    /// The logarithm of how many times as long the calls took.
    fn log_ratio(self) -> f64 {
        mean(Mean { hits: self.logs - self.usual_logs, trials: self.calls })
    }

    /// The evidence that the true log ratio is not `other`.
    fn against(self, other: f64) -> f64 {
        let variance =
            (self.squares / self.calls.max(1.0) - self.log_ratio().powi(2)).max(MIN_VARIANCE);
        self.calls / CLUSTERING * (self.log_ratio() - other).powi(2) / (2.0 * variance)
    }
}

/// The successful calls of one tool in one session.
pub struct SessionLatency {
    /// A hash of the session, else of the caller. Without either, each call stands for itself.
    pub session: Option<u64>,
    pub tool: Option<String>,
    pub calls: f64,
    pub log_ms: f64,
}

/// A rise in latency that may yet be due to a few sessions, which sums by period cannot tell.
pub struct Slowdown {
    pub rise: Rise,

    /// The usual logarithm of each tool's durations in its slice.
    usual: HashMap<Option<String>, f64>,
}

impl Slowdown {
    /// The tools of its slice.
    pub fn tools(&self) -> impl Iterator<Item = &str> {
        self.usual.keys().flatten().map(String::as_str).sorted()
    }

    /// Whether sessions were slower in general, given those of its slice in some of its time.
    pub fn is_borne_out(&self, sessions: &[SessionLatency]) -> bool {
        let mut excesses = HashMap::<_, Mean>::default();
        for (place, it) in sessions.iter().enumerate() {
            let Some(usual) = self.usual.get(&it.tool) else { continue };
            let excess = Mean { hits: it.log_ms - it.calls * usual, trials: it.calls };
            *excesses.entry(it.session.ok_or(place)).or_default() += excess;
        }
        let ratios = excesses.into_values().map(mean).collect_vec();
        let count = ratios.len() as f64;
        let typical = ratios.iter().sum::<f64>() / count;
        let variance = ratios.iter().map(|it| (it - typical).powi(2)).sum::<f64>() / (count - 1.0);
        // Student's t, as a likelihood ratio.
        let evidence =
            count / 2.0 * (1.0 + (typical - MARGIN.ln()).powi(2) / variance.max(MIN_VARIANCE)).ln();
        ratios.len() >= MIN_SESSIONS && typical > MARGIN.ln() && evidence > EVIDENCE
    }
}

/// The rises in latency.
pub fn slowdowns(traffic: &Traffic) -> Vec<Slowdown> {
    let mut remainder = Remainder::new(traffic, &[], |sums| sums.timed, MIN_HISTORY);
    // Each group's usual logarithm is taken once, before any rise is set aside.
    let logs = OnceLock::new();
    let prepare = |remainder: &Remainder| {
        let past = Past::new(remainder, StuckSessions::Kept);
        let overall = Usual { remainder, past: &past, end: traffic.periods.count() };
        let logs = logs.get_or_init(|| {
            remainder.groups.iter().map(|group| overall.log_of(group.key)).collect_vec()
        });
        (past, logs)
    };
    let taken = explain(
        &mut remainder,
        prepare,
        |remainder, (past, logs), scope| examine(remainder, scope, past, logs),
        |_, _| 0,
    );
    as_episodes(taken.into_iter().map(|candidate| candidate.found).collect(), |it| &mut it.rise)
}

/// `logs` has each group's usual logarithm over all periods.
fn examine(
    remainder: &Remainder,
    scope: Scope,
    past: &Past,
    logs: &[Option<f64>],
) -> Examined<Slowdown> {
    let groups =
        remainder.numbered_groups(scope).filter_map(|(place, it)| Some((it, logs[place]?)));
    let excesses = groups.flat_map(|(group, log)| {
        let excess =
            move |sums: Sums| Mean { hits: sums.log_ms - sums.timed * log, trials: sums.timed };
        group.rows_left().map(move |&(period, sums)| (period, excess(sums)))
    });
    let mut series = by_period(excesses, remainder.traffic.periods.count());
    let mut examined = Examined::Quiet;
    for _ in 0..2 {
        let Some(run) = slowest_run(&series) else { break };
        if let Some(candidate) = verify(remainder, scope, past, run.clone()) {
            return Examined::Risen(candidate);
        }
        series.retain(|(period, _)| !run.contains(period));
        examined = Examined::Unproven;
    }
    examined
}

/// The run of periods in which calls were slowest, if it is worth a look.
fn slowest_run(series: &[(usize, Mean)]) -> Option<Range<usize>> {
    let above = |level: f64| {
        best_run(series.iter().map(|(period, it)| (*period, it.hits - level * it.trials)))
    };
    let total = |is_wanted: &dyn Fn(&usize) -> bool| -> Mean {
        series.iter().filter(|(period, _)| is_wanted(period)).map(|(_, it)| *it).sum()
    };
    let refined = |(mut run, _): (Range<usize>, f64)| {
        let mut evidence = 0.0;
        for _ in 0..2 {
            let (inside, before) = (total(&|it| run.contains(it)), total(&|it| *it < run.start));
            let rise = mean(inside) - mean(before);
            evidence = if rise > MARGIN.ln() { inside.trials * rise * rise / 2.0 } else { 0.0 };
            run = above(mean(before) + rise / 2.0).map_or(run, |(run, _)| run);
        }
        (evidence, run)
    };
    let seeds = [MIN_RATIO.ln() / 3.0, MIN_RATIO.ln() * 1.5].into_iter().filter_map(above);
    let runs = seeds.filter(|(_, excess)| *excess > EVIDENCE / 2.0).map(refined);
    let (evidence, run) = runs.max_by(|one, other| one.0.total_cmp(&other.0))?;
    (evidence > EVIDENCE).then_some(run)
}

/// The rise in a scope's run, if it holds up.
fn verify(
    remainder: &Remainder,
    scope: Scope,
    past: &Past,
    run: Range<usize>,
) -> Option<Candidate<Slowdown>> {
    let (traffic, groups) = (remainder.traffic, || remainder.groups_in(scope));
    let earlier = 0..run.start;
    // A tenant or a client with no past may simply ask for more. A version has to match the one before.
    let of_any_version = Scope { key: CallKey { version: Name::UNKNOWN, ..scope.key }, ..scope };
    let past_sessions =
        remainder.sums_in(of_any_version, &earlier).timed / traffic.calls_per_session;
    if past_sessions < MIN_PAST_SESSIONS {
        return None;
    }
    let usual = Usual { remainder, past, end: run.start };
    let excess_in =
        |periods: &Range<usize>| Excess::of(groups(), &usual, |group| group.sums_in(periods));
    let inside = excess_in(&run);
    if inside.log_ratio() < MIN_RATIO.ln() {
        return None;
    }
    let on_day = |day: Range<usize>| Excess::of(groups(), &usual, |group| group.all_in(&day));
    let days = traffic.periods.on_earlier_days(&run).into_iter().map(on_day);
    let days = days.filter(|day| day.calls >= 10.0).map(Excess::log_ratio).collect_vec();
    let rhythm = median(days.clone()).filter(|_| days.len() >= 2).unwrap_or(0.0).max(0.0);
    let typical = |logs: f64, calls: f64| (logs / calls).exp() - 1.0;
    let usual_ms = typical(inside.usual_logs + rhythm * inside.calls, inside.calls);
    let is_large = inside.log_ratio() >= rhythm + MIN_RATIO.ln()
        && typical(inside.logs, inside.calls) >= usual_ms + MIN_INCREASE_MS;
    // The past is only a sample too.
    let certainty = past_sessions / (past_sessions + inside.calls / CLUSTERING / 2.0);
    if !is_large
        || certainty * inside.against(rhythm + MARGIN.ln()) < EVIDENCE + remainder.cost_of(scope)
    {
        return None;
    }

    let end = traffic.periods.count();
    let after = excess_in(&(run.end..end));
    let is_fixed = after.against(inside.log_ratio()) - after.against(0.0) > EVIDENCE / 2.0
        || remainder.is_withdrawn(scope, &run);
    let periods = run.start..if is_fixed { run.end } else { end };
    let (all, seen_until) = (excess_in(&periods), traffic.periods.start_of(run.end));
    let rise = Rise {
        until: Some(seen_until).filter(|_| is_fixed),
        calls: all.calls,
        observed: typical(all.logs, all.calls),
        usual: typical(all.usual_logs + rhythm * all.calls, all.calls),
        ..Rise::new(traffic, scope, &run)
    };
    let of_tool = |(tool, groups): (Name, Vec<&Group>)| {
        let excess = Excess::of(groups.into_iter(), &usual, |group| group.sums_in(&run));
        (excess.calls > 0.0)
            .then(|| (traffic.text_of(tool), rhythm + excess.usual_logs / excess.calls))
    };
    let by_tool =
        groups().into_group_map_by(|group| group.key.tool).into_iter().filter_map(of_tool);
    let score =
        inside.calls * inside.log_ratio().powi(2) / 2.0 - remainder.penalty_of(scope, run.start);
    Some(Candidate { scope, periods, score, found: Slowdown { rise, usual: by_tool.collect() } })
}
