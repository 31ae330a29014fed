//! The first page, and each check in full.

use itertools::Itertools;
use uptake_analytics::Report;
use uptake_gates::{Check, Gate, Plot, Recommendation, Verdict};
use uptake_schemas::{count, percent, plural};

use super::{Block, section, table};
use crate::view::chart::{Chart, Kind, Period, Series, short_count};

const SERIES: [Series; 2] = [Series { name: "", class: "ok" }, Series { name: "", class: "bad" }];

pub(super) struct Decision {
    pub subject: String,
    pub headline: String,
    pub summary: String,
    /// Of the tiles.
    pub period: String,
}

pub(super) struct Card {
    pub id: String,
    pub verdict: Verdict,
    pub reason: String,
    pub facts: String,
    pub next: Option<String>,
    pub warnings: Vec<String>,
    /// Text and link.
    pub examples: Vec<(String, String)>,
    pub chart: Option<Chart>,
}

fn summary_of(gate: &Gate) -> String {
    summary_naming(gate, str::to_owned)
}

/// Like [`summary_of`], with each check's name in place of its id.
pub(crate) fn summary_by_name(gate: &Gate) -> String {
    summary_naming(gate, crate::view::check_name)
}

fn summary_naming(gate: &Gate, name: fn(&str) -> String) -> String {
    let with = |verdict| gate.checks.iter().filter(move |it| it.verdict == verdict);
    let named = |verdict, label| {
        with(verdict)
            .next()
            .map(|_| format!(" {label}: {}.", with(verdict).map(|it| name(&it.id)).join(", ")))
    };
    let judged = gate.checks.len() - with(Verdict::NotApplicable).count();
    let others =
        [named(Verdict::Fail, "Failed"), named(Verdict::Inconclusive, "Not enough evidence")];
    format!(
        "{} of {} pass.{}",
        with(Verdict::Pass).count(),
        plural(judged as u64, "check"),
        others.into_iter().flatten().join("")
    )
}

pub(crate) fn headline(gate: &Gate) -> String {
    let stage = gate.stage.number();
    let names = ["read-only", "writes", "differentiate"];
    let label = |stage: u8| format!("stage {stage} ({})", names[usize::from(stage) - 1]);
    let headline = match gate.recommendation {
        Recommendation::Advance => format!("Advance to {}", label(stage + 1)),
        Recommendation::Hold => format!("Hold at {}", label(stage)),
        Recommendation::Maintain => format!("Maintain {}", label(stage)),
        Recommendation::Park => "Park: two flat quarters, and no procurement demand".into(),
    };
    match gate.stage_in_force {
        in_force if in_force == gate.stage => headline,
        in_force => format!(
            "Preview of the stage {stage} gate: {}. The server is at {}",
            gate.verdict.in_words(),
            label(in_force.number())
        ),
    }
}

pub(super) fn of(report: &Report) -> Decision {
    let gate = &report.gate;
    let environments = gate.environments.iter().map(|it| format!(" · {it}")).join("");
    let subject = format!("Evaluated on {} · {}{environments}", report.stamp.as_of, gate.timezone);
    let days = (gate.window.to - gate.window.from).num_days() as u64;
    let period =
        format!("The {} from {}, without test traffic:", plural(days, "day"), gate.window.from);
    Decision { subject, headline: headline(gate), summary: summary_of(gate), period }
}

fn chart(Plot { title, bars, rate_limit }: &Plot) -> Option<Chart> {
    let period = |(day, &[good, bad]): (&chrono::NaiveDate, &[f64; 2])| {
        let label = day.format("%-d %b").to_string();
        let tooltip = format!(
            "{label}: {} in all, {} with a problem",
            count((good + bad) as u64),
            count(bad as u64)
        );
        let values = match rate_limit {
            Some(_) => vec![None, (good + bad > 0.0).then(|| bad / (good + bad))],
            None => vec![Some(good), Some(bad)],
        };
        Period { label, readout: vec![tooltip], values, ..Period::default() }
    };
    let periods = bars.iter().map(period).collect_vec();
    let has_calls = bars.values().flatten().any(|&it| it > 0.0);
    has_calls.then(|| match *rate_limit {
        Some(limit) => Chart::new(
            (*title).into(),
            &SERIES,
            periods,
            Kind::Levels { limit: Some(limit) },
            |it| percent(it, None),
        ),
        None => Chart::new((*title).into(), &SERIES, periods, Kind::Counts, short_count),
    })
}

fn card(check: &Check, prefix: &str) -> Block {
    let mut facts = vec![check.basis.to_string()];
    facts.extend(check.counts());
    facts.push(check.window.in_words());
    facts.extend(
        check
            .excluded
            .iter()
            .map(|(what, number)| format!("left out: {what} ({})", count(*number))),
    );
    let earliest =
        check.earliest_pass.map(|day| format!(" It could pass on {day} at the earliest."));
    let example = |it: &uptake_gates::Example| {
        let tool = it.tool.as_deref().unwrap_or("a call");
        let trace = &it.trace_id[..8];
        (format!("{tool} on {} (trace {trace})", it.day), it.link.clone())
    };
    Block::Check(Box::new(Card {
        id: format!("{prefix}{}", check.id),
        verdict: check.verdict,
        reason: check.reason.clone(),
        facts: facts.join(" · "),
        next: check.next.as_ref().map(|next| next.clone() + &earliest.unwrap_or_default()),
        warnings: check.warnings.clone(),
        examples: check.counter_examples.iter().map(example).collect(),
        chart: check.plot.as_ref().and_then(chart),
    }))
}

pub(super) fn checks(report: &Report) -> Vec<Block> {
    let mut blocks = vec![Block::Heading(format!("The stage {} gate", report.gate.stage))];
    blocks.extend(report.gate.checks.iter().map(|check| card(check, "")));
    blocks.extend(report.previews.iter().map(|check| card(check, "Preview for stage 2: ")));
    let row = |it: &Gate| {
        vec![
            format!("Stage {}", it.stage),
            it.window.to.to_string(),
            it.recommendation.to_string(),
            summary_of(it),
        ]
    };
    let headings = ["Gate", "Last day", "Recommendation", "Checks"];
    blocks.extend(section(
        "Earlier gates",
        [table(&headings, 4, report.earlier_gates.iter().map(row))],
    ));
    blocks
}
