//! `uptake erase` removes a user or a tenant.

use anyhow::{Result, bail, ensure};
use uptake_correlate::saved_correlation;
use uptake_otlp::Pseudonyms;
use uptake_query::Snapshot;
use uptake_refine::{Erased, Refiner, Subject};
use uptake_schemas::{ERASED, Field, Timestamp, is_placeholder, plural};
use uptake_store::Project;

use crate::options::{Options, author};
use crate::output;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("subject").required(true).multiple(true).args(["user", "tenant"]))]
pub struct Arguments {
    /// The user id to erase, exactly as it was sent. May be repeated
    #[arg(long, value_name = "ID")]
    user: Vec<String>,
    /// The tenant to erase, along with its users who belong to no other tenant
    #[arg(long, value_name = "ID")]
    tenant: Vec<String>,
    /// Only show how many calls would change
    #[arg(long)]
    dry_run: bool,
}

/// Deletes each saved correlation that names an erased id. A run is part customer's log, so it is
/// deleted whole.
async fn delete_runs(options: &Options, project: &Project, ids: &[String]) -> Result<()> {
    let snapshot = Snapshot::committed(options.engine()?, project, None).await?;
    for name in snapshot.metadata.correlations.keys() {
        if saved_correlation(&snapshot, name).await?.is_some_and(|run| run.names_any(ids)) {
            project.delete_run(name, &author()).await?;
            output::print(&format!("Deleted the saved correlation {name}, which named them.\n"))?;
        }
    }
    Ok(())
}

pub async fn run(options: &Options, Arguments { user, tenant, dry_run }: Arguments) -> Result<()> {
    let is_nobody = |id: &String| id == ERASED || is_placeholder(Field::UserId, id);
    ensure!(
        !user.iter().chain(&tenant).any(is_nobody),
        "an empty id, or a placeholder such as `unknown`, is nobody's and cannot be erased"
    );
    let project = options.existing().await?;
    let settings = options.config()?.collector()?;
    settings.check_key(&project).await?;
    let asked =
        [plural(user.len() as u64, "user"), plural(tenant.len() as u64, "tenant")].join(" and ");
    if settings.pseudonyms.is_some() && user.iter().any(|id| Pseudonyms::is_pseudonym(id)) {
        eprintln!(
            "warning: a pseudonym does not find the id inside other text; erase the id as it was sent too"
        );
    }
    let pseudonyms =
        Vec::from_iter(settings.pseudonyms.iter().flat_map(|key| user.iter().map(|id| key.of(id))));
    let subject = Subject { users: [user, pseudonyms].concat(), tenants: tenant };
    let mut refiner = Refiner::new(project.clone(), Timestamp::now);
    let found = refiner.find(&subject).await?;
    let plan = options.plan_source().load(&project).await?;
    let mut marked = plan.iter().flat_map(|plan| plan.test.users.iter().chain(&plan.test.tenants));
    if let Some(id) = marked.find(|id| found.ids.contains(id)) {
        bail!(
            "the plan marks `{id}` as test traffic, and once erased its calls would count as real. If that is right, take it out of the plan first"
        );
    }
    if dry_run {
        return output::print(&format!(
            "It would erase the caller from {}.\n",
            plural(found.calls, "call")
        ));
    }

    let bar =
        output::progress("erasing", project.catalog().await?.files.len() as u64, "{pos} files");
    let Erased { calls, files, ids } = refiner.erase(&subject, || bar.inc(1)).await?;
    drop(bar);
    delete_runs(options, &project, &ids).await?;
    let names_them = |text: &str| {
        let mut words =
            text.split(|letter: char| letter.is_whitespace() || "\"',;|[]".contains(letter));
        words.any(|word| ids.iter().any(|id| id == word))
    };
    if project.forget_earlier_plans(names_them, &author()).await? > 0 {
        output::print("Deleted the earlier plans and unused CSV files that named them.\n")?;
    }
    project.note_erasure(&format!("erased {asked}"), &author()).await?;
    if project.metadata().await?.plan.as_ref().is_some_and(|plan| plan.texts().any(names_them)) {
        eprintln!(
            "warning: the stored plan names them too; take them out, push it, and erase again"
        );
    }
    if calls == 0 {
        eprintln!(
            "note: no call has this id, or it is erased already. The id will be removed from any spans that arrive later"
        );
    }
    output::print(&format!(
        "Erased the caller from {}, and rewrote {}.\n",
        plural(calls, "call"),
        plural(files, "file")
    ))
}
