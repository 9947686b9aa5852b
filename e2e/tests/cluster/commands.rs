//! `kubectl tb` against the cluster.

use tb_e2e::{Kind, Value, eventually};

use tb_e2e::scene::Scene;

#[test]
fn each_command_acts_once_and_is_answered() {
    let mut scene = Scene::new(Kind::Postgres);
    scene.batch = scene.batch.with("failurePolicy.cooldown", "1h");
    scene.start();
    assert!(scene.command("status").contains("Running"));
    assert!(
        scene.ns.try_kubectl(&["tb", "retry", "batch"]).is_err(),
        "nothing was halted"
    );

    scene.command("suspend");
    scene.await_phase("Suspended");
    scene.await_no_pods();
    // No sync undoes a command.
    scene.recreate();
    scene.await_phase("Suspended");
    scene
        .ns
        .kubectl(&["annotate", "tb/batch", "throttledbatch.io/resume=by-hand"]);
    scene.await_writes();

    scene.edit("suspend", true);
    scene.await_phase("Suspended");
    scene.edit("suspend", false);
    scene.await_writes();

    scene.command("abort");
    let changed = scene.changed();
    let status: Value =
        serde_json::from_str(
            &scene
                .ns
                .kubectl(&["tb", "status", "batch", "--output=json"]),
        )
        .unwrap();
    assert_eq!(status["phase"], "Aborted");
    scene.await_no_pods();
    assert_eq!(scene.changed(), changed);
}

#[test]
fn a_kill_by_label_reaches_every_namespace_and_no_other_batch() {
    let [first, second, other] = [Kind::MySql, Kind::Postgres, Kind::Postgres].map(|kind| {
        let mut scene = Scene::new(kind);
        scene.edit("shards", 1);
        scene
    });
    let label = format!("group={}", first.ns.name);
    for scene in [&first, &second] {
        scene.ns.kubectl(&["label", "tb/batch", &label]);
        scene.await_writes();
    }
    let answers = tb_e2e::kubectl(&["tb", "kill", "--selector", &label, "-A"]);
    assert_eq!(answers.matches("kill accepted").count(), 2, "{answers}");
    let changed = [first.changed(), second.changed()];
    for scene in [&first, &second] {
        assert_eq!(scene.ns.status("batch")["phase"], "Halted");
        scene.await_no_pods();
    }
    other.await_writes();
    assert_eq!([first.changed(), second.changed()], changed);
    eventually("an event records the command", || {
        first
            .ns
            .kubectl(&["get", "events", "--field-selector=reason=CommandAccepted"])
            .contains("kill")
    });
}

#[test]
fn a_command_needs_a_batch_that_exists() {
    let ns = tb_e2e::Namespace::create();
    assert!(
        ns.try_kubectl(&["tb", "kill"])
            .unwrap_err()
            .contains("say which batch")
    );
    assert!(
        ns.try_kubectl(&["tb", "abort", "--selector="]).is_err(),
        "an empty selector picks everything"
    );
    assert!(
        ns.try_kubectl(&["tb", "kill", "nope"])
            .unwrap_err()
            .contains("no ThrottledBatch nope")
    );
}
