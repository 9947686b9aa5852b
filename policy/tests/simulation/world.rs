//! A server in virtual time: a latency curve, noise, stalls and a delayed signal.

use std::collections::VecDeque;
use std::time::Duration;

use tb_policy::control::{
    Bound, Decision, Guard, Inputs, Law, Reading, Role, Threshold, Unit, Usage, Verdict,
};
use tb_policy::share::{self, Claim};

const TICKS_PER_SECOND: usize = 4;
/// What one shard can do, in rows per second.
const SHARD_SPEED: f64 = 20_000.0;

/// Online P99 in milliseconds, from the second of the run and the rows per second of all batches.
pub type Plant = fn(f64, f64) -> f64;

/// Flat up to a knee at 6,000 rows/s: 2.4 ms unloaded; 2.6, 18 and 41 ms at 6k, 12k and 24k.
pub fn knee(_: f64, rate: f64) -> f64 {
    match rate / 6000.0 {
        x if x < 1.0 => 2.4 + 0.2 * x,
        x if x < 2.0 => 2.6 + 15.4 * (x - 1.0),
        x => 18.0 + 11.5 * (x - 2.0),
    }
}

/// 2.2 ms unloaded, and two and a half times that at 24,000 rows/s.
pub fn slope(_: f64, rate: f64) -> f64 {
    2.2 * (1.0 + rate / 16_000.0)
}

#[derive(Clone, Copy, Debug)]
pub struct Scenario {
    pub plant: Plant,
    pub threshold: Threshold,
    /// Zero is a database signal. Otherwise half is a moving average and half is plain lag.
    pub delay: usize,
    pub seconds: usize,
    pub budget: f64,
    /// Each batch's priority and the second at which it starts.
    pub batches: &'static [(i32, usize)],
    pub quota: f64,
    /// Triples the noise, and adds a second of doubled latency every half minute.
    pub rough: bool,
    pub seed: u64,
}

pub struct Tick {
    pub second: f64,
    pub rates: Vec<f64>,
    pub total: f64,
    /// Without noise.
    pub latency: f64,
    /// The first batch's.
    pub limit: Option<f64>,
    pub verdict: Option<Verdict>,
    pub active_shards: u32,
}

#[derive(Default)]
struct Batch {
    law: Law,
    claim: Claim,
    usage: Usage,
    last: Option<Decision>,
}

impl Scenario {
    pub fn run(&self) -> Vec<Tick> {
        let mut rng = fastrand::Rng::with_seed(self.seed);
        let mut batches: Vec<Batch> = self.batches.iter().map(|_| Batch::default()).collect();
        let half = self.delay * TICKS_PER_SECOND / 2;
        let mut pipe = VecDeque::from(vec![(self.plant)(0.0, 0.0); half * 2]);
        let mut average = (self.plant)(0.0, 0.0);
        let mut guard = [Guard {
            name: "onlineP99".into(),
            unit: Unit::Count,
            threshold: self.threshold,
            role: if self.delay == 0 {
                Role::Sampled
            } else {
                Role::Averaged
            },
            delay: Duration::from_secs(self.delay.max(1) as u64),
            reading: Reading::Idle,
        }];
        let (mut ticks, mut burst_until) = (Vec::new(), 0.0);
        for tick in 0..self.seconds * TICKS_PER_SECOND {
            let second = tick as f64 / TICKS_PER_SECOND as f64;
            let rates: Vec<f64> = batches.iter().map(|batch| batch.usage.used).collect();
            let total = rates.iter().sum();
            let latency = (self.plant)(second, total);
            // About ±15% from tick to tick, and a stall every five minutes.
            let spread = if self.rough { 0.8 } else { 0.3 };
            if self.rough && rng.usize(..30 * TICKS_PER_SECOND) == 0 {
                burst_until = second + 1.0;
            }
            let burst = if second < burst_until { 2.0 } else { 1.0 };
            let mut sample =
                latency * burst * (spread * (rng.f64() + rng.f64() + rng.f64() - 1.5)).exp();
            if rng.usize(..300 * TICKS_PER_SECOND) == 0 {
                // A quantile over many seconds barely feels what swamps one tick.
                sample *= if self.delay == 0 { 40.0 } else { 3.0 };
            }
            if half > 0 {
                pipe.push_back(sample);
                average += (pipe[half] - pipe.pop_front().unwrap()) / half as f64;
                sample = average;
            }
            guard[0].reading = Reading::Value(sample);
            for index in (0..batches.len()).filter(|&i| second >= self.batches[i].1 as f64) {
                self.tick(&mut batches, index, second, &guard);
            }
            let first = &batches[0];
            ticks.push(Tick {
                second,
                rates,
                total,
                latency,
                limit: first.law.views().next().and_then(|view| view.limit),
                verdict: first.law.verdict(),
                active_shards: first.last.as_ref().map_or(0, |last| last.active_shards),
            });
        }
        ticks
    }

    fn tick(&self, batches: &mut [Batch], index: usize, second: f64, guards: &[Guard]) {
        let others = || {
            batches
                .iter()
                .enumerate()
                .filter(|(i, _)| *i != index)
                .map(|(_, b)| b)
        };
        let claims: Vec<Claim> = others().map(|batch| batch.claim).collect();
        let held_back = |batch: &Batch| {
            let guarded = matches!(batch.last.as_ref()?.bound, Bound::Guard(_));
            guarded.then_some(Claim {
                demand: self.budget,
                ..batch.claim
            })
        };
        let rivals: Vec<Claim> = others().filter_map(held_back).collect();
        let baselines: Vec<_> = others().map(|batch| batch.law.server_baselines()).collect();
        let inputs = Inputs {
            others_baselines: &baselines,
            shortfall: held_back(&batches[index]).map_or(0.0, |own| share::shortfall(own, &rivals)),
            now: Duration::from_secs_f64(second),
            budget: self.budget,
            shards: 8,
            guards,
            usage: batches[index].usage,
            others_rate: claims.iter().map(|claim| claim.held).sum(),
            others_measuring: others().any(|b| b.last.as_ref().is_some_and(|last| last.measuring)),
        };
        let batch = &mut batches[index];
        let decision = batch.law.step(&inputs);
        assert!(
            decision.rate <= self.budget,
            "passed the budget in {self:?}"
        );
        batch.claim.priority = self.batches[index].0;
        batch.claim.demand = share::demand(decision.rate, batch.usage);
        let granted = share::grant(self.quota, batch.claim, decision.rate, &claims);
        batch.claim.held = granted;
        let used = granted.min(SHARD_SPEED * f64::from(decision.active_shards));
        batch.usage = Usage {
            granted,
            used,
            concurrency: used / SHARD_SPEED,
        };
        batch.last = Some(decision);
        let sum: f64 = batches.iter().map(|batch| batch.claim.held).sum();
        assert!(sum <= self.quota + 0.001, "passed the quota in {self:?}");
    }

    /// The highest rate that keeps the true latency within `limit`.
    pub fn best_rate(&self, second: f64, limit: f64) -> f64 {
        let (mut low, mut high) = (0.0, self.budget * self.batches.len() as f64);
        for _ in 0..30 {
            let middle = (low + high) / 2.0;
            if (self.plant)(second, middle) <= limit {
                low = middle
            } else {
                high = middle
            }
        }
        low
    }
}
