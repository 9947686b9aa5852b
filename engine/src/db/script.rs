//! Statements sent in one round trip.
//!
//! Both servers stop at the first statement that fails. A check is a statement made to fail when
//! its condition is false, so `COMMIT` can travel with the work that it depends on, and locks are
//! held for no network delay.

use std::{fmt::Write, time::Duration};

use super::{Dialect, Reply, SILENCE_LIMIT_SECS, TAG};
use crate::{Check, Error};

const DEFAULT_DEADLINE: Duration = Duration::from_secs(30);
/// Adding one to this overflows, which MySQL reports as an error in every `sql_mode`.
const MYSQL_MARK: &str = "18446744073709551615";
/// Not a number. It is worded for whoever finds it in the server's log.
const POSTGRES_MARK: &str = "throttled-batch rolled back a step and will try again";

pub struct Script {
    dialect: Dialect,
    pub(super) text: String,
    pub(super) deadline: Duration,
    /// For each statement, what it checks.
    checks: Vec<Option<Check>>,
    /// Statements that put back the session's settings after a failure.
    pub(super) undo: Vec<String>,
}

/// Finds a statement's reply among those of its script.
#[derive(Clone, Copy, Debug)]
pub struct Slot(usize);

impl Slot {
    pub fn of(self, replies: &[Reply]) -> &Reply {
        &replies[self.0]
    }

    pub fn take(self, replies: &mut [Reply]) -> Reply {
        std::mem::take(&mut replies[self.0])
    }
}

impl Script {
    /// Statements for a transaction that is already open, or for none.
    pub fn new(dialect: Dialect) -> Self {
        Self {
            dialect,
            text: String::new(),
            deadline: DEFAULT_DEADLINE,
            checks: Vec::new(),
            undo: Vec::new(),
        }
    }

    /// Opens a READ COMMITTED transaction. Reads use one too, so that no proxy sends them to a replica.
    pub fn begin(dialect: Dialect) -> Self {
        Self::begin_within(dialect, DEFAULT_DEADLINE)
    }

    pub fn begin_within(dialect: Dialect, deadline: Duration) -> Self {
        let mut script = Self::new(dialect).within(deadline);
        if dialect.is_postgres() {
            script.push("BEGIN ISOLATION LEVEL READ COMMITTED");
            // Local settings end with the transaction, so a pooler's next client never sees them.
            script.push(format!(
                "SET LOCAL statement_timeout = {}",
                deadline.as_millis()
            ));
            script.push(format!(
                "SET LOCAL idle_in_transaction_session_timeout = '{SILENCE_LIMIT_SECS}s'"
            ));
            script.limit_lock_waits(Duration::from_secs(1));
        } else {
            script.push("START TRANSACTION");
        }
        script
    }

    /// Opens a transaction in which the user's SQL cannot write, even through a function.
    pub fn read_only(dialect: Dialect, deadline: Duration) -> Self {
        let (mut script, statement) = if dialect.is_postgres() {
            (
                Self::begin_within(dialect, deadline),
                "SET TRANSACTION READ ONLY",
            )
        } else {
            (
                Self::new(dialect).within(deadline),
                "START TRANSACTION READ ONLY",
            )
        };
        script.push(statement);
        script
    }

    /// How long the client waits for the whole script.
    pub fn within(mut self, deadline: Duration) -> Self {
        self.deadline = deadline;
        self
    }

    /// Gives this script, and the rest of its open transaction, another deadline.
    pub fn extend_deadline(&mut self, deadline: Duration) {
        self.deadline = deadline;
        if self.dialect.is_postgres() {
            self.push(format!(
                "SET LOCAL statement_timeout = {}",
                deadline.as_millis()
            ));
        }
    }

    pub fn dialect(&self) -> Dialect {
        self.dialect
    }

    /// Applies to the rest of the transaction. MySQL's limit is fixed at its least, one second.
    pub fn limit_lock_waits(&mut self, limit: Duration) {
        if self.dialect.is_postgres() {
            self.push(format!("SET LOCAL lock_timeout = {}", limit.as_millis()));
        }
    }

