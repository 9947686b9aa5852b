//! How many sessions wait for a lock.

use std::time::Duration;

use tb_policy::control::{Meter, Reading, Threshold, Unit};

use super::{Counter, Moment, Setting, Watch};

pub(super) const NAME: &str = "lockWaits";
const BUILT_IN_RATIO: f64 = 2.0;
/// In sessions. One that is stuck behind another online transaction is no reason to stop.
const NOISE_FLOOR: f64 = 1.5;

const INNODB_WAITING: Counter = Counter::Innodb("lock_row_lock_current_waits");
const INNODB_WAITED_MS: Counter = Counter::Innodb("lock_row_lock_time");
/// Any account may read the locks. Those who wait for an advisory one mean to.
const POSTGRES_WAITING: Counter = Counter::Sql(
    "SELECT count(*) FROM pg_lock_status() WHERE NOT granted AND locktype <> 'advisory'",
);

pub(super) fn watch(setting: &Setting) -> Option<Watch> {
    let limit = setting.spec.guards.lock_waits;
    if limit.is_none() && !setting.spec.guards.defaults {
        return None;
    }
    let built_in = Threshold::relative(BUILT_IN_RATIO, NOISE_FLOOR);
    let threshold = limit.map_or(built_in, |limit| Threshold::max(limit.max));
    let postgres = setting.server.dialect.is_postgres();
    let mut waited = Meter::new(Duration::ZERO);
    let read = move |moment: &Moment| {
        let waiting = if postgres {
            moment.counters.get(POSTGRES_WAITING)?
        } else {
            // The clock catches short waits between ticks, but adds a wait only when it is over.
            let seconds = moment.counters.get(INNODB_WAITED_MS)? / 1000.0;
            let mean = waited.rate(moment.now, seconds).unwrap_or(0.0);
            mean.max(moment.counters.get(INNODB_WAITING)?)
        };
        // A server on which everyone waits finishes nothing, and is anything but idle.
        let stuck = waiting > threshold.max.unwrap_or(NOISE_FLOOR);
        Ok(if stuck {
            Some(Reading::Value(waiting))
        } else {
            moment.unless_idle(Some(waiting))
        })
    };
    let needs = if postgres {
        vec![POSTGRES_WAITING]
    } else {
        vec![INNODB_WAITING, INNODB_WAITED_MS]
    };
    Some(
        Watch::new(NAME, Unit::Count, threshold, read)
            .needs(needs)
            .listed(limit.is_some()),
    )
}
