//! `uptake import` reads spans from OTLP files.

use std::fs::File;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use indicatif::ProgressBar;
use tokio::runtime::Handle;
use uptake_collector::{Collector, IngestError};
use uptake_otlp::{Batch, FileRecord, Rejected, read_file};
use uptake_refine::Refiner;
use uptake_schemas::{Timestamp, plural};
use walkdir::{DirEntry, WalkDir};

use crate::options::Options;
use crate::output;
use crate::refining::refine_inbox;

/// Small records are gathered into inbox files of about this size.
const FILE_SPANS: usize = 20_000;
const FILE_BYTES: usize = 64 << 20;
const FAULTS_SHOWN: usize = 5;

/// In a folder, an unreadable file with one of these endings is an error. Any other is skipped.
const OTLP_ENDINGS: [&str; 12] = [
    "pb", "binpb", "proto", "protobuf", "bin", "otlp", "json", "jsonl", "ndjson", "gz", "zst",
    "zstd",
];

#[derive(clap::Args)]
pub struct Arguments {
    /// Files or folders: protobuf, JSON, JSON lines or the OpenTelemetry Collector's file
    /// exporter, plain or with gzip or zstd
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

pub async fn run(options: &Options, arguments: Arguments) -> Result<()> {
    let files = list_files(&arguments.paths, options.data.folder())?;
    let project = options.create().await?;
    let collector = Collector::start(&project, &options.config()?.collector()?).await?;
    let bytes = files.iter().filter_map(|file| file.metadata().ok()).map(|it| it.len()).sum();
    let bar = output::progress("reading", bytes, "{bytes}/{total_bytes}");
    let mut import =
        Import { collector, bar, pending: Batch::default(), stats: ImportStats::default() };
    let stats = tokio::task::spawn_blocking(move || {
        files.iter().try_for_each(|file| import.read(file))?;
        import.store().map(|()| import.stats)
    });
    let ImportStats { spans, files, rejected, failed_files, other_signals } = stats.await??;
    refine_inbox(options.engine()?, &project, &mut Refiner::new(project.clone(), Timestamp::now))
        .await?;

    if other_signals > 0 {
        eprintln!("note: skipped {} of metrics or logs", plural(other_signals, "record"));
    }
    let rejected = if rejected > 0 {
        format!(", and rejected {}", plural(rejected, "span"))
    } else {
        String::new()
    };
    output::print(&format!(
        "Imported {} from {}{rejected}.\n",
        plural(spans, "span"),
        plural(files, "file")
    ))?;
    if failed_files > 0 {
        bail!(
            "{} could not be read in full; all that could be read is stored",
            plural(failed_files, "file")
        );
    }
    if files == 0 && other_signals == 0 {
        bail!("found no OTLP spans");
    }
    Ok(())
}

fn list_files(paths: &[PathBuf], data: Option<&Path>) -> Result<Vec<DirEntry>> {
    let data = data.and_then(|it| it.canonicalize().ok());
    let is_wanted = |entry: &DirEntry| {
        let is_data = || entry.file_type().is_dir() && entry.path().canonicalize().ok() == data;
        entry.depth() == 0 || !(entry.file_name().as_encoded_bytes().starts_with(b".") || is_data())
    };
    let mut files = Vec::new();
    for path in paths {
        path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
        for entry in WalkDir::new(path)
            .follow_links(true)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(is_wanted)
        {
            let entry = entry.map_err(|error| anyhow::anyhow!("{error}"))?;
            if entry.file_type().is_file() || (entry.depth() == 0 && !entry.file_type().is_dir()) {
                files.push(entry);
            }
        }
    }
    Ok(files)
}

#[derive(Default)]
struct ImportStats {
    spans: u64,
    /// Those that held traces.
    files: u64,
    rejected: u64,
    failed_files: u64,
    other_signals: u64,
}

struct Import {
    collector: Collector,
    bar: ProgressBar,
    pending: Batch,
    stats: ImportStats,
}

impl Import {
    fn read(&mut self, entry: &DirEntry) -> Result<(), IngestError> {
        let mut faults = Vec::new();
        let mut rejected = Rejected::default();
        let mut has_traces = false;
        let mut is_otlp = false;
        let mut is_cut_off = false;
        let mut stored = Ok(());
        let decoder = self.collector.decoder();
        let bar = self.bar.clone();
        match File::open(entry.path()) {
            Err(error) => faults.push(error.to_string()),
            Ok(file) => read_file(&decoder, bar.wrap_read(file), |found| {
                is_otlp |= matches!(found, FileRecord::Spans(_) | FileRecord::MetricsOrLogs);
                match found {
                    FileRecord::Spans(mut batch) => {
                        has_traces = true;
                        rejected.append(std::mem::take(&mut batch.rejected));
                        stored = self.add(batch);
                    }
                    FileRecord::MetricsOrLogs => self.stats.other_signals += 1,
                    FileRecord::Nothing => {}
                    FileRecord::CutOff => is_cut_off = true,
                    FileRecord::Unreadable(reason) => faults.push(reason),
                }
                if stored.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            }),
        }
        stored?;

        let say = |level: &str, message: &str| {
            let line = format!("{level}: {}: {message}", entry.path().display());
            bar.suspend(|| eprintln!("{}", output::printable(&line)));
        };
        let ending = entry.path().extension().unwrap_or_default();
        let should_be_otlp =
            entry.depth() == 0 || OTLP_ENDINGS.iter().any(|it| ending.eq_ignore_ascii_case(it));
        if !is_otlp && (faults.is_empty() || !should_be_otlp) {
            say("note", "skipped, because it holds no OTLP");
            return Ok(());
        }
        faults.iter().take(FAULTS_SHOWN).for_each(|fault| say("error", fault));
        if faults.len() > FAULTS_SHOWN {
            say("error", &plural((faults.len() - FAULTS_SHOWN) as u64, "more unreadable record"));
        }
        if is_cut_off {
            say("warning", "the last record is cut off; import the file again when it is complete");
        }
        if rejected.count > 0 {
            say(
                "warning",
                &format!("rejected {}: {}", plural(rejected.count, "span"), rejected.reasons()),
            );
        }
        self.stats.files += u64::from(has_traces);
        self.stats.rejected += rejected.count;
        self.stats.failed_files += u64::from(!faults.is_empty());
        Ok(())
    }

    fn add(&mut self, batch: Batch) -> Result<(), IngestError> {
        self.stats.spans += batch.spans.count() as u64;
        self.pending.append(batch);
        let pending = &self.pending.spans;
        let is_full = pending.count() >= FILE_SPANS || pending.uncompressed_size() >= FILE_BYTES;
        if is_full { self.store() } else { Ok(()) }
    }

    fn store(&mut self) -> Result<(), IngestError> {
        Handle::current().block_on(self.collector.store(std::mem::take(&mut self.pending)))
    }
}
