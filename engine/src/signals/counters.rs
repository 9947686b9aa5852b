//! Reads all of the server's numbers that the signals need in one round trip.

use std::{collections::BTreeMap, time::Duration};

use super::{
    flow::{RUNNING_SQL, Running},
    plain::Plain,
};
use crate::{
    Error, Result,
    db::{Connection, Dialect, Reply, Script},
};

const DEADLINE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Counter {
    /// A row of `INNODB_METRICS`.
    Innodb(&'static str),
    /// A global status variable.
    Status(&'static str),
    /// A query of one number. NULL or no row means that it is not available.
    Sql(&'static str),
    /// MySQL's statement histogram.
    Histogram,
    /// The statements that have yet to reach it.
    Running,
}

#[derive(Default)]
pub(super) struct Snapshot {
    values: BTreeMap<Counter, f64>,
    /// Statements so far, by their bucket's upper bound in picoseconds.
    histogram: BTreeMap<u64, u64>,
    running: Running,
    failure: Option<String>,
}

impl Snapshot {
    /// Fails only if the connection does. Any other failure makes every counter unknown.
    pub async fn take(connection: &mut Connection, counters: &[Counter]) -> Result<Self> {
        let mut snapshot = Self::default();
        let statements = statements(connection.dialect(), counters);
        if statements.is_empty() {
            return Ok(snapshot);
        }
        let mut script = Script::begin_within(connection.dialect(), DEADLINE);
        let slots: Vec<_> = statements.iter().map(|(_, sql)| script.push(sql)).collect();
        match connection.run(script.commit()).await {
            Ok(replies) => {
                for ((kind, _), slot) in statements.iter().zip(slots) {
                    snapshot.absorb(*kind, slot.of(&replies), counters);
                }
            }
            Err(error @ Error::Unreachable(_)) => return Err(error),
            Err(error) => snapshot.failure = Some(error.to_string()),
        }
        Ok(snapshot)
    }

    pub fn get(&self, counter: Counter) -> Result<f64, String> {
        let missing = || match counter {
            Counter::Innodb(name) => {
                format!("it is switched off: run SET GLOBAL innodb_monitor_enable = '{name}'")
            }
            Plain::ABSENT => "this kind of server has no such signal, so remove the guard".into(),
            _ => "the server does not show it to this account".into(),
        };
        let value = self.values.get(&counter).copied();
        value.ok_or_else(|| self.failure.clone().unwrap_or_else(missing))
    }

    pub fn histogram(&self) -> Result<&BTreeMap<u64, u64>, String> {
        self.get(Counter::Histogram).map(|_| &self.histogram)
    }

    pub fn running(&self) -> Result<Running, String> {
        self.get(Counter::Running).map(|_| self.running)
    }

    /// `kind` is any of the counters that the statement was for.
    fn absorb(&mut self, kind: Counter, reply: &Reply, counters: &[Counter]) {
        let rows = reply.rows.iter();
        if kind == Counter::Histogram {
            let buckets = rows.filter_map(|row| row.number(0).ok().zip(row.number::<u64>(1).ok()));
            self.histogram = buckets.collect();
            self.values
                .insert(kind, self.histogram.values().sum::<u64>() as f64);
            return;
        }
        for row in rows {
            if kind == Counter::Running {
                let [count, locked_out, youngest, oldest] =
                    std::array::from_fn(|at| row.number(at).unwrap_or(0.0));
                self.running = Running {
                    count,
                    locked_out,
                    youngest,
                    oldest,
                };
            }
            let named = |counter: &&Counter| match counter {
                Counter::Innodb(name) | Counter::Status(name) => {
                    name.eq_ignore_ascii_case(row.text(1))
                }
                _ => **counter == kind,
            };
            self.values
                .extend(counters.iter().find(named).copied().zip(row.number(0).ok()));
        }
    }
}

fn statements(dialect: Dialect, counters: &[Counter]) -> Vec<(Counter, String)> {
    let (mut innodb, mut status, mut statements) = (Vec::new(), Vec::new(), Vec::new());
    for &counter in counters {
        match counter {
            Counter::Innodb(name) => innodb.push(dialect.text(name)),
            Counter::Status(name) => status.push(dialect.text(name)),
            Counter::Sql(sql) => statements.push((counter, sql.into())),
            Counter::Running => statements.push((counter, RUNNING_SQL.into())),
            Counter::Histogram => statements.push((
                counter,
                "SELECT BUCKET_TIMER_HIGH, COUNT_BUCKET \
                 FROM performance_schema.events_statements_histogram_global WHERE COUNT_BUCKET > 0"
                    .into(),
            )),
        }
    }
    let (enabled, schema) = match dialect {
        Dialect::MariaDb => ("ENABLED", "information_schema"),
        _ => ("STATUS = 'enabled'", "performance_schema"),
    };
    if !innodb.is_empty() {
        let names = innodb.join(", ");
        let sql = format!(
            "SELECT COUNT, NAME FROM information_schema.INNODB_METRICS WHERE NAME IN ({names}) AND {enabled}"
        );
        statements.push((Counter::Innodb(""), sql));
    }
    if !status.is_empty() {
        let names = status.join(", ");
        let sql = format!(
            "SELECT VARIABLE_VALUE, VARIABLE_NAME FROM {schema}.global_status WHERE VARIABLE_NAME IN ({names})"
        );
        statements.push((Counter::Status(""), sql));
    }
    statements
}
