//! One request for a page: its filters, resolved against the data.

use chrono::{Days, NaiveDate};
use tokio::sync::OnceCell;
use uptake_query::{
    Condition, Dimension, Extract, Filter, QueryError, RowRange, Selection, Snapshot,
};
use uptake_schemas::{Interval, Timestamp};

use super::page::Page;
use super::params::{OF_FILTER, OF_VIEW, QueryParams, RANGE, decode};
use super::range::{USUAL_DAYS, chosen_unit, range};
use crate::view::frame::Frame;

pub(crate) const MAX_CSV_ROWS: usize = 100_000;
const ROWS_IN_JSON: usize = 1000;
const ROWS_OF_A_WHOLE_PAGE: usize = 200;
/// See [`PageRequest::defers`].
const MAX_CALLS_SCANNED: u64 = 10_000_000;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Layout {
    Html,
    Csv,
    /// CSV for a spreadsheet.
    Excel,
    Json,
}

pub(crate) struct PageRequest<'a> {
    pub page: Page,
    pub layout: Layout,
    pub frame: &'a Frame,
    pub snapshot: &'a Snapshot,
    pub params: QueryParams,
    pub filter: Filter,
    pub selection: Selection<'a>,
    pub now: Timestamp,
    /// When the server's calls begin and end.
    extent: Option<Interval>,
    offset: usize,
    pub(super) chosen_unit: Option<Dimension>,
    pub(super) previous: OnceCell<Option<[Timestamp; 2]>>,
}

pub(super) fn mistake(text: impl Into<String>) -> QueryError {
    QueryError::InvalidRequest(text.into())
}

impl<'a> PageRequest<'a> {
    pub fn new(
        page: Page,
        layout: Layout,
        frame: &'a Frame,
        snapshot: &'a Snapshot,
        params: QueryParams,
    ) -> Result<Self, QueryError> {
        if let Some(name) = params.given_twice() {
            return Err(mistake(format!("`{name}` is given twice")));
        }
        let now = Timestamp::now();
        let calendar = snapshot.calendar;
        let server = match params.get("server") {
            Some("") => None,
            Some(server) => Some(decode(server).unwrap_or_default().to_owned()),
            None => snapshot.plan.as_ref().map(|plan| plan.server.clone()),
        };
        let extent = snapshot.extent(server.as_deref(), now);
        let [from, to] = range(&params, calendar, now, extent)?;
        if from.zip(to).is_some_and(|(from, to)| from > to) {
            return Err(mistake("the range ends before it starts: `from` is after `to`"));
        }
        let is_condition = |name: &str| {
            !(RANGE.contains(&name) || OF_FILTER.contains(&name) || OF_VIEW.contains(&name))
        };
        let conditions = params.pairs().filter(|it| is_condition(it.0));
        let conditions = conditions.map(|(name, value)| match (name, decode(value)) {
            ("segment", Some(segment)) => {
                let label = params.get("label").ok_or(mistake("`segment` needs a `label`"))?;
                Ok(Condition::Labelled(segment.into(), decode(label).map(Into::into)))
            }
            (name, value) => Condition::parse(name, value, snapshot.calendar),
        });
        if params.get("label").is_some() && params.get("segment").is_none() {
            return Err(mistake("`label` needs a `segment`"));
        }
        let filter = Filter {
            from,
            to,
            server,
            environment: params.get("environment").map(|it| decode(it).unwrap_or_default().into()),
            exclude_test: match params.get("exclude_test") {
                None | Some("false" | "0") => false,
                Some("true" | "1" | "on") => true,
                Some(_) => return Err(mistake("`exclude_test` is true or false")),
            },
            conditions: conditions.collect::<Result<_, _>>()?,
            ..Filter::default()
        };
        let offset = params.get("offset").map_or(Ok(0), str::parse::<u32>);
        let offset = offset.map_err(|_| mistake("`offset` is a number of rows"))? as usize;
        let selection = snapshot.select(filter.clone())?;
        let chosen_unit = chosen_unit(&params)?;
        Ok(Self {
            page,
            layout,
            frame,
            snapshot,
            params,
            filter,
            selection,
            now,
            extent,
            offset,
            chosen_unit,
            previous: OnceCell::new(),
        })
    }

    /// The tool, tenant, session or trace that the page is about.
    pub fn subject(&self) -> Result<&str, QueryError> {
        let name = self.page.subject().unwrap_or_default();
        self.value(name).ok_or_else(|| mistake(format!("this page needs `{name}` in its URL")))
    }

