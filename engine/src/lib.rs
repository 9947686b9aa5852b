//! Everything that talks to a database: state, keys, tasks, signals, workers and the supervisor.

pub mod admin;
pub mod catalog;
pub mod checklist;
pub mod db;
mod error;
pub mod keys;
mod params;
pub mod secrets;
mod signals;
pub mod sql;
pub mod state;
pub mod supervisor;
pub mod task;
pub mod throttle;
pub mod worker;

pub use error::{Cause, Check, Error, Result};

/// A batch is known by its namespace and name, never by a UID.
#[derive(
    Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub struct BatchId {
    pub namespace: String,
    pub name: String,
}

impl std::fmt::Display for BatchId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
mod grants;
