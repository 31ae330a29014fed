//! Holds the searches to their targets, on seeded traffic.

mod world;

use std::time::Duration;

use itertools::Itertools;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use uptake_schemas::{Calendar, Timestamp};

use crate::*;
use world::{Call, DAY, HOUR, MINUTE, START, dependency_of};

fn named(kind: &str, number: u32) -> Option<String> {
    Some(format!("{kind}-{number}"))
}

fn sums_of(call: &Call) -> Sums {
    let (timed, log) = (f64::from(!call.has_failed), call.duration_ms.ln_1p());
    Sums {
        calls: 1.0,
        errors: 1.0 - timed,
        timed,
        log_ms: timed * log,
        log_ms_squared: timed * log * log,
    }
}

fn is_in(slice: &Slice, call: &Call) -> bool {
    let is = |value: &Option<String>, number: u32| {
        value.as_ref().is_none_or(|name| name.rsplit('-').next().unwrap().parse() == Ok(number))
    };
    is(&slice.tool, call.tool)
        && is(&slice.client, call.client)
        && is(&slice.tenant, call.tenant)
        && is(&slice.server_version, call.version)
        && is(&slice.failed_dependency, dependency_of(call.tool).unwrap_or(9))
}

/// What a search at `now` finds that is not fixed or was until lately, with the most callers first. A busy
/// server's search tells only the suspects among its tenants apart.
fn look(calls: &[Call], now: i64, is_busy: bool) -> Vec<(FindingKind, Rise)> {
    let periods = Periods::new(Timestamp(now - now % DAY - 14 * DAY), Timestamp(now));
    let place = |time| calls.partition_point(|call| call.time < time);
    let calls = &calls[place(periods.start)..place(periods.end)];
    let (mut traffic, calendar) = (Traffic::new(periods), Calendar("UTC".parse().unwrap()));
    let mut customers = Customers::new(calendar, 6.0);
    let [tools, clients, versions, tenants, apis] = ["tool", "client", "version", "tenant", "api"]
        .map(|kind| Vec::from_iter((0..100).map(|it| traffic.name(named(kind, it).as_deref()))));
    let tenant_names = Vec::from_iter((0..100).flat_map(|it| named("tenant", it)));
    let key_of = |call: &Call| CallKey {
        tool: tools[call.tool as usize],
        client: clients[call.client as usize],
        version: versions[call.version as usize],
        tenant: tenants[call.tenant as usize],
    };
    for (tool, api) in (0..world::TOOLS).filter_map(|tool| Some((tool, dependency_of(tool)?))) {
        traffic.add_dependency(&format!("api-{api}"), &format!("tool-{tool}"));
    }
    for call in calls {
        let (time, key, sums) = (call.time, key_of(call), sums_of(call));
        traffic.add(
            time,
            if is_busy { CallKey { tenant: Name::UNKNOWN, ..key } } else { key },
            sums,
        );
        traffic.add_coverage(time, 1.0, |_| true);
        let Sums { calls, errors, timed, log_ms, .. } = sums;
        let day = TenantDay {
            day: time.utc_day(),
            first: time,
            last: time,
            calls,
            errors,
            timed,
            log_ms,
        };
        customers.add(&tenant_names[call.tenant as usize], day);
        let api = dependency_of(call.tool).filter(|_| call.blames_its_dependency);
        traffic.failures.extend(call.has_failed.then(|| Failure {
            first: time,
            last: time,
            key,
            dependency: api.map_or(Name::UNKNOWN, |api| apis[api as usize]),
            session: Some(call.session),
            caller: Some(call.user.into()),
            seen: 1,
            weight: 1.0,
        }));
    }
    (traffic.calls_per_session, traffic.tenants) = (6.0, customers.iter().len());
    for (tenant, own) in calls.iter().map(|it| (it.tenant, it.session)).into_group_map() {
        let sessions = foldhash::HashSet::from_iter(&own).len();
        traffic
            .tenants_calls_per_session
            .insert(tenants[tenant as usize], own.len() as f64 / sessions as f64);
    }
    let lately = Duration::from_hours(24);
    if is_busy {
        let suspects = suspect_tenants(&traffic, &customers, lately);
        for call in
            calls.iter().filter(|call| suspects.contains(&tenant_names[call.tenant as usize]))
        {
            traffic.set_apart(call.time, key_of(call), sums_of(call));
        }
    }

    let borne_out = |mut slowdown: Slowdown| {
        let Rise { slice, since, .. } = &slowdown.rise;
        let then = calls.iter().filter(|it| (*since..slowdown.rise.last).contains(&it.time));
        let then = Vec::from_iter(then.filter(|call| !call.has_failed && is_in(slice, call)));
        let session = |call: &&Call| SessionLatency {
            session: Some(call.session),
            tool: named("tool", call.tool),
            calls: 1.0,
            log_ms: call.duration_ms.ln_1p(),
        };
        slowdown.rise.callers =
            foldhash::HashSet::from_iter(then.iter().map(|it| it.user)).len() as u64;
        slowdown.is_borne_out(&Vec::from_iter(then.iter().map(session))).then_some(slowdown.rise)
    };
    let errors = error_rises(&traffic).into_iter().map(|rise| (FindingKind::Errors, rise));
    let slow = slowdowns(&traffic).into_iter().filter_map(borne_out);
    let mut found = Vec::from_iter(errors.chain(slow.map(|rise| (FindingKind::Latency, rise))));
    found.retain(|(_, rise)| {
        !rise.is_superseded && rise.until.is_none_or(|until| until + lately > periods.end)
    });
    found.sort_by_key(|(_, rise)| (rise.until.is_some(), std::cmp::Reverse(rise.callers)));

    assert!(server_silence(&traffic, periods.start).is_none() && lost_fields(&traffic).is_empty());
    let silent =
        customers.iter().filter(|(_, days)| customers.silence(days, periods.end).is_some());
    assert_eq!(Vec::from_iter(silent.map(|(tenant, _)| tenant)), [""; 0]);
    found
}

