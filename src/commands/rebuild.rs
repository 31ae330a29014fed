//! `uptake rebuild` recomputes calls from the stored spans.

use std::time::Duration;

use anyhow::{Result, ensure};
use itertools::Itertools;
use uptake_refine::{Refiner, spans_to_rebuild};
use uptake_schemas::{
    Calendar, ExtraNames, Field, Interval, Length, Moment, Table, Timestamp, plural,
};

use uptake_store::Project;

use crate::options::{Options, author};
use crate::output;
use crate::redacting::redact;
use crate::refining::refine_inbox;

#[derive(clap::Args)]
pub struct Arguments {
    /// Rebuild only from this UTC day on. Several ranges can be rebuilt at once
    #[arg(long)]
    from: Option<Moment>,
    /// In place of --from, this long before now, such as 90m, 24h or 7d
    #[arg(long, value_name = "LENGTH", conflicts_with = "from")]
    last: Option<Length>,
    /// Rebuild only before this UTC day
    #[arg(long)]
    to: Option<Moment>,
    /// From now on, also read a field from this attribute, as in `user_id=app.account`
    #[arg(long, value_name = "FIELD=ATTRIBUTE", value_parser = mapping)]
    map: Vec<(Field, String)>,
    /// Forget the attributes that earlier runs mapped
    #[arg(long)]
    clear_map: bool,
    /// Also apply today's redaction to the stored spans and calls. This cannot be undone
    #[arg(long, conflicts_with_all = ["from", "last", "to"])]
    redact: bool,
    /// With --redact, only show which attributes would change
    #[arg(long, requires = "redact", conflicts_with_all = ["map", "clear_map"])]
    dry_run: bool,
}

fn mapping(text: &str) -> Result<(Field, String), String> {
    let parts = text.split_once('=').filter(|(_, attribute)| !attribute.trim().is_empty());
    let (field, attribute) = parts.ok_or("write it as FIELD=ATTRIBUTE")?;
    Ok((Field::from_typed(field)?, attribute.trim().to_owned()))
}

impl Arguments {
    /// The range, widened to whole UTC days, since each file holds one such day.
    fn days(&self) -> Result<Interval> {
        let utc = Calendar(Default::default());
        let from = Length::start(self.from, self.last, utc).map_err(anyhow::Error::msg)?;
        let to = self.to.map(|to| utc.instant(to));
        ensure!(from.zip(to).is_none_or(|(from, to)| from < to), "--to must be after --from");
        let last = to.map_or(Interval::ALL.last, |to| to - Duration::from_nanos(1));
        Ok(Interval { first: from.unwrap_or(Interval::ALL.first), last }.utc_days())
    }

    fn map(&self, names: &mut ExtraNames) {
        if self.clear_map {
            names.clear();
        }
        for (field, attribute) in self.map.clone() {
            let attributes = names.entry(field).or_default();
            *attributes = [attribute].into_iter().chain(attributes.drain(..)).unique().collect();
        }
    }
}

async fn rebuild(project: &Project, refiner: &mut Refiner, arguments: &Arguments) -> Result<()> {
    let days = arguments.days()?;
    let head = project.catalog().await?;
    let to_read = spans_to_rebuild(&head, days).iter().map(|file| file.rows as u64).sum();
    let bar = output::progress("rebuilding", to_read, output::SPANS);
    Ok(refiner.rebuild(days, |names| arguments.map(names), |spans| bar.inc(spans as u64)).await?)
}

pub async fn run(options: &Options, arguments: Arguments) -> Result<()> {
    let days = arguments.days()?;
    let project = options.existing().await?;
    let head = project.catalog().await?;
    // A new mapping would take every figure away, for a range that is likely a slip.
    let mut files = head.files.iter().chain(head.damaged.iter().map(|it| &it.file));
    if days != Interval::ALL && !files.any(|it| days.contains(it.time.first)) {
        return output::print("Nothing is stored for that range, so nothing has changed.\n");
    }
    let mut refiner = Refiner::new(project.clone(), Timestamp::now);
    if arguments.dry_run {
        return output::print(&redact(options, &project, &mut refiner, true).await?);
    }
    // A new mapping goes first, since redaction spares the attributes that it names.
    if !arguments.redact || arguments.clear_map || !arguments.map.is_empty() {
        rebuild(&project, &mut refiner, &arguments).await?;
    }
    if arguments.redact {
        let summary = redact(options, &project, &mut refiner, false).await?;
        rebuild(&project, &mut refiner, &arguments).await?;
        project.purge(Timestamp::now()).await?;
        project.note("redacted the stored spans again", &author()).await?;
        output::print(&summary)?;
    } else if arguments.map.iter().any(|(field, _)| *field == Field::UserId)
        && project.metadata().await?.pseudonym_check.is_some()
    {
        eprintln!(
            "warning: spans that are stored already hold this id as it was sent, so those users count twice. `uptake rebuild --redact` gives them their pseudonyms"
        );
    }
    let left = project.catalog().await?.rules.outdated.clone();
    // Refining would first rebuild those too, which others may be doing.
    if left.is_empty() {
        refine_inbox(options.engine()?, &project, &mut refiner).await?;
    }

    let head = project.catalog().await?;
    let rebuilt =
        head.files.iter().filter(|it| it.table == Table::Spans && days.contains(it.time.first));
    let spans = plural(rebuilt.clone().map(|file| file.rows as u64).sum(), "span");
    let when = rebuilt.map(|file| file.time.first.utc_day()).minmax().into_option();
    let mut lines = vec![match when.filter(|_| days != Interval::ALL) {
        Some((first, last)) => format!("Rebuilt {first} to {last} (UTC) from {spans}."),
        None => format!("Rebuilt from {spans}."),
    }];
    let mapped = head.rules.names.iter();
    lines.extend(
        mapped.map(|(field, names)| format!("{field} is also read from {}.", names.join(", "))),
    );
    lines.extend(left.first().zip(left.last()).map(|(first, last)| {
        format!(
            "Still to rebuild by the new rules: {}, the first {first} and the last {last}. Figures are refused until `rebuild` or `serve` has done them.",
            plural(left.len() as u64, "day")
        )
    }));
    output::print(&(lines.join("\n") + "\n"))
}
