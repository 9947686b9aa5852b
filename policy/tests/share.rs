use tb_policy::share::{Admission, Applicant, Claim, admit, divide, grant};

fn claim(priority: i32, demand: f64) -> Claim {
    Claim {
        priority,
        demand,
        held: 0.0,
    }
}

#[test]
fn equals_split_evenly_and_unused_share_is_passed_on() {
    assert_eq!(divide(9000.0, &[claim(0, 1e6); 3]), [3000.0; 3]);
    let claims = [claim(0, 1e6), claim(0, 1000.0), claim(0, 1e6)];
    assert_eq!(divide(9000.0, &claims), [4000.0, 1000.0, 4000.0]);
}

#[test]
fn higher_priority_is_served_first_and_yields_last() {
    let claims = [claim(0, 5000.0), claim(10, 5000.0)];
    assert_eq!(divide(8000.0, &claims), [3000.0, 5000.0]);
    assert_eq!(divide(4000.0, &claims), [0.0, 4000.0]);
}

#[test]
fn grants_never_sum_above_the_quota_in_whatever_order_batches_tick() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut claims = [Claim::default(); 5];
    for _ in 0..20_000 {
        let index = rng.usize(..claims.len());
        if rng.f64() < 0.2 {
            claims[index].priority = rng.i32(0..3);
            claims[index].demand = rng.f64() * 9000.0;
        }
        let mut others = claims.to_vec();
        let own = others.remove(index);
        claims[index].held = grant(12_000.0, own, own.demand * 2.0, &others);
        assert!(claims.iter().map(|c| c.held).sum::<f64>() <= 12_000.001);
    }
}

#[test]
fn a_place_goes_to_priority_then_to_its_holder_then_to_the_first_in_line() {
    use Admission::*;
    let batch = |priority, connections, active| Applicant {
        priority,
        connections,
        active,
    };
    let line = [
        batch(0, 2, false),
        batch(0, 2, true),
        batch(5, 2, false),
        batch(0, 2, false),
    ];
    assert_eq!(
        admit(Some(1), None, &line),
        [TooManyActive, TooManyActive, Admitted, TooManyActive]
    );
    assert_eq!(
        admit(Some(3), None, &line),
        [Admitted, Admitted, Admitted, TooManyActive]
    );
    let line = [
        batch(0, 99, false),
        batch(0, 5, true),
        batch(0, 9, false),
        batch(0, 2, false),
    ];
    let expected = [
        TooManyConnections,
        Admitted,
        TooManyConnections,
        TooManyConnections,
    ];
    assert_eq!(admit(None, Some(10), &line), expected);
}
