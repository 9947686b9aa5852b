//! Quotas, and guards that are edited while they bind.

use tb_e2e::{
    Kind, Value, eventually, json, kubectl,
    scene::{Scene, Undo},
};

fn quota_for(scene: &Scene, mut spec: Value) {
    let name = &scene.ns.name;
    spec["namespaceSelector"] = json!({"matchLabels": {"kubernetes.io/metadata.name": name}});
    let quota = json!({"apiVersion": "throttledbatch.io/v1alpha1", "kind": "BatchQuota", "metadata": {"name": name}, "spec": spec});
    scene.ns.apply(quota);
}

/// Waits until the quota's status gives each batch this rate, or with `None` queues it.
#[track_caller]
fn await_shares(scene: &Scene, expected: &[(&str, Option<u64>)]) {
    eventually(&format!("the shares are {expected:?}"), || {
        let quota = scene.ns.get(&format!("bq/{}", scene.ns.name));
        let shares = quota["status"]["batches"]
            .as_array()
            .cloned()
            .unwrap_or_default();
        let share = |name: &str| {
            let found = shares
                .iter()
                .find(|share| share["batch"] == format!("{}/{name}", scene.ns.name))?;
            Some(
                found["rowsPerSecond"]
                    .as_u64()
                    .filter(|_| found["active"] == true),
            )
        };
        shares.len() == expected.len()
            && expected
                .iter()
                .all(|(name, rate)| share(name) == Some(*rate))
    });
}

#[test]
fn a_quota_divides_its_rate_and_places_by_priority_and_can_be_frozen() {
    let mut scene = Scene::new(Kind::Postgres);
    let name = scene.ns.name.clone();
    let _quota = Undo(|| _ = kubectl(&["delete", "bq", &name, "--wait=false"]));
    quota_for(&scene, json!({"rowsPerSecond": 40, "maxActive": 2}));
    scene.batch = scene.batch.with("shards", 1);
    let another = |name: &str| scene.batch.named(name).with("runId", name);
    scene.start();
    scene.ns.apply(another("second"));
    await_shares(&scene, &[("batch", Some(20)), ("second", Some(20))]);
    scene.await_status("Running", "is 20 of 40 rows/s");

    scene.ns.apply(another("third"));
    await_shares(
        &scene,
        &[("batch", Some(20)), ("second", Some(20)), ("third", None)],
    );
    assert_eq!(scene.ns.await_phase("third", "Pending")["reason"], "Queued");
    scene.ns.apply(
        another("third")
            .with("priority", 5)
            .with("budget.rowsPerSecond", 30),
    );
    await_shares(
        &scene,
        &[("batch", Some(10)), ("second", None), ("third", Some(30))],
    );

    quota_for(&scene, json!({"maxConnections": 2}));
    scene.await_status("Pending", "allows 2 connections");
    quota_for(&scene, json!({"frozen": true}));
    scene.await_status("Paused", "is frozen");
    let blackout =
        json!({"start": "2020-01-01T00:00:00Z", "end": "2200-01-01T00:00:00Z", "reason": "Sale"});
    quota_for(&scene, json!({"blackouts": [blackout]}));
    scene.await_status("Paused", "blackout (Sale)");
    await_shares(
        &scene,
        &[("batch", Some(0)), ("second", Some(0)), ("third", Some(0))],
    );

    // Frozen, but for batches with a label that these lack.
    quota_for(
        &scene,
        json!({"frozen": true, "selector": {"matchLabels": {"database": "other"}}}),
    );
    scene.await_status("Running", "budget");
    scene.await_writes();
}

#[test]
fn a_guard_removed_during_its_breach_lets_the_batch_resume() {
    let mut scene = Scene::new(Kind::MySql);
    scene.edit(
        "guards.custom",
        json!([{"name": "depth", "sql": "SELECT 50", "max": 10}]),
    );
    scene.await_status("Paused", "custom/depth is 50 against a limit of 10");
    scene.edit(
        "guards.custom",
        json!([{"name": "depth", "prometheus": {"query": "up", "endpoint": "absent"}, "max": 10}]),
    );
    scene.await_status("Paused", "No Prometheus endpoint is named absent");
    assert_eq!(scene.changed(), 0);
    scene.edit("guards.custom", json!([]));
    scene.await_writes();
}
