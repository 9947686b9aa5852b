//! `task.archive`, on the source's server and on another.

mod copies;
mod faults;
mod refusals;
mod site;
mod values;
