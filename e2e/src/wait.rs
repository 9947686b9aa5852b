//! Waiting for a condition.

use std::{
    thread,
    time::{Duration, Instant},
};

/// Polls until `holds`. The two minutes are for a loaded machine, and are no claim about speed.
#[track_caller]
pub fn eventually(what: &str, holds: impl FnMut() -> bool) {
    eventually_within(Duration::from_secs(120), what, holds);
}

#[track_caller]
pub fn eventually_within(limit: Duration, what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        let waited = start.elapsed();
        assert!(waited < limit, "waited {limit:?} in vain until {what}");
        thread::sleep((waited / 10).clamp(Duration::from_millis(10), Duration::from_millis(250)));
    }
}
