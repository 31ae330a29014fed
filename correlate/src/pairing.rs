//! The state of a correlation in progress: the records, the calls, and the pairs found so far.

use std::time::Duration;

use uptake_gateway_logs::{Log, Record, Text};
use uptake_schemas::{Interval, Timestamp};

use crate::fit::{Fit, Point};
use crate::names::Names;
use crate::server_calls::ServerCalls;

/// The key that a match is based on, strongest first.
#[derive(Clone, Copy, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum By {
    Trace,
    RequestId,
    /// The session id together with the JSON-RPC id.
    Session,
    Time,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum State {
    #[default]
    Free,
    /// It may have a match, but the match cannot be identified.
    Doubtful,
    Paired(u32, By),
    /// The call is an additional attempt at this record's request.
    Retried(u32),
}

impl State {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Free | Self::Doubtful)
    }
}

pub(crate) struct Pairing<'a> {
    pub log: &'a Log,
    /// One for each of the log's records.
    pub theirs: Vec<Point>,
    pub ours: ServerCalls<'a>,
    pub names: Names,
    pub records: Vec<State>,
    /// The state of each held call. Calls past the end of this list are [`State::Free`].
    calls: Vec<State>,
    /// From the first record to the last, by the gateway's clock.
    pub span: Interval,
    pub fit: Fit,
    /// Whether the clock offset is known. Until it is, times cannot be compared.
    pub knows_offset: bool,
    /// The gateway and the server use the same session ids.
    pub shares_sessions: bool,
    /// The log may include other customers' requests.
    pub is_shared: bool,
    pub notes: Vec<String>,
}

impl<'a> Pairing<'a> {
    pub fn new(log: &'a Log, mut ours: ServerCalls<'a>) -> Self {
        ours.by_end = 2 * log.records.iter().filter(|it| it.marks_end).count() > log.records.len();
        ours.with_requests = log.records.iter().any(|it| !it.is_call);
        let mut names = Names::new();
        let point = |record: &Record| Point {
            at: record.time.0.saturating_add(
                record.duration_ms.filter(|_| ours.by_end).map_or(0, |ms| (ms * 1e6) as i64),
            ),
            ms: record.duration_ms.map(|it| it as f32),
            tool: names.of(log.text(record, Text::Tool), false),
            outcome: record.outcome,
        };
        let theirs: Vec<_> = log.records.iter().map(point).collect();
        let times = theirs.iter().map(|it| Interval::at(Timestamp(it.at)));
        Self {
            span: times.reduce(Interval::hull).unwrap_or(Interval::at(Timestamp(0))),
            records: vec![State::Free; theirs.len()],
            calls: Vec::new(),
            fit: Fit::learnt(&[], log.precision),
            knows_offset: false,
            is_shared: false,
            shares_sessions: false,
            notes: Vec::new(),
            log,
            theirs,
            ours,
            names,
        }
    }

    /// The log's time range by the server's clock, widened by `margin` nanoseconds on each side.
    pub fn around(&self, margin: i64) -> Interval {
        let [first, last] = [self.span.first, self.span.last]
            .map(|it| Timestamp(it.0.saturating_sub(self.fit.offset)));
        Interval { first, last }.widened(Duration::from_nanos(margin as u64))
    }

    pub fn text(&self, record: u32, text: Text) -> Option<&'a str> {
        self.log.text(&self.log.records[record as usize], text)
    }

    pub fn record(&self, record: u32) -> &Point {
        &self.theirs[record as usize]
    }

    pub fn call(&self, call: u32) -> &Point {
        &self.ours.held[call as usize].point
    }

    pub fn state_of(&self, call: u32) -> State {
        self.calls.get(call as usize).copied().unwrap_or_default()
    }

    /// Sets a call's state.
    pub fn set_state(&mut self, call: u32, state: State) {
        self.calls.resize(self.ours.held.len(), State::Free);
        self.calls[call as usize] = state;
    }

    pub fn pair(&mut self, record: u32, call: u32, by: By) {
        self.records[record as usize] = State::Paired(call, by);
        self.set_state(call, State::Paired(record, by));
    }

    /// Marks these records and calls as ambiguous.
    pub fn doubt(&mut self, (records, calls): (Vec<u32>, Vec<u32>)) {
        records.into_iter().for_each(|record| self.records[record as usize] = State::Doubtful);
        calls.into_iter().for_each(|call| self.set_state(call, State::Doubtful));
    }

    pub fn open_records(&self) -> impl Iterator<Item = u32> {
        (0..).zip(&self.records).filter(|it| it.1.is_open()).map(|it| it.0)
    }

    /// Each record that is paired, with its call.
    pub fn pairs(&self) -> impl Iterator<Item = (u32, u32, By)> {
        (0..).zip(&self.records).filter_map(|(record, state)| match *state {
            State::Paired(call, by) => Some((record, call, by)),
            _ => None,
        })
    }
}
