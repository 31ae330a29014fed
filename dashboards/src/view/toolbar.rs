//! The tabs, the range and the filters above every page.

use itertools::Itertools;
use serde_json::{Value, json};
use strum::VariantArray;
use uptake_analytics::explore::calls::choices;
use uptake_query::{Dimension, Filter, QueryError};
use uptake_schemas::Audience;

use super::PageRequest;
use super::page::Page;
use super::params::{NONE, decode, encode};
use super::request::USUAL_DAYS;

const RANGE: [&str; 3] = ["days", "from", "to"];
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
        let range = |(value, text): (&str, &str)| Link {
            text: text.into(),
            href: request.link(
                request.page,
                &here.keeping(|name, _| !RANGE.contains(&name)).with("days", value),
            ),
            is_current: !is_custom && days.as_deref() == Some(value),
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
        let input = |(name, label): (&'static str, _)| {
            let value = here.get(name).unwrap_or_default().to_owned();
            let is_date = name != "tenant"
                && (value.is_empty() || value.parse::<chrono::NaiveDate>().is_ok());
            Input { name, label, kind: if is_date { "date" } else { "text" }, value }
        };
        let owned = |params: super::QueryParams| {
            params.pairs().map(|(name, value)| (name.into(), value.into())).collect()
        };
        Ok(Self {
            tabs: Page::VARIANTS.iter().filter(|page| page.tab() == **page).map(tab).collect(),
            ranges: [("7", "7 days"), ("28", "28 days"), ("90", "90 days"), ("all", "All")]
                .map(range)
                .into(),
            period: period(request, first, last),
            chips: chips.collect(),
            action: request.link(request.page, &here.keeping(|name, _| name == "trace")),
            selects: selects(request).await?,
            inputs: [("tenant", "Tenant"), ("from", "From"), ("to", "Before")].map(input).into(),
            excludes_test: request.filter.exclude_test,
            kept: owned(here.keeping(|name, _| !IN_FORM.contains(&name) && name != "trace")),
            filters: owned(filters.clone()),
        })
    }
}

fn period(request: &PageRequest, first: chrono::NaiveDate, last: chrono::NaiveDate) -> String {
    let calendar = request.snapshot.calendar;
    let bound = |time: Option<uptake_schemas::Timestamp>, day: chrono::NaiveDate| match time {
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
        _ => {}
    }
    format!(
        "{} – {} · {}",
        bound(request.filter.from, first),
        bound(request.filter.to, last),
        calendar.0
    )
}
