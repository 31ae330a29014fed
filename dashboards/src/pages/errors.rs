//! What fails, and whose it is to mend.

use uptake_analytics::{Dimension, Record};

use super::Viewed;
use crate::chart::Series;
use crate::view::Unit::*;
use crate::view::{PageRequest, Table, breakdown, figure};

const CAUSES: [&str; 5] = ["server", "downstream", "caller", "denied", "unknown"];
const SERIES: [Series; 5] = [
    Series { name: "Server", class: "bad" },
    Series { name: "Downstream", class: "warn" },
    Series { name: "Caller", class: "ok" },
    Series { name: "Denied", class: "write" },
    Series { name: "Unknown", class: "unknown" },
];

pub(super) fn groups<'r>(
    request: &PageRequest,
    (id, title): (&'static str, &str),
    rows: impl IntoIterator<Item = &'r Record>,
) -> Table {
    let tools = request.params.get("tool").is_none().then(|| Names.of("tools", "Tools"));
    Table::new(id, title, rows)
        .columns([
            Name.of("error_type", "Error"),
            Text.of("error_code", "Code").beside(),
            Prose.of("error_message", "Message").below(),
            Text.of("cause", "Cause"),
        ])
        .columns(tools)
        .columns([figure("errors"), figure("users"), Time.of("last_seen", "Last seen")])
        .scope(&["cause", "error_type", "error_code", "error_message"])
        .if_empty("None in this range.")
        .wide()
}

pub(super) async fn view(request: &PageRequest<'_>) -> Viewed {
    let ((mut view, totals), selection) =
        (request.begin(&["error_rate"]).await?, &request.selection);
    request.compare(&mut view).await?;
    if totals.calls_with_errors_visible < totals.calls {
        view.notes.push("Some of the instrumentation cannot see a returned isError or a refused call, so errors are missing here. \
                         Set error.type on failed calls, or put the tap in front of the server.".into());
    }
    let columns = || {
        CAUSES
            .iter()
            .zip(&SERIES)
            .map(|(cause, it)| Count.of(cause, it.name).only("cause", cause).better_low())
    };
    view.figures.extend(selection.errors_by_cause(None).await?.pop().unwrap_or_default());
    view.tiles.extend(columns());
    if let (Some(previous), Some([from, to])) = (&mut view.previous, view.previous_range) {
        previous.extend(
            selection
                .during(Some(from), Some(to))?
                .errors_by_cause(None)
                .await?
                .pop()
                .unwrap_or_default(),
        );
    }

    let (periods, all) = (
        selection.errors_by_cause(Some(request.periods().0)).await?,
        selection.error_groups().await?,
    );
    let of = |causes: &'static [&str]| {
        all.iter().filter(move |row| causes.iter().any(|&it| row["cause"] == it))
    };
    view.tables = vec![
        Table::chart(request, ("errors_over_time", "Errors per"), &periods, &SERIES, columns()).only("is", "failed").wide(),
        groups(request, ("faults", "Server and downstream faults"), of(&["server", "downstream"])).about("These are yours to mend."),
        groups(request, ("mistakes", "Caller mistakes and refusals"), of(&["caller", "denied"]))
            .about("Wrong arguments and unknown tools. A clearer description or schema often cures them."),
        groups(request, ("unknown", "Cause unknown"), of(&["unknown"]))
            .about("The spans do not tell, as with a bare isError. Set uptake.error.cause and uptake.error.code."),
        breakdown(request, ("tools", "By tool"), &[Dimension::Tool], &["calls", "errors", "error_rate"]).await?.most_first("errors"),
        breakdown(request, ("clients", "By client"), &[Dimension::Client], &["calls", "errors", "error_rate"]).await?.most_first("errors"),
    ];
    Ok(view)
}
