//! What a batch has done with its grants, and how many commits batches have added to the server's.

use std::time::Duration;

use tb_policy::control::{Meter, Usage};

use super::{Inputs, Pace, peers::Peer};

const WINDOW: Duration = Duration::from_secs(1);
/// A range is cut off and leased in one transaction, and retired in another.
const COMMITS_PER_RANGE: u64 = 2;

pub(super) struct Gauge {
    at: Option<Duration>,
    rate: f64,
    /// Rows that may be changed for each row that may be scanned.
    scan_weight: f64,
    granted_rows: f64,
    own_writes: u64,
    own_commits: f64,
    own_commit_rate: f64,
    others_commits: f64,
    /// Of rows granted, charged and scanned, time in chunks, and own commits.
    meters: [Meter; 5],
}

impl Default for Gauge {
    fn default() -> Self {
        Self {
            at: None,
            rate: 0.0,
            scan_weight: 0.0,
            granted_rows: 0.0,
            own_writes: 0,
            own_commits: 0.0,
            own_commit_rate: 0.0,
            others_commits: 0.0,
            meters: std::array::from_fn(|_| Meter::new(WINDOW)),
        }
    }
}

impl Gauge {
    pub fn observe(&mut self, now: Duration, inputs: &Inputs, others: &[Peer]) -> Usage {
        let elapsed = self
            .at
            .replace(now)
            .map_or(0.0, |at| now.saturating_sub(at).as_secs_f64());
        let tally = inputs.tally;
        self.granted_rows += self.rate * elapsed;
        self.others_commits += others
            .iter()
            .map(|peer| peer.commits_per_second)
            .sum::<f64>()
            * elapsed;
        self.own_commits =
            (tally.chunks + tally.ranges * COMMITS_PER_RANGE + inputs.revision + self.own_writes)
                as f64;
        let totals = [
            self.granted_rows,
            tally.charged as f64,
            tally.passed as f64,
            tally.chunk_micros as f64 / 1e6,
            self.own_commits,
        ];
        let [granted, charged, scanned, concurrency, commits] =
            std::array::from_fn(|i| self.meters[i].rate(now, totals[i]).unwrap_or(0.0));
        self.own_commit_rate = commits;
        // A batch that finds few rows is at its limit all the same when its scanning is.
        Usage {
            granted,
            used: charged.max(scanned * self.scan_weight),
            concurrency,
        }
    }

    pub fn granted(&mut self, pace: &Pace, wrote: bool) {
        self.rate = pace.rate;
        self.scan_weight = pace.rate / pace.scan_rate.max(1.0);
        self.own_writes += u64::from(wrote);
    }

    pub fn own_commits_per_second(&self) -> f64 {
        self.own_commit_rate
    }

    pub fn all_commits(&self) -> f64 {
        self.own_commits + self.others_commits
    }
}
