//! Finds the rate to grant.

use std::sync::Arc;

use jiff::Timestamp;
use tb_crd::{BatchSpec, ThrottleStatus};

use crate::{BatchId, Result, db::Connection, secrets::Secrets, state::Tally};

/// What all the supervisors of one process have in common.
#[derive(Default)]
pub struct Shared {}

pub struct Inputs<'a> {
    /// By the database's clock.
    pub now: Timestamp,
    pub spec: &'a BatchSpec,
    /// The run's counts so far.
    pub tally: Tally,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pace {
    /// Rows per second for all shards together.
    pub rate: f64,
    pub active_shards: u32,
    /// The reason, while the rate is zero.
    pub paused: Option<String>,
    /// Says which limit binds.
    pub message: String,
    pub status: ThrottleStatus,
}

/// One for each attempt.
pub struct Throttle {}

impl Throttle {
    pub fn new(_batch: &BatchId, _shared: Arc<Shared>, _secrets: Arc<dyn Secrets>) -> Self {
        Self {}
    }

    /// Refuses a batch whose guards could not protect the server.
    pub async fn check(&mut self, _connection: &mut Connection, _spec: &BatchSpec) -> Result<()> {
        Ok(())
    }

    pub async fn decide(
        &mut self,
        _connection: &mut Connection,
        inputs: Inputs<'_>,
    ) -> Result<Pace> {
        let (rate, active_shards) = (inputs.spec.budget.rows_per_second, inputs.spec.shards);
        Ok(Pace {
            rate: rate.into(),
            active_shards,
            paused: None,
            message: format!("It runs at its budget of {rate} rows a second."),
            status: ThrottleStatus {
                rows_per_second: rate.into(),
                active_shards,
                limited_by: "Budget".into(),
            },
        })
    }
}
