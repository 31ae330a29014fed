//! Decides which spans form one call.
//!
//! Spans of one method are first joined into *units*: the handlers that one service nested for one
//! request, or a single asking-side span. Each unit then absorbs the units above it that report the
//! same request. A unit that nothing absorbs is a call.

mod changes;
mod describe;
mod downstream;
mod forest;
mod leaks;
mod outcome;
mod sources;
mod weight;

use std::collections::BTreeMap;

use itertools::Itertools;
use uptake_schemas::{Call, CallKind, Field, Rank, TOOL_CALL};

use crate::rules::dialect::Side;
use crate::rules::horizon::TWIN_GAP;
use crate::rules::trace::Linked;
use forest::{DEPTH, Forest, Node};

struct Unit<'a> {
    side: Side,
    method: &'a str,
    service: &'a str,
    tool: Option<&'a str>,
    /// The tool's name for the innermost handler, which is what a proxy asks its upstream for.
    inner_tool: Option<&'a str>,
    /// The unit's spans, outermost first. Empty once the unit has been joined to a twin.
    spans: Vec<usize>,
    /// The nearest unit of the same method above.
    above: Option<usize>,
    /// The service's own tool made this request.
    in_process: bool,
}

/// The spans of one call, as positions in the forest.
struct Assembled<'a> {
    unit: &'a Unit<'a>,
    kind: CallKind,
    tool: Option<&'a str>,
    /// The spans of the request that the server forwarded to itself as `unit`, outermost first.
    forwarded: &'a [usize],
    /// The spans of the absorbed units, nearest first.
    absorbed: Vec<usize>,
    /// The absorbed spans that have no other call below them, and so share this one's outcome.
    exclusive: Vec<usize>,
}

/// Adds the calls of one trace's spans to `calls`.
pub(crate) fn add_calls_of<'a>(spans: impl Iterator<Item = Linked<'a>>, calls: &mut Vec<Call>) {
    let mut forest = Forest::new(spans);
    leaks::cut(&mut forest);
    let mut units = nest(&forest);
    join_twins(&mut units, &forest);

    let chains: Vec<_> = (0..units.len()).map(|unit| absorb(&units, unit)).collect();
    let mut is_absorbed = vec![false; units.len()];
    for &unit in chains.iter().flat_map(|(_, chain)| chain) {
        is_absorbed[unit] = true;
    }
    let kinds: Vec<_> = (units.iter().zip(is_absorbed))
        .map(|(unit, absorbed)| kind(unit, absorbed, &forest))
        .collect();
    let mut calls_below = vec![0; units.len()];
    for ((_, chain), _) in chains.iter().zip(&kinds).filter(|(_, kind)| is_final(**kind)) {
        chain.iter().for_each(|&unit| calls_below[unit] += 1);
    }

    let describe = |((unit, (tool, chain)), kind): ((_, &(_, Vec<usize>)), Option<CallKind>)| {
        let spans_of = |&unit: &usize| units[unit].spans.iter().copied();
        let exclusive = chain.iter().filter(|&&unit| is_final(kind) && calls_below[unit] == 1);
        let forwarded = (exclusive.clone().map(|&above| &units[above]))
            .rfind(|above| is_forwarded_to(above, unit, &forest));
        let assembled = Assembled {
            unit,
            kind: kind?,
            tool: forwarded.and_then(|outer| outer.tool).or(*tool),
            forwarded: forwarded.map_or(&[], |outer| &outer.spans),
            absorbed: chain.iter().flat_map(spans_of).collect(),
            exclusive: exclusive.flat_map(spans_of).collect(),
        };
        describe::call(&assembled, &forest)
    };
    calls.extend(units.iter().zip(&chains).zip(kinds).filter_map(describe));
}

fn is_final(kind: Option<CallKind>) -> bool {
    matches!(kind, Some(CallKind::Call | CallKind::Request))
}

/// Whether the tap or the middleware saw `outer` arrive at a server that then passed it on to itself
/// as `inner`, as FastMCP's in-process proxy does. The client's own request is then `outer`.
fn is_forwarded_to(outer: &Unit, inner: &Unit, forest: &Forest) -> bool {
    let is_from_the_wire = |&index: &usize| {
        forest.nodes[index].reading.as_ref().is_some_and(|it| it.rank <= Rank::Middleware)
    };
    outer.side == Side::Handler
        && outer.service == inner.service
        && outer.spans.iter().any(is_from_the_wire)
}

/// Whether two tool names match. A missing name matches any.
fn same_tool(one: Option<&str>, other: Option<&str>) -> bool {
    one.is_none() || other.is_none() || one == other
}

/// Whether one emitter gave these spans different tenants. Two emitters may only name a tenant differently.
fn are_of_two_tenants(one: &Node, other: &Node) -> bool {
    let emitters = one.reading.as_ref().zip(other.reading.as_ref());
    let tenants = one.get(Field::TenantId).zip(other.get(Field::TenantId));
    emitters.is_some_and(|(one, other)| one.emitter == other.emitter)
        && tenants.is_some_and(|(one, other)| one != other)
}

