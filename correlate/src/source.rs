//! Loads the gateway's side of a correlation: a log file, or the spans that the gateway has sent.

use bytes::Bytes;
use datafusion::prelude::*;
use futures::TryStreamExt;
use itertools::Itertools;
use uptake_gateway_logs::{Log, Mapping};
use uptake_schemas::{Interval, Length, Row, Span, Table, Timestamp, count, did_you_mean};

use crate::{CorrelateRequest, saved_name};
use uptake_query::expr::time_literal;
use uptake_query::{QueryError, Snapshot, scan};

const MAX_SPANS: usize = 500_000;

fn mistake(text: impl ToString) -> QueryError {
    QueryError::InvalidRequest(text.to_string())
}

pub(crate) fn mapping_for(
    snapshot: &Snapshot,
    request: &CorrelateRequest,
) -> Result<Mapping, QueryError> {
    let Some(name) = &request.mapping else { return Ok(request.reading.clone()) };
    let all = &snapshot.metadata.mappings;
    let saved = all.get(&saved_name(name)?).ok_or_else(|| {
        mistake(format!(
            "no mapping is saved as `{name}`{}",
            did_you_mean(name, all.keys().map(String::as_str))
        ))
    })?;
    Ok(request.reading.clone().over(serde_json::from_value(saved.clone())?))
}

pub(crate) async fn gateway_log(
    snapshot: &Snapshot,
    request: &CorrelateRequest,
    mapping: &Mapping,
    file: Option<Bytes>,
) -> Result<Log, QueryError> {
    let from = Length::start(request.from, request.last, snapshot.calendar)
        .map_err(QueryError::InvalidRequest)?;
    let to = request.to.map(|to| snapshot.calendar.instant(to));
    let time = Interval {
        first: from.unwrap_or(Interval::ALL.first),
        last: to.map_or(Interval::ALL.last, |it| Timestamp(it.0 - 1)),
    };
    let mut log = match (file, &request.gateway_service) {
        (Some(file), None) => uptake_gateway_logs::read(file, mapping.clone())
            .await
            .map_err(|it| mistake(format!("the log: {it}")))?,
        (None, Some(service)) => {
            uptake_gateway_logs::of_spans(spans_of(snapshot, service, time).await?)
        }
        _ => return Err(mistake("give either a log or --gateway-service")),
    };
    let all = log.records.len();
    log.records.retain(|it| time.contains(it.time));
    log.skipped.extend(
        (all > log.records.len())
            .then(|| ("outside the range".into(), (all - log.records.len()) as u64)),
    );
    if log.records.is_empty() {
        let aside =
            log.skipped.iter().map(|(why, lines)| format!("; {why}: {}", count(*lines))).join("");
        return Err(mistake(format!("the log has no tool call{aside}")));
    }
    Ok(log)
}

async fn spans_of(
    snapshot: &Snapshot,
    service: &str,
    time: Interval,
) -> Result<Vec<Span>, QueryError> {
    let is_wanted = (col("service").eq(lit(service)))
        .and(col("time").between(time_literal(time.first), time_literal(time.last)));
    let rows =
        scan(&snapshot.context(), &snapshot.tables, Table::Spans, |file| file.time.overlaps(time))?
            .filter(is_wanted)?;
    let (mut batches, mut spans) = (rows.execute_stream().await?, Vec::new());
    while let Some(batch) = batches.try_next().await? {
        spans.extend(Span::from_batch(&batch)?.into_iter().filter(|it| !it.superseded));
        if spans.len() > MAX_SPANS {
            return Err(mistake(format!(
                "{service} has sent over {} spans; choose a time with --from and --to",
                count(MAX_SPANS as u64)
            )));
        }
    }
    if spans.is_empty() {
        return Err(mistake(format!(
            "no stored span in this time range has the service.name {service}"
        )));
    }
    Ok(spans)
}
