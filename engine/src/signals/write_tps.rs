//! Online write transactions per second, without the batches' own.

use std::time::Duration;

use tb_policy::control::Meter;

use super::{Counter, Snapshot};
use crate::db::Dialect;

const WINDOW: Duration = Duration::from_secs(5);

/// Counts of committed write transactions, the best first.
pub(super) fn counters(dialect: Dialect) -> &'static [Counter] {
    match dialect {
        Dialect::MySql => &[
            Counter::Sql(
                "SELECT VARIABLE_VALUE FROM performance_schema.global_status \
                 WHERE VARIABLE_NAME = 'Binlog_cache_use' AND @@log_bin",
            ),
            Counter::Innodb("trx_rw_commits"),
        ],
        // A write takes one number as it starts and another as it commits.
        Dialect::MariaDb => &[Counter::Sql(
            "SELECT VARIABLE_VALUE / 2 FROM information_schema.global_status \
             WHERE VARIABLE_NAME = 'Innodb_max_trx_id'",
        )],
        Dialect::Postgres => &[Counter::Sql(
            "SELECT pg_snapshot_xmax(pg_current_snapshot())",
        )],
    }
}

pub(super) struct WriteTps {
    counter: Counter,
    all: Meter,
    ours: Meter,
}

pub(super) struct Commits {
    pub online: f64,
    ours: f64,
}

impl Commits {
    /// Whether there are more than the error in the count of our own could explain.
    pub fn show_traffic(&self) -> bool {
        self.online > 15.0 + 0.2 * self.ours
    }
}

impl WriteTps {
    pub fn new(counter: Counter) -> Self {
        Self {
            counter,
            all: Meter::new(WINDOW),
            ours: Meter::new(WINDOW),
        }
    }

    /// `ours` counts the commits of every batch on the server.
    pub fn read(
        &mut self,
        now: Duration,
        counters: &Snapshot,
        ours: f64,
    ) -> Result<Option<Commits>, String> {
        let all = self.all.rate(now, counters.get(self.counter)?);
        let both = all.zip(self.ours.rate(now, ours));
        Ok(both.map(|(all, ours)| Commits {
            online: (all - ours).max(0.0),
            ours,
        }))
    }
}
