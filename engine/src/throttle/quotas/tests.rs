use serde_json::{Value, json};

use super::*;

fn quota(name: &str, spec: Value) -> Arc<Quota> {
    Arc::new(Quota {
        name: name.into(),
        spec: serde_json::from_value(spec).unwrap(),
        invalid: None,
    })
}

fn after_roll_call() -> Quotas {
    let quotas = Quotas::default();
    quotas.ledger().opened -= ROLL_CALL;
    quotas
}

fn member(quotas: &Quotas, name: &str, under: &[&Arc<Quota>]) -> BatchId {
    let id = BatchId {
        namespace: "shop".into(),
        name: name.into(),
    };
    quotas.bind(&id, under.iter().copied().cloned().collect());
    id
}

fn admits(quotas: &Quotas, batch: &BatchId, priority: i32, active: bool) -> bool {
    quotas
        .apply(
            batch,
            Applicant {
                priority,
                connections: 2,
                active,
            },
        )
        .is_none()
}

#[test]
fn a_batch_that_one_quota_keeps_waiting_takes_no_place_under_another() {
    let (a, b) = (
        quota("a", json!({"maxActive": 1})),
        quota("b", json!({"maxActive": 1})),
    );
    let quotas = after_roll_call();
    let holder = member(&quotas, "holder", &[&a]);
    let both = member(&quotas, "both", &[&a, &b]);
    let other = member(&quotas, "other", &[&b]);
    assert!(admits(&quotas, &holder, 9, false));
    assert!(!admits(&quotas, &both, 5, false));
    assert!(admits(&quotas, &other, 0, false));
    assert!(!admits(&quotas, &both, 5, false));
    assert!(admits(&quotas, &other, 0, true));
    assert_eq!(quotas.status(&b).queued, 1);

    // Once it can use the place its priority counts, and it starts when the other has gone.
    quotas.withdraw(&holder);
    assert!(!admits(&quotas, &both, 5, false));
    assert!(!admits(&quotas, &other, 0, true));
    assert!(!admits(&quotas, &other, 0, false));
    assert!(admits(&quotas, &both, 5, false));
}

#[test]
fn a_higher_priority_takes_a_place_under_two_full_quotas() {
    let (a, b) = (
        quota("a", json!({"maxActive": 1})),
        quota("b", json!({"maxConnections": 3})),
    );
    let quotas = after_roll_call();
    let holders = [member(&quotas, "x", &[&a]), member(&quotas, "y", &[&b])];
    let urgent = member(&quotas, "urgent", &[&a, &b]);
    assert!(
        holders
            .iter()
            .all(|holder| admits(&quotas, holder, 0, false))
    );
    for holder in &holders {
        assert!(!admits(&quotas, &urgent, 9, false));
        assert!(!admits(&quotas, holder, 0, true));
        assert!(!admits(&quotas, holder, 0, false));
    }
    assert!(admits(&quotas, &urgent, 9, false));
}

#[test]
fn the_tighter_quota_binds_and_no_grant_reaches_into_a_blackout() {
    let blackouts = json!([{"start": "2027-11-26T00:00:00Z", "end": "2027-11-30T00:00:00Z"}]);
    let wide = quota(
        "wide",
        json!({"rowsPerSecond": 900, "blackouts": blackouts}),
    );
    let tight = quota("tight", json!({"rowsPerSecond": 300}));
    let quotas = after_roll_call();
    let batch = member(&quotas, "both", &[&tight, &wide]);
    let at = |now: &str| {
        let claim = Claim {
            demand: 1000.0,
            ..Claim::default()
        };
        let (rate, restraint) = quotas.grant(&batch, now.parse().unwrap(), claim, 1000.0);
        (rate, restraint.unwrap().quota)
    };
    assert_eq!(at("2027-11-25T23:59:00Z"), (300.0, "tight".into()));
    assert_eq!(at("2027-11-25T23:59:59Z"), (0.0, "wide".into()));
    assert_eq!(at("2027-11-29T23:59:59Z"), (0.0, "wide".into()));
    assert_eq!(at("2027-11-30T00:00:00Z"), (300.0, "tight".into()));
}