/// One of five causes, or of five pairs of them. Each has at least about ten calls an hour by day.
fn cause(number: u64, random: &mut impl Rng) -> Slice {
    let mut pick = |kind, limit| named(kind, random.random_range(0..limit));
    let none = Slice::default();
    match number % 10 {
        0 => Slice { tool: pick("tool", world::TOOLS), ..none },
        1 => Slice { client: pick("client", world::CLIENTS), ..none },
        2 => Slice { tenant: pick("tenant", 10), ..none },
        3 => Slice { server_version: named("version", 1), ..none },
        4 => Slice { failed_dependency: pick("api", 3), ..none },
        5 => Slice { tool: pick("tool", 4), client: pick("client", 5), ..none },
        6 => Slice { tool: pick("tool", 3), tenant: pick("tenant", 3), ..none },
        7 => Slice { tool: pick("tool", 4), server_version: named("version", 1), ..none },
        8 => Slice { client: pick("client", 5), server_version: named("version", 1), ..none },
        _ => Slice { failed_dependency: pick("api", 3), client: pick("client", 5), ..none },
    }
}

/// How many of these incidents have their true cause first, and how many also have their start right.
fn incidents(kind: FindingKind, count: u64, is_busy: bool) -> [u64; 2] {
    let worlds = Vec::from_iter((0..4).map(|seed| world::quiet(seed, 12)));
    let mut right = [0, 0];
    for number in 0..count {
        let random = &mut ChaCha8Rng::seed_from_u64(number);
        let slice = cause(number, random);
        let start =
            START + random.random_range(7..11) * DAY + random.random_range(7 * HOUR..15 * HOUR);
        let now = start + random.random_range(3 * HOUR..20 * HOUR);
        let (rate, by_session) = (random.random_range(0.3..0.95), random.random_bool(0.3));
        let mut calls = worlds[number as usize / 10 % 4].clone();
        for call in calls.iter_mut().filter(|call| call.time.0 >= start) {
            // The new version is a canary, with a third of the sessions.
            call.version = u32::from(slice.server_version.is_some() && call.session % 3 == 0);
            let lot =
                if by_session { (call.session / 3 % 1000) as f64 / 1e3 } else { random.random() };
            match kind {
                _ if !is_in(&slice, call) => {}
                FindingKind::Latency => call.duration_ms *= 2.0 + 4.0 * rate,
                _ if lot < rate => {
                    (call.has_failed, call.blames_its_dependency) =
                        (true, slice.failed_dependency.is_some());
                }
                _ => {}
            }
        }
        let found = look(&calls, now, is_busy);
        let first = found.first().filter(|(found, rise)| *found == kind && rise.slice == slice);
        let is_on_time = first.is_some_and(|(_, rise)| (rise.since.0 - start).abs() <= HOUR);
        if !is_on_time {
            let found = found
                .iter()
                .map(|(_, it)| (Vec::from_iter(it.slice.pairs()), (it.since.0 - start) / MINUTE));
            println!(
                "{number}: {:?} at {rate:.2}, found {:?}",
                Vec::from_iter(slice.pairs()),
                Vec::from_iter(found)
            );
        }
        right = [right[0] + u64::from(first.is_some()), right[1] + u64::from(is_on_time)];
    }
    println!(
        "of {count} incidents of {kind} (busy: {is_busy}), cause and also start right: {right:?}"
    );
    right
}

#[test]
fn the_true_cause_of_errors_ranks_first_with_its_start() {
    assert!(incidents(FindingKind::Errors, 20, false)[1] >= 17);
}

