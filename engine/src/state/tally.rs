//! Counts of work done. A range keeps its own, and adds them to its run's when it is finished.

use crate::{Result, db::Row};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Rows of the table that the task was applied to.
    pub done: u64,
    /// Rows charged to the budget.
    pub charged: u64,
    pub skipped: u64,
    /// Rows in finished ranges, matching or not.
    pub passed: u64,
    /// Transactions committed with a checkpoint.
    pub chunks: u64,
    /// The time that those took.
    pub chunk_micros: u64,
    /// Ranges finished.
    pub ranges: u64,
}

impl Tally {
    pub(super) const COLUMNS: [&str; 7] = [
        "rows_done",
        "rows_charged",
        "rows_skipped",
        "rows_passed",
        "chunks",
        "chunk_micros",
        "ranges_done",
    ];

    /// From a row that starts with `COLUMNS`.
    pub(super) fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            done: row.number(0)?,
            charged: row.number(1)?,
            skipped: row.number(2)?,
            passed: row.number(3)?,
            chunks: row.number(4)?,
            chunk_micros: row.number(5)?,
            ranges: row.number(6)?,
        })
    }

    /// A `SET` list that stores these counts.
    pub(super) fn assign(&self) -> String {
        self.assignments(|column, count| format!("{column} = {count}"))
    }

    /// A `SET` list that adds these counts.
    pub(super) fn add(&self) -> String {
        self.assignments(|column, count| format!("{column} = {column} + {count}"))
    }

    fn assignments(&self, assignment: impl Fn(&str, u64) -> String) -> String {
        let counts = [
            self.done,
            self.charged,
            self.skipped,
            self.passed,
            self.chunks,
            self.chunk_micros,
            self.ranges,
        ];
        Self::COLUMNS
            .iter()
            .zip(counts)
            .map(|(column, count)| assignment(column, count))
            .collect::<Vec<_>>()
            .join(", ")
    }
}
