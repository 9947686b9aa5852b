//! Whether anyone but batches is using the server. If not, there is nobody to harm.

use std::collections::VecDeque;

use super::{Counter, Snapshot};
use crate::db::Dialect;

/// Three seconds of ticks.
const REMEMBERED: usize = 12;
/// Traffic is this many active ticks in one second. A monitoring agent, or shards that connect, are not.
const ACTIVE_TICKS: usize = 3;
/// This many statements, or logins, make a tick active.
pub(super) const BUSY_TICK: f64 = 4.0;

pub(super) fn needs(dialect: Dialect) -> Vec<Counter> {
    // Without PROCESS the list of sessions is merely short. InnoDB's counters fail outright.
    let process = (!dialect.is_postgres()).then_some(Counter::Innodb("lock_deadlocks"));
    process.into_iter().chain([sessions(dialect)]).collect()
}

/// Sessions that are not ours and did something in the last tick. Ours each hold a named lock.
fn sessions(dialect: Dialect) -> Counter {
    Counter::Sql(match dialect {
        Dialect::MySql => {
            "SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE USER <> 'system user' \
             AND (COMMAND IN ('Query', 'Execute') OR COMMAND = 'Sleep' AND TIME = 0) \
             AND IS_USED_LOCK(CONCAT('throttled-batch/', ID)) IS NULL"
        }
        Dialect::MariaDb => {
            "SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE USER <> 'system user' \
             AND (COMMAND IN ('Query', 'Execute') OR COMMAND = 'Sleep' AND TIME_MS < 250) \
             AND IS_USED_LOCK(CONCAT('throttled-batch/', ID)) IS NULL"
        }
        Dialect::Postgres => {
            "SELECT count(*) FROM pg_stat_get_activity(NULL) WHERE backend_type = 'client backend' \
             AND (state = 'active' OR state_change > now() - interval '250 ms') \
             AND NOT starts_with(query, '/* throttled-batch */') \
             HAVING pg_has_role('pg_read_all_stats', 'USAGE')"
        }
    })
}

/// Catches clients that connect for each request, and are gone between two ticks.
pub(super) fn logins(dialect: Dialect) -> Counter {
    match dialect {
        Dialect::Postgres => {
            Counter::Sql("SELECT sum(pg_stat_get_db_sessions(oid)) FROM pg_database")
        }
        _ => Counter::Status("Connections"),
    }
}

#[derive(Default)]
pub(super) struct Traffic {
    presence: Presence,
    statements: Option<f64>,
    logins: Option<f64>,
}

impl Traffic {
    /// `writes` is whether online transactions are being committed, for an account that cannot see
    /// other sessions. `None` until it can tell.
    pub fn observe(
        &mut self,
        dialect: Dialect,
        counters: &Snapshot,
        writes: Option<bool>,
    ) -> Option<bool> {
        let grew =
            |before: &mut Option<f64>, total: f64, by| Some(total >= before.replace(total)? + by);
        let active = if let Ok(statements) = counters.get(Counter::Histogram) {
            grew(&mut self.statements, statements, BUSY_TICK)?
                || counters
                    .get(Counter::Running)
                    .is_ok_and(|count| count > 0.0)
        } else {
            let logins = counters.get(logins(dialect)).ok();
            let logins = logins.and_then(|total| grew(&mut self.logins, total, BUSY_TICK));
            let sessions = counters
                .get(sessions(dialect))
                .ok()
                .map(|count| count > 0.0);
            sessions.or(writes)? || logins == Some(true)
        };
        self.presence.note(active)
    }
}

/// Tells steady activity from a stray tick of it.
#[derive(Default)]
pub(super) struct Presence {
    /// Newest first.
    ticks: VecDeque<bool>,
    present: Option<bool>,
}

impl Presence {
    pub fn note(&mut self, active: bool) -> Option<bool> {
        self.ticks.push_front(active);
        self.ticks.truncate(REMEMBERED);
        let active_in = |ticks| {
            self.ticks
                .iter()
                .take(ticks)
                .filter(|active| **active)
                .count()
        };
        if active_in(4) >= ACTIVE_TICKS {
            self.present = Some(true);
        } else if !active && active_in(REMEMBERED) < ACTIVE_TICKS {
            self.present = Some(false);
        }
        self.present
    }
}
