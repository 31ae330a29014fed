//! Chooses the tenants that the search should tell apart.
//!
//! A busy server has too many tenants to count each by the quarter of an hour. Their failures are known
//! in that detail, though, and their calls by day, which is enough to see which few to read in full.

use std::time::Duration;

use foldhash::HashMap;
use itertools::Itertools;
use uptake_schemas::{DAY, Timestamp};

use crate::periods::HOUR;
use crate::search::{EVIDENCE, LEVELS, MIN_SESSIONS};
use crate::statistics::{Share, count_above};
use crate::traffic::HourlyCounts;
use crate::{Customers, Name, TenantDay, Traffic};

/// The most tenants that are suspected of errors, and the most that are suspected of slow calls.
const MAX_FAILING: usize = 5;
const MAX_SLOW: usize = 2;
/// The lengths of time, in hours, in which a tenant's failures are counted.
const WINDOWS: [usize; 5] = [1, 3, 8, 24, 72];
/// A suspect needs this much less evidence than a finding, since its calls by hour are only estimated.
const SLACK: f64 = 5.0;

/// The hour of one session's failures, counted from the start of the traffic, and their number.
type Episode = (usize, u32);

/// Running totals of the whole server, at the start of each hour.
struct ServerHours {
    start: Timestamp,
    calls: Vec<f64>,
    episodes: [Vec<f64>; LEVELS.len()],
}

impl ServerHours {
    fn hour_of(&self, time: Timestamp) -> usize {
        (((time.0 - self.start.0).max(0) / HOUR.as_nanos() as i64) as usize)
            .min(self.calls.len() - 2)
    }

    fn new(traffic: &Traffic) -> (Self, HashMap<Name, Vec<Episode>>) {
        let start = traffic.periods.start;
        let hours = ((traffic.periods.end.0 - start.0) / HOUR.as_nanos() as i64) as usize + 1;
        let zeros = || vec![0.0; hours + 1];
        let mut server = Self { start, calls: zeros(), episodes: LEVELS.map(|_| zeros()) };
        for (period, coverage) in traffic.coverage.iter().enumerate() {
            let hour = server.hour_of(traffic.periods.start_of(period));
            server.calls[hour + 1] += coverage.calls;
        }
        let (mut sizes, mut by_tenant) = (HourlyCounts::new(), HashMap::<_, Vec<_>>::default());
        for failure in &traffic.failures {
            let (tenant, hour) = (failure.key.tenant, server.hour_of(failure.first));
            match failure.session {
                Some(session) => *sizes.of(((tenant, session), hour as i64)) += failure.seen,
                None => by_tenant
                    .entry(tenant)
                    .or_default()
                    .extend((0..failure.seen.min(100)).map(|_| (hour, 1))),
            }
        }
        for (((tenant, _), hour), failures) in sizes.iter() {
            by_tenant.entry(tenant).or_default().push((hour as usize, failures));
        }
        for &(hour, failures) in by_tenant.values().flatten() {
            let reached =
                server.episodes.iter_mut().zip(LEVELS).filter(|(_, least)| failures >= *least);
            reached.for_each(|(counts, _)| counts[hour + 1] += 1.0);
        }
        for counts in server.episodes.iter_mut().chain([&mut server.calls]) {
            (1..counts.len()).for_each(|hour| counts[hour] += counts[hour - 1]);
        }
        (server, by_tenant)
    }

    /// A tenant's running total of calls, if each day's calls followed the server's rhythm.
    fn spread(&self, days: &[TenantDay]) -> Vec<f64> {
        let mut calls = vec![0.0; self.calls.len()];
        for day in days.iter().filter(|day| day.last >= self.start) {
            let (first, end) = (self.hour_of(day.first), self.hour_of(day.last) + 1);
            let share = day.calls / (self.calls[end] - self.calls[first]).max(1.0);
            (first..end).for_each(|hour| {
                calls[hour + 1] += share * (self.calls[hour + 1] - self.calls[hour])
            });
        }
        (1..calls.len()).for_each(|hour| calls[hour] += calls[hour - 1]);
        calls
    }

