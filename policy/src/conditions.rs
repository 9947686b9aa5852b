//! A batch's phase as Kubernetes conditions, in the way that kstatus reads them.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use tb_crd::{BatchStatus, Phase};

/// The conditions of `status`, after those that it has already. Each keeps its time from
/// `previous` unless it has flipped.
pub fn conditions(status: &BatchStatus, previous: &[Condition], now: &Time) -> Vec<Condition> {
    let phase = status.phase;
    // A batch that waits is healthy, or a three-night job would block every sync.
    let is_starting = phase == Phase::Pending && status.reason != crate::lifecycle::QUEUED;
    let verdicts = [
        ("Ready", !is_starting && phase != Phase::Halted),
        ("Reconciling", is_starting),
        ("Stalled", phase == Phase::Halted),
        ("Complete", phase == Phase::Completed),
    ];
    let reason = match status.reason.as_str() {
        "" => phase.to_string(),
        reason => reason.to_owned(),
    };
    let standard = verdicts.map(|(kind, holds)| Condition {
        type_: kind.into(),
        status: if holds { "True" } else { "False" }.into(),
        reason: reason.clone(),
        message: if holds || kind == "Ready" {
            status.message.clone()
        } else {
            String::new()
        },
        last_transition_time: now.clone(),
        observed_generation: None,
    });
    let dated = |mut condition: Condition| {
        let unchanged =
            |old: &&Condition| old.type_ == condition.type_ && old.status == condition.status;
        if let Some(old) = previous.iter().find(unchanged) {
            condition.last_transition_time = old.last_transition_time.clone();
        }
        condition.observed_generation = status.observed_generation;
        condition
    };
    let own = status.conditions.iter().cloned();
    own.chain(standard).map(dated).collect()
}

/// Present while a built-in guard cannot be read.
pub fn guards_degraded(message: String, now: jiff::Timestamp) -> Condition {
    let now = k8s_openapi::jiff::Timestamp::from_second(now.as_second());
    Condition {
        type_: "GuardsDegraded".into(),
        status: "True".into(),
        reason: "MissingPrivilege".into(),
        message,
        last_transition_time: Time(now.unwrap_or_default()),
        observed_generation: None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Time {
        Time(k8s_openapi::jiff::Timestamp::from_second(second).unwrap())
    }

    fn of(phase: Phase, previous: &[Condition], second: i64) -> Vec<Condition> {
        let status = BatchStatus {
            phase,
            ..BatchStatus::default()
        };
        conditions(&status, previous, &at(second))
    }

    #[test]
    fn only_a_pending_or_halted_batch_holds_up_a_sync() {
        for (phase, expected) in [
            (Phase::Pending, "Reconciling"),
            (Phase::Halted, "Stalled"),
            (Phase::Completed, "Ready Complete"),
            (Phase::Aborted, "Ready"),
            (Phase::Running, "Ready"),
            (Phase::Paused, "Ready"),
            (Phase::WaitingForWindow, "Ready"),
            (Phase::Suspended, "Ready"),
            (Phase::CoolingDown, "Ready"),
        ] {
            let held = of(phase, &[], 0).into_iter().filter(|c| c.status == "True");
            let held: Vec<_> = held.map(|condition| condition.type_).collect();
            assert_eq!(held.join(" "), expected, "{phase}");
        }
    }

    #[test]
    fn a_batch_queued_under_a_quota_is_ready() {
        let queued = BatchStatus {
            reason: "Queued".into(),
            ..BatchStatus::default()
        };
        let found = conditions(&queued, &[], &at(0));
        assert_eq!([&found[0].status, &found[1].status], ["True", "False"]);
    }

    #[test]
    fn a_condition_keeps_its_time_until_it_flips() {
        let completed = of(Phase::Completed, &of(Phase::Running, &[], 1), 2);
        let times: Vec<_> = completed
            .into_iter()
            .map(|c| c.last_transition_time)
            .collect();
        assert_eq!(times, [at(1), at(1), at(1), at(2)]);
    }
}
