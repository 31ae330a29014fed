//! A customer's gateway log beside our calls: the upload, the saved runs, and one of them.

use std::collections::BTreeMap;

use axum::body::Bytes;
use axum::extract::Multipart;
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Extension, Form};
use chrono::{DateTime, Utc};
use serde::Deserialize;
use uptake_correlate::{
    ClassCounts, CorrelateRequest, Correlation, Listed, saved_correlation, saved_name,
};
use uptake_query::{QueryError, Record, RowRange, Snapshot};
use uptake_schemas::{Role, count};

use crate::api::{correlate, parameters};
use crate::auth::visit::ProjectAccess;
use crate::correlation::{
    class_name, classes_table, count_columns, lead, problems_table, rows_table, standalone, tables,
};
use crate::problem::Problem;
use crate::view::Unit::*;
use crate::view::{
    Layout, MAX_CSV_ROWS, Page, PageRequest, QueryParams, Table, TenantChoice, View, as_html,
    field, tiles,
};

const MAX_TENANTS_OFFERED: usize = 1000;

/// One saved correlation.
struct RunRow {
    run: String,
    saved: DateTime<Utc>,
    author: String,
    counts: ClassCounts,
}

/// The list of saved runs, newest first. The template adds the form that uploads a log.
fn runs(request: &PageRequest) -> View {
    let mut all = Vec::from_iter(&request.snapshot.metadata.correlations);
    all.sort_by_key(|(_, run)| std::cmp::Reverse(&run.id));
    let rows = all.into_iter().map(|(name, run)| RunRow {
        run: name.clone(),
        saved: run.saved,
        author: run.author.clone(),
        counts: serde_json::from_value(run.summary.clone()).unwrap_or_default(),
    });
    let runs = Table::new("runs", "Saved runs", rows)
        .columns([
            Id.of(field!(RunRow.run), "Name").link_to_own(Page::Gateway),
            Time.of(field!(RunRow.saved), "Saved"),
            Text.of(field!(RunRow.author), "By").below(),
        ])
        .columns(count_columns(|row: &RunRow| &row.counts))
        .if_empty("No run is saved yet. Uptake saves each log that an admin uploads here, and each run of uptake correlate --save.");
    let lead = "Upload the log of a customer's gateway to compare it with your server's calls. The result shows which \
                requests never arrived, whose fault each failure was, and where the time went.";
    let mut view = View { lead: Some(lead.into()), ..View::new("Gateway logs") };
    view.add(runs.wide().showing(30));
    view
}

fn answer(counts: &ClassCounts) -> String {
    let [records, matched, lost] = [counts.records, counts.matched, counts.gateway_only].map(count);
    format!(
        "The server saw {matched} of the log's {records} tool calls, and {lost} never reached it."
    )
}

/// The rows that `show` asks for: those of a class, all, or else the problems.
fn rows(request: &PageRequest, correlation: &Correlation) -> Result<Table<Record>, QueryError> {
    let range = request.row_range("rows", 25);
    Ok(match request.params.get("show") {
        None => problems_table(correlation.part(Listed::Problems, range)?),
        Some("all") => rows_table(correlation.part(Listed::All, range)?),
        Some(class) => {
            let name = class_name(class).ok_or_else(|| {
                QueryError::InvalidRequest(format!("`{class}` is not a class of rows"))
            })?;
            rows_table(correlation.part_in_class(class, range)?)
                .about(format!("Only the rows of the class “{name}”."))
                .if_empty("There is no such row.")
        }
    })
}

pub(super) async fn view(request: &PageRequest<'_>) -> Result<View, QueryError> {
    let Some(name) = request.value("run") else { return Ok(runs(request)) };
    let (name, found) = (saved_name(name)?, saved_correlation(request.snapshot, name).await?);
    let correlation =
        found.ok_or_else(|| QueryError::InvalidRequest(format!("no run is saved as `{name}`")))?;
    let findings = correlation.findings().await?;
    let url = format!(
        "{}/api/v1/projects/{}/correlations/{name}",
        request.frame.root, request.snapshot.project
    );
    let all_rows =
        QueryParams::default().with("run", &name).with("show", "all").with("table", "rows");
    let mut links =
        vec![match correlation.part(Listed::All, RowRange { skip: 0, most: 0 })?.total {
            ..=MAX_CSV_ROWS => {
                ("All rows as CSV", request.link(Page::Gateway, &all_rows.with("format", "excel")))
            }
            _ => ("All rows as CSV, with times in UTC", format!("{url}?format=csv")),
        }];
    let mut tenant_choice = None;
    if correlation.needs_tenant() {
        let tenants =
            correlation.tenants().into_iter().take(MAX_TENANTS_OFFERED).map(Into::into).collect();
        tenant_choice = Some(TenantChoice { url, tenants });
    } else {
        links.insert(0, ("Download the customer's file", format!("{url}?format=html")));
    }
    let mut view = View {
        answer: Some(answer(&findings.summary.counts)),
        lead: Some(format!(
            "{} In SQL it is the table correlation_{name}.",
            lead(&findings, request.snapshot.calendar)
        )),
        links,
        tenant_choice,
        tiles: tiles(
            count_columns(|counts: &ClassCounts| counts),
            Some(&findings.summary.counts),
            None,
        ),
        run: request.frame.is_admin.then(|| name.clone()),
        ..View::new(format!("Gateway log {name}"))
    };
    view.add(classes_table("Classes of rows", &findings.summary.counts, Some(&name)));
    view.add(rows(request, &correlation)?);
    view.tables.extend(tables(&findings));
    Ok(View { notes: findings.notes, ..view })
}

