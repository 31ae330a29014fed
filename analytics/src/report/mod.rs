//! The readiness report: the gate, and the figures behind it. It holds no user or tenant id.

mod adoption;
mod stamp;

use chrono::{Days, NaiveDate};
use serde::Serialize;
use uptake_schemas::{
    Auth, Calendar, Claim, Hosting, Incident, Safeguard, Statement, Thresholds, Tier, Timestamp,
    Waiver,
};

use crate::coverage::newest_request;
use crate::doctor::diagnose;
use crate::gates::{evaluate_gate, judged_plan};
use crate::metrics::{CallerTotals, Measure, figures_by, total_figures};
use crate::{BreakdownRow, Diagnosis, Figures};
pub use adoption::{Breadth, Cohort, SegmentRow, breadth_of, cohorts_of, segments_of};
pub use stamp::{Change, Stamp};
use uptake_gates::{Check, Gate, GateRequest, Window, claim_fault};
use uptake_query::{Dimension, Filter, QueryError, Snapshot};

const WEEKS: u64 = 26;

#[derive(Debug, Serialize)]
pub struct Report {
    pub stamp: Stamp,
    pub simulated: bool,
    #[serde(flatten)]
    pub gate: Gate,
    /// In stage 1, `write_controls` for the writes about to be enabled. The verdict leaves it out.
    pub previews: Vec<Check>,
    /// The gate of each earlier stage on its last day, unless the calls of its window have expired.
    pub earlier_gates: Vec<Gate>,
    /// The figures of the gate's window, without test traffic. The next four fields cover the same
    /// calls.
    pub totals: Figures,
    pub clients: Vec<BreakdownRow>,
    pub breadth: Breadth,
    pub segments: Vec<SegmentRow>,
    pub tools: Vec<ToolRow>,
    /// The figures of each whole week.
    pub weeks: Vec<BreakdownRow>,
    /// Empty once any calls have expired.
    pub cohorts: Vec<Cohort>,
    /// The calls before this UTC day have expired.
    pub expired_before: Option<NaiveDate>,
    pub hosting: Hosting,
    pub auth: Auth,
    pub changed_thresholds: Vec<Change>,
    pub statements: Vec<Statement>,
    pub waivers: Vec<Waiver>,
    pub incidents: Vec<Incident>,
    /// The plan's claims that pass the check `evidence`.
    pub claims: Vec<Claim>,
    pub data_quality: Diagnosis,
}

#[derive(Debug, Serialize)]
pub struct ToolRow {
    pub tool: Option<String>,
    pub tier: Option<Tier>,
    pub unconfirmed: bool,
    pub irreversible: bool,
    pub off_by_default: bool,
    pub safeguards: Vec<Safeguard>,
    #[serde(flatten)]
    pub figures: Figures,
}

/// Decides which data, plan and date a report will be about.
pub async fn stamp_for(
    snapshot: &Snapshot,
    request: &GateRequest,
    earlier: Option<&Stamp>,
) -> Result<Stamp, QueryError> {
    let mut plan = judged_plan(snapshot, request)?;
    let end = snapshot.calendar.start_of(request.as_of + Days::new(1));
    let today = Filter {
        from: Some(snapshot.calendar.start_of(request.as_of)),
        to: Some(end),
        ..Filter::of_plan(&plan)
    };
    let newest = newest_request(&snapshot.select(today)?)
        .await?
        .map(|time| Timestamp(Timestamp::from(time).0 + 1));
    let settings = stamp::settings(&plan);
    let since = earlier.map(|it| stamp::Since {
        as_of: it.as_of,
        changes: stamp::changes(&it.settings, &settings),
    });
    Ok(Stamp {
        uptake_version: env!("CARGO_PKG_VERSION").into(),
        generated_at: request.now.to_utc(),
        as_of: request.as_of,
        until: newest.max(Some(request.now)).map_or(end, |it| it.min(end)).to_utc(),
        stage: request.stage.unwrap_or(plan.stage_on(request.as_of)),
        server: std::mem::take(&mut plan.server),
        environment: request.environment.clone(),
        data_version: snapshot.tables.version(),
        plan_hash: plan.hash,
        settings,
        since,
        site_url: snapshot.site_url.clone(),
    })
}

pub async fn build_report(snapshot: &Snapshot, stamp: Stamp) -> Result<Report, QueryError> {
    let mut then = snapshot.before(stamp.until.into()).await?;
    let is_link = |url: &String| url.starts_with("http://") || url.starts_with("https://");
    then.site_url = stamp.site_url.clone().filter(is_link);
    report_on(&then, stamp).await
}

