//! The columns, tables and charts of [`Measure`]s, which are the figures that `uptake metrics` prints.

use uptake_analytics::explore::ByPeriod;
use uptake_analytics::{Attempt, BreakdownRow, CallerTotals, Figures, Measure, figures_by};
use uptake_query::{Dimension, PagedRows, Period, QueryError, RowRange};

use super::View;
use super::changes::Changes;
use super::column::Column;
use super::field::Field;
use super::page::Page;
use super::request::PageRequest;
use super::style::{Better, Unit};
use super::table::{DEFAULT_ROWS_SHOWN, Table};
use crate::view::chart::Series;

const OUTCOMES: [Series; 2] =
    [Series { name: "Succeeded", class: "ok" }, Series { name: "Failed", class: "bad" }];

pub(crate) fn measure_field<T: AsRef<Figures>>(measure: Measure) -> Field<T> {
    Field::new(measure.name(), move |row: &T| measure.value(row.as_ref()))
}

/// The column of a measure, for rows that hold [`Figures`].
pub(crate) fn measure_column<T: AsRef<Figures>>(measure: Measure) -> Column<T> {
    styled_as(measure, measure_field(measure))
}

/// A column with a measure's heading, unit and link, for any field that holds that measure.
pub(crate) fn styled_as<T>(measure: Measure, field: Field<T>) -> Column<T> {
    use Unit::{Count, Milliseconds, Share};
    match measure {
        Measure::Calls => Count.of(field, "Calls"),
        Measure::Share => Share.of(field, "Share"),
        Measure::Succeeded => Count.of(field, "Succeeded").link_only("is", "succeeded"),
        Measure::Errors => {
            Count.of(field, "Errors").link_only("is", "failed").better(Better::Lower)
        }
        Measure::ErrorRate => {
            Share.of(field, "Error rate").link_only("is", "failed").better(Better::Lower)
        }
        Measure::Writes => Count.of(field, "Writes").link_only("is", "write"),
        Measure::WriteShare => {
            Share.of(field, "Write share").link_only("is", "write").better(Better::Neither)
        }
        Measure::Unclassified => Count.of(field, "Tier unknown").link_only("tier", "unclassified"),
        Measure::Users => Count.of(field, "Users").link_only("has", "user_id"),
        Measure::Tenants => Count.of(field, "Tenants").link_only("has", "tenant_id"),
        Measure::Sessions => Count.of(field, "Sessions"),
        Measure::P50 => Milliseconds.of(field, "p50").better(Better::Lower),
        Measure::P95 => Milliseconds.of(field, "p95").better(Better::Lower),
        Measure::P99 => Milliseconds.of(field, "p99").better(Better::Lower),
        Measure::DownstreamShare => Share.of(field, "Downstream"),
    }
}

pub(crate) fn dimension_field(dimension: Dimension) -> Field<BreakdownRow> {
    Field::new(&dimension.to_string(), move |row: &BreakdownRow| {
        row.key(dimension).map(str::to_owned)
    })
}

/// The labels of a row by tool whose name is not known to be one of the server's tools.
pub(crate) fn attempt_flags() -> [Column<BreakdownRow>; 3] {
    let is =
        |name, attempt| Field::new(name, move |row: &BreakdownRow| row.attempt == Some(attempt));
    [
        Column::hidden(Field::new("attempt", BreakdownRow::is_attempt)),
        Unit::Flag.of(is("no_such_tool", Attempt::NoSuchTool), "no such tool"),
        Unit::Flag.of(is("never_succeeded", Attempt::NeverSucceeded), "never succeeded"),
    ]
}

/// The column that names a breakdown's rows, on the page `here`.
fn name_column(dimension: Dimension, here: Page) -> Column<BreakdownRow> {
    let name = |heading| Unit::Name.of(dimension_field(dimension), heading);
    match dimension {
        Dimension::Tool => name("Tool").link_to_own(Page::Tool),
        Dimension::Tenant => name("Tenant").link_to_own(Page::Tenant),
        Dimension::Client => name("Client").link_to_own(here),
        Dimension::Audience => name("Audience").link_to_own(here),
        Dimension::User => name("User").link_to(Page::Calls),
        Dimension::ClientVersion | Dimension::ServerVersion => name("Version"),
        Dimension::ProtocolVersion => name("Protocol"),
        Dimension::Transport => name("Transport"),
        _ => name("Name"),
    }
}

/// A table of measures for each value of some dimensions.
pub(crate) struct Breakdown<'a> {
    pub id: &'static str,
    pub title: &'a str,
    /// The first names a row, and the others stand beside it.
    pub by: &'a [Dimension],
    pub measures: &'a [Measure],
}

