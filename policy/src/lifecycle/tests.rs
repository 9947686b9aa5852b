use serde_json::json;
use tb_crd::{Command, OnError, OnWindowEnd, Order};

use super::*;
use crate::{fleet::FleetState, record::HaltKind};

/// A supervisor with no database.
struct World {
    record: Record,
    spec: BatchSpec,
    now: Timestamp,
    window: Opening,
    host: &'static str,
    owner: &'static str,
    task: &'static str,
    server: ServerId,
    fleet: Option<Fleet>,
    fault: Option<Halt>,
}

impl World {
    fn running() -> Self {
        let spec = json!({
            "database": {"secretRef": {"name": "db"}},
            "task": {"table": "t", "where": "true", "delete": {}},
            "budget": {"rowsPerSecond": 100},
        });
        let mut world = Self {
            record: Record::default(),
            spec: serde_json::from_value(spec).unwrap(),
            now: Timestamp::UNIX_EPOCH,
            window: Opening::Open { until: None },
            host: "uid",
            owner: "operator",
            task: "task",
            server: ServerId::default(),
            fleet: None,
            fault: None,
        };
        world.record.run = Some(Run {
            task: "task".into(),
            ..Run::default()
        });
        world.step(None);
        assert_eq!(world.see(FleetState::Running), "Work");
        world
    }

    fn step(&mut self, order: Option<(Command, &str)>) -> String {
        let fault = self.fault.take();
        let facts = Facts {
            now: self.now,
            spec: &self.spec,
            run_id: self.spec.run_id.as_deref().unwrap_or_default(),
            window: self.window,
            next_tick: None,
            host: self.host,
            owner: self.owner,
            task: self.task,
            shape: "shape",
            server: &self.server,
            fleet: self.fleet.as_ref(),
            fault: fault.as_ref(),
            finished: None,
            rows_done: 10,
            work_left: true,
        };
        if review(&mut self.record, &facts) != Ownership::Ours {
            return "Leased".into();
        }
        if let Some((command, token)) = order {
            obey(
                &mut self.record,
                &Order {
                    command,
                    token: token.into(),
                },
                &facts,
            );
        }
        match next(&self.record, &facts) {
            Next::Wait(standing) => {
                self.record.attempt = None;
                standing.describe(0).reason
            }
            Next::StartAttempt => {
                start_attempt(&mut self.record, &facts);
                "StartAttempt".into()
            }
            other => format!("{other:?}"),
        }
    }

    fn see(&mut self, state: FleetState) -> String {
        self.fleet = Some(Fleet {
            attempt: self.record.attempts,
            state,
        });
        self.step(None)
    }

    fn after(&mut self, seconds: u64) -> String {
        self.now += Duration::from_secs(seconds);
        self.step(None)
    }

    fn error(&mut self, kind: HaltKind) -> String {
        self.fault = Some(Halt::new(kind, "boom"));
        self.step(None)
    }
}

#[test]
fn a_kill_sticks_and_a_retry_waits_out_the_cooldown() {
    let mut world = World::running();
    world.spec.failure_policy.on_error = OnError::Retry;
    assert_eq!(world.see(FleetState::Missing), "Killed");
    assert_eq!(world.after(60), "Killed");
    assert_eq!(world.step(Some((Command::Retry, "1"))), "CoolingDown");
    (world.host, world.owner) = ("another uid", "another operator");
    assert_eq!(world.after(1739), "CoolingDown");
    assert_eq!(world.after(1), "StartAttempt");
}

#[test]
fn a_token_counts_once() {
    let mut world = World::running();
    world.step(Some((Command::Retry, "early")));
    assert_eq!(world.error(HaltKind::StatementFailed), "StatementFailed");
    assert_eq!(
        world.step(Some((Command::Retry, "early"))),
        "StatementFailed"
    );
    assert_eq!(world.step(Some((Command::Retry, "fresh"))), "StartAttempt");
}

