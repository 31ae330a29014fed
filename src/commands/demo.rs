//! `uptake demo` serves a simulated rollout.

use anyhow::{Result, bail};
use chrono::Utc;
use prost::Message;
use uptake_analytics::evaluate_gate;
use uptake_collector::Collector;
use uptake_correlate::correlate;
use uptake_gates::GateRequest;
use uptake_otlp::Encoding;
use uptake_query::{PlanSource, Snapshot, start_sql};
use uptake_refine::Refiner;
use uptake_schemas::{PlanFiles, Stage, Timestamp, plural};
use uptake_server::Arguments;
use uptake_simulate::{Rollout, Simulator, request};
use uptake_store::Project;

use super::serve::open_server;
use crate::logging::announce;
use crate::options::Options;
use crate::output;
use crate::refining::{refine_inbox, stored_spans};

pub async fn run(options: &Options, arguments: Arguments) -> Result<()> {
    let project = options.create().await?;
    let has_spans = stored_spans(&project).await? > 0 || !project.inbox().list().await?.is_empty();
    if has_spans && !project.metadata().await?.simulated {
        bail!(
            "{} holds real spans; give the demo its own place, as in --data uptake-demo",
            options.data
        );
    }
    let plan = options.plan.clone().map_or(PlanSource::Stored, PlanSource::File);
    let server = open_server(options, arguments, plan).await?;
    let rollout = rollout_of(&project).await?;

    let now = Utc::now();
    let mut simulator = Simulator::new(0);
    let collector = Collector::start(&project, &options.config()?.collector()?).await?;
    let bar = output::progress("simulating", rollout.days(now).end, "{pos}/{len} days");
    for day in bar.wrap_iter(rollout.days(now)) {
        let body = request(rollout.day(day, now, &mut simulator)).encode_to_vec();
        collector.store(collector.decoder().decode(body.into(), Encoding::Protobuf)?).await?;
    }
    drop(bar);
    // A broken exporter, for the findings to report.
    project.meters.reject(40, "the trace id must be 16 bytes, not all zero".into());
    project.store_rejections(now.date_naive()).await?;
    refine_inbox(options.engine()?, &project, &mut Refiner::new(project.clone(), Timestamp::now))
        .await?;
    if project.metadata().await?.gate_history.is_empty() {
        let snapshot = Snapshot::committed(
            options.engine()?,
            &project,
            PlanSource::Stored.load(&project).await?,
        )
        .await?;
        for as_of in rollout.milestones() {
            let gate =
                evaluate_gate(&snapshot, &GateRequest { as_of, ..GateRequest::default() }).await?;
            project.store_gate_run(&uptake_analytics::gate_run_of(&gate)).await?;
        }
        save_gateway_run(&snapshot, &rollout).await?;
    }
    eprintln!(
        "Simulated {} since {}. None of it is real.",
        plural(simulator.truth.total().calls, "call"),
        rollout.launch
    );
    server.serve(announce).await
}

/// A second run takes its launch date from the first one's plan, so that it only adds the time since.
async fn rollout_of(project: &Project) -> Result<Rollout> {
    let stored = PlanSource::Stored.load(project).await?;
    if let Some(launch) = stored.and_then(|plan| plan.stage_started.get(&Stage::FIRST).copied()) {
        return Ok(Rollout { launch: launch.0 });
    }
    let rollout = Rollout::ending_on(Utc::now().date_naive());
    project.mark_simulated().await?;
    let plan = PlanFiles { text: rollout.plan(), ..PlanFiles::default() };
    project.store_plan(&plan, &plan.parse()?.hash, "uptake demo").await?;
    Ok(rollout)
}

/// Makes up the log that one customer's gateway would have kept on one day, and saves its reconciliation. The
/// gateway saw a few requests that it refused, and missed a few calls that went around it.
async fn save_gateway_run(snapshot: &Snapshot, rollout: &Rollout) -> Result<()> {
    let (tenant, day) = rollout.gateway_log();
    let query = format!(
        "WITH own AS (SELECT *, row_number() OVER (ORDER BY time) AS number FROM calls
                      WHERE tenant_id = '{tenant}' AND local_day(time) = '{day}')
         SELECT time, tool, 200 AS status, round(duration_ms + 12) AS duration_ms, request_id FROM own WHERE number % 19 <> 0
         UNION ALL
         SELECT time + INTERVAL '3 seconds', 'demo_delete_invoice', 403, 2, 'refused-' || number FROM own WHERE number % 23 = 0
         ORDER BY 1"
    );
    let log = start_sql(snapshot, &query, None).await?.hold().await?;
    let question =
        serde_json::from_value(serde_json::json!({"tenant": tenant, "save": "demo_gateway"}))?;
    let correlation =
        correlate(snapshot, &question, Some(output::csv(&log.columns, &log.rows)?.into())).await?;
    Ok(correlation.save(&question, &correlation.findings().await?.summary, "uptake demo").await?)
}
