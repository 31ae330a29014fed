//! A call's downstream work: outgoing requests, other services and other tools.

use itertools::Itertools;
use uptake_schemas::{Attributes, Field, Interval, Span};

use super::Unit;
use super::forest::{DEPTH, Forest, Node};
use crate::rules::dialect::{Side, is_outgoing};
use crate::rules::failure::http_error;

pub(super) struct Downstream<'a> {
    /// Each operation's dependency name and time range, in order of the names.
    operations: Vec<(&'a str, Interval)>,
    /// The dependency of the last operation, if that operation failed. A rejected request (HTTP 4xx
    /// other than 408 and 429) does not count.
    pub at_fault: Option<&'a str>,
}

impl<'a> Downstream<'a> {
    pub fn below(unit: &Unit, forest: &'a Forest) -> Self {
        let mut operations = Vec::new();
        let mut open: Vec<_> = unit.spans.iter().map(|&index| (index, 0)).collect();
        while let Some((index, depth)) = open.pop() {
            for &child in forest.nodes[index].children.iter().filter(|it| !unit.spans.contains(it))
            {
                let node = &forest.nodes[child];
                let is_operation = is_outgoing(node.span())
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
        let is_fault =
            |node: &&&Node| node.has_failed() && !http_error(node.span()).is_some_and(is_refusal);
        let timed = |&node: &&'a Node| {
            let time = Interval { first: node.span().time, last: node.span().end() };
            (dependency(node, unit), time)
        };
        Self {
            at_fault: last.filter(is_fault).map(|&node| dependency(node, unit)),
            operations: operations.iter().map(timed).sorted().collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.operations.is_empty()
    }

    /// The part of the span in which any operation ran. Unknown if none was seen, since an
    /// uninstrumented request looks the same as no request.
    pub fn nanoseconds_within(&self, span: &Span) -> Option<i64> {
        let times = self.operations.iter().map(|it| it.1).collect();
        (!self.is_empty()).then(|| covered(times, span))
    }

    /// The milliseconds spent in each dependency. The values are empty if no span times the call.
    pub fn by_dependency(&self, timed: Option<&Span>) -> Attributes {
        let spent = |times| timed.map(|span| format!("{:.3}", covered(times, span) as f64 / 1e6));
        let entry = |alike: &[(&'a str, Interval)]| {
            (alike[0].0, spent(alike.iter().map(|it| it.1).collect()).unwrap_or_default())
        };
        self.operations.chunk_by(|one, next| one.0 == next.0).map(entry).collect()
    }
}

fn covered(times: Vec<Interval>, span: &Span) -> i64 {
    let overlap = |it: &Interval| (it.last.min(span.end()).0 - it.first.max(span.time).0).max(0);
    Interval::union(times).iter().map(overlap).sum()
}

fn dependency<'a>(node: &'a Node, unit: &Unit) -> &'a str {
    const NAMES: [&str; 8] = [
        "peer.service",
        "db.system.name",
        "db.system",
        "messaging.system",
        "server.address",
        "net.peer.name",
        "http.host",
        "rpc.service",
    ];
    let span = node.span();
    if *span.service != *unit.service {
        return &span.service;
    }
    let named = || NAMES.iter().find_map(|name| span.attributes.get(name));
    let host = || {
        let url = ["url.full", "http.url"].iter().find_map(|name| span.attributes.get(name))?;
        url.split('/').nth(2)
    };
    let tool = node.get(Field::Tool).filter(|_| node.is_tool_handler());
    tool.or_else(named).or_else(host).unwrap_or(&span.name)
}