#[test]
#[ignore = "simulates 600 incidents"]
fn nine_in_ten_incidents_have_their_true_cause_first_and_their_start_within_an_hour() {
    for is_busy in [false, true] {
        assert!(incidents(FindingKind::Errors, 200, is_busy)[1] >= 180);
    }
    assert!(incidents(FindingKind::Latency, 200, false)[1] >= 180);
}

#[test]
#[ignore = "looks at five months every six hours"]
fn a_quiet_month_has_at_most_one_false_finding() {
    for seed in 10..15 {
        let calls = world::quiet(seed, 31);
        let looks = (1..=30 * 4)
            .flat_map(|look_number| look(&calls, START + look_number * 6 * HOUR, seed % 2 == 0));
        let mut found = Vec::from_iter(looks.map(|(kind, rise)| (kind, rise.slice)));
        found.dedup();
        println!("month {seed}: {found:?}");
        assert!(found.len() <= 1);
    }
}

#[test]
fn a_tiny_customer_whose_every_call_fails_is_found_within_a_day() {
    let quiet = world::quiet(20, 10);
    for seed in 0..10 {
        let (mut calls, random) = (quiet.clone(), &mut ChaCha8Rng::seed_from_u64(seed));
        let start = START + 8 * DAY + random.random_range(0..DAY);
        for time in (START..START + 10 * DAY).step_by(DAY as usize / 10) {
            // One call a session is 0.1% of this traffic.
            let own = world::session(random, time, 99, 1 + seed as u32 % 2 * 5).into_iter();
            calls.extend(
                own.map(|call| Call {
                    has_failed: call.has_failed || call.time.0 >= start,
                    ..call
                }),
            );
        }
        calls.sort_by_key(|call| call.time);
        let found = look(&calls, start + DAY, seed % 4 < 2);
        let slices = Vec::from_iter(found.into_iter().map(|(_, rise)| rise.slice));
        assert_eq!(slices, [Slice { tenant: named("tenant", 99), ..Slice::default() }], "{seed}");
    }
}

/// So many hours of ten calls a minute, in five sessions at a time. Those for which `fails` holds fail.
fn ten_a_minute(hours: i64, fails: impl Fn(i64, u64) -> bool) -> Vec<Call> {
    let random = &mut ChaCha8Rng::seed_from_u64(hours as u64);
    let call = |number: i64| {
        let (time, session) =
            (START + number * MINUTE / 10, (number / 100 * 5 + number % 5) as u64);
        let call = world::session(random, time, session as u32 % 7, 1)[0];
        Call {
            time: Timestamp(time),
            session,
            has_failed: call.has_failed || fails(time, session),
            ..call
        }
    };
    (0..hours * 600).map(call).collect()
}

#[test]
fn an_outage_is_found_within_five_minutes_and_is_then_fixed_and_back() {
    for (hours, minute) in [(3, 0), (3, 70), (50, 2898), (50, 2880)] {
        let start = START + minute * MINUTE;
        let is_down = |time| {
            [0, 90].iter().any(|after| (0..10 * MINUTE).contains(&(time - start - after * MINUTE)))
        };
        let calls = ten_a_minute(hours, |time, _| is_down(time));
        let states = [5, 20, 95].map(|minutes| {
            let found = look(&calls, start + minutes * MINUTE, false).into_iter();
            Vec::from_iter(
                found.map(|(_, it)| (it.slice.pairs().count(), it.until.is_some(), it.is_back)),
            )
        });
        let expected = [[(0, false, false)], [(0, true, false)]];
        assert_eq!(states[..2], expected, "{minute}");
        assert!(matches!(states[2][..], [(0, false, _)]), "{minute}: {states:?}");
    }
}

#[test]
fn one_failed_session_is_never_a_finding() {
    let mut calls = ten_a_minute(30, |_, _| false);
    let stuck =
        calls.iter_mut().filter(|call| call.time.0 > START + 20 * HOUR && call.session % 5 != 0);
    stuck.for_each(|call| (call.session, call.has_failed) = (1 << 40, true));
    for minutes in [5, 60, 600] {
        assert!(look(&calls, START + 20 * HOUR + minutes * MINUTE, false).is_empty());
    }
}

#[test]
fn a_change_of_mix_is_not_a_rise() {
    let (mut calls, random) = (world::quiet(30, 10), &mut ChaCha8Rng::seed_from_u64(0));
    for call in calls.iter_mut().filter(|call| call.time.0 > START + 9 * DAY && call.tool < 2) {
        // This tool has always been slower, and failed more.
        (call.tool, call.duration_ms) =
            (4, call.duration_ms * (1.0 - 0.25 * f64::from(call.tool)).exp());
        call.has_failed |= random.random_bool(0.08);
    }
    assert!(look(&calls, START + 10 * DAY, true).is_empty());
}
