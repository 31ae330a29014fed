use anyhow::Result;
use itertools::Itertools;
use uptake_analytics::plural;
use uptake_refine::Refiner;
use uptake_schemas::{Field, Timestamp};

use crate::options::Options;
use crate::output;
use crate::refining::{refine_inbox, stored_spans};

#[derive(clap::Args)]
pub struct Arguments {
    /// From now on, also read a field from this attribute, as in `user_id=app.account`
    #[arg(long, value_name = "FIELD=ATTRIBUTE", value_parser = mapping)]
    map: Vec<(Field, String)>,
    /// Forget the attributes that earlier runs mapped
    #[arg(long)]
    clear_map: bool,
}

fn mapping(text: &str) -> Result<(Field, String), String> {
    let parts = text.split_once('=').filter(|(_, attribute)| !attribute.trim().is_empty());
    let (field, attribute) = parts.ok_or("write it as FIELD=ATTRIBUTE")?;
    Ok((Field::from_typed(field)?, attribute.trim().to_owned()))
}

pub async fn run(options: &Options, arguments: Arguments) -> Result<()> {
    let project = options.existing().await?;
    let mut names = project.catalog().await?.rules.names.clone();
    if arguments.clear_map {
        names.clear();
    }
    for (field, attribute) in arguments.map {
        let attributes = names.entry(field).or_default();
        *attributes = [attribute].into_iter().chain(attributes.drain(..)).unique().collect();
    }
    let mut refiner = Refiner::new(project.clone(), Timestamp::now);
    let bar = output::progress("rebuilding", stored_spans(&project).await?, output::SPANS);
    refiner.rebuild(names.clone(), |spans| bar.inc(spans as u64)).await?;
    drop(bar);
    refine_inbox(&project, &mut refiner).await?;
    let mapped = names
        .iter()
        .map(|(field, names)| format!("{field} is also read from {}.\n", names.join(", ")));
    let spans = plural(stored_spans(&project).await?, "span");
    output::print(&format!("Rebuilt from {spans}.\n{}", mapped.format("")))
}
