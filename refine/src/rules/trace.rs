//! The spans of one trace that a pass has loaded: which are copies, and which are related.

use std::cmp::Reverse;
use std::ops::Range;

use uptake_schemas::{Interval, Span, SpanId};
use uptake_store::FileId;

use crate::rules::dialect;
use crate::rules::failure::has_failed;
use crate::rules::horizon::{JOIN_WINDOW, are_near};
use crate::rules::observed::{Observed, Observer};

pub(crate) struct Held {
    /// The span. Its `superseded` flag is false until [`Trace::resolve`] runs.
    pub span: Span,
    /// `None` for a span that has just arrived.
    pub stored: Option<Stored>,
}

#[derive(Clone, Copy)]
pub(crate) struct Stored {
    pub file: FileId,
    pub row: usize,
    pub superseded: bool,
}

#[derive(Default)]
pub(crate) struct Trace {
    pub spans: Vec<Held>,
}

/// A span that won over its copies, and the position of its parent among the winners.
pub(crate) type Linked<'a> = (Observed<'a>, Option<usize>);

impl Trace {
    /// Sorts the spans by id and content, and drops new spans that repeat one already held.
    pub fn sort_and_dedup(&mut self) {
        self.spans.sort_by(|left, right| {
            let by_id = left.span.span_id.cmp(&right.span.span_id);
            by_id
                .then_with(|| left.span.cmp(&right.span))
                .then(right.stored.is_some().cmp(&left.stored.is_some()))
        });
        self.spans.dedup_by(|later, earlier| later.stored.is_none() && later.span == earlier.span);
    }

    fn with_id(&self, id: Option<SpanId>) -> Range<usize> {
        let start = self.spans.partition_point(|held| Some(held.span.span_id) < id);
        start..self.spans.partition_point(|held| Some(held.span.span_id) <= id)
    }

    /// Flags the spans linked to a new span by any chain of copies, parents and children. Links of
    /// superseded copies count too, so that the set can only grow as spans arrive.
    fn affected(&self) -> Vec<bool> {
        if self.spans.iter().all(|held| held.stored.is_none()) {
            return vec![true; self.spans.len()];
        }
        let mut neighbours = vec![Vec::new(); self.spans.len()];
        for (one, Held { span, .. }) in self.spans.iter().enumerate() {
            for other in self.with_id(Some(span.span_id)).chain(self.with_id(span.parent_span_id)) {
                if are_near(span, &self.spans[other].span) {
                    neighbours[one].push(other);
                    neighbours[other].push(one);
                }
            }
        }
        let mut affected: Vec<_> = self.spans.iter().map(|held| held.stored.is_none()).collect();
        let mut open: Vec<_> = (0..affected.len()).filter(|&index| affected[index]).collect();
        while let Some(index) = open.pop() {
            for &other in &neighbours[index] {
                if !std::mem::replace(&mut affected[other], true) {
                    open.push(other);
                }
            }
        }
        affected
    }

    /// The time range in which further spans could be linked to a new span.
    pub fn window(&self) -> Option<Interval> {
        let affected = self.spans.iter().zip(self.affected()).filter(|(_, affected)| *affected);
        let reach = affected.map(|(held, _)| held.span.reach()).reduce(Interval::hull)?;
        Some(reach.widened(JOIN_WINDOW))
    }

    /// Keeps only the affected spans, and marks the losing copies as superseded.
    pub fn resolve(&mut self, observer: &Observer) {
        let mut affected = self.affected().into_iter();
        self.spans.retain(|_| affected.next() == Some(true));
        let mut start = 0;
        while let Some(first) = self.spans.get(start) {
            let mut reach = first.span.reach();
            let copies = self.spans[start..].iter().take_while(|held| {
                let is_copy = held.span.span_id == first.span.span_id
                    && reach.widened(JOIN_WINDOW).overlaps(held.span.reach());
                reach = reach.hull(held.span.reach());
                is_copy
            });
            let copies = start..start + copies.count();
            let winner = match copies.len() {
                1 => Some(start),
                _ => copies
                    .clone()
                    .max_by_key(|&index| precedence(&self.spans[index].span, observer)),
            };
            start = copies.end;
            for index in copies {
                self.spans[index].span.superseded = Some(index) != winner;
            }
        }
    }

    pub fn observe<'a>(&'a self, observer: &'a Observer) -> Vec<Observed<'a>> {
        self.spans.iter().map(|held| observer.observe(&held.span)).collect()
    }
}

/// The winners among a resolved trace's spans, each with its parent. No chain of parents is a cycle.
pub(crate) fn linked(mut spans: Vec<Observed>) -> impl Iterator<Item = Linked> {
    spans.retain(|it| !it.span.superseded);
    let parent_of = |span: &Span| {
        let start = spans.partition_point(|other| Some(other.span.span_id) < span.parent_span_id);
        (start..spans.len())
            .take_while(|&index| Some(spans[index].span.span_id) == span.parent_span_id)
            .find(|&index| are_near(span, spans[index].span))
    };
    let mut parents: Vec<_> = spans.iter().map(|it| parent_of(it.span)).collect();
    break_cycles(&mut parents);
    spans.into_iter().zip(parents)
}

/// Ranks conflicting copies of a span. One that shows a failure wins, then the one that ended last,
/// then the one with more attributes.
fn precedence(span: &Span, observer: &Observer) -> impl Ord {
    let observed = observer.observe(span);
    let failed = has_failed(&observed, dialect::read(&observed, None).as_ref());
    (failed, span.end(), span.attributes.iter().len(), Reverse(span.time))
}

/// Makes the first span of each cycle a root.
fn break_cycles(parents: &mut [Option<usize>]) {
    let mut reached_from = vec![None; parents.len()];
    for start in 0..parents.len() {
        let mut at = Some(start);
        while let Some(index) = at.filter(|&index| reached_from[index].is_none()) {
            reached_from[index] = Some(start);
            at = parents[index];
        }
        if let Some(entry) = at.filter(|&index| reached_from[index] == Some(start)) {
            let cycle = std::iter::successors(Some(entry), |&index| {
                parents[index].filter(|&parent| parent != entry)
            });
            let first = cycle.min().unwrap_or(entry);
            parents[first] = None;
        }
    }
}
