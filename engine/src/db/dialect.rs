//! How each server spells the things that all of them can do.

use postgres_protocol::escape::{escape_identifier, escape_literal};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    MySql,
    MariaDb,
    Postgres,
}

/// What a row is locked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lock {
    /// Its key stays, so foreign-key checks need not wait.
    Update,
    Delete,
}

impl Dialect {
    pub fn is_postgres(self) -> bool {
        self == Self::Postgres
    }

    /// A quoted name.
    pub fn name(self, name: &str) -> String {
        match self {
            Self::Postgres => escape_identifier(name),
            Self::MySql | Self::MariaDb => format!("`{}`", name.replace('`', "``")),
        }
    }

    /// A string literal that reads the same in every `sql_mode`.
    pub fn text(self, text: &str) -> String {
        match self {
            Self::Postgres => escape_literal(text),
            _ if text.is_empty() || text.contains(['\\', '\0']) => {
                format!("_utf8mb4 X'{}'", hex::encode(text))
            }
            _ => format!("'{}'", text.replace('\'', "''")),
        }
    }

    pub fn text_or_null(self, text: Option<&str>) -> String {
        text.map_or_else(|| "NULL".into(), |text| self.text(text))
    }

    /// The server's clock, in milliseconds since 1970. It moves on within a transaction.
    pub fn now_millis(self) -> &'static str {
        match self {
            Self::Postgres => "floor(extract(epoch FROM clock_timestamp()) * 1000)::bigint",
            _ => "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01 00:00:00', UTC_TIMESTAMP(3)) DIV 1000)",
        }
    }

    /// Follows a table's name. PostgreSQL takes no hints.
    pub fn force_index(self, index: &str) -> String {
        match self {
            Self::Postgres => String::new(),
            _ => format!(" FORCE INDEX ({})", self.name(index)),
        }
    }

    /// Locks the selected rows, leaving out those that someone else holds.
    pub fn lock_clause(self, lock: Lock) -> &'static str {
        match (self, lock) {
            (Self::Postgres, Lock::Update) => "FOR NO KEY UPDATE SKIP LOCKED",
            _ => "FOR UPDATE SKIP LOCKED",
        }
    }

    /// Whether a write can be made to give up on a lock before a deadlock is looked for.
    /// MySQL's cannot, so there every lock must be taken beforehand.
    pub fn writes_can_give_up(self) -> bool {
        self != Self::MySql
    }

    /// The write, made to fail at a lock that someone holds. For PostgreSQL see `limit_lock_waits`.
    pub fn impatient(self, write: &str) -> String {
        match self {
            Self::MariaDb => format!("SET STATEMENT innodb_lock_wait_timeout = 0 FOR {write}"),
            Self::MySql | Self::Postgres => write.into(),
        }
    }

    /// Joins the values of a group with spaces.
    pub fn join_group(self, value: &str, order: &str) -> String {
        match self {
            Self::Postgres => format!("string_agg({value}, ' ' ORDER BY {order})"),
            _ => format!("GROUP_CONCAT({value} ORDER BY {order} SEPARATOR ' ')"),
        }
    }
}
