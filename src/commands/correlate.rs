//! `uptake correlate` reconciles a gateway's log with the stored calls.

use std::io::{BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use reqwest::Method;
use uptake_correlate::{
    CorrelateRequest, Findings, Listed, correlate, saved_correlation, saved_name,
};
use uptake_dashboards::{CorrelationFormat, Shaping, correlation_grids};
use uptake_gateway_logs::MAX_BYTES;
use uptake_query::{PagedRows, RowRange};
use uptake_schemas::plural;

use crate::options::{Options, author};
use crate::output::{self, printable};
use crate::remote::Remote;

const ROWS_SHOWN: usize = 20;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Table,
    Json,
    Csv,
    /// A page to send to the customer, with only their own calls
    Html,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("source").required(true).args(["file", "gateway_service", "saved", "delete"]))]
pub struct Arguments {
    /// The gateway's log: CSV, TSV, JSON, Parquet, OTLP or an access log, gzipped or not; - for stdin
    file: Option<PathBuf>,
    #[command(flatten)]
    question: CorrelateRequest,
    /// Print a saved run again. If it was saved without --tenant, that can be given now
    #[arg(long, value_name = "NAME", conflicts_with_all = ["user", "matched_sessions", "from", "last", "to", "server", "environment", "save"])]
    saved: Option<String>,
    /// Delete a saved run
    #[arg(long, value_name = "NAME")]
    delete: Option<String>,
    /// The output format [default: by the ending of -o, else table]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
    /// Which rows to list [default: all in JSON and CSV, else problems]
    #[arg(long, value_enum, ignore_case = true)]
    rows: Option<Listed>,
    /// The file to write [default: stdout]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if path == "-" {
        std::io::stdin().take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        return Ok(bytes);
    }
    ensure!(path.metadata()?.len() <= MAX_BYTES as u64, "it is over 1 GiB; split it by time");
    Ok(std::fs::read(path)?)
}

/// Opens the output. Call it only once there is something to write, so that an error leaves no
/// empty file.
fn open(path: &Option<PathBuf>) -> Result<BufWriter<Box<dyn Write>>> {
    Ok(BufWriter::new(match path {
        Some(path) => Box::new(
            std::fs::File::create(path)
                .with_context(|| format!("cannot write {}", path.display()))?,
        ),
        None => Box::new(output::Stdout),
    }))
}

fn table(findings: &Findings, part: PagedRows<uptake_query::Record>) -> String {
    let mut text = String::new();
    for grid in correlation_grids(findings, part) {
        let rows = output::table(&grid.headings, grid.rows.into_iter(), |it| grid.is_number[it]);
        text += &format!("{}\n{rows}\n", grid.title);
    }
    text
}

fn warn(findings: &Findings) {
    let bad = &findings.log.bad_rows;
    bad.iter()
        .take(ROWS_SHOWN)
        .for_each(|it| eprintln!("warning: line {}: {}", it.line, printable(&it.reason)));
    if bad.len() > ROWS_SHOWN {
        eprintln!(
            "warning: and {}; --format json lists all",
            plural((bad.len() - ROWS_SHOWN) as u64, "more bad row")
        );
    }
    findings.notes.iter().for_each(|note| eprintln!("note: {}", printable(note)));
}

pub async fn run(options: &Options, arguments: Arguments) -> Result<()> {
    let Arguments { file, mut question, saved, delete, format, rows, output: path } = arguments;
    if let Some(name) = delete {
        return forget(options, &saved_name(&name)?).await;
    }
    let ending = path.as_ref().and_then(|it| it.extension()?.to_str()).unwrap_or_default();
    let format = format.or(Format::from_str(ending, true).ok()).unwrap_or(Format::Table);
    let shaping = match format {
        Format::Table => {
            Shaping { format: CorrelationFormat::Json, rows: rows.or(Some(Listed::Problems)) }
        }
        Format::Json => Shaping { format: CorrelationFormat::Json, rows },
        Format::Csv => Shaping { format: CorrelationFormat::Csv, rows },
        Format::Html => Shaping { format: CorrelationFormat::Html, rows },
    };
    let most = if rows.is_some() { usize::MAX } else { ROWS_SHOWN };
    let file = file
        .map(|it| read(&it).with_context(|| format!("cannot read {}", it.display())))
        .transpose()?;

    if let Some(remote) = options.remote()? {
        let plan = options.plan_source().read_file().await?;
        question.server = question.server.or(plan.map(|it| it.1.server));
        let mut text = fetch(&remote, &question, saved, shaping, file).await?;
        if format == Format::Table {
            let mut findings: Findings = serde_json::from_str(&text)
                .context("the answer is not from Uptake; is --url right?")?;
            let total = findings.rows.len();
            let rows = findings.rows.drain(..).take(most).collect();
            text = table(&findings, PagedRows { rows, total });
        }
        let mut out = open(&path)?;
        out.write_all(text.as_bytes())?;
        return Ok(out.flush()?);
    }
    if question.save.is_some() || question.save_mapping.is_some() {
        options.existing().await?;
    }
    let answer = async |snapshot: &uptake_query::Snapshot| {
        let mut correlation = match &saved {
            Some(name) => saved_correlation(snapshot, name)
                .await?
                .with_context(|| format!("no run is saved as `{name}`"))?,
            None => correlate(snapshot, &question, file.map(Into::into)).await?,
        };
        if let Some(tenant) = question.scope.tenant.as_ref().filter(|_| saved.is_some()) {
            correlation.name_tenant(tenant)?;
        }
        let findings = correlation.findings().await?;
        correlation.save(&question, &findings.summary, &author()).await?;
        warn(&findings);
        if let Some(note) = findings.note_on_columns().filter(|_| format == Format::Csv) {
            eprintln!("note: {}", printable(&note));
        }
        if format == Format::Table {
            let part = correlation.part(shaping.listed(), RowRange { skip: 0, most })?;
            let mut out = open(&path)?;
            out.write_all(table(&findings, part).as_bytes())?;
            return Ok(out.flush()?);
        }
        let shaped = shaping.shape(correlation, findings).await?;
        shaped.withheld().inspect(|note| eprintln!("note: {note}"));
        let mut out = open(&path)?;
        shaped.write(&mut out)?;
        Ok(out.flush()?)
    };
    options.ask(answer).await
}

async fn fetch(
    remote: &Remote,
    question: &CorrelateRequest,
    saved: Option<String>,
    shaping: Shaping,
    file: Option<Vec<u8>>,
) -> Result<String> {
    let mut parameters = output::fields(&shaping)?;
    match saved {
        Some(name) => {
            parameters.extend(question.scope.tenant.clone().map(|it| ("tenant".into(), it.into())));
            remote.exchange(Method::GET, &["correlations", &name], parameters, None).await
        }
        None => {
            parameters.extend(output::fields(question)?);
            remote.exchange(Method::POST, &["correlate"], parameters, file).await
        }
    }
}

async fn forget(options: &Options, name: &str) -> Result<()> {
    match options.remote()? {
        Some(remote) => drop(
            remote.call::<serde_json::Value>(Method::DELETE, &["correlations", name], None).await?,
        ),
        None if options.existing().await?.delete_run(name, &author()).await? => {}
        None => bail!("no run is saved as `{name}`"),
    }
    eprintln!("Deleted {name}.");
    Ok(())
}
