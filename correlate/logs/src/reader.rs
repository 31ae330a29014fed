//! Converts a row's cells to a record. Every format except spans goes through this.

use std::borrow::Cow;
use std::time::Duration;

use chrono_tz::Tz;
use serde_json::Value;
use strum::EnumCount;

use crate::mapping::{Field, Layout, Preset, Slot, normal};
use crate::time::{self, Clock, Order};
use crate::values::{self, Numbers, trace_id};
use crate::{BadRow, Log, Mapping, Outcome, Record, Unreadable, twice};

const CHATTER: &str = "no request";
const NOTHING: [&str; 7] = ["", "-", "null", "NULL", "None", "N/A", "n/a"];
const VERBS: [&str; 8] = ["GET", "POST", "PUT", "DELETE", "HEAD", "OPTIONS", "PATCH", "CONNECT"];

pub(crate) struct Reader<'a> {
    mapping: &'a Mapping,
    layout: Option<Layout>,
    clock: Clock,
    pub numbers: Numbers,
    log: Log,
    /// The records whose path does not look like an MCP server's, and whether any does.
    elsewhere: (Vec<usize>, bool),
    /// The error for the first ambiguous value, which names the option to set.
    doubt: Option<String>,
    bad_trace: Option<String>,
    /// Whether any row has had something in its error column.
    has_seen_error: bool,
    /// The records that count as answered only because their error column is empty.
    presumed_answered: Vec<usize>,
}

struct Cells<'c>([Option<(usize, &'c str)>; Field::COUNT]);

impl<'c> Cells<'c> {
    fn get(&self, field: Field) -> Option<&'c str> {
        self.0[field as usize].map(|it| it.1)
    }

    /// The `result` cell, if it is a status and not the text of an answer.
    fn result(&self) -> Option<&'c str> {
        self.get(Field::Result).filter(|text| Outcome::of_result(text).is_some())
    }
}

fn shown(text: &str) -> String {
    format!("`{}`", text.chars().take(60).collect::<String>())
}

fn choice<T>(
    given: &Option<String>,
    flag: &str,
    choices: [(&str, T); 2],
) -> Result<Option<T>, Unreadable> {
    let advice = format!("{flag} is {} or {}", choices[0].0, choices[1].0);
    let chosen = given
        .as_ref()
        .map(|it| choices.into_iter().find(|(word, _)| word.eq_ignore_ascii_case(it.trim())));
    chosen.map(|it| Ok(it.ok_or(Unreadable(advice))?.1)).transpose()
}

/// Reads the rows. They are read again if a later row reveals the date order or decimal sign of an
/// earlier one.
pub(crate) fn read_rows(
    mapping: &Mapping,
    rows: impl Fn(&mut Reader) -> Result<(), Unreadable>,
) -> Result<Log, Unreadable> {
    let zone = mapping.timezone.as_ref().map(|name| {
        Tz::from_str_insensitive(name.trim()).map_err(|_| {
            Unreadable(format!("--timezone: `{name}` is not a time zone such as Europe/Berlin"))
        })
    });
    let (zone, mut shown) = (zone.transpose()?, None);
    loop {
        let order = choice(
            &mapping.date_order,
            "--date-order",
            [("dmy", Order::DayFirst), ("mdy", Order::MonthFirst)],
        )?;
        let given = choice(&mapping.decimal, "--decimal", [("comma", ','), ("point", '.')])?;
        let (shown_order, shown_sign) = shown.unwrap_or_default();
        let mut reader = Reader {
            mapping,
            layout: None,
            clock: Clock { zone, order, shown: shown_order },
            numbers: Numbers { given, shown: shown_sign, ..Numbers::default() },
            log: Log { precision: i64::MAX, ..Log::default() },
            elsewhere: Default::default(),
            doubt: None,
            bad_trace: None,
            has_seen_error: false,
            presumed_answered: Vec::new(),
        };
        rows(&mut reader)?;
        let Reader { clock, numbers, doubt, .. } = &reader;
        let is_revised = numbers.has_assumed
            && numbers.shown.is_some_and(|it| it != numbers.usual.unwrap_or('.'));
        match doubt {
            _ if shown.is_none() && (doubt.is_some() || is_revised) => {
                shown = Some((clock.shown, numbers.shown))
            }
            Some(doubt) => return Err(Unreadable::of(doubt)),
            None => return Ok(reader.finish()),
        }
    }
}

