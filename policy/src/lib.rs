//! The decisions of throttled-batch, as pure functions: no clocks, sockets or tasks.

pub mod fleet;
