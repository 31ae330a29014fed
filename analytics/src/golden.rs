//! Reads the results of golden prompts from JUnit XML, which nearly every test runner can write.

use std::collections::BTreeMap;

use chrono::{SubsecRound, Utc};
use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uptake_schemas::GoldenRun;

const MAX_FAILURES_NAMED: usize = 10;
const MAX_NAME_CHARS: usize = 120;

/// The results of one run of a server's golden prompts.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GoldenResults {
    pub server: String,
    /// The hash of the tool listing that the prompts ran against.
    pub listing: String,
    /// The text of each JUnit XML file, by the file's name.
    pub junit: BTreeMap<String, String>,
}

/// How a test case ended, from best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Passed,
    Skipped,
    Failed,
}

type Fault = Box<dyn std::error::Error>;

/// The start of an attribute's value, which is empty if the element lacks it.
fn attribute(element: &BytesStart, name: &str) -> Result<String, Fault> {
    let Some(found) = element.try_get_attribute(name)? else { return Ok(String::new()) };
    Ok(found.decode_and_unescape_value(element.decoder())?.chars().take(MAX_NAME_CHARS).collect())
}

/// What a test case's attributes say. GoogleTest and CTest report a test that did not run in those.
fn stated_outcome(case: &BytesStart) -> Result<Outcome, Fault> {
    let outcome = |name| {
        Ok::<_, Fault>(match &*attribute(case, name)?.to_ascii_lowercase() {
            "notrun" | "disabled" | "skipped" | "suppressed" => Outcome::Skipped,
            "fail" | "failed" | "error" => Outcome::Failed,
            _ => Outcome::Passed,
        })
    };
    Ok(outcome("status")?.max(outcome("result")?))
}

/// Each test case's name and outcome. A failure that belongs to no case counts as one more.
fn cases_in(xml: &str) -> Result<Vec<(String, Outcome)>, Fault> {
    let mut reader = Reader::from_str(xml);
    reader.config_mut().expand_empty_elements = true;
    let (mut cases, mut open) = (Vec::new(), Vec::<Vec<u8>>::new());
    let (mut has_suite, mut has_failures) = (false, false);
    loop {
        match reader.read_event()? {
            Event::Start(element) => {
                let name = element.local_name().as_ref().to_ascii_lowercase();
                let is_in_case = open.last().is_some_and(|parent| parent == b"testcase");
                match (&name[..], cases.last_mut().filter(|_| is_in_case)) {
                    (b"testsuite" | b"testsuites", _) => {
                        has_suite = true;
                        for count in ["failures", "errors"] {
                            has_failures |=
                                attribute(&element, count)?.parse().is_ok_and(|it: u64| it > 0);
                        }
                    }
                    (b"testcase", _) => {
                        cases.push((attribute(&element, "name")?, stated_outcome(&element)?))
                    }
                    (b"failure" | b"error", Some((_, outcome))) => *outcome = Outcome::Failed,
                    (b"failure" | b"error", None) => has_failures = true,
                    (b"skipped", Some((_, outcome))) => *outcome = Outcome::Skipped.max(*outcome),
                    _ => {}
                }
                open.push(name);
            }
            Event::End(_) => drop(open.pop()),
            Event::Eof if !open.is_empty() => return Err("it is cut off".into()),
            Event::Eof if !has_suite => return Err("it has no <testsuite>".into()),
            Event::Eof => break,
            _ => {}
        }
    }
    if has_failures && cases.iter().all(|(_, outcome)| *outcome != Outcome::Failed) {
        cases.push(("(the suite)".into(), Outcome::Failed));
    }
    Ok(cases)
}

impl GoldenResults {
    /// Counts the results. It is an error if no prompt ran, since that must not pass for a success.
    pub fn into_run(self) -> Result<GoldenRun, String> {
        let Self { server, listing, junit } = self;
        if listing.len() != 16 || !listing.bytes().all(|it| it.is_ascii_hexdigit()) {
            return Err(
                "`listing` is a hash of 16 hex digits, as the check `surface` shows it".into()
            );
        }
        let mut cases = Vec::new();
        for (name, xml) in &junit {
            cases.extend(
                cases_in(xml).map_err(|error| format!("{name} is not JUnit XML: {error}"))?,
            );
        }
        let with = |wanted| cases.iter().filter(move |(_, outcome)| *outcome == wanted);
        let [passed, skipped, failed] =
            [Outcome::Passed, Outcome::Skipped, Outcome::Failed].map(|it| with(it).count() as u64);
        if passed + failed == 0 {
            return Err("no prompt ran: the files have no test case that was not skipped".into());
        }
        let failures =
            with(Outcome::Failed).take(MAX_FAILURES_NAMED).map(|it| it.0.clone()).collect();
        let (time, listing) = (Utc::now().trunc_subsecs(0), listing.to_ascii_lowercase());
        Ok(GoldenRun { time, server, listing, passed, failed, skipped, failures })
    }
}
