//! The tabs, the range and the filters above every page.

use itertools::Itertools;
use serde_json::{Value, json};
use strum::VariantArray;
use uptake_analytics::explore::calls::choices;
use uptake_query::{Dimension, Filter, QueryError};
use uptake_schemas::{Audience, Timestamp};

use super::PageRequest;
use super::page::Page;
use super::params::{NONE, decode, encode};
use super::range::{TIME_OF_DAY, USUAL_DAYS};

const RANGE: [&str; 4] = ["days", "last", "from", "to"];
/// The ranges on offer: each one's parameter, its value and its text.
const RANGES: [(&str, &str, &str); 6] = [
    ("last", "1h", "1 hour"),
    ("last", "24h", "24 hours"),
    ("days", "7", "7 days"),
    ("days", "28", "28 days"),
    ("days", "90", "90 days"),
    ("days", "all", "All"),
];
const IN_FORM: [&str; 9] =
    ["from", "to", "server", "environment", "client", "audience", "tool", "tenant", "exclude_test"];

pub(crate) struct Link {
    pub text: String,
    pub href: String,
    pub is_current: bool,
}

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
}

pub(crate) struct Toolbar {
    pub tabs: Vec<Link>,
    pub ranges: Vec<Link>,
    /// The range in words.
    pub period: String,
    /// Each links to the page without it.
    pub chips: Vec<Link>,
    pub action: String,
    pub selects: Vec<Select>,
    pub inputs: Vec<Input>,
    pub excludes_test: bool,
    /// What the form of filters must pass on, and what a page's own form must.
    pub kept: Vec<(String, String)>,
    pub filters: Vec<(String, String)>,
}

/// The chosen value is always among the options, so that the form never misstates the filter.
fn select(name: &'static str, label: &'static str, values: Vec<Value>, chosen: &str) -> Select {
    let values = values.iter().map(encode).chain([chosen.to_owned()]).filter(|it| !it.is_empty());
    let option = |value: String| {
        let text = if value.is_empty() { "All" } else { decode(&value).unwrap_or(NONE) }.to_owned();
        (value.clone(), text, value == chosen)
    };
    let sorted = values.sorted_by_key(|it| (it.to_lowercase(), it.clone())).dedup();
    Select { name, label, options: [String::new()].into_iter().chain(sorted).map(option).collect() }
}

async fn selects(request: &PageRequest<'_>) -> Result<Vec<Select>, QueryError> {
    let Filter { from, to, server, .. } = request.filter.clone();
    let chosen_server = server.as_ref().map(|it| encode(&json!(it))).unwrap_or_default();
    let choices =
        choices(&request.snapshot.select(Filter { from, to, server, ..Filter::default() })?)
            .await?;
    let of_calls = |dimension: Dimension, label| {
        let name = dimension.into();
        let values = choices
            .iter()
            .filter(|choice| choice.dimension == dimension)
            .map(|choice| json!(choice.value));
        select(name, label, values.collect(), request.params.get(name).unwrap_or_default())
    };
    let audiences = Audience::VARIANTS.iter().map(|it| json!(it)).collect();
    Ok(vec![
        select(
            "server",
            "Server",
            request.snapshot.servers().into_iter().map_into().collect(),
            &chosen_server,
        ),
        of_calls(Dimension::Environment, "Environment"),
        of_calls(Dimension::Client, "Client"),
        select(
            "audience",
            "Audience",
            audiences,
            request.params.get("audience").unwrap_or_default(),
        ),
        of_calls(Dimension::Tool, "Tool"),
    ])
}

/// The two are one filter.
fn is_label(name: &str) -> bool {
    ["segment", "label"].contains(&name)
}

fn chip(name: &str, value: &str) -> String {
    let value = decode(value).unwrap_or("unknown");
    match name {
        "exclude_test" => "no test traffic".into(),
        "is" => value.replace('_', " "),
        "top" | "has" | "lacks" => format!("{name} {}", value.replace('_', " ")),
        "first_from" => format!("users first seen from {value}"),
        "first_to" => format!("users first seen before {value}"),
        _ => format!("{}: {value}", name.replace('_', " ")),
    }
}

