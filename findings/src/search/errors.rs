//! Rises in the error rate.

use std::ops::Range;
use std::time::Duration;

use foldhash::HashSet;
use itertools::Itertools;
use uptake_schemas::DAY;

use super::evidence::{ServerSessions, Sessions};
use super::past::{Past, StuckSessions};
use super::remainder::{Group, Remainder};
use super::scope::Scope;
use super::{Candidate, EVIDENCE, Examined, MIN_SESSIONS, Rise, as_episodes, explain};
use crate::periods::by_period;
use crate::statistics::{Share, likeliest_run, median};
use crate::traffic::HourlyCounts;
use crate::{CallKey, Failure, Name, Sums, Traffic};

/// While runs are searched, a session's failures in one hour count as this many at most.
const MOST_OF_A_SESSION: f64 = 3.0;
/// A run with less evidence than this, counted in calls, is not looked into.
const WORTH_A_LOOK: f64 = 7.0;
/// How many of a scope's runs are tried, since one unlucky session may stand out more than a real rise.
const TRIES: usize = 3;
/// The odds of failing must be this many times the usual ones, and the rate this much higher.
const MIN_ODDS_RATIO: f64 = 2.0;
const MIN_INCREASE: f64 = 0.005;
/// The evidence is for a share of failed sessions that is more than this many times the usual one.
const MARGIN: f64 = 1.25;
/// With fewer calls before it, nothing is usual yet, and only an outage is a rise.
const MIN_HISTORY: f64 = 100.0;
const OUTAGE: f64 = 0.9;
/// The most evidence that a slice may get from the server's past, in place of its own.
const LEANING_WORTH: f64 = 6.0;
/// The evidence that it takes to call a rise fixed.
const FIXED: f64 = 6.0;

type Series = Vec<(usize, Share)>;

fn share_of(sums: Sums) -> Share {
    Share { hits: sums.errors, trials: sums.calls }
}

fn total(series: &[(usize, Share)]) -> Share {
    series.iter().map(|(_, share)| *share).sum()
}

/// The totals before a run, in it and after it.
fn around(series: &Series, run: &Range<usize>) -> [Share; 3] {
    let [start, end] = [run.start, run.end].map(|end| series.partition_point(|it| it.0 < end));
    [&series[..start], &series[start..end], &series[end..]].map(total)
}

/// The errors among some calls of the past, from which stuck sessions have been taken away.
fn usual_share(sums: Sums) -> Share {
    Share { hits: sums.errors.max(0.0), trials: sums.calls.max(0.0) }
}

/// What the scopes of one round share.
struct Round<'a> {
    /// What each of the traffic's failures counts as, while runs are searched.
    weights: &'a [f64],
    past: Past,
    sessions: ServerSessions,
}

/// The rises in the error rate.
pub fn error_rises(traffic: &Traffic) -> Vec<Rise> {
    let mut remainder =
        Remainder::new(traffic, &traffic.failures, |sums| sums.errors, MIN_SESSIONS as f64);
    let weights = &capped_weights(&traffic.failures);
    let prepare = |remainder: &Remainder| Round {
        weights,
        past: Past::new(remainder, StuckSessions::LeftOut),
        sessions: ServerSessions::new(remainder),
    };
    let taken = explain(
        &mut remainder,
        prepare,
        |remainder, round, scope| round.examine(remainder, scope),
        choose,
    );
    as_episodes(taken.into_iter().map(|candidate| candidate.found).collect(), |rise| rise)
}

fn capped_weights(failures: &[Failure]) -> Vec<f64> {
    let mut episodes = HourlyCounts::new();
    for (episode, seen) in failures.iter().filter_map(|it| Some((it.episode()?, it.seen))) {
        *episodes.of(episode) += seen;
    }
    let weight = |failure: &Failure| match failure.episode() {
        None => failure.weight,
        Some(it) => failure.weight * (MOST_OF_A_SESSION / f64::from(*episodes.of(it))).min(1.0),
    };
    failures.iter().map(weight).collect()
}

