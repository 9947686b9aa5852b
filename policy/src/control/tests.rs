//! The law with one exact signal. `tests/simulation` has the noisy servers.

use super::*;

const BUDGET: f64 = 20_000.0;

struct Rig {
    law: Law,
    guard: Guard,
    now: Duration,
    rate: f64,
    /// Something outside the law holds the rate at zero.
    frozen: bool,
}

impl Rig {
    fn new(role: Role, threshold: Threshold) -> Self {
        let guard = Guard {
            name: "signal".into(),
            unit: Unit::Count,
            threshold,
            role,
            delay: Duration::from_secs(1),
            reading: Reading::Idle,
        };
        Self {
            law: Law::default(),
            guard,
            now: Duration::ZERO,
            rate: 0.0,
            frozen: false,
        }
    }

    /// `read` is given the rate. Returns the last one.
    fn run(&mut self, seconds: f64, mut read: impl FnMut(f64) -> Reading) -> f64 {
        for _ in 0..(seconds * 4.0) as u32 {
            self.now += Duration::from_millis(250);
            self.guard.reading = read(self.rate);
            let decision = self.law.step(&Inputs {
                now: self.now,
                budget: BUDGET,
                shards: 1,
                guards: std::slice::from_ref(&self.guard),
                usage: Usage {
                    granted: self.rate,
                    used: self.rate,
                    concurrency: 0.1,
                },
                shortfall: 0.0,
                others_rate: 0.0,
                others_measuring: false,
                others_baselines: &[],
            });
            self.rate = decision.rate;
            if self.frozen {
                self.rate = 0.0;
                self.law.withheld();
            }
        }
        self.rate
    }
}

fn steady(value: f64) -> impl Fn(f64) -> Reading {
    move |_| Reading::Value(value)
}

#[test]
fn a_reading_that_ignores_the_rate_holds_nothing_back_unless_it_is_over() {
    for role in [Role::Averaged, Role::Sampled] {
        for (first, then) in [(2.0, 2.0), (1.98, 1.98), (0.0, 2.0), (0.0, 1.9)] {
            let mut rig = Rig::new(role, Threshold::max(2.0));
            rig.run(1.0, steady(first));
            assert_eq!(
                rig.run(120.0, steady(then)),
                BUDGET,
                "{role:?} from {first} to {then}"
            );
            assert_eq!(rig.run(20.0, steady(2.01)), 0.0);
        }
        let (mut rig, mut rng) = (
            Rig::new(role, Threshold::max(2.0)),
            fastrand::Rng::with_seed(0),
        );
        rig.run(1.0, steady(0.0));
        assert_eq!(
            rig.run(300.0, |_| Reading::Value(1.98 + 0.01 * rng.f64())),
            BUDGET,
            "{role:?}"
        );
    }
}

#[test]
fn a_server_that_falls_silent_after_a_breach_gets_only_the_learnt_rate_for_a_while() {
    let mut rig = Rig::new(Role::Sampled, Threshold::max(5.0));
    rig.run(10.0, |rate| {
        Reading::Value(if rate < 1500.0 { 2.0 } else { 40.0 })
    });
    let harm = rig.law.harm_began_at().unwrap();
    assert!((1.0..=harm).contains(&rig.run(20.0, |_| Reading::Idle)));
    assert_eq!(rig.run(20.0, |_| Reading::Idle), BUDGET);
}

#[test]
fn a_batch_held_at_zero_from_outside_takes_no_blame_and_resumes_slowly() {
    let mut rig = Rig::new(Role::Sampled, Threshold::max(5.0));
    assert_eq!(rig.run(30.0, steady(1.0)), BUDGET);
    rig.frozen = true;
    for value in [1.0, 40.0, 1.0] {
        rig.run(2.0, steady(value));
    }
    assert_eq!(
        (rig.law.verdict(), rig.law.harm_began_at()),
        (Some(Verdict::NotOwn), None)
    );
    rig.run(5.0, steady(1.0));
    rig.frozen = false;
    assert_eq!(rig.run(0.25, steady(1.0)), start_rate(BUDGET));
    assert_eq!(rig.run(3.0, steady(1.0)), BUDGET);
}

#[test]
fn only_the_baseline_of_a_server_signal_is_offered_to_other_batches() {
    for (role, offered) in [(Role::Sampled, 1), (Role::Averaged, 0)] {
        let mut rig = Rig::new(role, Threshold::relative(2.0, 0.0));
        rig.run(10.0, steady(1.0));
        assert_eq!(
            (rig.law.baselines().len(), rig.law.server_baselines().len()),
            (1, offered)
        );
    }
}
