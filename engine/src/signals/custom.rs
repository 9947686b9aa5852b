//! `guards.custom`: any number that PromQL or read-only SQL can give.

use std::time::Duration;

use tb_crd::CustomGuard;
use tb_policy::control::{Reading, Role, Threshold, Unit};
use tokio::{sync::watch::Sender, time::Instant};

use super::{
    Moment, Setting, Watch,
    background::{Background, PATIENCE, Source},
    prometheus,
};
use crate::{
    Error, Result,
    db::{Connection, Link, Script},
    sql::{Fragment, Syntax},
};

const MAX_ROWS: usize = 1000;
const INTERVAL: Duration = Duration::from_secs(1);

pub(super) fn watch(setting: &Setting, guard: &CustomGuard) -> Result<Watch> {
    let name = format!("custom/{}", guard.name);
    let threshold = Threshold::max(guard.max);
    if let Some(query) = &guard.prometheus {
        return prometheus::watch(
            setting,
            &name,
            query,
            Unit::Count,
            threshold,
            Reading::Value,
        );
    }
    let sql = query(guard, setting.server.syntax, MAX_ROWS + 1)?;
    let delay = Sender::new(delay_after(Duration::ZERO));
    let measured_delay = Some(delay.subscribe());
    let link = Link::new(setting.spec.database.clone(), setting.secrets.clone());
    let mut source = Background::new(Query { link, sql, delay });
    let read = move |_: &Moment| Ok(source.latest()?.map(|sample| Reading::Value(sample.value)));
    let watch = Watch::new(name, Unit::Count, threshold, read)
        .role(Role::Averaged, delay_after(Duration::ZERO))
        .listed(true);
    Ok(Watch {
        measured_delay,
        ..watch
    })
}

/// Refuses SQL that the server rejects, without running it.
pub(crate) async fn check(connection: &mut Connection, guards: &[CustomGuard]) -> Result<()> {
    let dialect = connection.dialect();
    for guard in guards.iter().filter(|guard| guard.sql.is_some()) {
        let sql = query(guard, connection.server().syntax, 0)?;
        let mut script = Script::begin(dialect);
        if dialect.is_postgres() {
            script.push(sql);
        } else {
            // MySQL may run a subquery even to explain it.
            script.push(format!("PREPARE tb_trial FROM {}", dialect.text(&sql)));
            script.push("DEALLOCATE PREPARE tb_trial");
        }
        match connection.run(script.rollback()).await {
            Ok(_) | Err(Error::Busy(_)) => {}
            Err(error) => return Err(error.into_refusal(&field(guard))),
        }
    }
    Ok(())
}

fn field(guard: &CustomGuard) -> String {
    format!("the sql of the custom guard {}", guard.name)
}

fn query(guard: &CustomGuard, syntax: Syntax, rows: usize) -> Result<String> {
    let sql = guard.sql.as_deref().unwrap_or_default();
    let sql = Fragment::parse(&field(guard), sql, syntax)?.render(|_| None)?;
    // As a subquery it can only be a query, and cannot write INTO anything.
    Ok(format!("SELECT * FROM ({sql}) guard LIMIT {rows}"))
}

/// A slow query runs for at most a fifth of the time.
fn rest_after(took: Duration) -> Duration {
    INTERVAL.max(took * 4)
}

/// A change that one query just misses shows when the next one ends.
fn delay_after(took: Duration) -> Duration {
    (took * 2 + rest_after(took)).max(INTERVAL * 3 / 2)
}

struct Query {
    link: Link,
    sql: String,
    delay: Sender<Duration>,
}

impl Source for Query {
    async fn sample(&mut self) -> Result<f64, String> {
        let connection = self
            .link
            .connection()
            .await
            .map_err(|error| error.to_string())?;
        let start = Instant::now();
        let value = highest(connection, &self.sql).await;
        self.delay.send_replace(delay_after(start.elapsed()));
        value.map_err(|error| error.to_string())
    }

    fn rest(&self, took: Duration) -> Duration {
        rest_after(took)
    }
}

async fn highest(connection: &mut Connection, sql: &str) -> Result<f64> {
    let mut script = Script::read_only(connection.dialect(), PATIENCE);
    let slot = script.push(sql);
    let reply = slot.take(&mut connection.run(script.rollback()).await?);
    if !(1..=MAX_ROWS).contains(&reply.rows.len()) || reply.columns.len() != 1 {
        return Err(Error::failed(format!(
            "its query must return one column and 1 to {MAX_ROWS} rows"
        )));
    }
    reply.rows.iter().try_fold(f64::MIN, |highest, row| {
        // The text is the user's data, and stays out of `status`.
        let value = row.number::<f64>(0).ok().filter(|value| value.is_finite());
        let value = value.ok_or_else(|| {
            Error::failed("its query returned NULL or something other than a number")
        })?;
        Ok(highest.max(value))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_of_a_slow_query_covers_its_time_and_its_rest() {
        assert_eq!(delay_after(Duration::from_millis(2)).as_millis(), 1500);
        assert_eq!(delay_after(Duration::from_secs(3)).as_secs(), 18);
    }
}
