//! Whether online statements finish. MySQL's histogram counts a statement only when it does, so a
//! server on which all are stuck looks just like one that nobody uses.

use std::time::Duration;

use super::traffic::{BUSY_TICK, Presence};

/// How long statements that wait for no lock count as a stall. One is probably a report, and
/// several may be a backup.
const LONE_PATIENCE: Duration = Duration::from_secs(30);
const PATIENCE: Duration = Duration::from_mins(10);
/// The server gives ages in whole seconds, and a tick sees a statement late.
const SLACK: f64 = 2.0;

/// Our sessions are not instrumented. Replication and daemons have threads of other names.
pub(super) const RUNNING_SQL: &str = "SELECT COUNT(*), SUM(PROCESSLIST_STATE LIKE 'Waiting for%lock' \
     OR PROCESSLIST_STATE = 'Waiting for table flush'), MIN(PROCESSLIST_TIME), MAX(PROCESSLIST_TIME) \
     FROM performance_schema.threads WHERE INSTRUMENTED = 'YES' \
     AND (NAME LIKE '%one_connection' OR NAME = 'thread/mysqlx/worker') \
     AND PROCESSLIST_COMMAND IN ('Query', 'Execute', 'Prepare')";

/// The statements of others that are under way. Ages are in seconds.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Running {
    pub count: f64,
    pub locked_out: f64,
    pub youngest: f64,
    pub oldest: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum State {
    Flowing,
    /// For at least this many seconds.
    Stalled(f64),
    /// Too few statements finish to have a percentile.
    Dry,
}

#[derive(Default)]
pub(super) struct Flow {
    presence: Presence,
    was_busy: bool,
    /// Since when statements have been running and few finishing, and whether they flowed before.
    slow: Option<(Duration, bool)>,
    /// Since when some have been running and none finishing.
    frozen_since: Option<Duration>,
}

impl Flow {
    /// `finished` counts the statements since the last tick. `None` until it can tell.
    pub fn observe(&mut self, now: Duration, finished: f64, running: Running) -> Option<State> {
        let (busy, some_run) = (finished >= BUSY_TICK, running.count > 0.0);
        let flowing = self.presence.note(busy || (finished > 0.0 && some_run));
        // One busy tick may be a monitoring agent.
        let recovered = std::mem::replace(&mut self.was_busy, busy) && busy;
        self.slow =
            (some_run && !recovered).then(|| self.slow.unwrap_or((now, flowing == Some(true))));
        self.frozen_since =
            some_run.then(|| self.frozen_since.filter(|_| finished == 0.0).unwrap_or(now));
        match self.stall(now, running) {
            Some(age) => Some(State::Stalled(age)),
            None if flowing? => Some(State::Flowing),
            None => Some(State::Dry),
        }
    }

    fn stall(&self, now: Duration, running: Running) -> Option<f64> {
        let (since, flowed) = self.slow?;
        let lasted = now.saturating_sub(since);
        let patience = if running.count > 1.0 {
            PATIENCE
        } else {
            LONE_PATIENCE
        };
        // What was running long before the flow stopped is no part of it.
        let cut_off =
            flowed && lasted < patience && running.youngest <= lasted.as_secs_f64() + SLACK;
        let frozen = now.saturating_sub(self.frozen_since?).as_secs_f64();
        let age = frozen.max(running.oldest - 1.0).min(lasted.as_secs_f64());
        ((cut_off || running.locked_out > 0.0) && age > 0.0).then_some(age)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The state after `seconds` in which `count` statements, already `aged`, do not finish.
    fn after(flowed: bool, count: f64, locked_out: f64, aged: f64, seconds: u32) -> State {
        const TICK: Duration = Duration::from_millis(250);
        let mut flow = Flow::default();
        for tick in 0..8 {
            flow.observe(
                TICK * tick,
                if flowed { 10.0 } else { 0.0 },
                Running::default(),
            );
        }
        let states = (0..=seconds * 4).map(|tick| {
            let age = aged + f64::from(tick / 4);
            let running = Running {
                count,
                locked_out,
                youngest: age,
                oldest: age,
            };
            // A monitoring agent gets through now and then.
            flow.observe(TICK * (8 + tick), f64::from(tick % 20 == 19), running)
        });
        states.collect::<Vec<_>>().pop().flatten().unwrap()
    }

    #[test]
    fn traffic_that_stops_finishing_is_a_stall_as_old_as_its_statements() {
        assert_eq!(after(true, 6.0, 0.0, 0.0, 1), State::Stalled(1.0));
        assert_eq!(after(true, 6.0, 0.0, 0.0, 100), State::Stalled(99.0));
        assert_eq!(after(false, 1.0, 1.0, 0.0, 1000), State::Stalled(999.0));
    }

    #[test]
    fn a_report_or_a_backup_is_no_lasting_stall() {
        assert_eq!(after(false, 1.0, 0.0, 0.0, 5), State::Dry);
        assert_eq!(after(true, 1.0, 0.0, 300.0, 5), State::Dry);
        assert_eq!(after(true, 1.0, 0.0, 0.0, 31), State::Dry);
        assert_eq!(after(true, 4.0, 0.0, 0.0, 601), State::Dry);
        assert_eq!(after(true, 0.0, 0.0, 0.0, 5), State::Dry);
    }
}
