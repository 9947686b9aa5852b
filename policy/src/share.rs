//! The one allocator, for the online TPS multiple and for every `BatchQuota`.
//!
//! Higher priority is served first and yields last, equals split evenly, and unused share is
//! passed on.

use crate::control::Usage;

/// One batch's part in a shared rate, in rows per second.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Claim {
    pub priority: i32,
    pub demand: f64,
    /// The grant that its workers may be acting on now.
    pub held: f64,
}

/// What to claim for a batch that may go at `allowed`: all of it, unless it leaves its grant unused.
pub fn demand(allowed: f64, usage: Usage) -> f64 {
    if usage.granted == 0.0 || usage.hungry() {
        allowed
    } else {
        // Enough to be seen hungry again as soon as it is.
        allowed.min((usage.used * 2.0).max(allowed / 50.0).max(1.0))
    }
}

/// Each claim's fair share of `capacity`, in the order given.
pub fn divide(capacity: f64, claims: &[Claim]) -> Vec<f64> {
    let mut order: Vec<usize> = (0..claims.len()).collect();
    order.sort_by(|&a, &b| {
        let (a, b) = (claims[a], claims[b]);
        b.priority
            .cmp(&a.priority)
            .then(a.demand.total_cmp(&b.demand))
    });
    let mut shares = vec![0.0; claims.len()];
    let mut left = capacity;
    for equals in order.chunk_by(|&a, &b| claims[a].priority == claims[b].priority) {
        for (served, &index) in equals.iter().enumerate() {
            shares[index] = claims[index]
                .demand
                .min(left / (equals.len() - served) as f64);
            left = (left - shares[index]).max(0.0);
        }
    }
    shares
}

/// What a batch that may go at `allowed` can be granted now. Batches are granted one at a time, so
/// it takes up its share only as the others let go of it, and grants never sum above `capacity`.
pub fn grant(capacity: f64, own: Claim, allowed: f64, others: &[Claim]) -> f64 {
    let claims: Vec<Claim> = std::iter::once(own).chain(others.iter().copied()).collect();
    let shares = divide(capacity, &claims);
    // What nobody claims is split too, so that a batch is not held to its own low estimate.
    let spare = (capacity - shares.iter().sum::<f64>()) / claims.len() as f64;
    let free = capacity - others.iter().map(|claim| claim.held).sum::<f64>();
    (shares[0] + spare).min(allowed).min(free).max(0.0)
}

/// How far a batch is below its fair part of what it and `others` hold together. Guards find a safe
/// total for the server; this is how the batches that they hold back come to divide it like any
/// other limit. Here `demand` is what each would take with no guard.
pub fn shortfall(own: Claim, others: &[Claim]) -> f64 {
    let claims: Vec<Claim> = std::iter::once(own).chain(others.iter().copied()).collect();
    divide(claims.iter().map(|claim| claim.held).sum(), &claims)[0] - own.held
}

/// A batch that asks to be active under a quota.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Applicant {
    pub priority: i32,
    pub connections: u32,
    pub active: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    Admitted,
    TooManyActive,
    TooManyConnections,
}

/// Who may be active, for applicants given in order of arrival. An active batch keeps its place
/// against its equals and yields to a higher priority. Nobody overtakes a batch that waits for
/// connections, unless that one could never fit.
pub fn admit(
    max_active: Option<u32>,
    max_connections: Option<u32>,
    applicants: &[Applicant],
) -> Vec<Admission> {
    let mut order: Vec<usize> = (0..applicants.len()).collect();
    order.sort_by_key(|&i| {
        (
            std::cmp::Reverse(applicants[i].priority),
            !applicants[i].active,
        )
    });
    let mut places = max_active.unwrap_or(u32::MAX);
    let all_connections = max_connections.unwrap_or(u32::MAX);
    let mut connections = all_connections;
    let mut admissions = vec![Admission::TooManyConnections; applicants.len()];
    for index in order {
        let wanted = applicants[index].connections;
        if wanted > all_connections {
            continue;
        }
        if places == 0 {
            admissions[index] = Admission::TooManyActive;
        } else if wanted <= connections {
            admissions[index] = Admission::Admitted;
            places -= 1;
            connections -= wanted;
        } else {
            connections = 0;
        }
    }
    admissions
}
