//! The work that a call handed on: outgoing requests, other services and other tools.

use uptake_schemas::{Interval, Span, SpanKind};

use super::Unit;
use super::forest::{DEPTH, Forest};
use super::outcome::{has_failed, http_error};
use crate::dialect::Side;

pub(super) struct Downstream {
    intervals: Vec<Interval>,
    /// The last operation failed, and not by refusing what it was asked (HTTP 4xx but 408 and 429).
    pub ended_in_a_fault: bool,
}

impl Downstream {
    pub fn below(unit: &Unit, forest: &Forest) -> Self {
        let mut operations = Vec::new();
        let mut open: Vec<_> = unit.spans.iter().map(|&index| (index, 0)).collect();
        while let Some((index, depth)) = open.pop() {
            for &child in forest.nodes[index].children.iter().filter(|it| !unit.spans.contains(it))
            {
                let node = &forest.nodes[child];
                let is_operation =
                    matches!(node.span().kind, SpanKind::Client | SpanKind::Producer)
                        || *node.span().service != *unit.service
                        || node.side() == Some(Side::Asking)
                        || node.is_tool_handler();
                if is_operation {
                    operations.push(node);
                } else if depth < DEPTH {
                    open.push((child, depth + 1));
                }
            }
        }
        let last = operations.iter().max_by_key(|node| (node.span().end(), node.span().span_id));
        let is_refusal = |status| status < 500 && ![408, 429].contains(&status);
        let interval = |span: &Span| Interval { first: span.time, last: span.end() };
        Self {
            ended_in_a_fault: last.is_some_and(|node| {
                has_failed(node) && !http_error(node.span()).is_some_and(is_refusal)
            }),
            intervals: Interval::union(
                operations.iter().map(|node| interval(node.span())).collect(),
            ),
        }
    }

    /// The part of the span in which any operation ran. Unknown if none was seen, since an
    /// uninstrumented request looks the same as no request.
    pub fn nanoseconds_within(&self, span: &Span) -> Option<i64> {
        let overlap =
            |it: &Interval| (it.last.min(span.end()).0 - it.first.max(span.time).0).max(0);
        (!self.intervals.is_empty()).then(|| self.intervals.iter().map(overlap).sum())
    }
}
