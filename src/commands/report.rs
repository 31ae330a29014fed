//! `uptake report` writes or verifies the readiness report.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use itertools::Itertools;
use similar::{ChangeTag, TextDiff};
use uptake_analytics::{GateArgs, Stamp};
use uptake_dashboards::{ProjectInfo, ReportFormat as Format, ReportRequest, stamp_in};
use uptake_schemas::plural;
use uptake_store::TableSnapshot;

use crate::options::Options;
use crate::output;

const LINES_SHOWN: usize = 60;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    verify: Option<Verify>,
    #[command(flatten)]
    gate: GateArgs,
    /// The report's format [default: by the ending of -o, else html]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
    /// The file to write [default: stdout]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// An earlier report, to list what has changed in the plan since
    #[arg(long, value_name = "FILE")]
    since: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Verify {
    /// Recompute a report, and say what differs; exits 1 if anything does
    Verify { file: PathBuf },
}

async fn render(options: &Options, question: ReportRequest) -> Result<String> {
    match options.remote()? {
        Some(remote) => remote.ask("report", &question, &options.plan_source()).await,
        None => options.ask(async |snapshot| Ok(question.answer(snapshot).await?)).await,
    }
}

fn read(path: &Path) -> Result<(String, Stamp)> {
    let text =
        std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let stamp =
        stamp_in(&text).with_context(|| format!("{} is not a report by Uptake", path.display()))?;
    Ok((text, stamp))
}

pub async fn run(options: &Options, arguments: Arguments) -> Result<ExitCode> {
    let Arguments { verify: wanted, gate, format, output: path, since } = arguments;
    if let Some(Verify::Verify { file }) = wanted {
        return verify(options, &file).await;
    }
    let since = since.as_deref().map(read).transpose()?.map(|(_, stamp)| stamp);
    let ending = path.as_ref().and_then(|it| it.extension()?.to_str()).unwrap_or_default();
    ensure!(!ending.eq_ignore_ascii_case("pdf"), "for a PDF, write HTML and print it in a browser");
    let by_ending = || Format::from_str(ending, true).ok();
    let format = format.or_else(by_ending).unwrap_or(Format::Html);
    let text = render(options, ReportRequest { gate, format, since, ..Default::default() }).await?;
    if stamp_in(&text).context("the answer is not a report; is --url right?")?.plan_hash.is_empty()
    {
        eprintln!("note: there is no plan, so this is stage 1, in UTC, with the default limits");
    }
    match &path {
        Some(path) => std::fs::write(path, text)
            .with_context(|| format!("cannot write {}", path.display()))?,
        None => output::print(&text)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Recomputes a report and compares the whole text, so that an edit to anything that a reader sees
/// is found.
async fn verify(options: &Options, path: &Path) -> Result<ExitCode> {
    let (old, stamp) = read(path)?;
    let format = match old.trim_start().as_bytes() {
        [b'{', ..] => Format::Json,
        [b'<', ..] => Format::Html,
        _ => Format::Md,
    };
    let question = ReportRequest { format, stamp: Some(stamp.clone()), ..ReportRequest::default() };
    let new = render(options, question).await?;
    let (data_version, plan_hash) = versions(options).await?;

    let diff = TextDiff::from_lines(old.trim(), new.trim());
    let changed = diff.iter_all_changes().filter(|it| it.tag() != ChangeTag::Equal).collect_vec();
    let shown = changed.iter().map(|it| {
        (
            it.tag(),
            if format == Format::Html {
                without_tags(it.value())
            } else {
                it.value().trim().into()
            },
        )
    });
    let mut lines = shown
        .filter(|it| !it.1.is_empty())
        .map(|(tag, line)| format!("{tag} {line}"))
        .take(LINES_SHOWN)
        .collect_vec();
    if data_version != stamp.data_version {
        lines.push(format!("The data version was {}, and is {data_version}.", stamp.data_version));
    }
    if plan_hash != stamp.plan_hash {
        lines.push(format!(
            "The plan has changed: its hash was {}, and is {plan_hash}.",
            stamp.plan_hash
        ));
    }
    if stamp.uptake_version != env!("CARGO_PKG_VERSION") {
        lines.push(format!(
            "The report was made by Uptake {}, whose wording may differ.",
            stamp.uptake_version
        ));
    }
    lines.push(match changed.len() {
        0 => format!("The report for {} recomputes to the same text.", stamp.as_of),
        lines => {
            format!(
                "The report differs in {}: - is the file, and + is recomputed.",
                plural(lines as u64, "line")
            )
        }
    });
    output::print(&lines.iter().map(|line| output::printable(line) + "\n").join(""))?;
    Ok(ExitCode::from(u8::from(!changed.is_empty() || plan_hash != stamp.plan_hash)))
}

/// The data's version, and the hash of the plan in force.
async fn versions(options: &Options) -> Result<(u64, String)> {
    let source = options.plan_source();
    let (data_version, plan_hash) = if let Some(remote) = options.remote()? {
        let info: ProjectInfo = remote.get(&[]).await?;
        (info.data_version, source.read_file().await?.map(|(_, plan)| plan.hash).or(info.plan_hash))
    } else {
        let project = options.read().await?;
        (
            TableSnapshot::open(&project).await?.version(),
            source.load(&project).await?.map(|plan| plan.hash),
        )
    };
    Ok((data_version, plan_hash.unwrap_or_default()))
}

fn without_tags(line: &str) -> String {
    line.split('<')
        .flat_map(|part| part.split_once('>').map_or(part, |it| it.1).split_whitespace())
        .join(" ")
}
