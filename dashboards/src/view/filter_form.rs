//! The form of filters, and a chip for each one that is set.

use itertools::Itertools;
use serde_json::json;
use strum::VariantArray;
use uptake_query::Dimension::{self, *};
use uptake_schemas::Timestamp;

use super::navigation::Link;
use super::page::{Filtering, Page};
use super::params::{NONE, QueryParams, RANGE, decode, encode};
use super::range::TIME_OF_DAY;
use super::request::PageRequest;

/// The fields that are always in view, besides the server and the range.
const USUAL: [(Dimension, &str); 7] = [
    (Environment, "Environment"),
    (Client, "Client"),
    (Tool, "Tool"),
    (Tenant, "Tenant"),
    (Caller, "Caller"),
    (Status, "Status"),
    (ServerVersion, "Server version"),
];
/// The fields under “More filters”.
const MORE: [(Dimension, &str); 14] = [
    (User, "User"),
    (Session, "Session"),
    (ClientName, "Client's own name"),
    (ClientVersion, "Client version"),
    (Tier, "Tier"),
    (Approval, "Approval"),
    (Cause, "Cause of the error"),
    (ErrorType, "Error type"),
    (ErrorCode, "Error code"),
    (ErrorMessage, "Error message"),
    (FailedDependency, "Failed dependency"),
    (ProtocolVersion, "Protocol version"),
    (Transport, "Transport"),
    (Emitter, "Emitter"),
];

pub(crate) struct Select {
    pub name: &'static str,
    pub label: &'static str,
    /// Value, text, and whether it is chosen.
    pub options: Vec<(String, String, bool)>,
}

pub(crate) struct Input {
    pub name: &'static str,
    pub label: &'static str,
    pub kind: &'static str,
    pub value: String,
    /// Whether the page's script offers values for it.
    pub has_suggestions: bool,
}

/// Parameters that cannot be applied.
#[derive(Clone)]
pub(crate) struct Refusal {
    pub reason: String,
    /// All of the URL's parameters, which the form shows as they were typed.
    pub typed: QueryParams,
}

pub(crate) struct FilterForm {
    pub selects: Vec<Select>,
    pub inputs: Vec<Input>,
    pub more: Vec<Input>,
    /// `None` on a page that always leaves out test traffic.
    pub excludes_test: Option<bool>,
    /// The parameters that have no field.
    pub kept: Vec<(String, String)>,
}

/// The chosen value is always among the options, so that the form never misstates the filter.
fn select(
    name: &'static str,
    label: &'static str,
    values: impl Iterator<Item = String>,
    chosen: &str,
) -> Select {
    let values = values.chain([chosen.to_owned()]).filter(|it| !it.is_empty());
    let option = |value: String| {
        let text = if value.is_empty() { "All" } else { decode(&value).unwrap_or(NONE) }.to_owned();
        (value.clone(), text, value == chosen)
    };
    let sorted = values.sorted_by_key(|it| (it.to_lowercase(), it.clone())).dedup();
    Select { name, label, options: [String::new()].into_iter().chain(sorted).map(option).collect() }
}

/// The field for one end of the range, which is at `time` if the URL gives it.
fn time_input(
    request: &PageRequest,
    (name, label): (&'static str, &'static str),
    given: Option<&str>,
    time: Option<Timestamp>,
) -> Input {
    let calendar = request.snapshot.calendar;
    let shown = |time: Timestamp| time.to_utc().with_timezone(&calendar.0).naive_local();
    // A time with seconds, or in the second of two hours that clocks show alike, would not survive the field.
    let fits = |&time: &Timestamp| {
        time.0 % 60_000_000_000 == 0 && calendar.when_clocks_show(shown(time)) == time
    };
    let (kind, value) =
        match (given, time.filter(|_| request.params.get(name) == given).filter(fits)) {
            (None, _) => ("datetime-local", String::new()),
            (Some(_), Some(time)) => {
                ("datetime-local", shown(time).format(TIME_OF_DAY[0]).to_string())
            }
            (Some(given), None) => ("text", given.into()),
        };
    Input { name, label, kind, value, has_suggestions: false }
}

