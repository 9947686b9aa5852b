//! `status`, as a view of the stored state.

use std::time::Duration;

use jiff::Timestamp;
use tb_crd::{BatchStatus, Progress, RunStatus, Witness};
use tb_policy::{
    lifecycle::{Description, current_run},
    progress::percent,
    record::{Outcome, Run},
};

use super::{Pass, Step, Workers};
use crate::state::Tally;

pub(super) fn step(
    pass: &Pass<'_>,
    description: Description,
    workers: Workers,
    wake_in: Duration,
) -> Step {
    let (record, finished) = (&pass.record, pass.snapshot.finished.as_ref());
    let current = current_run(record, pass.facts);
    let run = current.or(finished.map(|finished| &finished.run));
    let (tally, revision) = (tally(pass), pass.snapshot.stored.revision);
    let progress = Progress {
        rows_done: tally.done,
        rows_skipped: tally.skipped,
        rows_busy: current.map_or(0, |_| pass.snapshot.totals.rows_busy),
        percent: match run {
            Some(_) if finished.is_some_and(|finished| finished.outcome == Outcome::Completed) => {
                100.0
            }
            // A range counts as passed only when all of it is.
            Some(run) => percent(tally.passed.max(tally.done), run.estimated_rows),
            None => 0.0,
        },
        ..Progress::default()
    };
    let status = BatchStatus {
        phase: description.phase,
        reason: description.reason,
        message: description.message,
        // Rounded up, so that whoever waits for it finds it past.
        resumes_at: description
            .resumes_at
            .map(|at| whole_seconds(at.saturating_add(Duration::from_millis(999)).unwrap_or(at))),
        progress,
        run: run.map(|run| run_status(run, finished.map(|finished| finished.at), record.attempts)),
        rollovers: run.map_or(0, |run| run.rollovers),
        retries: run.map_or(0, |run| run.retries),
        history: record.history.clone(),
        last_command: record.receipt.clone(),
        witness: (revision > 0).then(|| Witness {
            state_id: record.state_id.clone(),
            revision,
        }),
        ..BatchStatus::default()
    };
    Step {
        status,
        workers,
        wake_in,
        refused: false,
    }
}

/// The counts of the run that the spec names.
pub(super) fn tally(pass: &Pass<'_>) -> Tally {
    match (
        &pass.snapshot.finished,
        current_run(&pass.record, pass.facts),
    ) {
        (Some(finished), _) => finished.tally,
        (None, Some(_)) => pass.snapshot.totals.tally,
        (None, None) => Tally::default(),
    }
}

fn run_status(run: &Run, finished_at: Option<Timestamp>, attempt: u32) -> RunStatus {
    RunStatus {
        id: run.id.clone(),
        started_at: whole_seconds(run.started_at),
        finished_at: finished_at.map(whole_seconds),
        params: run
            .params
            .iter()
            .map(|(name, param)| (name.clone(), param.shown.clone()))
            .collect(),
        attempt,
    }
}

pub(super) fn whole_seconds(at: Timestamp) -> Timestamp {
    Timestamp::from_second(at.as_second()).unwrap_or(at)
}