impl Breakdown<'_> {
    /// The table, with the most calls first.
    pub async fn table(self, request: &PageRequest<'_>) -> Result<Table<BreakdownRow>, QueryError> {
        self.table_by(request, Measure::Calls).await
    }

    /// The table in the order of `measure`, which is the calls or the errors, and with the change in that.
    pub async fn table_by(
        self,
        request: &PageRequest<'_>,
        measure: Measure,
    ) -> Result<Table<BreakdownRow>, QueryError> {
        let (mut rows, changes) = futures::try_join!(
            figures_by(&request.selection, self.by, self.measures),
            Changes::of(request, self.by, measure, None),
        )?;
        rows.retain(|row| row.figures.calls > 0);
        if measure == Measure::Errors {
            rows.sort_by_key(|row| std::cmp::Reverse(row.figures.errors));
        }
        rows.extend(changes.as_ref().map(|it| it.gone(request, &rows)).unwrap_or_default());
        Ok(self
            .of_rows(request, rows)
            .with_bars(measure_field(measure))
            .with_changes(measure, changes))
    }

    /// Like [`Self::table`], by tenant or by user. [`CallerTotals::busiest`] says which measures it has.
    pub async fn table_of_callers(
        self,
        request: &PageRequest<'_>,
        callers: &CallerTotals<'_>,
    ) -> Result<Table<BreakdownRow>, QueryError> {
        // Any other order needs every row.
        let is_sorted = request
            .params
            .get("sort")
            .is_some_and(|sort| sort.trim_start_matches('-').starts_with(self.id));
        let range = match is_sorted {
            true => RowRange { skip: 0, most: usize::MAX },
            false => request.row_range(self.id, DEFAULT_ROWS_SHOWN),
        };
        let PagedRows { rows, total } = callers.busiest(self.by[0], range).await?;
        let ids = Vec::from_iter(rows.iter().map(|row| row.key(self.by[0])));
        let changes = Changes::of(request, self.by, Measure::Calls, Some(&ids)).await?;
        let table = self
            .of_rows(request, rows)
            .with_bars(measure_field(Measure::Calls))
            .with_changes(Measure::Calls, changes);
        Ok(if is_sorted { table } else { table.sortable_part_of(total) })
    }

    fn of_rows(self, request: &PageRequest, rows: Vec<BreakdownRow>) -> Table<BreakdownRow> {
        let beside = |&dimension: &Dimension| {
            Unit::Text.of(dimension_field(dimension), &dimension.to_string()).beside()
        };
        Table::new(self.id, self.title, rows)
            .columns([name_column(self.by[0], request.page)])
            .columns(self.by[1..].iter().map(beside))
            .columns(self.by.contains(&Dimension::Tool).then(attempt_flags).into_iter().flatten())
            .columns(self.measures.iter().copied().map(measure_column))
            .rows_are_about(self.by.iter().copied().map(dimension_field))
    }
}

/// The figures of each period of the request's charts, and of their matches in the previous range.
pub(crate) async fn figures_by_period(
    request: &PageRequest<'_>,
    measures: &[Measure],
) -> Result<Vec<ByPeriod<Figures>>, QueryError> {
    let unit = request.unit();
    let earlier = async {
        match request.earlier_calls().await? {
            Some(earlier) => figures_by(&earlier, &[unit], measures).await,
            None => Ok(Vec::new()),
        }
    };
    let by = [unit];
    let (rows, earlier) =
        futures::try_join!(figures_by(&request.selection, &by, measures), earlier)?;
    let dated =
        |row: BreakdownRow| Some(ByPeriod { period: row.key(unit)?.into(), values: row.figures });
    Ok(earlier.into_iter().chain(rows).filter_map(dated).collect())
}

/// Marks the tiles whose change is more than noise, as far as the periods have their measures.
pub(crate) async fn weigh_figures(
    request: &PageRequest<'_>,
    view: &mut View,
    periods: &[ByPeriod<Figures>],
) -> Result<(), QueryError> {
    use Measure::{Calls, ErrorRate, P50, P95, P99};
    view.weigh_changes(request, periods, [Calls, ErrorRate, P50, P95, P99].map(measure_column))
        .await
}

/// The chart of calls that succeeded and failed.
pub(crate) fn calls_chart(request: &PageRequest, periods: &[ByPeriod<Figures>]) -> Table<Period> {
    let columns = [Measure::Succeeded, Measure::Errors, Measure::Calls].map(measure_column);
    Table::chart(request, "calls_over_time", "Calls per", periods, &OUTCOMES, columns).wide()
}
