//! How far replicas are behind: asked of those listed, or else of a PostgreSQL primary.

use std::time::Duration;

use tb_crd::ReplicaLag;
use tb_policy::control::{Reading, Role, Threshold, Unit};

use super::{
    Counter, Moment, SAMPLED_DELAY, Setting, Watch,
    background::{Background, Source},
};
use crate::{
    Error, Result,
    db::{Connection, Dialect, Link},
};

const NAME: &str = "replicaLag";
/// In seconds.
const BUILT_IN_MAX: f64 = 30.0;
/// A replica that is cut off vanishes from the primary's view, as does one that was retired.
const MISSED_FOR: Duration = Duration::from_secs(300);

/// `replay_lag` is NULL for a replica that has caught up and is idle.
const LAG: Counter = Counter::Sql(
    "SELECT coalesce(extract(epoch FROM max(replay_lag)), 0) FROM pg_stat_get_wal_senders() \
     HAVING pg_has_role('pg_read_all_stats', 'USAGE')",
);
const CONNECTED: Counter =
    Counter::Sql("SELECT count(*) FROM pg_stat_get_wal_senders() WHERE replay_lsn IS NOT NULL");

pub(super) fn watch(setting: &Setting) -> Result<Option<Watch>> {
    let postgres = setting.server.dialect.is_postgres();
    let watch = match &setting.spec.guards.replica_lag {
        Some(spec) if !spec.replicas.is_empty() => of_listed(setting, spec),
        Some(spec) if postgres => {
            as_the_primary_sees_it(spec.max.0.as_secs_f64(), 1.0).listed(true)
        }
        Some(_) => {
            return Err(Error::refused(
                "InvalidGuard",
                "A MySQL or MariaDB primary does not know its replicas' lag. List them in guards.replicaLag.replicas.",
            ));
        }
        None if postgres && setting.spec.guards.defaults => {
            as_the_primary_sees_it(BUILT_IN_MAX, 0.0)
        }
        None => return Ok(None),
    };
    Ok(Some(watch.role(Role::Gate, SAMPLED_DELAY)))
}

fn as_the_primary_sees_it(max: f64, at_least: f64) -> Watch {
    let (mut expected, mut all_seen_at) = (at_least, Duration::ZERO);
    let read = move |moment: &Moment| {
        let connected = moment.counters.get(CONNECTED)?;
        if connected >= expected || moment.now > all_seen_at + MISSED_FOR {
            (expected, all_seen_at) = (connected.max(at_least), moment.now);
        }
        if connected < expected {
            return Err(format!("{connected} of {expected} replicas are connected"));
        }
        Ok(Some(Reading::Value(moment.counters.get(LAG)?)))
    };
    Watch::new(NAME, Unit::Seconds, Threshold::max(max), read).needs([LAG, CONNECTED])
}

fn of_listed(setting: &Setting, spec: &ReplicaLag) -> Watch {
    let postgres = setting.server.dialect.is_postgres();
    let mut replicas: Vec<_> = (spec.replicas.iter())
        .map(|replica| {
            let link = Link::new(replica.database(), setting.secrets.clone());
            (
                replica.secret_ref.name.clone(),
                Background::new(Replica(link)),
            )
        })
        .collect();
    let read = move |moment: &Moment| {
        let mut worst = Some(0.0);
        for (name, replica) in &mut replicas {
            let sample = replica
                .latest()
                .map_err(|why| format!("the replica in Secret {name}: {why}"))?;
            let lag = sample.map(|sample| match postgres {
                // The supervisor's own commits are the heartbeat, and both times are the primary's.
                true => moment.now.saturating_sub(sample.age).as_secs_f64() - sample.value,
                false => sample.value,
            });
            worst = worst.zip(lag).map(|(worst, lag)| f64::max(worst, lag));
        }
        Ok(worst.map(Reading::Value))
    };
    Watch::new(
        NAME,
        Unit::Seconds,
        Threshold::max(spec.max.0.as_secs_f64()),
        read,
    )
    .listed(true)
}

/// Gives the lag in seconds or, on PostgreSQL, when the last commit that it replayed was made.
struct Replica(Link);

impl Source for Replica {
    async fn sample(&mut self) -> Result<f64, String> {
        let ask = async {
            let connection = self.0.connection().await?;
            match connection.dialect() {
                Dialect::Postgres => last_replayed(connection).await,
                _ => seconds_behind(connection).await,
            }
        };
        ask.await.map_err(|error| error.to_string())
    }

    fn rest(&self, _: Duration) -> Duration {
        Duration::from_millis(500)
    }
}

async fn last_replayed(connection: &mut Connection) -> Result<f64> {
    let reply = connection
        .query(
            "SELECT pg_is_in_recovery(), EXISTS (SELECT FROM pg_stat_wal_receiver), \
             extract(epoch FROM pg_last_xact_replay_timestamp())",
        )
        .await?;
    let row = reply.row()?;
    match (row.flag(0), row.flag(1), row.optional(2)) {
        (false, ..) => Err(Error::failed("it is not a replica")),
        (_, false, _) => Err(Error::failed("replication is not running")),
        (.., None) => Err(Error::failed("it has replayed nothing yet")),
        _ => row.number(2),
    }
}

async fn seconds_behind(connection: &mut Connection) -> Result<f64> {
    let server = connection.server();
    let statement = match server.dialect {
        Dialect::MariaDb => "SHOW ALL REPLICAS STATUS",
        _ if server.version < [8, 0, 22] => "SHOW SLAVE STATUS",
        _ => "SHOW REPLICA STATUS",
    };
    let reply = connection.query(statement).await?;
    let column = |part: &str| {
        let found = reply.columns.iter().position(|name| name.contains(part));
        found
            .filter(|_| !reply.rows.is_empty())
            .ok_or_else(|| Error::failed("it is not a replica"))
    };
    let (receiving, behind) = (column("_IO_Running")?, column("Seconds_Behind_")?);
    reply.rows.iter().try_fold(0.0, |worst: f64, channel| {
        if channel.text(receiving) != "Yes" || channel.optional(behind).is_none() {
            return Err(Error::failed("replication is not running"));
        }
        Ok(worst.max(channel.number(behind)?))
    })
}