    /// Adds statements that run under other settings. Those before and after keep the user's.
    pub fn with_settings<T>(
        &mut self,
        settings: &[(&str, &str)],
        statements: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut restore = Vec::new();
        for (name, value) in settings {
            let value = self.dialect.text(value);
            if self.dialect.is_postgres() {
                self.push(format!("SET LOCAL {name} = {value}"));
                restore.push(format!("SET LOCAL {name} TO DEFAULT"));
            } else {
                self.push(format!("SET @tb_{name} = @@{name}, {name} = {value}"));
                let undo = format!("SET {name} = COALESCE(@tb_{name}, @@{name})");
                self.undo.push(undo.clone());
                restore.push(undo);
            }
        }
        let result = statements(self);
        for statement in restore {
            self.push(statement);
        }
        result
    }

    /// Lets the connection wait out a call on another one. It must hold no lock meanwhile.
    pub fn allow_silence(&mut self, allowed: bool) {
        let seconds = SILENCE_LIMIT_SECS
            + if allowed {
                DEFAULT_DEADLINE.as_secs()
            } else {
                0
            };
        self.push(match self.dialect {
            Dialect::Postgres => {
                format!("SET LOCAL idle_in_transaction_session_timeout = '{seconds}s'")
            }
            _ => format!("SET SESSION wait_timeout = {seconds}"),
        });
    }

    pub fn push(&mut self, statement: impl AsRef<str>) -> Slot {
        self.push_checking(statement.as_ref(), None)
    }

    /// Fails with `check` unless `condition` is true.
    pub fn require(&mut self, check: Check, condition: &str) {
        self.push_checking(
            &format!("SELECT {}", self.fail_unless(condition)),
            Some(check),
        );
    }

    /// Fails with `check` unless `SELECT … source` finds exactly `rows`. `source` starts at `FROM`.
    pub fn require_found(&mut self, check: Check, source: &str, rows: u64) {
        let test = self.fail_unless(&format!("COUNT(*) = {rows}"));
        let statement = match self.dialect {
            Dialect::Postgres => format!("SELECT {test} FROM (SELECT 1 {source}) found"),
            _ => format!("SELECT {test} {source}"),
        };
        self.push_checking(&statement, Some(check));
    }

    /// Fails with `check` unless the statement `write` affects exactly `rows`.
    pub fn require_affected(&mut self, check: Check, write: &str, rows: u64) {
        if self.dialect.is_postgres() {
            let test = self.fail_unless(&format!("COUNT(*) = {rows}"));
            let statement =
                format!("WITH tb_written AS ({write} RETURNING 1) SELECT {test} FROM tb_written");
            self.push_checking(&statement, Some(check));
        } else {
            self.push(write);
            self.require(check, &format!("ROW_COUNT() = {rows}"));
        }
    }

    pub fn commit(mut self) -> Self {
        self.push("COMMIT");
        self
    }

    pub fn rollback(mut self) -> Self {
        self.push("ROLLBACK");
        self
    }

    /// For people to read.
    pub fn statements(&self) -> Vec<String> {
        let statements = self.text.split(TAG).skip(1);
        statements
            .map(|sql| sql.trim().trim_end_matches(';').into())
            .collect()
    }

    pub(super) fn len(&self) -> usize {
        self.checks.len()
    }

    /// Tells a check that failed from a statement that did.
    pub(super) fn explain(&self, statement: usize, error: Error) -> Error {
        let mark = if self.dialect.is_postgres() {
            POSTGRES_MARK
        } else {
            MYSQL_MARK
        };
        match (self.checks.get(statement), &error) {
            (Some(Some(check)), Error::Failed { message, .. }) if message.contains(mark) => {
                Error::from(*check)
            }
            _ => error,
        }
    }

    fn fail_unless(&self, condition: &str) -> String {
        match self.dialect {
            Dialect::Postgres => {
                format!("(CASE WHEN {condition} THEN '0' ELSE '{POSTGRES_MARK}' END)::int")
            }
            _ => format!("{MYSQL_MARK} + (({condition}) IS NOT TRUE)"),
        }
    }

    fn push_checking(&mut self, statement: &str, check: Option<Check>) -> Slot {
        let separator = if self.text.is_empty() { "" } else { ";\n" };
        let _ = write!(self.text, "{separator}{TAG} {statement}");
        self.checks.push(check);
        Slot(self.checks.len() - 1)
    }
}
