//! The decisions of throttled-batch, as pure functions: no clocks, sockets or tasks.

pub mod conditions;
pub mod control;
pub mod fleet;
pub mod share;
