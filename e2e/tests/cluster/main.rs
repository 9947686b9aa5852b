//! The chart, the operator and real shard pods on the local cluster.

mod admission;
mod commands;
mod lifecycle;
mod outage;
mod pods;
mod quotas;