impl FilterForm {
    /// `here` are the parameters that the page keeps, and `typed` those that the fields show.
    pub(super) fn new(request: &PageRequest, here: &QueryParams, typed: &QueryParams) -> Self {
        let uses_all_filters = request.page.filtering() == Filtering::All;
        let server =
            request.filter.server.as_ref().map(|it| encode(&json!(it))).unwrap_or_default();
        let servers = request.snapshot.servers().into_iter().map(|it| encode(&json!(it)));
        let audiences = uptake_schemas::Audience::VARIANTS.iter().map(|it| encode(&json!(it)));
        let mut selects = vec![select("server", "Server", servers, &server)];
        selects.extend(uses_all_filters.then(|| {
            select("audience", "Audience", audiences, typed.get("audience").unwrap_or_default())
        }));

        let of = |dimensions: &[(Dimension, &'static str)]| {
            let used = dimensions
                .iter()
                .filter(|(dimension, _)| request.page.filtering().uses((*dimension).into()));
            let input = |&(dimension, label): &(Dimension, _)| Input {
                name: dimension.into(),
                label,
                kind: "text",
                value: typed.get(dimension.into()).unwrap_or_default().into(),
                has_suggestions: dimension != Session,
            };
            used.map(input).collect_vec()
        };
        let (mut inputs, more) = (of(&USUAL), of(&MORE));
        if request.page.has_range() {
            inputs.push(time_input(
                request,
                ("from", "From"),
                typed.get("from"),
                request.filter.from,
            ));
        }
        inputs.push(time_input(request, ("to", "Before"), typed.get("to"), request.filter.to));

        let fields =
            selects.iter().map(|it| it.name).chain(inputs.iter().chain(&more).map(|it| it.name));
        let fields = fields.chain(uses_all_filters.then_some("exclude_test")).collect_vec();
        let kept = here.keeping(|name, _| !fields.contains(&name)).into_pairs();
        Self {
            selects,
            inputs,
            more,
            excludes_test: uses_all_filters.then_some(request.filter.exclude_test),
            kept,
        }
    }

    pub fn uses_more(&self) -> bool {
        self.more.iter().any(|input| !input.value.is_empty())
    }
}

fn chip_text(name: &str, value: &str) -> String {
    let value = decode(value).unwrap_or("unknown");
    match name {
        "server" if value.is_empty() => "all servers".into(),
        "exclude_test" => "no test traffic".into(),
        "is" => value.replace('_', " "),
        "top" | "has" | "lacks" => format!("{name} {}", value.replace('_', " ")),
        "first_from" => format!("users first seen from {value}"),
        "first_to" => format!("users first seen before {value}"),
        _ => format!("{}: {value}", name.replace('_', " ")),
    }
}

/// Each filter that is set, as a link to the page without it. One that this page ignores says so.
pub(super) fn chips(request: &PageRequest, here: &QueryParams) -> Vec<Link> {
    // The two are one filter.
    let is_label = |name: &str| ["segment", "label"].contains(&name);
    let planned = request.snapshot.plan.as_ref().map_or("", |plan| &plan.server);
    let chip = |(name, value): (&str, &str)| {
        let is_other = |other: &str, its: &str| {
            (other, its) != (name, value) && !(is_label(name) && is_label(other))
        };
        let is_used = request.page.filtering().uses(name);
        Link {
            text: chip_text(name, value) + if is_used { "" } else { " (not used here)" },
            href: request.link(request.page, &here.keeping(is_other)),
            is_current: is_used,
        }
    };
    let filters = here.filters();
    let chips = (filters.pairs())
        .filter(|&(name, value)| !RANGE.contains(&name) && (name, value) != ("server", planned))
        .filter(|&(name, _)| name != "exclude_test" || request.filter.exclude_test)
        .filter(|&(name, _)| Some(name) != Page::subject(request.page));
    chips.map(chip).collect()
}
