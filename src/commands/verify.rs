//! `uptake verify` checks and repairs the stored files.

use std::process::ExitCode;

use anyhow::Result;
use uptake_refine::Refiner;
use uptake_schemas::{Timestamp, plural};
use uptake_store::{Project, QuarantinedFile, StoreError, VerifyReport};

use crate::options::{Options, author};
use crate::output::{self, printable};

const ADVICE: &str = "Put each file back from a backup if you can, and run `uptake verify --repair`. It also rebuilds calls from \
                      their spans. `--accept-loss` gives up on what is left.\n";
const AFTER_REPAIR: &str = "What is left cannot be rebuilt. Put each file back from a backup and repair again, or give up on \
                            it with `--accept-loss`.\n";

#[derive(clap::Args)]
pub struct Arguments {
    /// Quarantine damaged files, take back restored ones, and rebuild calls from spans where
    /// possible
    #[arg(long)]
    repair: bool,
    /// Repair, and then give up on what is still damaged. Figures for that time will be too low,
    /// unless the spans are sent again
    #[arg(long)]
    accept_loss: bool,
}

async fn check(project: &Project) -> Result<VerifyReport, StoreError> {
    let bytes = project.catalog().await?.files.iter().map(|file| file.bytes).sum();
    let bar = output::progress("verifying", bytes, "{bytes}/{total_bytes}");
    project.verify(|bytes| bar.inc(bytes)).await
}

/// Prints the result, and returns whether the project is sound.
async fn one(project: &Project, arguments: &Arguments) -> Result<bool> {
    let id = project.id();
    let checked = check(project).await;
    let mut report = match checked {
        Err(StoreError::Damaged { path, reason }) => {
            output::print(&format!(
                "{id}: {path} is damaged: {reason}. A log cannot be repaired; restore a backup.\n"
            ))?;
            return Ok(false);
        }
        other => other?,
    };
    if arguments.repair || arguments.accept_loss {
        let lost = Refiner::new(project.clone(), Timestamp::now)
            .repair(&report, arguments.accept_loss)
            .await?;
        for QuarantinedFile { file, .. } in lost {
            let rows = plural(file.rows as u64, "row");
            let day = file.time.first.utc_day();
            let change =
                format!("gave up on {rows} of {} from {day}, in a damaged file", file.table);
            project.note(&change, &author()).await?;
            output::print(&format!("{id}: {change}.\n"))?;
        }
        if arguments.accept_loss {
            for name in project.damaged_runs(&report.faults).await? {
                project.delete_run(&name, &author()).await?;
                output::print(&format!("{id}: gave up on the saved run {name}.\n"))?;
            }
        }
        report = check(project).await?;
    }
    let VerifyReport { files, bytes, faults, restored, .. } = report;
    let faults = faults.into_iter().map(|fault| match fault {
        StoreError::Damaged { path, reason } => format!("{path} is damaged: {reason}"),
        other => other.to_string(),
    });
    let faults = Vec::from_iter(faults.chain(
        restored.iter().map(|path| format!("{path} is quarantined, but its checksum is right")),
    ));
    for fault in &faults {
        output::print(&format!("{id}: {}.\n", printable(fault)))?;
    }
    let [files, found] = [plural(files as u64, "sound file"), plural(faults.len() as u64, "fault")];
    output::print(&format!("{id}: {files} ({}), and {found}.\n", indicatif::HumanBytes(bytes)))?;
    let advice = if arguments.repair { AFTER_REPAIR } else { ADVICE };
    output::print(if faults.is_empty() { "" } else { advice })?;
    Ok(faults.is_empty())
}

pub async fn run(options: &Options, arguments: Arguments) -> Result<ExitCode> {
    let mut is_sound = true;
    for project in options.chosen_projects().await? {
        is_sound &= one(&project, &arguments).await?;
    }
    Ok(ExitCode::from(u8::from(!is_sound)))
}
