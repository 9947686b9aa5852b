//! `guards.custom`: any number that PromQL or read-only SQL can give.

use std::time::Duration;

use tb_crd::CustomGuard;
use tb_policy::control::{Reading, Role, Threshold, Unit};

use super::{
    Moment, Setting, Watch,
    background::{Background, PATIENCE, Source},
    prometheus,
};
use crate::{
    Error, Result,
    db::{Connection, Link, Script},
    sql::Fragment,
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
    let field = format!("the sql of the custom guard {}", guard.name);
    let sql = guard.sql.as_deref().unwrap_or_default();
    let sql = Fragment::parse(&field, sql, setting.server.syntax)?.render(|_| None)?;
    // As a subquery it can only be a query, and cannot write INTO anything.
    let sql = format!("SELECT * FROM ({sql}) guard LIMIT {}", MAX_ROWS + 1);
    let link = Link::new(setting.spec.database.clone(), setting.secrets.clone());
    let mut source = Background::new(Query { link, sql });
    let read = move |_: &Moment| Ok(source.latest()?.map(|sample| Reading::Value(sample.value)));
    Ok(Watch::new(name, Unit::Count, threshold, read)
        .role(Role::Averaged, INTERVAL * 3 / 2)
        .listed(true))
}

struct Query {
    link: Link,
    sql: String,
}

impl Source for Query {
    async fn sample(&mut self) -> Result<f64, String> {
        let connection = self
            .link
            .connection()
            .await
            .map_err(|error| error.to_string())?;
        highest(connection, &self.sql)
            .await
            .map_err(|error| error.to_string())
    }

    /// A slow query runs for at most a fifth of the time.
    fn rest(&self, took: Duration) -> Duration {
        INTERVAL.max(took * 4)
    }
}

async fn highest(connection: &mut Connection, sql: &str) -> Result<f64> {
    let dialect = connection.dialect();
    let mut script = if dialect.is_postgres() {
        let mut script = Script::begin_within(dialect, PATIENCE);
        script.push("SET TRANSACTION READ ONLY");
        script
    } else {
        let mut script = Script::new(dialect).within(PATIENCE);
        script.push("START TRANSACTION READ ONLY");
        script
    };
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