impl Toolbar {
    pub async fn new(request: &PageRequest<'_>) -> Result<Self, QueryError> {
        let here = request.params.keeping(|name, _| name != "offset");
        let tab = |&page: &Page| Link {
            text: page.title().into(),
            href: request.link(page, &request.params.main()),
            is_current: page == request.page.tab(),
        };
        let (first, last) = request.days();
        let is_custom = here.get("from").or(here.get("to")).is_some();
        let days = here
            .get("days")
            .map(str::to_owned)
            .or((last == request.today()).then(|| USUAL_DAYS.to_string()));
        let current = match here.get("last") {
            Some(length) => Some(("last", length)),
            None => days.as_deref().map(|days| ("days", days)),
        };
        let range = |(name, value, text): (&str, &str, &str)| Link {
            text: text.into(),
            href: request.link(
                request.page,
                &here.keeping(|name, _| !RANGE.contains(&name) && name != "by").with(name, value),
            ),
            is_current: !is_custom && current == Some((name, value)),
        };
        let planned = request.snapshot.plan.as_ref().map_or("", |plan| &plan.server);
        let filters = here.filters();
        let chips = (filters.pairs())
            .filter(|&(name, value)| !RANGE.contains(&name) && (name, value) != ("server", planned))
            .filter(|&(name, _)| name != "exclude_test" || request.filter.exclude_test)
            .filter(|&(name, _)| Some(name) != request.page.subject())
            .map(|(name, value)| Link {
                text: if value.is_empty() { "all servers".into() } else { chip(name, value) },
                href: request.link(
                    request.page,
                    &here.keeping(|other, its| {
                        (other, its) != (name, value) && !(is_label(name) && is_label(other))
                    }),
                ),
                is_current: false,
            });
        let tenant = here.get("tenant").unwrap_or_default().to_owned();
        let inputs = [
            Input { name: "tenant", label: "Tenant", kind: "text", value: tenant },
            time_input(request, ("from", "From"), request.filter.from),
            time_input(request, ("to", "Before"), request.filter.to),
        ];
        let owned = |params: super::QueryParams| {
            params.pairs().map(|(name, value)| (name.into(), value.into())).collect()
        };
        Ok(Self {
            tabs: Page::VARIANTS.iter().filter(|page| page.tab() == **page).map(tab).collect(),
            ranges: RANGES.map(range).into(),
            period: period(request, first, last),
            chips: chips.collect(),
            action: request.link(request.page, &here.keeping(|name, _| name == "trace")),
            selects: selects(request).await?,
            inputs: inputs.into(),
            excludes_test: request.filter.exclude_test,
            kept: owned(here.keeping(|name, _| !IN_FORM.contains(&name) && name != "trace")),
            filters: owned(filters.clone()),
        })
    }
}

/// The field for one end of the range, which is at `time` if the URL gives it.
fn time_input(
    request: &PageRequest,
    (name, label): (&'static str, &'static str),
    time: Option<Timestamp>,
) -> Input {
    let (calendar, given) = (request.snapshot.calendar, request.params.get(name));
    let Some((given, time)) = given.zip(time) else {
        return Input { name, label, kind: "datetime-local", value: String::new() };
    };
    let shown = time.to_utc().with_timezone(&calendar.0).naive_local();
    // A time with seconds, or in the second of two hours that clocks show alike, would not survive the field.
    match time.0 % 60_000_000_000 == 0 && calendar.when_clocks_show(shown) == time {
        true => Input {
            name,
            label,
            kind: "datetime-local",
            value: shown.format(TIME_OF_DAY[0]).to_string(),
        },
        false => Input { name, label, kind: "text", value: given.into() },
    }
}

fn period(request: &PageRequest, first: chrono::NaiveDate, last: chrono::NaiveDate) -> String {
    let calendar = request.snapshot.calendar;
    let bound = |time: Option<Timestamp>, day: chrono::NaiveDate| match time {
        Some(time) if time != calendar.start_of(calendar.day_of(time)) => {
            time.to_utc().with_timezone(&calendar.0).format("%-d %b %Y, %R").to_string()
        }
        _ => day.format("%-d %b %Y").to_string(),
    };
    match (request.filter.from, request.filter.to) {
        (Some(from), Some(to)) if from == to => {
            return "An empty range: it ends where it starts".into();
        }
        (Some(from), None) if calendar.day_of(from) > last => {
            return format!("From {} · {}", bound(Some(from), calendar.day_of(from)), calendar.0);
        }
        (Some(from), None) if request.is_up_to_now() => {
            return format!("Since {} · {}", bound(Some(from), first), calendar.0);
        }
        _ => {}
    }
    format!(
        "{} – {} · {}",
        bound(request.filter.from, first),
        bound(request.filter.to, last),
        calendar.0
    )
}
