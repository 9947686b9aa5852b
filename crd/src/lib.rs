//! The `throttledbatch.io` API: types and validation, with no I/O.
//!
//! Doc comments on fields become their descriptions in `kubectl explain`.

mod batch;
mod command;
mod database;
mod guards;
mod interval;
mod status;
mod task;
mod window;

pub use batch::*;
pub use command::*;
pub use database::*;
pub use guards::*;
pub use interval::*;
pub use status::*;
pub use task::*;
pub use window::*;
