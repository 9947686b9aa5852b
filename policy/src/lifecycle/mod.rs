//! A batch's life: what ends an attempt, what a command does, and what comes next.
//!
//! A supervisor calls `review`, then `obey` for each order, then `next`, and stores the record
//! before it acts on the answer.

mod commands;
mod review;
mod standing;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub use commands::{consume, obey};
use jiff::Timestamp;
pub use review::{Ownership, fail, review};
pub use standing::{Description, QUEUED, Standing};
use tb_crd::BatchSpec;

use crate::{
    fleet::Fleet,
    record::{Attempt, Halt, Outcome, Record, Run, ServerId},
    window::Opening,
};

/// How long a supervisor's lease, and so any grant, lasts.
pub const LEASE: Duration = Duration::from_secs(5);

/// What is true now, apart from the record.
#[derive(Clone, Debug)]
pub struct Facts<'a> {
    /// By the database's clock.
    pub now: Timestamp,
    pub spec: &'a BatchSpec,
    /// The id of the run that the spec names.
    pub run_id: &'a str,
    pub window: Opening,
    /// With a schedule, when it next fires.
    pub next_tick: Option<Timestamp>,
    pub host: &'a str,
    pub owner: &'a str,
    /// Fingerprints of the spec, as in `Run` and `Attempt`.
    pub task: &'a str,
    pub shape: &'a str,
    pub server: &'a ServerId,
    pub fleet: Option<&'a Fleet>,
    /// The first error of the current attempt.
    pub fault: Option<&'a Halt>,
    /// How the run that the spec names ended, if it has.
    pub finished: Option<Outcome>,
    /// Of the record's run.
    pub rows_done: u64,
    pub work_left: bool,
}

impl Facts<'_> {
    fn window_end(&self) -> Option<Timestamp> {
        match self.window {
            Opening::Open { until } => until,
            Opening::Shut { .. } => Some(self.now),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Next {
    /// No attempt may exist.
    Wait(Standing),
    /// End the record's run or, with none, the one that is being aborted.
    Finish(Outcome),
    StartRun,
    StartAttempt,
    Work,
}

pub fn next(record: &Record, facts: &Facts) -> Next {
    if record.aborting.is_some() {
        return Next::Finish(Outcome::Aborted);
    }
    if let Some(halt) = &record.halt {
        return Next::Wait(Standing::Halted(halt.clone()));
    }
    if record.run.is_some() && !facts.work_left {
        return Next::Finish(Outcome::Completed);
    }
    let nothing_due = record.run.is_none() && (record.tick().is_none() || facts.finished.is_some());
    if let Some(until) = facts.next_tick.filter(|_| nothing_due) {
        let stop = planned_stop(record, facts);
        return Next::Wait(stop.unwrap_or(Standing::Scheduled { until }));
    }
    if let Some(outcome) = facts.finished {
        return Next::Wait(Standing::Finished(outcome));
    }
    let run = current_run(record, facts);
    match (obstacle(record, run, facts), run, &record.attempt) {
        (Some(standing), ..) => Next::Wait(standing),
        (None, None, _) => Next::StartRun,
        (None, Some(_), None) => Next::StartAttempt,
        (None, Some(_), Some(_)) => Next::Work,
    }
}

pub fn start_attempt(record: &mut Record, facts: &Facts) {
    record.attempts += 1;
    record.attempt = Some(Attempt {
        number: record.attempts,
        host: facts.host.into(),
        owner: facts.owner.into(),
        lease_until: facts.now + LEASE,
        shape: facts.shape.into(),
        server: facts.server.clone(),
        window_end: facts.window_end(),
        launched: false,
        starting_since: Some(facts.now),
    });
    if let Some(run) = &mut record.run {
        run.backoff = None;
    }
}

/// Extends the lease, and returns when a grant made under it must expire.
pub fn renew(attempt: &mut Attempt, now: Timestamp) -> Timestamp {
    /// Time for a chunk that passed its fence to commit.
    const COMMIT_MARGIN: Duration = Duration::from_millis(250);
    attempt.lease_until = now + LEASE;
    attempt.window_end.map_or(attempt.lease_until, |end| {
        attempt.lease_until.min(end - COMMIT_MARGIN)
    })
}

/// The record's run, if it is the one that the spec names.
pub fn current_run<'a>(record: &'a Record, facts: &Facts) -> Option<&'a Run> {
    record.run.as_ref().filter(|run| run.id == facts.run_id)
}

fn task_changed(run: &Run, facts: &Facts) -> bool {
    run.task != facts.task && run.accepted_task.as_deref() != Some(facts.task)
}

fn planned_stop(record: &Record, facts: &Facts) -> Option<Standing> {
    if facts.spec.suspend {
        return Some(Standing::Suspended);
    }
    let held = record
        .held_until
        .map_or(Standing::Held, |until| Standing::HeldUntil { until });
    record.is_held(facts.now).then_some(held)
}

fn obstacle(record: &Record, run: Option<&Run>, facts: &Facts) -> Option<Standing> {
    let Facts { now, spec, .. } = *facts;
    let rows_done = run.map_or(0, |_| facts.rows_done);
    let cooled = record
        .killed_at
        .map(|at| at + spec.failure_policy.cooldown.0);
    let backoff = run.and_then(|run| run.backoff.as_ref());
    Some(if run.is_some_and(|run| task_changed(run, facts)) {
        Standing::TaskChanged
    } else if let Some(stop) = planned_stop(record, facts) {
        stop
    } else if let Some(max_rows) = spec
        .budget
        .max_rows
        .filter(|max_rows| rows_done >= *max_rows)
    {
        Standing::MaxRowsReached(max_rows)
    } else if let Some(until) = cooled.filter(|until| now < *until) {
        Standing::CoolingDown { until }
    } else if let Some(backoff) = backoff.filter(|backoff| now < backoff.until) {
        Standing::BackingOff(backoff.clone())
    } else if let Opening::Shut { until } = facts.window {
        Standing::WaitingForWindow { until }
    } else {
        return None;
    })
}