    pub fn today(&self) -> NaiveDate {
        self.snapshot.calendar.day_of(self.now)
    }

    /// A filter's value, unless it is absent or stands for the unknown.
    pub fn value(&self, name: &str) -> Option<&str> {
        decode(self.params.get(name)?)
    }

    /// Whether the range is given by its length up to the present.
    pub fn is_up_to_now(&self) -> bool {
        self.params.get("last").is_some()
            && self.params.get("from").or(self.params.get("to")).is_none()
    }

    /// The first day of the range and the last. An open end is that of the data.
    pub fn days(&self) -> (NaiveDate, NaiveDate) {
        let day = |time| self.snapshot.calendar.day_of(time);
        let newest = self.extent.map(|it| day(it.last));
        let open_end =
            newest.filter(|&it| it + Days::new(USUAL_DAYS) <= self.today() && !self.is_up_to_now());
        let last =
            self.filter.to.map_or(open_end.unwrap_or(self.today()), |to| day(Timestamp(to.0 - 1)));
        let first = self.filter.from.or(self.extent.map(|it| it.first)).map_or(last, day);
        (first.min(last), last)
    }

    /// When the range ends, or the present if that is earlier. A range that was moved back to the last
    /// call, or has no end and no recent call, ends with that call.
    pub fn end(&self) -> Timestamp {
        let is_chosen = self.is_up_to_now()
            || self
                .params
                .get("to")
                .or(self.params.get("days").filter(|&it| it != "all"))
                .is_some();
        let is_old = |last: &Timestamp| {
            self.snapshot.calendar.day_of(*last) + Days::new(USUAL_DAYS) <= self.today()
        };
        let last_call = self.extent.map(|it| it.last).filter(|last| !is_chosen && is_old(last));
        let after_last_call = last_call.map(|last| Timestamp(last.0 + 1));
        [self.filter.to, after_last_call].into_iter().flatten().fold(self.now, Timestamp::min)
    }

    /// The rows wanted of a table that usually shows so many.
    pub fn row_range(&self, table: &str, usual: usize) -> RowRange {
        let is_chosen = self.params.get("table") == Some(table);
        let most = match self.layout {
            Layout::Csv | Layout::Excel if is_chosen => MAX_CSV_ROWS,
            Layout::Json => ROWS_IN_JSON,
            _ if is_chosen => ROWS_OF_A_WHOLE_PAGE,
            _ => usual,
        };
        RowRange { skip: if is_chosen { self.offset } else { 0 }, most }
    }

    /// Whether to leave out a table that is made from an extract, where `calls` pass the filter. A page that
    /// would wait long for it links to it instead. A program always gets it, unless it names another table.
    pub fn defers(&self, table: &str, extract: Extract, calls: u64) -> bool {
        match self.params.get("table") {
            Some(chosen) => chosen != table,
            None => {
                self.layout == Layout::Html
                    && self.selection.calls_scanned_for(extract, calls) > MAX_CALLS_SCANNED
            }
        }
    }

    /// False for a long SQL query, which came in a form and cannot be linked to.
    pub fn fits_in_a_url(&self) -> bool {
        self.params.fits_in_a_url()
    }

    /// A time as the filter `from` or `to` takes it, which for a midnight is its date.
    pub fn as_bound(&self, time: Timestamp) -> String {
        let calendar = self.snapshot.calendar;
        match calendar.day_of(time) {
            day if calendar.start_of(day) == time => day.to_string(),
            _ => time.to_utc().to_rfc3339_opts(chrono::SecondsFormat::AutoSi, true),
        }
    }

    /// The URL of this page with one table alone.
    pub fn link_to_table(&self, table: &str) -> String {
        self.link(self.page, &self.params.with("table", table))
    }

    /// The URL of one of the project's routes in the API.
    pub fn link_to_api(&self, route: &str, params: &QueryParams) -> String {
        format!(
            "{}/api/v1/projects/{}/{route}{}",
            self.frame.root,
            self.snapshot.project,
            params.query()
        )
    }

    pub fn link(&self, page: Page, params: &QueryParams) -> String {
        match (page, params.get("trace")) {
            (Page::Trace, Some(id)) => {
                let id: String = url::form_urlencoded::byte_serialize(id.as_bytes()).collect();
                let query = params.keeping(|name, _| name != "trace").query();
                format!("{}/traces/{id}{query}", self.frame.base())
            }
            _ => format!("{}{}{}", self.frame.base(), page.path(), params.query()),
        }
    }
}
