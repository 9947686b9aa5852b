//! What a batch does to rows, seen through `kubectl-tb` on real servers.

mod budget;
mod common;
mod connections;
mod examples;
mod faults;
mod index;
mod keys;
mod kit;
mod ledger;
mod oddities;
mod online;
mod property;
mod refusals;
mod schedule;
mod stops;
mod tasks;
mod time;
