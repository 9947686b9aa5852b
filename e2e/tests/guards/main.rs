//! Guards against real servers, through `kubectl tb run`.

mod custom;
mod prometheus;
mod quota;
mod replicas;
mod server;
mod tps;

use std::time::Duration;

use tb_e2e::*;

/// A batch with more work than any test lets it finish, at a rate that a loaded machine keeps up.
fn endless(db: &Db) -> Manifest {
    db.counters("t", 20_000);
    Manifest::increment("t").with("budget.rowsPerSecond", 40)
}

/// A run in the background, and its status.
struct Watched<'a> {
    db: &'a Db,
    name: String,
    running: Running,
}

impl<'a> Watched<'a> {
    fn start(db: &'a Db, tb: &Tb, batch: &Manifest) -> Self {
        Self {
            db,
            name: batch.name().into(),
            running: tb.start("run", batch),
        }
    }

    #[track_caller]
    fn until(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut status = Value::Null;
        self.running.until(what, || {
            // Seldom enough not to pass for online traffic.
            std::thread::sleep(Duration::from_millis(600));
            let message = status["message"].clone();
            status = self.db.stored_status(&self.name);
            if status["message"] != message {
                println!("{} {}", status["phase"], status["message"]);
            }
            holds(&status)
        });
        status
    }

    #[track_caller]
    fn limited_by(&self, limit: &str) -> Value {
        self.until(&format!("it runs, limited by {limit}"), |status| {
            status["phase"] == "Running" && status["throttle"]["limitedBy"] == limit
        })
    }

    #[track_caller]
    fn paused(&self, reason: &str, words: &str) -> Value {
        let status = self.until(
            &format!("it is paused for {reason} and says {words:?}"),
            |status| status["reason"] == reason && message(status).contains(words),
        );
        assert_eq!(status["phase"], "Paused");
        assert_eq!(status["throttle"]["rowsPerSecond"], 0);
        status
    }
}

fn message(status: &Value) -> &str {
    status["message"].as_str().unwrap_or_default()
}

fn signal<'a>(status: &'a Value, name: &str) -> &'a Value {
    let mut signals = status["throttle"]["signals"]
        .as_array()
        .into_iter()
        .flatten();
    signals
        .find(|signal| signal["name"] == name)
        .unwrap_or(&Value::Null)
}
