use std::{fs, sync::Arc};

use tb_engine::{
    BatchId,
    secrets::SecretDir,
    supervisor::{Input, Supervisor},
    throttle::{Quota, Shared},
};

use super::*;

/// A new ledger queues all who apply, so the reason shows whether the batch did.
#[test]
fn a_batch_that_would_be_refused_applies_for_no_place() {
    let db = Db::new(Kind::Postgres);
    db.counters("t", 10);
    let secrets = tempfile::tempdir().unwrap();
    fs::create_dir(secrets.path().join("db")).unwrap();
    fs::write(secrets.path().join("db/url"), &db.url).unwrap();
    let quota = Arc::new(Quota {
        name: "one".into(),
        spec: serde_json::from_value(json!({"maxActive": 1})).unwrap(),
        invalid: None,
    });
    let id = BatchId {
        namespace: "shop".into(),
        name: "urgent".into(),
    };
    let (secrets, shared) = (
        Arc::new(SecretDir(secrets.path().into())),
        Arc::new(Shared::default()),
    );
    let mut supervisor = Supervisor::new(id, "host".into(), secrets, shared.clone(), None);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    for (table, reason, queued) in [
        ("gone", "TableNotFound", 0),
        ("t", "Queued", 1),
        ("gone", "TableNotFound", 0),
    ] {
        let spec = json!({
            "database": {"secretRef": {"name": "db"}},
            "task": {"table": table, "where": "true", "delete": {}},
            "budget": {"rowsPerSecond": 100},
        });
        let input = Input {
            spec: serde_json::from_value(spec).unwrap(),
            orders: Vec::new(),
            fleet: None,
        };
        supervisor.bind(vec![quota.clone()]);
        assert_eq!(
            runtime.block_on(supervisor.step(&input)).status.reason,
            reason
        );
        assert_eq!(shared.quotas.status(&quota).queued, queued);
    }
}
