//! `rebuild --redact`: today's redaction, applied to what is stored already.

use anyhow::Result;
use itertools::Itertools;
use uptake_collector::{Collector, open_stored_redactor};
use uptake_otlp::StoredRedactor;
use uptake_refine::{Refiner, RowEditor};
use uptake_schemas::{Call, Context, Span, plural};
use uptake_store::Project;

use crate::options::Options;
use crate::output;

struct Redaction {
    redactor: StoredRedactor,
    /// Then no row is reported as changed, so no file is written.
    is_dry_run: bool,
    spans: u64,
}

impl RowEditor for Redaction {
    fn span(&mut self, span: &mut Span) -> bool {
        let has_changed = self.redactor.span(span);
        self.spans += u64::from(has_changed);
        has_changed && !self.is_dry_run
    }

    fn call(&mut self, call: &mut Call) -> bool {
        self.redactor.call(call) && !self.is_dry_run
    }

    fn context(&mut self, context: &mut Context) -> bool {
        self.redactor.context(context) && !self.is_dry_run
    }
}

/// Rewrites the files, and returns a line that says what changed. The old files stay until a purge.
pub async fn redact(
    options: &Options,
    project: &Project,
    refiner: &mut Refiner,
    is_dry_run: bool,
) -> Result<String> {
    let settings = options.config()?.collector()?;
    if !is_dry_run {
        // With pseudonyms, this ties the project to their key.
        Collector::start(project, &settings).await?;
    }
    refiner.drain(|_| {}).await?;
    let head = project.catalog().await?;
    if let Some(damage) = head.damaged.first() {
        return Err(damage.error().into());
    }
    let redactor = open_stored_redactor(project, &settings).await?;
    let mut redaction = Redaction { redactor, is_dry_run, spans: 0 };
    let bar = output::progress("redacting", head.files.len() as u64, "{pos} files");
    refiner.rewrite(&mut redaction, || bar.inc(1)).await?;

    let verb = if is_dry_run { "It would redact" } else { "Redacted" };
    let names = redaction.redactor.changed.iter().map(|name| output::printable(name)).join(", ");
    let attributes =
        if names.is_empty() { names } else { format!(", in these attributes: {names}") };
    Ok(format!("{verb} {}{attributes}.\n", plural(redaction.spans, "span")))
}