/// Groups spans into units. A handler directly under another handler of the same service is the
/// same request if the tool matches, and otherwise an in-process call. Spans in between that have
/// another method, or none, are ignored.
fn nest<'a>(forest: &'a Forest) -> Vec<Unit<'a>> {
    let mut units: Vec<Unit> = Vec::new();
    let mut unit_of: Vec<Option<usize>> = vec![None; forest.nodes.len()];
    for index in forest.top_down() {
        let node = &forest.nodes[index];
        let Some(reading) = &node.reading else { continue };
        let (side, method, service) = (reading.side, reading.method, &*node.span().service);
        let tool = node.get(Field::Tool).filter(|_| reading.is_tool_call());
        let units_above = || forest.ancestors(index).filter_map(|above| unit_of[above]);
        let above = units_above().find(|&unit| units[unit].method == method);
        let is_own_handler = |&unit: &usize| {
            side == Side::Handler && units[unit].side == side && units[unit].service == service
        };
        if let Some(outer) = above.filter(is_own_handler)
            && (reading.is_delegated || same_tool(units[outer].tool, tool))
            && !units[outer].spans.iter().any(|&it| are_of_two_tenants(&forest.nodes[it], node))
        {
            units[outer].tool = units[outer].tool.or(tool);
            units[outer].inner_tool = tool.or(units[outer].inner_tool);
            units[outer].spans.push(index);
            unit_of[index] = Some(outer);
            continue;
        }
        let tool_above = units_above().find(|&unit| units[unit].method == TOOL_CALL);
        let in_process = tool_above.as_ref().is_some_and(is_own_handler);
        unit_of[index] = Some(units.len());
        units.push(Unit {
            side,
            method,
            service,
            tool,
            inner_tool: tool,
            spans: vec![index],
            above,
            in_process,
        });
    }
    units
}

/// Joins the units that two sources on one service recorded under the same client-side span.
/// Siblings from one source are separate calls, so units are paired across sources in time order.
fn join_twins(units: &mut [Unit], forest: &Forest) {
    let first_node = |unit: &Unit| &forest.nodes[unit.spans[0]];
    let mut siblings = BTreeMap::<_, BTreeMap<_, Vec<usize>>>::new();
    for (index, unit) in units.iter().enumerate().filter(|(_, unit)| unit.side == Side::Handler) {
        let Some(asking) = unit.above.filter(|&above| units[above].side == Side::Asking) else {
            continue;
        };
        let source = first_node(unit).reading.as_ref().map(|it| (it.rank, &it.emitter));
        let request = (asking, unit.service, unit.tool.or(units[asking].tool));
        siblings.entry(request).or_default().entry(source).or_default().push(index);
    }
    for sources in siblings.into_values().filter(|sources| sources.len() > 1) {
        let by_time = |siblings: Vec<usize>| {
            siblings
                .into_iter()
                .sorted_by_key(|&unit| first_node(&units[unit]).span().time)
                .collect()
        };
        let sources: Vec<Vec<usize>> = sources.into_values().map(by_time).collect();
        for turn in 0..sources.iter().map(Vec::len).max().unwrap_or(0) {
            let mut twins = sources.iter().filter_map(|siblings| siblings.get(turn).copied());
            let Some(kept) = twins.next() else { continue };
            let near = first_node(&units[kept]).span().reach().widened(TWIN_GAP);
            for twin in twins {
                if !first_node(&units[twin]).span().reach().overlaps(near) {
                    continue;
                }
                let spans = std::mem::take(&mut units[twin].spans);
                units[kept].spans.extend(spans);
                units[kept].tool = units[kept].tool.or(units[twin].tool);
                let below = units.iter_mut().filter(|unit| unit.above == Some(twin));
                below.for_each(|unit| unit.above = Some(kept));
            }
        }
    }
}

/// The units above that report the same request, nearest first, and the tool that they settle on.
fn absorb<'a>(units: &[Unit<'a>], index: usize) -> (Option<&'a str>, Vec<usize>) {
    let unit = &units[index];
    let (mut tool, mut chain) = (unit.tool, Vec::new());
    if unit.in_process || unit.spans.is_empty() {
        return (tool, chain);
    }
    for above in std::iter::successors(unit.above, |&above| units[above].above).take(DEPTH) {
        let other = &units[above];
        let agrees = same_tool(tool, other.tool) || (tool.is_some() && tool == other.inner_tool);
        let is_same_request = other.side == Side::Asking
            || (unit.side == Side::Handler && !other.in_process && agrees);
        if !is_same_request {
            break;
        }
        tool = tool.or(other.tool);
        chain.push(above);
    }
    (tool, chain)
}

/// The kind of row that a unit produces, or `None` if it produces no row.
fn kind(unit: &Unit, is_absorbed: bool, forest: &Forest) -> Option<CallKind> {
    if is_absorbed || unit.spans.is_empty() {
        return None;
    }
    if unit.method != TOOL_CALL {
        return (unit.side == Side::Handler && !unit.in_process).then_some(CallKind::Request);
    }
    if unit.in_process {
        return Some(CallKind::InProcess);
    }
    let nodes = || unit.spans.iter().map(|&index| &forest.nodes[index]);
    let mut results = nodes().filter_map(|node: &Node| node.get(Field::ResultType)).peekable();
    let is_interim = (results.peek().is_some() && results.all(|result| result == "input_required"))
        || nodes().any(outcome::asks_to_open_a_url);
    Some(if is_interim { CallKind::Interim } else { CallKind::Call })
}
