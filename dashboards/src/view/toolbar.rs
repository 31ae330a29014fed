//! What stands around every page: the navigation, the range and the filters.

use chrono::NaiveDate;
use uptake_schemas::{Calendar, Timestamp};

use super::PageRequest;
use super::filter_form::{FilterForm, Refusal, chips};
use super::navigation::{Link, navigation};
use super::page::Filtering;
use super::params::{QueryParams, RANGE};
use super::range::USUAL_DAYS;

/// The ranges on offer: each one's parameter, its value and its text.
const RANGES: [(&str, &str, &str); 6] = [
    ("last", "1h", "1 hour"),
    ("last", "24h", "24 hours"),
    ("days", "7", "7 days"),
    ("days", "28", "28 days"),
    ("days", "90", "90 days"),
    ("days", "all", "All"),
];

pub(crate) struct Toolbar {
    pub navigation: Vec<(&'static str, Vec<Link>)>,
    pub ranges: Vec<Link>,
    /// The range in words, with its time zone.
    pub period: String,
    /// This page with its range as dates, unless it has them already.
    pub fixed_link: Option<String>,
    pub chips: Vec<Link>,
    /// The page's own URL, with no parameters.
    pub action: String,
    pub form: Option<FilterForm>,
    /// Why the typed filters were not applied, and the page without those that are at fault.
    pub refusal: Option<(String, String)>,
    /// Where the page's script gets the values to suggest.
    pub suggestions: String,
    /// What a page's own form must pass on.
    pub filters: Vec<(String, String)>,
}

fn ranges(request: &PageRequest, here: &QueryParams) -> Vec<Link> {
    let is_custom = here.get("from").or(here.get("to")).is_some();
    let usual = (request.days().1 == request.today()).then(|| USUAL_DAYS.to_string());
    let current = match here.get("last") {
        Some(length) => Some(("last", length)),
        None => here.get("days").or(usual.as_deref()).map(|days| ("days", days)),
    };
    let timeless = here.keeping(|name, _| {
        !RANGE.contains(&name) && !["by", "day", "week", "hour", "minute"].contains(&name)
    });
    let range = |(name, value, text): (&str, &str, &str)| Link {
        text: text.into(),
        href: request.link(request.page, &timeless.with(name, value)),
        is_current: !is_custom && current == Some((name, value)),
    };
    RANGES.map(range).into()
}

fn fixed_link(request: &PageRequest, here: &QueryParams) -> Option<String> {
    let whole_second = |time: Timestamp| Timestamp(time.0 - time.0.rem_euclid(1_000_000_000));
    let [from, to] = [request.filter.from, request.filter.to.or(Some(request.now))];
    let mut fixed = here.keeping(|name, _| !RANGE.contains(&name));
    for (name, time) in [("from", from), ("to", to)] {
        fixed = time
            .map_or(fixed.clone(), |time| fixed.with(name, &request.as_bound(whole_second(time))));
    }
    let is_fixed = here.get("to").is_some() && (here.get("from").is_some() || from.is_none());
    (!is_fixed).then(|| request.link(request.page, &fixed))
}

impl Toolbar {
    pub fn new(request: &PageRequest, refusal: Option<Refusal>) -> Self {
        let here = request
            .params
            .keeping(|name, _| name != "offset" && (name != "q" || request.fits_in_a_url()));
        let (is_filtered, has_range) =
            (request.page.filtering() != Filtering::None, request.page.has_range());
        let of_calls = here.keeping(|name, _| RANGE.contains(&name) || name == "server");
        Self {
            navigation: navigation(request),
            ranges: if has_range { ranges(request, &here) } else { Vec::new() },
            period: if has_range {
                period(request)
            } else {
                format!("Times are in {}", request.snapshot.calendar.0)
            },
            fixed_link: fixed_link(request, &here).filter(|_| has_range),
            chips: if is_filtered { chips(request, &here) } else { Vec::new() },
            action: request.link(request.page, &here.keeping(|name, _| name == "trace")),
            form: is_filtered.then(|| {
                FilterForm::new(request, &here, refusal.as_ref().map_or(&here, |it| &it.typed))
            }),
            refusal: refusal.map(|it| (it.reason, request.link(request.page, &here))),
            suggestions: format!("{}/suggestions{}", request.frame.base(), of_calls.query()),
            filters: here.filters().into_pairs(),
        }
    }
}

/// One end of a range: the time, unless that is a midnight, and then the day.
fn bound(time: Option<Timestamp>, day: NaiveDate, calendar: Calendar) -> String {
    match time {
        Some(time) if time != calendar.start_of(calendar.day_of(time)) => {
            time.to_utc().with_timezone(&calendar.0).format("%-d %b %Y, %R").to_string()
        }
        _ => day.format("%-d %b %Y").to_string(),
    }
}

/// A start and an end that is not included, as in `2 Mar 2026 – 29 Mar 2026`.
pub(super) fn range_in_words([from, to]: [Timestamp; 2], calendar: Calendar) -> String {
    let last = calendar.day_of(Timestamp(to.0 - 1));
    format!(
        "{} – {}",
        bound(Some(from), calendar.day_of(from), calendar),
        bound(Some(to), last, calendar)
    )
}

fn period(request: &PageRequest) -> String {
    let (calendar, (first, last)) = (request.snapshot.calendar, request.days());
    let bound = |time, day| bound(time, day, calendar);
    let range = match (request.filter.from, request.filter.to) {
        (Some(from), Some(to)) if from == to => {
            return "An empty range: it ends where it starts".into();
        }
        (Some(from), None) if calendar.day_of(from) > last => {
            format!("From {}", bound(Some(from), calendar.day_of(from)))
        }
        (Some(from), None) if request.is_up_to_now() => {
            format!("Since {}", bound(Some(from), first))
        }
        (from, to) => format!("{} – {}", bound(from, first), bound(to, last)),
    };
    format!("{range} · {}", calendar.0)
}