/// The best candidate, unless it is one tool whose dependency is failing other tools too. Tools lean on a
/// dependency to different degrees, so the one that leans most may seem to be the cause.
fn choose(remainder: &Remainder, candidates: &[Candidate<Rise>]) -> usize {
    let best = &candidates[0];
    let blamed = best.found.blamed.as_ref().and_then(|name| remainder.traffic.number_of(name));
    let Some(dependency) = blamed.filter(|_| best.scope.key.tool != Name::UNKNOWN) else {
        return 0;
    };
    let wider = Scope { key: CallKey { tool: Name::UNKNOWN, ..best.scope.key }, dependency };
    let of_other_tools = |periods: &Range<usize>| -> Share {
        let others = remainder.groups_in(wider).filter(|it| it.key.tool != best.scope.key.tool);
        let blaming = |group: &Group| {
            let failures = group.failures_left().filter(|(period, _, failure)| {
                periods.contains(period) && failure.dependency == dependency
            });
            Share { hits: failures.count() as f64, trials: group.sums_in(periods).calls }
        };
        others.map(blaming).sum()
    };
    let is_shared = of_other_tools(&best.periods).above(of_other_tools(&(0..best.periods.start)))
        > WORTH_A_LOOK;
    candidates.iter().position(|it| it.scope == wider).filter(|_| is_shared).unwrap_or(0)
}

/// The run of periods in which a series is highest, if it is worth a look.
fn worst_run(series: &Series) -> Option<Range<usize>> {
    let mean = total(series).rate();
    let refined = |mut run: Range<usize>| {
        let mut totals = around(series, &run);
        for _ in 0..2 {
            let [before, inside, after] = totals;
            // What follows a run may be the rest of the same rise, so it counts only for want of a past.
            let low = before.rate_near((before + after).rate_near(mean, 1.0), 200.0);
            match likeliest_run(series.iter().copied(), low, inside.rate()) {
                Some((better, _)) if better != run => {
                    (totals, run) = (around(series, &better), better)
                }
                _ => break,
            }
        }
        let [before, inside, after] = totals;
        (inside.above(before + after), run)
    };
    let seeds = [1.3 * mean, 3.0 * mean, 10.0 * mean, OUTAGE].into_iter();
    let runs = seeds.filter_map(|high| likeliest_run(series.iter().copied(), mean, high));
    let runs = runs.filter(|(_, evidence)| *evidence > WORTH_A_LOOK / 2.0).map(|(run, _)| run);
    let runs = runs.dedup().map(refined);
    let (evidence, run) = runs.max_by(|one, other| one.0.total_cmp(&other.0))?;
    (evidence > WORTH_A_LOOK).then_some(run)
}

