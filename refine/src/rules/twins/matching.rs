//! Decides which reports are twins.
//!
//! Every two reports that could be twins form a *candidate pair*. The pairs are taken best first, and
//! each joins its two groups unless that would put reports that disagree in one group. The order is
//! total, so the groups depend on the set of reports alone.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use itertools::Itertools;
use uptake_schemas::{Call, Status};

use crate::rules::horizon::TWIN_GAP;
use crate::rules::twins::anchor;

/// A report is compared with at most this many running calls of one tool from each other source: those
/// that started last. It keeps a burst from costing the square of its size.
const MAX_CONCURRENT: usize = 512;

/// Whether two [`Call::sources`] values have a source in common.
pub(crate) fn share_a_source(one: &str, other: &str) -> bool {
    one.split('\n').any(|source| other.split('\n').contains(&source))
}

/// Whether two reports of one server and method could be the same request, ignoring their times.
fn agree(one: &Call, other: &Call) -> bool {
    let alike = |one: Option<&str>, other: Option<&str>| one.zip(other).is_none_or(|(a, b)| a == b);
    let sources = one.sources.as_deref().zip(other.sources.as_deref());
    alike(wire_jsonrpc_id(one), wire_jsonrpc_id(other))
        && alike(wire_session(one), wire_session(other))
        && alike(one.tool.as_deref(), other.tool.as_deref())
        && alike(one.environment.as_deref(), other.environment.as_deref())
        && sources.is_some_and(|(one, other)| !share_a_source(one, other))
}

fn wire_jsonrpc_id(call: &Call) -> Option<&str> {
    call.jsonrpc_id.as_deref().filter(|_| call.jsonrpc_id_from_wire == Some(true))
}

fn wire_session(call: &Call) -> Option<&str> {
    call.session_id.as_deref().filter(|_| call.session_from_wire == Some(true))
}

/// The candidate pairs among some reports, which are known by their positions.
pub(crate) struct Candidates<'a> {
    reports: &'a [&'a Call],
    /// The pairs, best match first.
    pairs: Vec<[u32; 2]>,
}

impl<'a> Candidates<'a> {
    pub fn among(reports: &'a [&'a Call]) -> Self {
        let mut pairs = overlapping_pairs(reports);
        let ends = reports.iter().map(|call| call.reach().last.0).collect_vec();
        let mut places = vec![0; reports.len()];
        let by_span_id =
            (0..reports.len()).sorted_by_key(|&it| (reports[it].span_id, anchor(reports[it])));
        by_span_id.zip(0_u32..).for_each(|(report, place)| places[report] = place);
        // The same outcome first, then the nearest end, then the span ids.
        pairs.sort_unstable_by_key(|pair| {
            let [one, other] = pair.map(|it| it as usize);
            let differ =
                (reports[one].status == Status::Ok) != (reports[other].status == Status::Ok);
            let ids = (places[one].min(places[other]), places[one].max(places[other]));
            (differ, ends[one].abs_diff(ends[other]), ids)
        });
        Self { reports, pairs }
    }

    fn pairs(&self) -> impl Iterator<Item = [usize; 2]> {
        self.pairs.iter().map(|pair| pair.map(|report| report as usize))
    }

    /// The twins among the reports that `takes_part` accepts. One with no twin is a group of one.
    pub fn groups(&self, takes_part: impl Fn(usize) -> bool) -> Vec<Vec<usize>> {
        let mut groups = Groups::of_one_each(self.reports);
        for pair in self.pairs().filter(|pair| pair.iter().all(|&it| takes_part(it))) {
            if let Some(joinable) = groups.joinable(pair) {
                groups.join(joinable);
            }
        }
        groups.members.retain(|group| group.first().is_some_and(|&it| takes_part(it)));
        groups.members
    }

    /// For each report, whether its group can depend on a report that `is_changed`.
    ///
    /// A change propagates through the pairs in order, and stops at any group that better pairs
    /// have already made unjoinable. Uncertainty propagates in the same way from each report that
    /// `has_unread_neighbours`. If both reach one group, the error lists the reports that the
    /// uncertainty came from.
    pub fn affected(
        &self,
        is_changed: impl Fn(usize) -> bool,
        has_unread_neighbours: impl Fn(usize) -> bool,
    ) -> Result<Vec<bool>, BTreeSet<usize>> {
        let all = || 0..self.reports.len();
        let mut groups = Groups::of_one_each(self.reports);
        let mut changed = all().map(is_changed).collect_vec();
        let mut doubt = all().map(|it| has_unread_neighbours(it).then_some(it)).collect_vec();
        for pair in self.pairs() {
            let Some([one, other]) = groups.joinable(pair) else { continue };
            match (changed[one] || changed[other], doubt[one].or(doubt[other])) {
                (false, None) => groups.join([one, other]),
                (is_changed, source) => {
                    for group in [one, other] {
                        changed[group] = is_changed;
                        doubt[group] = doubt[group].or(source);
                    }
                }
            }
        }
        let unsettled: BTreeSet<_> =
            all().filter(|&it| changed[it]).filter_map(|it| doubt[it]).collect();
        match unsettled.is_empty() {
            true => Ok(all().map(|report| changed[groups.group_of[report]]).collect()),
            false => Err(unsettled),
        }
    }
}