#[derive(Deserialize)]
pub(crate) struct Deletion {
    run: String,
}

/// Deleting a run that is gone does nothing, so a second click is no error.
pub(crate) async fn delete_run(
    Extension(visit): Extension<ProjectAccess>,
    Form(form): Form<Deletion>,
) -> Result<Redirect, Problem> {
    visit.project.delete_run(&saved_name(&form.run)?, &visit.caller.name()).await?;
    Ok(Redirect::to(&format!("{}/gateway", visit.frame.base())))
}

/// The log, if one was chosen. The other fields go into `typed`.
async fn receive(
    mut form: Multipart,
    typed: &mut BTreeMap<String, String>,
) -> Result<Option<Bytes>, Problem> {
    let refuse = |error: axum::extract::multipart::MultipartError| {
        correlate::unreceived(error.status(), error.body_text())
    };
    let mut file = None;
    while let Some(field) = form.next_field().await.map_err(refuse)? {
        match field.name().unwrap_or_default().to_owned() {
            name if name == "file" => file = Some(field.bytes().await.map_err(refuse)?),
            name => drop(typed.insert(name, field.text().await.map_err(refuse)?)),
        }
    }
    Ok(file)
}

/// The name that was typed to save under, if a run has it.
fn name_in_use(snapshot: &Snapshot, typed: &BTreeMap<String, String>) -> Option<String> {
    saved_name(typed.get("save")?)
        .ok()
        .filter(|name| snapshot.metadata.correlations.contains_key(name))
}

/// An admin's result is saved. A viewer can change nothing, so theirs is only shown.
async fn reconcile(
    visit: &ProjectAccess,
    snapshot: &Snapshot,
    file: Option<Bytes>,
    typed: &BTreeMap<String, String>,
) -> Result<Response, Problem> {
    let pairs = typed
        .iter()
        .flat_map(|(name, text)| text.lines().map(move |line| (name, line.trim())))
        .filter(|(name, text)| !text.is_empty() && *name != "replace");
    let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
    let mut question: CorrelateRequest =
        parameters::from_object(parameters::of_query::<CorrelateRequest>(&query)?)?;
    if let Some(name) = name_in_use(snapshot, typed).filter(|_| !typed.contains_key("replace")) {
        return Err(Problem::invalid(format!(
            "A run is already saved as `{name}`. Choose the log again, and either give another name or tick \"Replace\"."
        )));
    }
    if visit.role == Role::Admin {
        question
            .save
            .get_or_insert_with(|| chrono::Utc::now().format("%Y_%m_%d_%H%M%S").to_string());
    }
    let (correlation, findings) = correlate::run(visit, snapshot, &question, file).await?;
    Ok(match &question.save {
        Some(name) => {
            Redirect::to(&format!("{}/gateway?run={}", visit.frame.base(), saved_name(name)?))
                .into_response()
        }
        None => (
            [crate::view::frame::OWN_STYLE],
            axum::response::Html(standalone(&correlation, &findings, Listed::Problems, false)?),
        )
            .into_response(),
    })
}

pub(crate) async fn upload(
    Extension(visit): Extension<ProjectAccess>,
    form: Multipart,
) -> Result<Response, Problem> {
    // A slow upload must not hold a turn to run queries.
    let mut typed = BTreeMap::new();
    let file = receive(form, &mut typed).await;
    let snapshot = visit.acknowledged(visit.plan().await?).await?;
    match async { reconcile(&visit, &snapshot, file?, &typed).await }.await {
        Err(problem) if problem.status.is_client_error() => {
            let request = PageRequest::new(
                Page::Gateway,
                Layout::Html,
                &visit.frame,
                &snapshot,
                QueryParams::default(),
            )?;
            let name_in_use = name_in_use(&snapshot, &typed);
            Ok(as_html(
                &View { mistake: Some(problem.message), typed, name_in_use, ..runs(&request) },
                &request,
                None,
            )?)
        }
        other => other,
    }
}
