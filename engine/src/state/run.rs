//! Runs: starting one, counting its work, and ending it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tb_policy::record::{Outcome, Run};

use super::{Store, Tally, from_json, range::UNCUT_ID};
use crate::{
    Cause, Check, Result,
    db::{Connection, Row, Script},
    keys::Key,
};

/// A run's own counts together with those of its unfinished ranges.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub tally: Tally,
    pub ranges: u64,
    pub rows_busy: u64,
}

/// What is kept of a run for good.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FinishedRun {
    pub run: Run,
    pub outcome: Outcome,
    pub at: Timestamp,
    #[serde(skip)]
    pub tally: Tally,
}

impl Store {
    /// `highest` is `None` for an empty table.
    pub fn start_run(
        &self,
        script: &mut Script,
        run: &Run,
        work: Option<&str>,
        highest: Option<&Key>,
    ) {
        script.push(format!(
            "INSERT INTO {} (run, batch, run_id, work) VALUES ({}, {}, {}, {})",
            self.tables.run,
            run.key,
            self.batch,
            self.dialect.text(&run.id),
            self.dialect.text_or_null(work)
        ));
        if let Some(highest) = highest {
            script.push(format!(
                "INSERT INTO {} (run, id, last_key) VALUES ({}, {UNCUT_ID}, '{}')",
                self.tables.range,
                run.key,
                highest.as_str()
            ));
        }
    }

    /// Records that the run now does other work, after `retry --from-checkpoint`.
    pub fn set_work(&self, script: &mut Script, run: &Run, work: Option<&str>) {
        let work = self.dialect.text_or_null(work);
        script.push(format!(
            "UPDATE {} SET work = {work} WHERE run = {}",
            self.tables.run, run.key
        ));
    }

    /// Keeps the run's counts and outcome, and removes its ranges.
    pub fn finish_run(&self, script: &mut Script, finished: &FinishedRun) {
        let (ranges, run) = (&self.tables.range, finished.run.key);
        if finished.outcome == Outcome::Completed {
            script.require_found(
                Check::Revision,
                &format!("FROM {ranges} WHERE run = {run}"),
                0,
            );
        }
        // Waits for any chunk that is just committing, so that its rows are counted.
        script.push(format!(
            "UPDATE {ranges} SET epoch = epoch + 1 WHERE run = {run}"
        ));
        let add = |column: &str| {
            format!(
                "{column} = {column} + (SELECT COALESCE(SUM(r.{column}), 0) FROM {ranges} r WHERE r.run = {run})"
            )
        };
        let counts = Tally::COLUMNS.map(add).join(", ");
        script.push(format!(
            "UPDATE {} SET {counts}, summary = {} WHERE run = {run}",
            self.tables.run,
            self.json(finished)
        ));
        script.push(format!("DELETE FROM {ranges} WHERE run = {run}"));
    }

    pub fn forget_run(&self, script: &mut Script, run_id: &str) {
        script.push(format!(
            "DELETE FROM {} WHERE batch = {} AND run_id = {}",
            self.tables.run,
            self.batch,
            self.dialect.text(run_id)
        ));
    }

    /// The other batch, if any, that has done `work` under this `runId`.
    pub async fn rival(
        &self,
        connection: &mut Connection,
        work: &str,
        run_id: &str,
    ) -> Result<Option<String>> {
        let query = format!(
            "SELECT batch FROM {} WHERE work = {} AND run_id = {} AND batch <> {}",
            self.tables.run,
            self.dialect.text(work),
            self.dialect.text(run_id),
            self.batch
        );
        match connection.query(query).await {
            Err(error) if error.cause() == Some(Cause::NoSuchTable) => Ok(None),
            other => Ok(other?.rows.first().map(|row| row.text(0).into())),
        }
    }

    /// One statement, so that a range that is just finishing is counted once.
    pub(super) fn select_totals(&self, run: &str) -> String {
        let columns = Tally::COLUMNS.join(", ");
        let sums = Tally::COLUMNS
            .iter()
            .chain(&["ranges", "busy"])
            .map(|column| format!("COALESCE(SUM({column}), 0)"));
        format!(
            "SELECT {} FROM (SELECT {columns}, 0 AS ranges, 0 AS busy FROM {} WHERE run = {run} UNION ALL \
             SELECT {columns}, 1, CASE WHEN visits > 0 THEN size - keys_done ELSE 0 END FROM {} WHERE run = {run}) parts",
            sums.collect::<Vec<_>>().join(", "),
            self.tables.run,
            self.tables.range
        )
    }

    pub(super) fn select_finished(&self, run_id: &str) -> String {
        format!(
            "SELECT {}, summary FROM {} WHERE batch = {} AND run_id = {} AND summary IS NOT NULL",
            Tally::COLUMNS.join(", "),
            self.tables.run,
            self.batch,
            self.dialect.text(run_id)
        )
    }
}

impl Totals {
    pub(super) fn read(row: &Row) -> Result<Self> {
        let rest = Tally::COLUMNS.len();
        Ok(Self {
            tally: Tally::read(row)?,
            ranges: row.number(rest)?,
            rows_busy: row.number(rest + 1)?,
        })
    }
}

impl FinishedRun {
    pub(super) fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            tally: Tally::read(row)?,
            ..from_json(row.text(Tally::COLUMNS.len()))?
        })
    }
}
