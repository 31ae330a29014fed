use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::ValueEnum;
use itertools::Itertools;
use similar::{ChangeTag, TextDiff};
use uptake_analytics::{Report, Stamp};
use uptake_dashboards::{report_as_html, report_as_markdown, stamp_in};

use crate::judging::Judging;
use crate::options::Options;
use crate::output;

const LINES_SHOWN: usize = 60;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    verify: Option<Verify>,
    #[command(flatten)]
    judging: Judging,
    /// [default: by the ending of -o, else html]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
    /// [default: stdout]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// An earlier report, to list the tiers and thresholds changed since
    #[arg(long, value_name = "FILE")]
    since: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Verify {
    /// Recompute a report, and say what differs; exits 1 if anything does
    Verify { file: PathBuf },
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Html,
    #[value(alias = "markdown")]
    Md,
    Json,
}

fn render(report: &Report, format: Format) -> Result<String> {
    Ok(match format {
        Format::Html => report_as_html(report)? + "\n",
        Format::Md => report_as_markdown(report)? + "\n",
        Format::Json => output::json(report)?,
    })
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
    let Arguments { verify: wanted, judging, format, output: path, since } = arguments;
    if let Some(Verify::Verify { file }) = wanted {
        return verify(options, &file).await;
    }
    let earlier = since.as_deref().map(read).transpose()?.map(|(_, stamp)| stamp);
    let report = options
        .ask(async |it| {
            Ok(it.report(it.stamp(&judging.request(it), earlier.as_ref()).await?).await?)
        })
        .await?;
    let by_ending = || Format::from_str(path.as_ref()?.extension()?.to_str()?, true).ok();
    let text = render(&report, format.or_else(by_ending).unwrap_or(Format::Html))?;
    match &path {
        Some(path) => std::fs::write(path, text)
            .with_context(|| format!("cannot write {}", path.display()))?,
        None => output::print(&text)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Compares the text itself, so that an edit to what a reader sees is found too.
async fn verify(options: &Options, path: &Path) -> Result<ExitCode> {
    let (old, stamp) = read(path)?;
    let format = match old.trim_start().as_bytes() {
        [b'{', ..] => Format::Json,
        [b'<', ..] => Format::Html,
        _ => Format::Md,
    };
    let (report, data_version, plan_hash) = options
        .ask(async |it| {
            Ok((
                it.report(stamp.clone()).await?,
                it.data_version(),
                it.plan.as_ref().map(|it| it.hash.clone()),
            ))
        })
        .await?;
    let (new, plan_hash) = (render(&report, format)?, plan_hash.unwrap_or_default());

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
            format!("The report differs in {lines} lines: - is the file, and + is recomputed.")
        }
    });
    output::print(&lines.iter().map(|line| output::printable(line) + "\n").join(""))?;
    Ok(ExitCode::from(u8::from(!changed.is_empty() || plan_hash != stamp.plan_hash)))
}

fn without_tags(line: &str) -> String {
    line.split('<')
        .flat_map(|part| part.split_once('>').map_or(part, |it| it.1).split_whitespace())
        .join(" ")
}
