//! How far in time one span can affect another.

use std::time::Duration;

use uptake_schemas::{Context, DAY, Interval, Span};

/// The maximum gap between related spans. Spans further apart are never joined.
pub const JOIN_WINDOW: Duration = Duration::from_mins(15);

/// The maximum gap between two reports of one request that do not overlap in time.
pub(crate) const TWIN_GAP: Duration = Duration::from_millis(50);

/// A handler that starts more than this after the handler above it ended is not part of that request.
pub(crate) const LEAK_GAP: Duration = Duration::from_millis(5);

const SESSION_MEMORY: Duration = Duration::from_hours(7 * 24);

pub(crate) fn are_near(one: &Span, other: &Span) -> bool {
    one.reach().widened(JOIN_WINDOW).overlaps(other.reach())
}

/// The time range in which a session's calls can inherit a context seen during `seen`. It extends
/// slightly backward, for clock skew and for emitters that name the client on only some calls.
pub(crate) fn inheritable(seen: Interval) -> Interval {
    Interval { first: seen.first - JOIN_WINDOW, last: seen.last + SESSION_MEMORY }
}

/// The time range of the spans that calls in this range can depend on. The extra day on each side
/// allows for chains of parents and children.
pub(crate) fn needed_for(calls: Interval) -> Interval {
    Interval { first: calls.first - SESSION_MEMORY, last: calls.last }.widened(DAY)
}

pub(crate) fn covered_by(context: &Context) -> Interval {
    inheritable(context.seen())
}