impl Round<'_> {
    fn series(&self, remainder: &Remainder, scope: Scope) -> Series {
        let groups = remainder.groups_in(scope);
        let succeeded = (groups.clone().flat_map(Group::rows_left))
            .map(|&(period, sums)| (period, Share { hits: 0.0, trials: sums.calls - sums.errors }));
        let failed = groups.flat_map(Group::failures_left).map(|(period, number, _)| {
            (period, Share { hits: self.weights[number], trials: self.weights[number] })
        });
        by_period(succeeded.chain(failed), remainder.traffic.periods.count())
    }

    fn examine(&self, remainder: &Remainder, scope: Scope) -> Examined<Rise> {
        let mut series = self.series(remainder, scope);
        let mut examined = Examined::Quiet;
        // A slice that has always failed has no worst run. It is a rise only if the slice is new.
        let all = series.first().zip(series.last()).map(|(first, last)| first.0..last.0 + 1);
        let server = share_of(remainder.sums_of_server());
        let is_high =
            total(&series).above_rate(server.rate().min(0.1) * MIN_ODDS_RATIO) > WORTH_A_LOOK;
        let mut whole =
            all.filter(|_| is_high).and_then(|run| self.verify(remainder, scope, &series, run));
        for _ in 0..TRIES {
            let Some(run) = worst_run(&series) else { break };
            if let Some(part) = self.verify(remainder, scope, &series, run.clone()) {
                return Examined::Risen(whole.take_if(|it| it.score > part.score).unwrap_or(part));
            }
            series.retain(|(period, _)| !run.contains(period));
            examined = Examined::Unproven;
        }
        whole.map_or(examined, Examined::Risen)
    }

    /// The error rate that a scope's calls in a run would have had, had each kind of call failed as before.
    /// A kind with few calls leans on its tool, and that on `server`.
    fn rate_of_mix(
        &self,
        remainder: &Remainder,
        scope: Scope,
        run: &Range<usize>,
        server: Share,
    ) -> f64 {
        let expected = |group: &Group| {
            let calls = Some(group.sums_in(run).calls).filter(|&calls| calls > 0.0)?;
            let [of_tool, of_key] = self.past.of(remainder, group.key, run.start).map(usual_share);
            let rate = of_key.rate_near(of_tool.rate_near(server.rate_near(0.01, 20.0), 1.0), 10.0);
            Some(Share { hits: calls * rate, trials: calls })
        };
        remainder.groups_in(scope).filter_map(expected).sum::<Share>().rate()
    }

    /// The rise in a scope's run, if it holds up.
    fn verify(
        &self,
        remainder: &Remainder,
        scope: Scope,
        series: &Series,
        run: Range<usize>,
    ) -> Option<Candidate<Rise>> {
        let (earlier, needed) = (0..run.start, EVIDENCE + remainder.cost_of(scope));
        let inside = share_of(remainder.sums_in(scope, &run));
        if inside.hits < MIN_SESSIONS as f64 {
            return None;
        }
        let sessions = Sessions::of(remainder, scope, &run, false);
        if sessions.failed() < MIN_SESSIONS as f64 || may_be_one_agent(remainder, scope, &run) {
            return None;
        }

        let server = usual_share(self.past.of_server(remainder, &earlier));
        let of_mix = self.rate_of_mix(remainder, scope, &run, server);
        let has_history = server.trials >= MIN_HISTORY;
        if !has_history && (scope != Scope::ALL || inside.rate() < OUTAGE) {
            return None;
        }
        let before: Share = remainder.groups_in(scope).map(|it| it.errors_before(run.start)).sum();
        let is_new = is_new(remainder, &self.past, scope, &run);
        let past_rate = if is_new { server } else { before }.rate_near(of_mix, 20.0);
        let is_large = |usual: f64| {
            let odds = |rate: f64| rate / (1.0 - rate).max(1e-9);
            odds(inside.rate()) >= MIN_ODDS_RATIO * odds(usual)
                && inside.rate() >= usual + MIN_INCREASE
        };
        // The usual rate, before the same time of day on earlier days may raise it.
        let on_any_day = if is_new { of_mix } else { of_mix.max(past_rate) };
        if !is_large(on_any_day) {
            return None;
        }

        let of_server = self.sessions.before(
            run.start,
            server.trials - server.hits,
            remainder.traffic.calls_per_session,
        );
        let is_server = is_new || scope == Scope::ALL;
        let of_past =
            if is_server { of_server } else { Sessions::of(remainder, scope, &earlier, true) };
        let is_proven = |usual: f64| {
            // Both pasts are raised to the rate that this mix of calls would have had.
            let raised = |sessions: Sessions, rate: f64| {
                sessions.times(MARGIN * (usual / rate.max(1e-4)).max(1.0))
            };
            let (of_past, of_server) =
                (raised(of_past, past_rate), raised(of_server, server.rate_near(of_mix, 20.0)));
            // A slice with a short past may always have been worse than the server, so its own past must agree.
            sessions.above(of_past, Some(of_server)) >= needed
                && (is_server || sessions.above(of_past, None) >= needed - LEANING_WORTH)
        };
        // Few runs get past this, and only those are worth comparing with each earlier day.
        if !is_proven(on_any_day) {
            return None;
        }
        let usual = on_any_day.max(rate_on_earlier_days(remainder, scope, &run));
        if !is_large(usual) || !is_proven(usual) {
            return None;
        }

        let rise = Rise { has_past: has_history, ..describe(remainder, scope, &run, usual) };
        let blames_it =
            rise.blamed.is_some() && rise.blamed == remainder.traffic.text_of(scope.dependency);
        let penalty = match scope.dependency {
            Name::UNKNOWN => remainder.penalty_of(scope, run.start),
            // A dependency that the failures name explains them better than the tools that use it.
            _ if blames_it => {
                remainder
                    .penalty_of(Scope { dependency: Name::UNKNOWN, ..scope }, run.start)
                    .max(0.0)
                    - 2.0
            }
            _ => return None,
        };
        let [_, in_run, _] = around(series, &run);
        let score = in_run.above_rate(of_mix) - penalty;
        let end = if rise.until.is_some() { run.end } else { remainder.traffic.periods.count() };
        Some(Candidate { scope, periods: run.start..end, score, found: rise })
    }
}

/// Whether a run's failures name no session or user, and are so close together that they may be one agent's
/// retries.
fn may_be_one_agent(remainder: &Remainder, scope: Scope, run: &Range<usize>) -> bool {
    const LONGEST_BURST: Duration = Duration::from_mins(3);
    let failures = remainder
        .groups_in(scope)
        .flat_map(Group::failures_left)
        .filter(|(period, ..)| run.contains(period));
    let times: Option<Vec<_>> =
        failures.map(|(.., it)| it.session.is_none().then_some([it.first, it.last])).collect();
    let ends = times.and_then(|times| times.into_iter().flatten().minmax().into_option());
    ends.is_some_and(|(first, last)| last < first + LONGEST_BURST)
}

