//! Handles leaked trace context. A server that fails to clear one request's context records later
//! requests as its children, although each is a separate request.

use uptake_schemas::Field;

use super::forest::{Forest, Node};
use crate::rules::dialect::Side;
use crate::rules::horizon::LEAK_GAP;

/// Detaches each handler from a handler of its service that had ended before it started.
pub(super) fn cut(forest: &mut Forest) {
    if forest.nodes.iter().filter(|node| node.side() == Some(Side::Handler)).count() < 2 {
        return;
    }
    for index in forest.top_down() {
        if let Some(top) = top_of_leaked_request(forest, index) {
            forest.detach(top);
        }
    }
}

/// If this span is a leaked handler, the highest span of its own request, such as its HTTP span.
fn top_of_leaked_request(forest: &Forest, index: usize) -> Option<usize> {
    let node = &forest.nodes[index];
    let method = node.reading.as_ref().filter(|it| it.side == Side::Handler)?.method;
    let is_outer_handler = |other: &Node| {
        let reading = other.reading.as_ref().filter(|it| it.side == Side::Handler);
        other.span().service == node.span().service
            && reading.is_some_and(|it| it.is_tool_call() || it.method == method)
    };
    let outer_index =
        forest.ancestors(index).find(|&above| is_outer_handler(&forest.nodes[above]))?;
    let outer = &forest.nodes[outer_index];
    let is_late = |other: &Node| other.span().time > outer.span().end() + LEAK_GAP;
    if outer.span().duration_ns.is_none() || !is_late(node) || was_forwarded_by(node, outer) {
        return None;
    }
    // Timing alone never separates a handler from a client-side span or from another service.
    let is_its_own = |&above: &usize| {
        let other = &forest.nodes[above];
        is_late(other)
            || other.side() == Some(Side::Asking)
            || other.span().service != node.span().service
    };
    let between = forest.ancestors(index).take_while(|&above| above != outer_index);
    Some(between.filter(is_its_own).last().unwrap_or(index))
}

/// Whether `outer` is the tap's span for the same request as `node`. Such a request may appear to
/// start late, because the tap may use another clock and its span ends when the client gives up.
fn was_forwarded_by(node: &Node, outer: &Node) -> bool {
    let is_same = |field| node.get(field).is_some() && node.get(field) == outer.get(field);
    &*outer.span().scope == "uptake.tap"
        && node.span().scope != outer.span().scope
        && is_same(Field::JsonrpcId)
        && is_same(Field::Tool)
}
