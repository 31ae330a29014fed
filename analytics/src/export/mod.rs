//! The data as plain files: all of it, or one tenant's calls for that tenant.

mod otlp;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::Path;

use chrono::{Days, NaiveDate};
use datafusion::prelude::*;
use futures::TryStreamExt;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use uptake_query::{Condition, Dimension, Filter, QueryError, Snapshot, deserialize, user_tables};
use uptake_schemas::{Calendar, Length, Moment, Table};

/// The columns that a tenant may see. Messages, attributes and dependencies are left out, since
/// they can reveal the server's internals or other customers.
const FOR_A_TENANT: [&str; 26] = [
    "time",
    "server",
    "environment",
    "tool",
    "status",
    "error_type",
    "error_code",
    "cause",
    "duration_ms",
    "downstream_ms",
    "client_name",
    "client_version",
    "user_id",
    "tenant_id",
    "session_id",
    "request_id",
    "jsonrpc_id",
    "approval",
    "dry_run",
    "server_version",
    "protocol_version",
    "transport",
    "trace_id",
    "span_id",
    "weight",
    "result_bytes",
];
/// The spans in one OTLP file, which keeps it under the 4 MiB that most collectors accept in one
/// request.
const SPANS_IN_A_FILE: usize = 2000;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum ExportFormat {
    #[default]
    Parquet,
    /// OTLP/JSON, with one request in each file. Requires --tenant
    Otlp,
}

#[derive(clap::Args)]
pub struct ExportArgs {
    /// Export only this tenant's calls, with only the columns that they may see
    #[arg(long, value_name = "ID")]
    tenant: Option<String>,
    /// Start of the time range: a date in the plan's time zone, or an RFC 3339 time
    #[arg(long)]
    from: Option<Moment>,
    /// In place of --from, this long before now, such as 90m, 24h or 7d
    #[arg(long, value_name = "LENGTH", conflicts_with = "from")]
    last: Option<Length>,
    /// End of the time range, which is not included
    #[arg(long)]
    to: Option<Moment>,
    /// Export only this server [default: all]
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: ExportFormat,
}

fn unwritable(error: impl ToString) -> QueryError {
    QueryError::Engine(format!("cannot write the export: {}", error.to_string()))
}

fn create(path: &Path) -> Result<File, QueryError> {
    path.parent()
        .map_or(Ok(()), std::fs::create_dir_all)
        .and_then(|()| File::create(path))
        .map_err(unwritable)
}

async fn as_parquet(rows: DataFrame, folder: &Path, day: NaiveDate) -> Result<u64, QueryError> {
    let mut batches = rows.execute_stream().await?;
    let Some(first) = batches.try_next().await? else { return Ok(0) };
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(Default::default()))
        .set_max_row_group_row_count(Some(128 << 10));
    let file = create(&folder.join(format!("day={day}/part-0.parquet")))?;
    let mut writer =
        ArrowWriter::try_new(file, first.schema(), Some(properties.build())).map_err(unwritable)?;
    writer.write(&first).map_err(unwritable)?;
    while let Some(batch) = batches.try_next().await? {
        writer.write(&batch).map_err(unwritable)?;
    }
    Ok(writer.close().map_err(unwritable)?.file_metadata().num_rows() as u64)
}

async fn as_otlp(rows: DataFrame, folder: &Path, day: NaiveDate) -> Result<u64, QueryError> {
    let mut batches = rows.execute_stream().await?;
    let mut numbers = 0..;
    let mut written = 0;
    while let Some(batch) = batches.try_next().await? {
        for (calls, number) in deserialize(&batch)?.chunks(SPANS_IN_A_FILE).zip(&mut numbers) {
            let mut file = create(&folder.join(format!("{day}-{number:04}.json")))?;
            std::io::Write::write_all(&mut file, format!("{}\n", otlp::request(calls)).as_bytes())
                .map_err(unwritable)?;
            written += calls.len() as u64;
        }
    }
    Ok(written)
}

/// Writes a folder for each table, and returns their numbers of rows.
pub async fn export_tables(
    snapshot: &Snapshot,
    asked: &ExportArgs,
    into: &Path,
) -> Result<BTreeMap<&'static str, u64>, QueryError> {
    if asked.format == ExportFormat::Otlp && asked.tenant.is_none() {
        return Err(QueryError::InvalidRequest(
            "--format otlp gives one tenant their calls; name them with --tenant".into(),
        ));
    }
    let from = Length::start(asked.from, asked.last, snapshot.calendar)
        .map_err(QueryError::InvalidRequest)?;
    let to = asked.to.map(|to| snapshot.calendar.instant(to));
    let conditions =
        Vec::from_iter(asked.tenant.clone().map(|id| Condition::Is(Dimension::Tenant, Some(id))));
    let whole = Filter {
        from,
        to,
        server: asked.server.clone(),
        include_client_side: conditions.is_empty(),
        conditions,
        ..Filter::default()
    };
    snapshot.select(whole.clone())?;
    let files =
        [Table::Calls, Table::Spans].into_iter().flat_map(|table| snapshot.tables.files(table));
    let days: BTreeSet<_> = files
        .filter(|it| it.time.overlaps(whole.time()))
        .map(|it| it.time.first.utc_day())
        .collect();

    let mut written = BTreeMap::new();
    for day in days {
        let [start, end] =
            [day, day + Days::new(1)].map(|it| Calendar(chrono_tz::UTC).start_of(it));
        let filter = Filter {
            from: from.max(Some(start)),
            to: Some(to.map_or(end, |to| to.min(end))),
            ..whole.clone()
        };
        for (name, mut rows) in user_tables(snapshot, filter)?
            .into_iter()
            .filter(|it| asked.tenant.is_none() || it.0 == "calls")
        {
            if asked.tenant.is_some() {
                rows = rows.select_columns(&FOR_A_TENANT)?;
            }
            *written.entry(name).or_default() += match asked.format {
                ExportFormat::Parquet => as_parquet(rows, &into.join(name), day).await?,
                ExportFormat::Otlp => as_otlp(rows, &into.join(name), day).await?,
            };
        }
    }
    Ok(written)
}
