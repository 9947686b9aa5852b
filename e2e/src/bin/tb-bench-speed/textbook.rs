//! The loop that people write by hand: select 500 keys after a cursor, write by key, keep to a rate.

use std::{
    thread,
    time::{Duration, Instant},
};

use tb_e2e::{Session, load::TABLE};

use crate::{
    contender::write,
    job::{CONDITION, Job},
};

const ROWS: u32 = 500;

pub fn run(job: &Job, budget: u32, limit: Option<Duration>) {
    let mut session = Session::connect(&job.urls[0]);
    let (key, started) = (job.key().join(", "), Instant::now());
    let by_key = job.db.kind.pick("FORCE INDEX (PRIMARY)", "");
    let (mut after, mut due) = (String::from("TRUE"), started);
    while limit.is_none_or(|limit| started.elapsed() < limit) {
        let rows = session.rows(&format!("SELECT {key} FROM {TABLE} {by_key} WHERE {after} AND {CONDITION} ORDER BY {key} LIMIT {ROWS}"));
        let literal = |value: &String| {
            if value.parse::<u64>().is_ok() {
                value.clone()
            } else {
                format!("'{value}'")
            }
        };
        let keys: Vec<String> = rows
            .iter()
            .map(|row| {
                format!(
                    "({})",
                    row.iter()
                        .flatten()
                        .map(literal)
                        .collect::<Vec<_>>()
                        .join(",")
                )
            })
            .collect();
        let Some(last) = keys.last() else { return };
        thread::sleep(due.saturating_duration_since(Instant::now()));
        due = due.max(Instant::now() - Duration::from_millis(2))
            + Duration::from_secs(keys.len() as u64) / budget;
        let statement = write(
            job,
            &format!("({key}) IN ({}) AND {CONDITION}", keys.join(",")),
        );
        // Given the condition, MySQL would otherwise pick the secondary index.
        session.exec(&statement.replace(&format!("{TABLE} SET"), &format!("{TABLE} {by_key} SET")));
        after = format!("({key}) > {last}");
    }
}
