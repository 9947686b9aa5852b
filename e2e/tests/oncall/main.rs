//! What a person sees before a launch and during a run.

mod history;
mod monitoring;
mod plan;