/// Whether a scope had next to none of its present share of the calls before a run. It is then compared
/// with the whole server.
fn is_new(remainder: &Remainder, past: &Past, scope: Scope, run: &Range<usize>) -> bool {
    const MIN_SESSIONS_MISSED: f64 = 15.0;
    let traffic = remainder.traffic;
    let times = [&(0..run.start), run];
    let [before, inside] = times.map(|it| remainder.sums_in(scope, it).calls);
    let [all_before, all_inside] = times.map(|it| past.of_server(remainder, it).calls);
    let at_this_share = all_before * inside / all_inside;
    // A client or a tenant may keep to certain hours, so it takes a day to miss one.
    let a_day_earlier = traffic.periods.of(traffic.periods.start_of(run.start) - DAY);
    let is_long_enough = scope.key.version != Name::UNKNOWN
        || past.of_server(remainder, &(0..a_day_earlier)).calls > 0.0;
    at_this_share >= MIN_SESSIONS_MISSED * traffic.calls_per_session
        && before < (0.05 * at_this_share).min(inside)
        && is_long_enough
}

/// A scope's error rate at the same times on most earlier days, as with a job that runs each night.
fn rate_on_earlier_days(remainder: &Remainder, scope: Scope, run: &Range<usize>) -> f64 {
    let on_day = |periods: Range<usize>| -> Share {
        remainder.groups_in(scope).map(|group| share_of(group.all_in(&periods))).sum()
    };
    let days = remainder.traffic.periods.on_earlier_days(run).into_iter().map(on_day);
    let rates = days.filter(|day| day.trials >= 10.0).map(Share::rate).collect_vec();
    median(rates.clone()).filter(|_| rates.len() >= 2).unwrap_or(0.0)
}

/// The figures of a rise that holds up.
fn describe(remainder: &Remainder, scope: Scope, run: &Range<usize>, usual: f64) -> Rise {
    let traffic = remainder.traffic;
    let later = run.end..traffic.periods.count();
    let [inside, after] = [run, &later].map(|it| share_of(remainder.sums_in(scope, it)));
    // The calls of a session fail or succeed together, so they count for less.

    let clustering = traffic.calls_per_session.min(2.0 * MOST_OF_A_SESSION);
    let is_fixed = after.against(inside.rate().min(OUTAGE)) - after.against(usual.max(0.01))
        > FIXED * clustering
        || remainder.is_withdrawn(scope, run);
    let (periods, share) = match is_fixed {
        true => (run.clone(), inside),
        false => (run.start..later.end, inside + after),
    };

    let failures = remainder.groups_in(scope).flat_map(Group::failures_left);
    let failures =
        failures.filter(|(period, ..)| periods.contains(period)).map(|(.., it)| it).collect_vec();
    let by_dependency =
        failures.iter().map(|it| (it.dependency, it.weight)).into_grouping_map().sum();
    let named = by_dependency.into_iter().filter(|(name, _)| *name != Name::UNKNOWN);
    let excess = share.hits - usual * share.trials;
    let blamed = named.max_by(|one, other| one.1.total_cmp(&other.1).then(one.0.cmp(&other.0)));
    let blamed = blamed.filter(|(_, errors)| *errors >= 0.6 * excess).map(|(name, _)| name);

    let mut rise = Rise {
        calls: share.trials,
        observed: share.rate(),
        usual,
        callers: HashSet::from_iter(failures.iter().filter_map(|it| it.caller)).len() as u64,
        blamed: blamed.and_then(|name| traffic.text_of(name)),
        ..Rise::new(traffic, scope, run)
    };
    rise.since = failures.iter().map(|it| it.first).min().unwrap_or(rise.since);
    rise.last = failures.iter().map(|it| it.last).max().unwrap_or(rise.last);
    rise.until = is_fixed.then_some(rise.last);
    // Where a tool has several dependencies, naming the one that fails narrows the cause.
    let uses = traffic.dependencies.values().filter(|tools| tools.contains(&scope.key.tool));
    if uses.count() > 1 && rise.slice.pairs().count() == 1 {
        rise.slice.failed_dependency.clone_from(&rise.blamed);
    }
    rise
}
