//! Connections to MySQL, MariaDB and PostgreSQL.
//!
//! Everything goes over the text protocol, so that a whole transaction fits in one round trip and
//! a pooler in transaction mode has no prepared statement or session setting to lose.

mod address;
mod connection;
mod dialect;
mod link;
mod mysql;
mod postgres;
mod reply;
mod script;
mod tls;

pub use connection::{Connection, Server};
pub use dialect::{Dialect, Lock};
pub use link::Link;
pub use reply::{Reply, Row};
pub use script::{Script, Slot};
pub use tls::verifying_tls;

/// Starts every statement, so that a DBA can tell ours from online traffic.
pub const TAG: &str = "/* throttled-batch */";

/// The server ends a transaction whose client has been silent this long, which frees its locks.
const SILENCE_LIMIT_SECS: u64 = 5;