    /// The evidence that a tenant's sessions failed more than other tenants' did at the time, and more than
    /// its own did before. Only times that reach the hour `recent` count.
    fn evidence(&self, episodes: &[Episode], calls: &[f64], recent: usize) -> f64 {
        let (last, mut most) = (self.calls.len() - 1, 0.0_f64);
        for (of_server, least) in self.episodes.iter().zip(LEVELS) {
            let mut own = vec![0.0; last + 1];
            episodes.iter().filter(|it| it.1 >= least).for_each(|it| own[it.0 + 1] += 1.0);
            (1..=last).for_each(|hour| own[hour] += own[hour - 1]);
            let overall = (of_server[last] - own[last] + 1.0)
                / (self.calls[last] - calls[last] + 100.0).max(1.0);
            for (end, length) in
                (recent + 1..=last).cartesian_product(WINDOWS.into_iter().chain([last / 2]))
            {
                let start = end.saturating_sub(length);
                let within = |totals: &[f64]| totals[end] - totals[start];
                if within(&own) < MIN_SESSIONS as f64 || own[end] == own[end - 1] {
                    continue;
                }
                let others = Share {
                    hits: within(of_server) - within(&own),
                    trials: within(&self.calls) - within(calls),
                };
                let before = Share { hits: own[start], trials: calls[start] };
                let usual = others.rate_near(overall, 100.0).max(before.rate_near(overall, 100.0));
                most = most.max(count_above(within(&own), 1.25 * usual * within(calls)));
            }
        }
        most
    }
}

/// Whether a tenant that always fails often has lately had enough calls to move the server's error rate.
/// That is a change of mix, which the search can only see if the tenant is apart.
fn shifts_the_mix(days: &[TenantDay], customers: &Customers, recent: Timestamp) -> bool {
    let usual_calls =
        days.iter().map(|day| day.calls).sum::<f64>() / customers.days().max(1) as f64;
    days.iter().filter(|day| day.last >= recent).any(|day| {
        let all = customers.total_on(day.day);
        let others = Share { hits: all.errors - day.errors, trials: all.calls - day.calls };
        day.errors >= (0.2 * all.errors).max(20.0)
            && day.errors >= 3.0 * others.rate() * day.calls
            && day.calls >= 1.5 * usual_calls
    })
}

/// The evidence that a tenant's calls have lately been slower than its earlier ones, beside other tenants'.
fn slowness(days: &[TenantDay], customers: &Customers, recent: Timestamp) -> f64 {
    let excess = |day: &TenantDay| {
        let all = customers.total_on(day.day);
        let others = (all.log_ms - day.log_ms) / (all.timed - day.timed).max(1.0);
        Share { hits: day.log_ms - others * day.timed, trials: day.timed }
    };
    let before: Share = days[..days.len() / 2].iter().map(excess).sum();
    let evidence = |day: Share| {
        let rise = day.hits / day.trials - before.hits / before.trials;
        let calls = 1.0 / (1.0 / day.trials + 1.0 / before.trials);
        // A mix of tools has a variance of about 2, and two calls of a session count as one.
        if rise > 0.05 { calls * rise * rise / 8.0 } else { 0.0 }
    };
    days.iter().filter(|day| day.last >= recent).map(excess).map(evidence).fold(0.0, f64::max)
}

/// The tenants whose calls may have gone worse within `lately` of the traffic's end, or of their own last
/// call. The traffic must have its calls and its failures.
pub fn suspect_tenants(traffic: &Traffic, customers: &Customers, lately: Duration) -> Vec<String> {
    let (server, episodes) = ServerHours::new(traffic);
    let needed = EVIDENCE - SLACK + (traffic.tenants.max(1) as f64).ln();
    let (mut failing, mut slow) = (Vec::new(), Vec::new());
    for (tenant, days) in customers.iter() {
        let last_call = days.last().map_or(traffic.periods.end, |day| day.last);
        let recent = (traffic.periods.end - lately).min(last_call - DAY);
        let episodes = traffic.number_of(tenant).and_then(|name| episodes.get(&name));
        if let Some(episodes) = episodes.filter(|it| it.len() >= MIN_SESSIONS) {
            let evidence = server.evidence(episodes, &server.spread(days), server.hour_of(recent));
            failing.push((
                if shifts_the_mix(days, customers, recent) {
                    evidence.max(needed)
                } else {
                    evidence
                },
                tenant,
            ));
        }
        slow.push((slowness(days, customers, recent), tenant));
    }
    let strongest = |scored: Vec<(f64, &str)>, most| {
        let enough = scored.into_iter().filter(|(evidence, _)| *evidence >= needed);
        let best = enough
            .k_largest_by(most, |one, other| one.0.total_cmp(&other.0).then(other.1.cmp(one.1)));
        best.map(|(_, tenant)| tenant.to_owned()).collect_vec()
    };
    [strongest(failing, MAX_FAILING), strongest(slow, MAX_SLOW)]
        .concat()
        .into_iter()
        .unique()
        .collect()
}