impl Reader<'_> {
    /// Chooses the layout for these columns. Call this before the first row.
    pub fn choose(
        &mut self,
        columns: &[String],
        known: Option<&'static Preset>,
    ) -> Result<&Layout, Unreadable> {
        let layout = Layout::new(self.mapping, columns, known)?;
        self.log.preset.clone_from(&layout.preset.name);
        self.log.columns.clone_from(&layout.columns);
        Ok(self.layout.insert(layout))
    }

    /// Counts a line as skipped because it is the gateway's own message, not a request.
    pub fn skip_chatter(&mut self) {
        self.log.skip(CHATTER);
    }

    pub fn reject(&mut self, line: u32, reason: impl ToString) {
        self.log.bad_rows.push(BadRow { line, reason: reason.to_string() });
    }

    pub fn named_row<'c>(
        &mut self,
        line: u32,
        cells: impl Iterator<Item = (&'c str, &'c str)>,
    ) -> Result<(), Unreadable> {
        let cells: Vec<_> = cells
            .map(|(name, text)| (self.layout.as_ref().and_then(|it| it.slot(name)), text))
            .collect();
        self.row(line, cells.into_iter())
    }

    pub fn row<'c>(
        &mut self,
        line: u32,
        cells: impl Iterator<Item = (Option<Slot>, &'c str)>,
    ) -> Result<(), Unreadable> {
        let mut best = Cells([None; Field::COUNT]);
        for ((field, rank), text) in cells.filter_map(|(slot, text)| Some((slot?, text.trim()))) {
            let held = &mut best.0[field as usize];
            if !NOTHING.contains(&text) && held.is_none_or(|it| rank < it.0) {
                *held = Some((rank, text));
            }
        }
        if let Err(reason) = self.record(line, &best)? {
            self.reject(line, reason);
        }
        Ok(())
    }

    /// Adds the row to the log. The inner error rejects the row, and the outer one fails the file.
    fn record(&mut self, line: u32, cells: &Cells) -> Result<Result<(), String>, Unreadable> {
        // nginx escapes the quotes of a body that it logs as text.
        let body: Value = cells
            .get(Field::Body)
            .and_then(|it| it.replace("\\x22", "\"").parse().ok())
            .unwrap_or_default();
        let (verb, method) = match cells.get(Field::Method) {
            Some(verb) if VERBS.contains(&verb) => (Some(verb), body["method"].as_str()),
            // LiteLLM puts the path there when it refuses a request before reading it.
            Some(path) if path.starts_with('/') => (Some("POST"), None),
            method => (cells.get(Field::HttpMethod), method.or(body["method"].as_str())),
        };
        // nginx's request line is the verb, the path and the protocol.
        let mut request = verb.into_iter().flat_map(|it| it.split(' '));
        let (verb, path) = (request.next(), cells.get(Field::Path).or(request.next()));
        let path = path.or(cells.get(Field::Method).filter(|it| it.starts_with('/')));
        let tool = cells.get(Field::Tool).or(body["params"]["name"].as_str());
        let is_call = |method: &str| {
            method == "tools/call"
                || ["tools_call", "tool_call", "calltool", "call_tool", "call_mcp_tool", "invoke"]
                    .iter()
                    .any(|it| normal(method).contains(it))
        };
        let is_mixed = self.layout.as_ref().is_some_and(|it| it.preset.is_mixed);
        let why_not = match (method, tool) {
            _ if self
                .mapping
                .path
                .as_ref()
                .zip(path)
                .is_some_and(|(start, path)| !path.starts_with(start)) =>
            {
                Some("another path")
            }
            (Some(method), _) => (!is_call(method)).then_some("another MCP method"),
            (None, Some(_)) => None,
            _ if verb.is_some_and(|it| !it.eq_ignore_ascii_case("POST")) => Some("no POST"),
            _ if cells.get(Field::Status) == Some("202") => Some("a notification"),
            _ => (verb.is_none() && (is_mixed || self.lacks_every_sign_of_a_request(cells)))
                .then_some(CHATTER),
        };
        if let Some(why) = why_not {
            self.log.skip(why);
            return Ok(Ok(()));
        }

        let timing = match self.timing(line, cells)? {
            Ok(timing) => timing,
            Err(reason) => return Ok(Err(reason)),
        };
        let trace = cells.get(Field::TraceId).or(body["params"]["_meta"]["traceparent"].as_str());
        let trace = trace.and_then(|text| {
            // The other keys may still find its call.
            let note = || format!("Some trace ids cannot be read, and are not used. The first is {} on line {line}.", shown(text));
            trace_id(text).inspect_err(|()| _ = self.bad_trace.get_or_insert_with(note)).ok()?
        });
        let stated_outcome = match self.outcome(cells) {
            Ok(outcome) => outcome,
            Err(reason) => return Ok(Err(reason)),
        };
        self.has_seen_error |= cells.get(Field::Error).is_some();
        let outcome = match stated_outcome {
            Some(outcome) => outcome,
            None if self.has_column(&[Field::Error]) => {
                self.presumed_answered.push(self.log.records.len());
                Outcome::Answered
            }
            None => Outcome::Unknown,
        };
        let of_body =
            || body.get("id").map(|id| id.as_str().map_or(id.to_string(), Into::into).into());
        // A spreadsheet or a data frame writes the id 7 as 7.0.
        let jsonrpc: Option<Cow<str>> = cells
            .get(Field::JsonrpcId)
            .map(|it| it.strip_suffix(".0").unwrap_or(it).into())
            .or_else(of_body);
        let status = cells
            .get(Field::Status)
            .or(cells.result())
            .or(cells.get(Field::Success))
            .or(cells.get(Field::Error));
        let texts = [
            tool,
            status,
            trace.as_deref(),
            cells.get(Field::RequestId),
            cells.get(Field::SessionId),
            jsonrpc.as_deref(),
        ];
        // A table with no column for either is taken to be one of tool calls.

        let is_call = method.or(tool).is_some()
            || (verb.or(path).is_none() && !self.has_column(&[Field::Tool, Field::Method]));
        match path.map(|it| it.to_lowercase().contains("mcp")) {
            Some(false) if !is_call && self.mapping.path.is_none() => {
                self.elsewhere.0.push(self.log.records.len())
            }
            Some(true) => self.elsewhere.1 = true,
            _ => {}
        }
        let bounds = self.log.keep(texts);
        self.log.records.push(Record { outcome, is_call, bounds, ..timing });
        Ok(Ok(()))
    }

    fn has_column(&self, fields: &[Field]) -> bool {
        self.layout
            .as_ref()
            .is_some_and(|layout| layout.fields.iter().any(|field| fields.contains(field)))
    }

    /// Whether this row lacks the request details and outcome that the log has columns for. If
    /// requests have other details, a status word alone is not enough, because a gateway's
    /// housekeeping logs `status: failed` too.
    fn lacks_every_sign_of_a_request(&self, cells: &Cells) -> bool {
        use Field::*;
        let details = [DurationMs, DurationS, Duration, Path, JsonrpcId, RequestId, TraceId];
        let has_any = |fields: &[Field]| fields.iter().any(|&field| cells.get(field).is_some());
        let has_code = cells.get(Status).is_some_and(|status| {
            status.starts_with(|first: char| first.is_ascii_digit() || first == '-')
        });
        let requests_have_more = self.has_column(&[Tool, Method]) && self.has_column(&details);
        let has_outcome = has_code || (!requests_have_more && has_any(&[Status, Result, Success]));
        self.has_column(&[Tool, Method, HttpMethod, Status]) && !has_any(&details) && !has_outcome
    }

    fn timing(&mut self, line: u32, cells: &Cells) -> Result<Result<Record, String>, Unreadable> {
        let units = [
            (Field::DurationMs, Some(1.0)),
            (Field::DurationS, Some(1e3)),
            (Field::Duration, None),
        ];
        let duration = units.into_iter().find_map(|(field, unit)| Some((cells.get(field)?, unit)));
        let mut duration_ms = match duration
            .map(|(text, unit)| (text, self.numbers.milliseconds(text, unit)))
        {
            None => None,
            Some((_, Ok(milliseconds))) => Some(milliseconds),
            Some((_, Err(values::Fault::NoUnit))) => {
                let note = "The durations have no unit, and are left out. Give --map duration_ms=COLUMN, or duration_s.";
                self.log.notes = vec![note.into()];
                None
            }
            Some((text, Err(values::Fault::NoDecimalSign))) => {
                self.doubt.get_or_insert(format!(
                    "line {line}: {} is ambiguous; give --decimal comma or --decimal point",
                    shown(text)
                ));
                None
            }
            Some((text, Err(values::Fault::Unreadable))) => {
                return Ok(Err(format!("{} is not a duration", shown(text))));
            }
        };

        let mut times = [None; 2];
        for (time, field) in times.iter_mut().zip([Field::Time, Field::EndTime]) {
            let text: Cow<str> = match (cells.get(field), cells.get(Field::Date)) {
                (Some(clock), Some(date)) if clock.find(':').is_some_and(|it| it <= 2) => {
                    format!("{date} {clock}").into()
                }
                (Some(text), _) => text.into(),
                (None, Some(text))
                    if field == Field::Time && cells.get(Field::EndTime).is_none() =>
                {
                    text.into()
                }
                _ => continue,
            };
            let fault = match self.clock.read(&text) {
                Ok((read, step)) => {
                    (*time, self.log.precision) = (Some(read), self.log.precision.min(step));
                    continue;
                }
                Err(fault) => fault,
            };
            let text = shown(&text);
            return Ok(Err(match fault {
                time::Fault::NoZone => return Err(Unreadable(format!("line {line}: {text} names no time zone; give --timezone, as in UTC or Europe/Berlin"))),
                time::Fault::NoOrder => self.doubt.get_or_insert(format!("line {line}: {text} is ambiguous; give --date-order dmy or --date-order mdy")).clone(),
                time::Fault::ClockChange => format!("{text} is ambiguous or does not exist, as the clocks changed"),
                time::Fault::Unreadable => format!("{text} is not a date and time"),
            }));
        }
        let (time, marks_end) = match (times, duration_ms) {
            ([Some(start), end], _) => {
                duration_ms = duration_ms
                    .or(end.filter(|&end| end >= start).map(|end| (end.0 - start.0) as f64 / 1e6));
                (start, false)
            }
            ([None, Some(end)], Some(milliseconds)) => {
                (end - Duration::from_secs_f64(milliseconds / 1e3), false)
            }
            ([None, Some(end)], None) => (end, true),
            ([None, None], _) => return Ok(Err("it has no time".into())),
        };
        Ok(Ok(Record {
            line,
            time,
            marks_end,
            duration_ms,
            outcome: Outcome::Unknown,
            is_call: false,
            bounds: Default::default(),
        }))
    }

    /// How the row says that its request ended. Any sign of failure outranks a sign of success.
    fn outcome(&self, cells: &Cells) -> Result<Option<Outcome>, String> {
        let read = |field, read: fn(&str) -> Option<Outcome>| {
            cells
                .get(field)
                .map(|text| {
                    read(text).ok_or_else(|| {
                        format!("{} is not a status: write ok, error or a code", shown(text))
                    })
                })
                .transpose()
        };
        let error =
            cells.get(Field::Error).filter(|it| Outcome::of_success(it) != Some(Outcome::Failed));
        // Envoy logs 0 when it sent no response. Elsewhere, 0 may as well mean success.
        let is_envoy = self.has_column(&[Field::Flags])
            || self.layout.as_ref().is_some_and(|layout| layout.preset.name.starts_with("envoy"));
        let is_readable = |field| is_envoy || cells.get(field) != Some("0");
        let result =
            cells.result().and_then(Outcome::of_result).filter(|_| is_readable(Field::Result));
        let status = read(Field::Status, Outcome::of_status)?
            .filter(|_| is_readable(Field::Status))
            .or(result);
        let reason = error.map(Outcome::of_error);
        let is_error_line =
            cells.get(Field::Level).is_some_and(|it| it.eq_ignore_ascii_case("error"));
        // A 5xx or the word `error` says little. A reason such as "connection refused" says more.
        let is_general = status.is_some_and(|it| it.is_failure() && it != Outcome::Denied);
        let told = [
            cells.get(Field::Flags).and_then(|flags| Outcome::of_flags(flags, status)),
            reason.filter(|&it| is_general && it != Outcome::Failed),
            status,
            // Beside a status, a bare number is more likely the tool's answer than a second code.
            result.filter(|_| cells.result().is_some_and(|text| text.parse::<u32>().is_err())),
            reason,
            read(Field::Success, Outcome::of_success)?,
            (is_error_line && status.is_none()).then_some(Outcome::Failed),
        ];
        let told = told.into_iter().flatten();
        Ok(told.clone().find(|outcome| outcome.is_failure()).or(told.clone().next()))
    }

    fn finish(self) -> Log {
        let mut log = self.log;
        let (elsewhere, has_mcp_path) = self.elsewhere;
        // An error column that is always empty proves nothing if an ignored column may hold the
        // outcome.
        if !self.has_seen_error && log.preset == "generic" && !log.columns.ignored.is_empty() {
            for place in self.presumed_answered {
                log.records[place].outcome = Outcome::Unknown;
            }
        }
        log.notes.extend(self.bad_trace);
        if has_mcp_path {
            log.remove(&elsewhere, "another path");
        }
        twice::join_by_request_id(&mut log);
        if self.layout.is_some_and(|it| it.preset.logs_twice) {
            twice::drop_other_http_lines(&mut log);
        }
        log
    }
}
