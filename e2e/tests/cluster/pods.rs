//! Shard pods: their settings, and what can befall them.

use tb_e2e::{Kind, Value, eventually, json, kubectl, try_kubectl};

use tb_e2e::scene::{Scene, Undo, name};

#[test]
fn pods_get_their_settings_and_an_edit_replaces_them() {
    let mut scene = Scene::new(Kind::Postgres);
    let class = scene.ns.name.clone();
    kubectl(&["create", "priorityclass", &class, "--value=-1"]);
    let _class = Undo(|| drop(try_kubectl(&["delete", "priorityclass", &class])));
    scene.ns.kubectl(&["create", "serviceaccount", "batch"]);
    let settings = json!({
        "labels": {"team": "orders"},
        "annotations": {"example.com/owner": "orders"},
        "resources": {"requests": {"cpu": "10m"}, "limits": {"cpu": 1, "memory": "128Mi"}},
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "tolerations": [{"key": "batch", "operator": "Exists", "effect": "NoSchedule"}],
        "serviceAccountName": "batch",
        "imagePullSecrets": [{"name": "registry"}],
        "priorityClassName": class,
    });
    // Kubernetes would expand these in a variable or an argument.
    let text = "$(JOB_COMPLETION_INDEX) $$ \"é\" {{x}}";
    scene.batch = scene
        .batch
        .with("pod", settings.clone())
        .with("task.update.set", format!("n = n + 1, note = '{text}'"));
    scene.start();

    let Value::Object(pod) = &scene.await_pods()[0] else {
        unreachable!()
    };
    let (metadata, spec) = (&pod["metadata"], &pod["spec"]);
    assert_eq!(metadata["labels"]["team"], "orders");
    assert_eq!(metadata["annotations"]["example.com/owner"], "orders");
    assert_eq!(
        spec["containers"][0]["resources"]["limits"],
        json!({"cpu": "1", "memory": "128Mi"})
    );
    assert_eq!(spec["tolerations"][0], settings["tolerations"][0]);
    for field in [
        "nodeSelector",
        "serviceAccountName",
        "imagePullSecrets",
        "priorityClassName",
    ] {
        assert_eq!(spec[field], settings[field]);
    }
    assert_eq!(spec["automountServiceAccountToken"], false);

    scene.edit("pod.labels.team", "billing");
    eventually("the pods are replaced", || {
        scene
            .await_pods()
            .iter()
            .all(|pod| pod["metadata"]["labels"]["team"] == "billing")
    });
    scene.edit("shards", 3);
    scene.await_pods();
    scene.finish();
    assert_eq!(scene.db.column("SELECT DISTINCT note FROM t"), [text]);
}

#[test]
fn a_worker_killed_for_memory_is_an_error_and_not_a_kill() {
    let mut scene = Scene::new(Kind::Postgres);
    scene.db.exec(
        "CREATE FUNCTION flood() RETURNS trigger LANGUAGE plpgsql
           SET client_min_messages = notice SET log_min_messages = panic AS $$
           BEGIN RAISE NOTICE '%', repeat('x', 100000000); RETURN NEW; END $$;
         CREATE TRIGGER flood BEFORE UPDATE ON t FOR EACH ROW WHEN (NEW.id = 7000) EXECUTE FUNCTION flood()",
    );
    scene.batch = scene
        .batch
        .with("failurePolicy.cooldown", "1h")
        .with("pod.resources.limits.memory", "64Mi");
    scene.edit("budget.rowsPerSecond", 1_000_000);
    let status = scene.await_status("Halted", "ran out of memory");
    assert_ne!(status["reason"], "Killed");
    scene.db.exec("DROP TRIGGER flood ON t");
    // Only a kill has a cooldown.
    scene.command("retry");
    scene.finish();
}

#[test]
fn whatever_keeps_pods_from_starting_is_in_the_status() {
    let mut scene = Scene::new(Kind::Postgres);
    scene.edit("pod.labels", json!({"not a label": "x"}));
    scene.await_status("Pending", "not a label");
    scene.edit("pod", json!({"nodeSelector": {"disk": "none"}}));
    scene.await_status("Pending", "Unschedulable");

    scene
        .ns
        .kubectl(&["create", "quota", "no-pods", "--hard=pods=0"]);
    eventually("the quota is in force", || {
        scene.ns.get("quota/no-pods")["status"]["used"].is_object()
    });
    scene.edit("pod", json!({}));
    scene.await_status("Pending", "exceeded quota: no-pods");

    scene.edit("suspend", true);
    scene.await_phase("Suspended");
    scene.await_no_pods();
    scene.ns.kubectl(&["delete", "quota/no-pods"]);
    let mirror = mutate_pods(
        &scene,
        "JSONPatch{op: 'replace', path: '/spec/containers/0/image', value: 'localhost/absent:dev'}",
    );
    scene.edit("suspend", false);
    scene.await_status("Pending", "localhost/absent");
    drop(mirror);
    scene.edit("shards", 1);
    scene.finish();
}