#[test]
fn a_halt_and_a_cooldown_outlive_the_run_id() {
    let mut world = World::running();
    world.step(Some((Command::Kill, "1")));
    world.spec.run_id = Some("next".into());
    assert_eq!(world.step(None), "Killed");
    assert_eq!(world.step(Some((Command::Retry, "1"))), "CoolingDown");
    assert_eq!(world.after(1800), "StartRun");
}

#[test]
fn a_restarted_operator_adopts_its_attempt_and_anyone_else_finds_it_killed() {
    for (host, expected) in [("uid", "Work"), ("another uid", "Killed")] {
        let mut world = World::running();
        (world.host, world.owner) = (host, "successor");
        assert_eq!(world.after(4), "Leased");
        assert_eq!(world.after(1), expected);
    }
}

#[test]
fn retry_backs_off_a_bounded_number_of_times() {
    let mut world = World::running();
    world.spec.failure_policy.on_error = OnError::Retry;
    for wait in [5, 10, 20] {
        assert_eq!(world.error(HaltKind::StatementFailed), "Retrying");
        assert_eq!(world.after(wait - 1), "Retrying");
        assert_eq!(world.after(1), "StartAttempt");
    }
    assert_eq!(world.error(HaltKind::StatementFailed), "StatementFailed");
}

#[test]
fn a_shut_window_rolls_over_or_halts_and_no_grant_outlasts_it() {
    for (policy, expected, rollovers) in [
        (OnWindowEnd::Rollover, "WindowShut", 1),
        (OnWindowEnd::Halt, "WindowEnded", 0),
    ] {
        let mut world = World::running();
        world.spec.failure_policy.on_window_end = policy;
        let end = world.now + Duration::from_secs(2);
        world.window = Opening::Open { until: Some(end) };
        world.step(None);
        assert!(renew(world.record.attempt.as_mut().unwrap(), world.now) < end);
        world.window = Opening::Shut {
            until: Timestamp::MAX,
        };
        assert_eq!(world.after(2), expected);
        assert_eq!(world.after(2), expected);
        assert_eq!(world.record.run.unwrap().rollovers, rollovers);
    }
}

#[test]
fn a_changed_task_goes_on_only_when_a_person_says_from_where() {
    let mut world = World::running();
    world.task = "edited";
    assert_eq!(world.step(Some((Command::Retry, "1"))), "TaskChanged");
    assert_eq!(
        world.step(Some((Command::RetryFromCheckpoint, "1"))),
        "StartAttempt"
    );
    world.task = "edited again";
    assert_eq!(world.step(None), "TaskChanged");
}

#[test]
fn only_bad_rows_can_be_skipped() {
    for (kind, expected) in [
        (HaltKind::BadRows, "StartAttempt"),
        (HaltKind::StatementFailed, "StatementFailed"),
    ] {
        let mut world = World::running();
        world.error(kind);
        assert_eq!(world.step(Some((Command::SkipRows, "1"))), expected);
    }
}

#[test]
fn a_lost_pod_is_no_failure_but_a_restarted_server_is() {
    let mut world = World::running();
    assert_eq!(
        world.see(FleetState::Lost("node gone".into())),
        "StartAttempt"
    );
    assert_eq!(world.see(FleetState::Missing), "Work");
    world.server.started += 60;
    assert_eq!(world.step(None), "ServerRestarted");
}

#[test]
fn pods_that_never_start_halt_it_in_the_end() {
    let mut world = World::running();
    world.see(FleetState::Starting("no image".into()));
    assert_eq!(world.after(599), "Work");
    assert_eq!(world.after(1), "PodsNotStarted");
}

#[test]
fn a_hold_on_a_killed_batch_does_not_promise_that_it_goes_on() {
    let mut world = World::running();
    world.step(Some((Command::Kill, "1")));
    assert_eq!(world.step(Some((Command::Suspend, "2;for=2m"))), "Killed");
    assert!(world.record.receipt.unwrap().message.contains("retry"));
}