async fn report_on(snapshot: &Snapshot, stamp: Stamp) -> Result<Report, QueryError> {
    let request = GateRequest {
        as_of: stamp.as_of,
        now: stamp.generated_at.into(),
        until: Some(stamp.until.into()),
        stage: Some(stamp.stage),
        checks: Vec::new(),
        server: Some(stamp.server.clone()),
        environment: stamp.environment.clone(),
    };
    let plan = judged_plan(snapshot, &request)?;
    let gate = evaluate_gate(snapshot, &request).await?;
    let previews = match stamp.stage.number() {
        1 => {
            evaluate_gate(
                snapshot,
                &GateRequest { checks: vec!["write_controls".into()], ..request.clone() },
            )
            .await?
            .checks
        }
        _ => Vec::new(),
    };
    let expired = snapshot.calls_expired_before();
    let mut earlier_gates = Vec::new();
    for (_, began) in plan
        .stage_started
        .iter()
        .filter(|(it, day)| it.number() > 1 && **it <= plan.stage && day.0 <= stamp.as_of)
    {
        let last_day = GateRequest {
            as_of: began.0 - Days::new(1),
            until: None,
            stage: None,
            ..request.clone()
        };
        let window = Window::on(&plan, last_day.as_of);
        if Some(snapshot.calendar.start_of(window.from)) >= expired {
            earlier_gates.push(evaluate_gate(snapshot, &last_day).await?);
        }
    }

    let start_of = |day| Some(snapshot.calendar.start_of(day));
    let judged = Filter {
        from: start_of(gate.window.from),
        to: start_of(gate.window.to),
        ..Filter::of_plan(&plan)
    };
    let real = snapshot.select(Filter { exclude_test: true, ..judged.clone() })?;
    let monday = Calendar::monday_of(stamp.as_of);
    let mut mondays = (0..=WEEKS).rev().map(|back| monday - Days::new(7 * back));
    let first_week = mondays.find(|&day| start_of(day) >= expired).unwrap_or(monday);
    let weeks = figures_by(
        &real.during(start_of(first_week), start_of(monday))?,
        &[Dimension::Week],
        Measure::ALL,
    )
    .await?;
    let totals = total_figures(&real, Measure::ALL).await?;
    let breadth = breadth_of(&CallerTotals::of(&real).await?).await?;
    let tool = |row: BreakdownRow| {
        let name = row.key(Dimension::Tool).map(str::to_owned);
        let it = name.as_ref().and_then(|name| plan.tools.get(name)).cloned().unwrap_or_default();
        let tier = it.tier;
        let unconfirmed = it.unconfirmed;
        let irreversible = it.irreversible;
        let off_by_default = it.off_by_default;
        ToolRow {
            tool: name,
            tier,
            unconfirmed,
            irreversible,
            off_by_default,
            safeguards: it.safeguards,
            figures: row.figures,
        }
    };
    let is_begun = |it: &&Incident| it.from.day(plan.timezone) <= stamp.as_of;
    Ok(Report {
        simulated: snapshot.metadata.simulated,
        previews,
        earlier_gates,
        clients: figures_by(&real, &[Dimension::Client, Dimension::Audience], Measure::ALL).await?,
        breadth,
        segments: segments_of(&real, totals.users).await?,
        tools: figures_by(&real, &[Dimension::Tool], Measure::ALL)
            .await?
            .into_iter()
            .filter(|it| !it.is_attempt())
            .map(tool)
            .collect(),
        weeks,
        cohorts: cohorts_of(&real, stamp.as_of).await?,
        expired_before: expired.map(Timestamp::utc_day),
        hosting: plan.hosting.clone(),
        auth: plan.auth.clone(),
        changed_thresholds: stamp::changes(
            &stamp::of_thresholds(&Thresholds::default()),
            &stamp::of_thresholds(&plan.thresholds),
        ),
        statements: plan.statements.iter().filter(|it| it.date.0 <= stamp.as_of).cloned().collect(),
        waivers: plan.waivers.iter().filter(|it| it.date.0 <= stamp.as_of).cloned().collect(),
        incidents: plan.incidents.iter().filter(is_begun).cloned().collect(),
        claims: plan.claims.iter().filter(|it| claim_fault(it, &plan).is_none()).cloned().collect(),
        data_quality: diagnose(&snapshot.select(judged)?).await?,
        totals,
        gate,
        stamp,
    })
}