#[test]
fn a_sidecar_that_never_exits_does_not_hold_up_completion() {
    let mut scene = Scene::new(Kind::Postgres);
    let _mesh = mutate_pods(
        &scene,
        "JSONPatch{op: 'add', path: '/spec/containers/-', value: Object.spec.containers{
            name: 'mesh', image: 'localhost/busybox:dev', securityContext: object.spec.containers[0].securityContext}}",
    );
    scene.start();
    assert_eq!(
        scene.await_pods()[0]["spec"]["containers"][1]["name"],
        "mesh"
    );
    scene.finish();
}

#[test]
fn work_goes_on_without_a_pod_that_is_stuck_on_a_vanished_node() {
    let mut scene = Scene::new(Kind::Postgres);
    // A node with no kubelet, and room for one pod. Only this batch tolerates it, and prefers it.
    let node = scene.ns.name.clone();
    let shun = format!("{node}:PreferNoSchedule");
    let _node = Undo(|| {
        let _ = try_kubectl(&["taint", "node", "tb-node", &format!("{shun}-")]);
        let _ = try_kubectl(&["delete", "node", &node]);
    });
    let room = json!({"pods": "1", "cpu": "64", "memory": "64Gi"});
    let file = tempfile::NamedTempFile::new().unwrap();
    let object = json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": node},
        "spec": {"taints": [{"key": "vanished", "effect": "NoSchedule"}]},
        "status": {"capacity": room, "allocatable": room},
    });
    std::fs::write(&file, object.to_string()).unwrap();
    kubectl(&["create", "--filename", &file.path().to_string_lossy()]);
    kubectl(&["taint", "node", "tb-node", &shun]);
    scene.batch = scene.batch.with(
        "pod.tolerations",
        json!([{"operator": "Exists", "effect": "NoSchedule"}]),
    );
    scene.start();

    let stuck = scene
        .pods()
        .into_iter()
        .find(|pod| pod["spec"]["nodeName"] == node)
        .unwrap();
    scene.evict(&stuck);
    scene.await_pods();
    scene.edit("budget.rowsPerSecond", 1_000_000);
    scene.await_phase("Completed");
    scene.db.assert_once("t");
    assert!(
        scene.ns.get(&format!("pod/{}", name(&stuck)))["metadata"]["deletionTimestamp"].is_string()
    );
}

/// Changes each new pod of the scene, as a service mesh or a registry mirror does.
fn mutate_pods(scene: &Scene, patch: &str) -> Undo<impl FnMut() + use<>> {
    let name = scene.ns.name.clone();
    let object = |kind: &str, spec| json!({"apiVersion": "admissionregistration.k8s.io/v1beta1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    let mark = "JSONPatch{op: 'add', path: '/metadata/labels/mutated', value: 'yes'}";
    let policy = json!({
        "matchConstraints": {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}},
            "resourceRules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
        },
        "reinvocationPolicy": "Never",
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": format!("[{patch}, {mark}]")}}],
    });
    scene.ns.apply(object("MutatingAdmissionPolicy", policy));
    scene.ns.apply(object(
        "MutatingAdmissionPolicyBinding",
        json!({"policyName": name}),
    ));
    await_mutation(&name, true);
    Undo(move || {
        let _ = try_kubectl(&[
            "delete",
            "mutatingadmissionpolicy,mutatingadmissionpolicybinding",
            &name,
        ]);
        await_mutation(&name, false);
    })
}

/// The API server takes a moment to load or drop a policy.
fn await_mutation(namespace: &str, expected: bool) {
    let restricted = json!({"spec": {
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [{"name": "probe", "image": "none", "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}}],
    }});
    let overrides = format!("--overrides={restricted}");
    let probe = [
        "run",
        "probe",
        "--image=none",
        &overrides,
        "--dry-run=server",
        "--output=yaml",
        "--namespace",
        namespace,
    ];
    eventually("the policy has changed", || {
        try_kubectl(&probe).is_ok_and(|pod| pod.contains("mutated") == expected)
    });
}
