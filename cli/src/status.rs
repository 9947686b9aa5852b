//! `status`: where a batch stands, and why.

use jiff::{Timestamp, tz::TimeZone};
use serde_json::json;
use tb_crd::{BatchStatus, Progress};
use tb_engine::admin;

use crate::{
    Common, Target,
    cluster::{Cluster, Found},
    exit::{Exit, Outcome},
    local,
    output::{note, print},
};

pub async fn show(target: Target, common: &Common) -> Outcome<Exit> {
    let batches = match &target.filename {
        Some(path) => {
            let batch = local::load(path, &target.names, &target.file, common)?;
            let status = admin::status(&batch.id, &batch.spec, batch.secrets).await?;
            vec![Found {
                namespace: batch.id.namespace,
                name: batch.id.name,
                status,
            }]
        }
        None => {
            Cluster::connect(common)
                .await?
                .find(&target.names, &target.selection)
                .await?
        }
    };
    let is_one = target.filename.is_some() || target.names.len() == 1;
    match common.output {
        Some(format) if is_one => format.print(&batches[0].status),
        Some(format) => {
            let item = |batch: &Found| json!({"namespace": batch.namespace, "name": batch.name, "status": batch.status});
            format.print(&batches.iter().map(item).collect::<Vec<_>>());
        }
        None if batches.is_empty() => note("No batches found."),
        None => print(
            batches
                .iter()
                .map(describe)
                .collect::<Vec<_>>()
                .join("\n\n"),
        ),
    }
    Ok(Exit::Done)
}

fn describe(
    Found {
        namespace,
        name,
        status,
    }: &Found,
) -> String {
    let mut lines = vec![
        ("Batch", format!("{namespace}/{name}")),
        ("Phase", phase(status)),
    ];
    if status.observed_generation == Some(-1) {
        lines.push((
            "Why",
            "The operator has not seen it yet. Is it running?".into(),
        ));
    }
    lines.push(("Why", status.message.clone()));
    lines.extend(status.resumes_at.map(|at| ("Resumes", time(at))));
    if let Some(run) = &status.run {
        lines.push(("Progress", progress(status)));
        let id = if run.id.is_empty() {
            String::new()
        } else {
            format!("{}, ", run.id)
        };
        let finished = run
            .finished_at
            .map(|at| format!(", ended {}", time(at)))
            .unwrap_or_default();
        lines.push((
            "Run",
            format!("{id}started {}{finished}", time(run.started_at)),
        ));
        lines.push((
            "Attempt",
            format!(
                "{} ({} rollovers, {} retries)",
                run.attempt, status.rollovers, status.retries
            ),
        ));
        lines.extend(
            run.params
                .iter()
                .map(|(name, value)| ("Param", format!("{name} = {value}"))),
        );
    }
    if let Some(grant) = &status.throttle {
        lines.push((
            "Grant",
            format!(
                "{} rows/s over {} shards",
                grant.rows_per_second, grant.active_shards
            ),
        ));
        let signals = grant
            .signals
            .iter()
            .map(|signal| format!("{} {}", signal.name, signal.reading));
        lines.push(("Signals", signals.collect::<Vec<_>>().join(", ")));
        let degraded = status
            .conditions
            .iter()
            .filter(|c| c.type_ == "GuardsDegraded");
        lines.extend(degraded.map(|condition| ("Degraded", condition.message.clone())));
    }
    if let Some(receipt) = &status.last_command {
        lines.push((
            "Command",
            format!("{}: {}", receipt.command, receipt.message),
        ));
    }
    let lines = lines.into_iter().filter(|(_, text)| !text.is_empty());
    let lines: Vec<_> = lines
        .map(|(label, text)| format!("{label:<10}{text}"))
        .collect();
    lines.join("\n")
}

pub fn phase(BatchStatus { phase, reason, .. }: &BatchStatus) -> String {
    match reason.is_empty() || *reason == phase.to_string() {
        true => phase.to_string(),
        false => format!("{phase} ({reason})"),
    }
}

pub fn progress(status: &BatchStatus) -> String {
    let Progress {
        rows_done,
        percent,
        rows_per_second,
        eta,
        ..
    } = status.progress;
    let mut parts = vec![format!("{rows_done} rows done ({percent:.1}%)")];
    for (count, what) in [
        (status.progress.rows_busy, "busy"),
        (status.progress.rows_skipped, "skipped"),
    ] {
        parts.extend((count > 0).then(|| format!("{count} {what}")));
    }
    if let Some(grant) = &status.throttle {
        parts.push(format!(
            "{rows_per_second} rows/s, limited by {}",
            grant.limited_by
        ));
    }
    parts.extend(eta.map(|eta| format!("ETA {}", time(eta))));
    parts.join(", ")
}

fn time(at: Timestamp) -> String {
    at.to_zoned_datetime(TimeZone::system())
        .strftime("%a %F %T %Z")
        .to_string()
}
