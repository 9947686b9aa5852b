//! Writes a run's history, and keeps reading signals during a timed hold.

use std::time::Duration;

use jiff::Timestamp;
use tb_crd::{BatchSpec, Phase, SignalStatus, ThrottleStatus};
use tb_policy::{
    control::{Guard, Reading},
    history::{self, HOLD, Look, MOST_POINTS, Point},
};
use tokio::time::Instant;

use super::{Pass, Step, Supervisor, TICK, linked};
use crate::{Result, signals::Listener, state::Store};

const POINT_SECONDS: f64 = 2.0;
/// Only the end of a long hold is watched.
const HOLD_WATCHED: Duration = Duration::from_mins(10);

#[derive(Default)]
pub(super) struct Diary {
    /// From the latest pass, until it is used.
    seen: Option<Seen>,
    last: Option<(Seen, Look)>,
    open: Option<Point>,
    /// The run that was last written, and how many points it has.
    stored: Option<(i64, usize)>,
    listener: Option<Listener>,
}

#[derive(Clone)]
struct Seen {
    store: Store,
    now: Timestamp,
    run: i64,
    run_id: String,
    ranges_done: u64,
}

impl Diary {
    pub fn see(&mut self, pass: &Pass<'_>) {
        let run = pass
            .snapshot
            .finished
            .as_ref()
            .map(|finished| &finished.run);
        self.seen = run.or(pass.record.run.as_ref()).map(|run| Seen {
            store: pass.store.clone(),
            now: pass.facts.now,
            run: run.key,
            run_id: run.id.clone(),
            ranges_done: super::view::tally(pass).ranges,
        });
    }
}

impl Supervisor {
    /// History is never worth a halt, so a failure here only leaves a gap.
    pub(super) async fn keep_diary(&mut self, spec: &BatchSpec, step: &mut Step) {
        let Some(seen) = self.diary.seen.take() else {
            return;
        };
        if let Err(error) = self.watch_hold(spec, &seen, step).await {
            tracing::debug!(batch = %self.batch, %error, "signals cannot be read during the hold");
        }
        if let Err(error) = self.write_point(seen, step).await {
            tracing::warn!(batch = %self.batch, %error, "a point of history is lost");
        }
    }

    async fn watch_hold(&mut self, spec: &BatchSpec, seen: &Seen, step: &mut Step) -> Result<()> {
        let status = &mut step.status;
        let listener = self.diary.listener.take();
        if status.phase != Phase::Suspended
            || status
                .resumes_at
                .is_none_or(|at| seen.now + HOLD_WATCHED < at)
        {
            return Ok(());
        }
        let connection = linked(&mut self.link)?.connection().await?;
        let mut listener = match listener {
            Some(listener) => listener,
            None => Listener::new(connection, spec, &self.secrets, &self.shared).await?,
        };
        let (start, mut probe) = (Instant::now(), None);
        if listener.probes() {
            seen.store.touch(connection).await?;
            probe = Some(start.elapsed());
        }
        let readings = listener.read(connection, seen.now, probe).await?;
        status.throttle = Some(ThrottleStatus {
            limited_by: HOLD.into(),
            deadlocks: readings.deadlocks,
            signals: readings.guards.iter().map(signal).collect(),
            ..ThrottleStatus::default()
        });
        step.wake_in = step.wake_in.min(TICK);
        self.diary.listener = Some(listener);
        Ok(())
    }

    async fn write_point(&mut self, seen: Seen, step: &Step) -> Result<()> {
        let diary = &mut self.diary;
        let look = Look {
            at: seen.now,
            status: step.status.clone(),
            ranges_done: seen.ranges_done,
        };
        let last = diary.last.take();
        let point = last
            .as_ref()
            .filter(|(last, _)| last.run == seen.run)
            .and_then(|(_, last)| Point::between(last, &look));
        let goes_on = point.is_some()
            && last
                .as_ref()
                .is_some_and(|(_, last)| last.status.phase == look.status.phase);
        if look.status.throttle.is_some() {
            diary.last = Some((seen, look));
        }
        match (&mut diary.open, point) {
            (Some(open), Some(point)) => open.absorb(&point),
            (None, point) => diary.open = point,
            (Some(_), None) => {}
        }
        let point = diary
            .open
            .take_if(|open| !goes_on || open.seconds() >= POINT_SECONDS);
        let (
            Some(point),
            Some((
                Seen {
                    store, run, run_id, ..
                },
                _,
            )),
        ) = (point, last)
        else {
            return Ok(());
        };

        let connection = linked(&mut self.link)?.connection().await?;
        let count = match diary.stored.take() {
            Some((same, count)) if same == run && count < MOST_POINTS => {
                store.record(connection, run, &[point], false).await?;
                count + 1
            }
            // This also drops the history of the run before.
            _ => {
                let mut points = store.history(connection, &run_id, usize::MAX).await?;
                points.push(point);
                history::thin(&mut points);
                store.record(connection, run, &points, true).await?;
                points.len()
            }
        };
        diary.stored = Some((run, count));
        Ok(())
    }
}

fn signal(guard: &Guard) -> SignalStatus {
    let (reading, value) = match guard.reading {
        Reading::Value(value) => (guard.unit.show(value), Some(value)),
        Reading::Idle => ("idle".into(), None),
        Reading::Unknown(_) => ("unknown".into(), None),
    };
    SignalStatus {
        name: guard.name.clone(),
        reading,
        value,
        limit: guard.threshold.max,
        baseline: None,
    }
}
