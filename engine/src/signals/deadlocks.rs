//! Deadlocks, counted by which side was rolled back.

use std::time::Duration;

use tb_crd::Deadlocks;
use tb_policy::control::{Meter, Reading, Role, Threshold, Unit};

use super::{Counter, Moment, Setting, Snapshot, Watch};
use crate::{
    Error, Result,
    db::{Connection, Dialect, TAG},
};

const WINDOW: Duration = Duration::from_secs(2);

fn counter(dialect: Dialect) -> Counter {
    match dialect {
        Dialect::Postgres => Counter::Sql(
            "SELECT pg_stat_get_db_deadlocks(oid) FROM pg_database WHERE datname = current_database()",
        ),
        _ => Counter::Innodb("lock_deadlocks"),
    }
}

pub(super) fn watch(setting: &Setting) -> Option<Watch> {
    let dialect = setting.server.dialect;
    // PostgreSQL does not say who took part, so there only a rise in deadlocks is held against us.
    let threshold = if dialect.is_postgres() {
        Threshold::relative(2.0, 1.0)
    } else {
        Threshold::max(0.0)
    };
    let mut meter = Meter::new(WINDOW);
    let read = move |moment: &Moment| {
        moment.counters.get(counter(dialect))?;
        let rate = meter
            .rate(moment.now, moment.online_victims as f64)
            .unwrap_or(0.0);
        Ok(if rate > 0.0 {
            Some(Reading::Value(rate))
        } else {
            moment.unless_idle(Some(0.0))
        })
    };
    let mut watch = Watch::new("deadlocks", Unit::PerSecond, threshold, read);
    if !dialect.is_postgres() {
        watch = watch.role(Role::Gate, WINDOW);
    }
    setting
        .spec
        .guards
        .defaults
        .then(|| watch.needs([counter(dialect)]))
}

#[derive(Default)]
pub(super) struct Tally {
    pub counts: Deadlocks,
    seen: Option<f64>,
}

impl Tally {
    /// InnoDB reports only its latest deadlock, so several in one tick all count as that one does.
    pub async fn update(&mut self, connection: &mut Connection, counters: &Snapshot) -> Result<()> {
        let Ok(total) = counters.get(counter(connection.dialect())) else {
            return Ok(());
        };
        let new = (total - self.seen.replace(total).unwrap_or(total)) as u64;
        if new == 0 {
            return Ok(());
        }
        let victim = if connection.dialect().is_postgres() {
            // Our waits time out long before the server looks for a deadlock.
            Victim::Online
        } else {
            match connection.query("SHOW ENGINE INNODB STATUS").await {
                Ok(reply) => victim(reply.row()?.text(2)),
                Err(error @ Error::Unreachable(_)) => return Err(error),
                Err(_) => Victim::Online,
            }
        };
        *match victim {
            Victim::Online => &mut self.counts.online,
            Victim::Batch => &mut self.counts.batch,
            Victim::Unrelated => &mut self.counts.unrelated,
        } += new;
        Ok(())
    }
}

#[derive(Debug, PartialEq)]
enum Victim {
    Online,
    Batch,
    /// No batch took part.
    Unrelated,
}

/// The victim is the transaction that the report's last line names, not the one that comes first.
fn victim(status: &str) -> Victim {
    let parts = status.split_once("LATEST DETECTED DEADLOCK");
    let Some((report, verdict)) =
        parts.and_then(|(_, rest)| rest.split_once("*** WE ROLL BACK TRANSACTION ("))
    else {
        return Victim::Online;
    };
    let number = verdict.split(')').next().unwrap_or_default();
    let rolled_back = report.split_once(&format!("*** ({number}) TRANSACTION:"));
    let statement = rolled_back.and_then(|(_, rest)| rest.split("\n***").next());
    if statement.is_some_and(|statement| statement.contains(TAG)) {
        Victim::Batch
    } else if report.contains(TAG) {
        Victim::Online
    } else {
        Victim::Unrelated
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_victim_is_the_one_named_and_not_the_first() {
        let report = |first: &str, number: u8| {
            format!(
                "LATEST DETECTED DEADLOCK\n*** (1) TRANSACTION:\n{first} UPDATE t\n*** (1) HOLDS THE LOCK(S):\n\
                 *** (2) TRANSACTION:\nUPDATE t\n*** WE ROLL BACK TRANSACTION ({number})\nTRANSACTIONS\n{TAG} SHOW"
            )
        };
        assert_eq!(victim(&report(TAG, 1)), Victim::Batch);
        assert_eq!(victim(&report(TAG, 2)), Victim::Online);
        assert_eq!(victim(&report("", 1)), Victim::Unrelated);
    }
}