/// The reports that agree, and whose times overlap or lie within [`TWIN_GAP`].
fn overlapping_pairs(reports: &[&Call]) -> Vec<[u32; 2]> {
    // By server and method, then by tool, then by source: the reports that are running.
    let mut running = BTreeMap::<_, BTreeMap<_, BTreeMap<_, VecDeque<usize>>>>::new();
    let mut pairs = Vec::new();
    for report in (0..reports.len()).sorted_by_key(|&it| (reports[it].time, anchor(reports[it]))) {
        let call = reports[report];
        let (tool, sources) = (call.tool.as_deref(), call.sources.as_deref().unwrap_or_default());
        let by_tool = running.entry((&call.server, &call.method)).or_default();
        let tools = match tool {
            Some(_) => vec![None, tool],
            None => by_tool.keys().copied().collect(),
        };
        for tool in tools {
            let Some(by_source) = by_tool.get_mut(&tool) else { continue };
            by_source.retain(|&other_sources, others| {
                if !share_a_source(sources, other_sources) {
                    others.retain(|&other| call.time <= reports[other].reach().last + TWIN_GAP);
                    let twins = others.iter().filter(|&&other| agree(call, reports[other]));
                    pairs.extend(twins.map(|&other| [other as u32, report as u32]));
                }
                !others.is_empty()
            });
            if by_source.is_empty() {
                by_tool.remove(&tool);
            }
        }
        let own = by_tool.entry(tool).or_default().entry(sources).or_default();
        if own.len() == MAX_CONCURRENT {
            own.retain(|&other| call.time <= reports[other].reach().last + TWIN_GAP);
            own.drain(..own.len() / MAX_CONCURRENT);
        }
        own.push_back(report);
    }
    pairs
}

/// Sets of twins. A group is known by the position of one of its reports.
struct Groups<'a> {
    reports: &'a [&'a Call],
    group_of: Vec<usize>,
    members: Vec<Vec<usize>>,
}

impl<'a> Groups<'a> {
    fn of_one_each(reports: &'a [&'a Call]) -> Self {
        let all = 0..reports.len();
        Self { reports, group_of: all.clone().collect(), members: all.map(|it| vec![it]).collect() }
    }

    /// The groups of two reports, unless any of their members disagree or share a source.
    fn joinable(&self, pair: [usize; 2]) -> Option<[usize; 2]> {
        let [one, other] = pair.map(|report| self.group_of[report]);
        let mut all_pairs = self.members[one].iter().cartesian_product(&self.members[other]);
        all_pairs.all(|(&a, &b)| agree(self.reports[a], self.reports[b])).then_some([one, other])
    }

    fn join(&mut self, [kept, joined]: [usize; 2]) {
        for report in std::mem::take(&mut self.members[joined]) {
            self.group_of[report] = kept;
            self.members[kept].push(report);
        }
    }
}
