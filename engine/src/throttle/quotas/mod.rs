//! The ledger of every `BatchQuota`: who holds a place, and who is granted what.

#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use jiff::Timestamp;
use tb_crd::{QuotaShare, QuotaSpec, QuotaStatus};
use tb_policy::{
    lifecycle::LEASE,
    share::{self, Admission, Applicant, Claim},
};

use crate::BatchId;

/// A batch that has stopped asking, as when its database is down, keeps its place this long.
const PLACE_KEPT: Duration = Duration::from_secs(30);
/// After a restart, the batches that were active have this long to say so.
const ROLL_CALL: Duration = Duration::from_secs(10);
const MAX_LISTED: usize = 200;

#[derive(Clone, Debug, PartialEq)]
pub struct Quota {
    pub name: String,
    pub spec: QuotaSpec,
    /// Why the spec cannot be understood. Such a quota is frozen.
    pub invalid: Option<String>,
}

impl Quota {
    /// Why no batch under it may work at `now`.
    fn freeze(&self, now: Timestamp) -> Option<String> {
        let name = &self.name;
        if let Some(why) = &self.invalid {
            return Some(format!(
                "BatchQuota {name} is invalid, and so frozen: {why}."
            ));
        }
        if self.spec.frozen {
            return Some(format!(
                "BatchQuota {name} is frozen. It goes on when that is lifted."
            ));
        }
        // No grant may reach into a blackout.
        let blackout = self
            .spec
            .blackouts
            .iter()
            .find(|b| b.start <= now + LEASE && now < b.end)?;
        let reason = blackout
            .reason
            .as_ref()
            .map(|reason| format!(" ({reason})"))
            .unwrap_or_default();
        Some(format!(
            "BatchQuota {name} has a blackout{reason} until {:.0}.",
            blackout.end
        ))
    }
}

/// The quota that holds a grant down.
pub(super) struct Restraint {
    pub quota: String,
    pub frozen: bool,
    pub message: String,
}

#[derive(Default)]
pub struct Quotas(Mutex<Ledger>);

struct Ledger {
    members: BTreeMap<BatchId, Member>,
    opened: Instant,
}

impl Default for Ledger {
    fn default() -> Self {
        Self {
            members: BTreeMap::new(),
            opened: Instant::now(),
        }
    }
}

#[derive(Default)]
struct Member {
    quotas: Vec<Arc<Quota>>,
    place: Option<Place>,
    grant: Option<Grant>,
}

struct Place {
    applicant: Applicant,
    since: Instant,
    asked: Instant,
    /// The quotas that would have no room for it even if lower priorities yielded.
    barred_by: Vec<String>,
}

struct Grant {
    claim: Claim,
    rate: f64,
    bound_by: Option<String>,
    at: Instant,
}

impl Member {
    fn place(&self) -> Option<&Place> {
        self.place
            .as_ref()
            .filter(|place| place.asked.elapsed() < PLACE_KEPT)
    }

    fn grant(&self) -> Option<&Grant> {
        self.grant
            .as_ref()
            .filter(|grant| grant.at.elapsed() < LEASE)
    }

    fn claim(&self, quota: &str) -> Option<Claim> {
        let Grant {
            claim,
            rate,
            bound_by,
            ..
        } = self.grant()?;
        // What another quota keeps it from using is passed on.
        let elsewhere = bound_by.as_ref().is_some_and(|name| name != quota);
        Some(Claim {
            demand: if elsewhere {
                claim.demand.min(rate * 1.25)
            } else {
                claim.demand
            },
            ..*claim
        })
    }
}

impl Ledger {
    fn under(&self, quota: &str) -> impl Iterator<Item = (&BatchId, &Member)> {
        self.members
            .iter()
            .filter(move |(_, member)| member.quotas.iter().any(|q| q.name == quota))
    }

    /// In order of arrival.
    fn line(&self, quota: &str) -> Vec<(&BatchId, &Place)> {
        let mut line: Vec<_> = self
            .under(quota)
            .filter_map(|(id, m)| Some((id, m.place()?)))
            .collect();
        line.sort_by_key(|(_, place)| place.since);
        line
    }

    /// Those who compete with `batch`, and its position among them. One that another quota keeps
    /// waiting could not use a place, and so takes none.
    fn applicants(&self, batch: &BatchId, quota: &str) -> Option<(Vec<Applicant>, usize)> {
        let mut line = self.line(quota);
        line.retain(|(id, place)| {
            *id == batch
                || place.applicant.active
                || place.barred_by.iter().all(|name| name == quota)
        });
        let position = line.iter().position(|(id, _)| *id == batch)?;
        Some((
            line.iter().map(|(_, place)| place.applicant).collect(),
            position,
        ))
    }

    fn bars(&self, batch: &BatchId, Quota { name, spec, .. }: &Quota) -> bool {
        self.applicants(batch, name)
            .is_some_and(|(applicants, position)| {
                share::admit(spec.max_active, spec.max_connections, &applicants)[position]
                    != Admission::Admitted
            })
    }

    fn obstacle(&self, batch: &BatchId, own: Applicant, quota: &Quota) -> Option<String> {
        let QuotaSpec {
            max_active,
            max_connections,
            ..
        } = quota.spec;
        max_active.or(max_connections)?;
        let (mut applicants, position) = self.applicants(batch, &quota.name)?;
        let mut admission = share::admit(max_active, max_connections, &applicants)[position];
        if admission == Admission::Admitted && !own.active {
            if self.opened.elapsed() < ROLL_CALL {
                return Some(format!(
                    "BatchQuota {} is counting its active batches after a restart.",
                    quota.name
                ));
            }
            // One that must yield its place has to be gone before the next one starts.
            applicants
                .iter_mut()
                .for_each(|a| a.priority = if a.active { i32::MAX } else { i32::MIN });
            applicants[position].priority = 0;
            admission = share::admit(max_active, max_connections, &applicants)[position];
        }
        let (name, wanted) = (&quota.name, own.connections);
        match admission {
            Admission::Admitted => None,
            Admission::TooManyActive => Some(format!(
                "BatchQuota {name} allows {} active at once. It starts when a place is free.",
                max_active?
            )),
            Admission::TooManyConnections => Some(format!(
                "BatchQuota {name} allows {} connections, and this batch needs {wanted}. It starts when they \
                 are free; fewer shards need fewer.",
                max_connections?
            )),
        }
    }
}

impl Quotas {
    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Says, before each step of a batch, which quotas select it.
    pub(crate) fn bind(&self, batch: &BatchId, quotas: Vec<Arc<Quota>>) {
        let mut ledger = self.ledger();

        ledger.members.entry(batch.clone()).or_default().quotas = quotas;
    }

    pub(crate) fn selects(&self, batch: &BatchId) -> bool {
        self.ledger()
            .members
            .get(batch)
            .is_some_and(|member| !member.quotas.is_empty())
    }

    pub(crate) fn has_applied(&self, batch: &BatchId) -> bool {
        self.ledger()
            .members
            .get(batch)
            .is_some_and(|member| member.place().is_some())
    }

    /// Asks for a place, or to keep one. The answer is why the batch must wait.
    pub(crate) fn apply(&self, batch: &BatchId, applicant: Applicant) -> Option<String> {
        let mut ledger = self.ledger();
        let member = ledger.members.get_mut(batch)?;
        let asked = Instant::now();
        let since = member.place().map_or(asked, |place| place.since);
        member.place = Some(Place {
            applicant,
            since,
            asked,
            barred_by: Vec::new(),
        });
        let quotas = member.quotas.clone();
        let obstacle = quotas
            .iter()
            .find_map(|quota| ledger.obstacle(batch, applicant, quota));
        let barring = quotas.iter().filter(|quota| ledger.bars(batch, quota));
        let barred_by = barring.map(|quota| quota.name.clone()).collect();
        let place = ledger.members.get_mut(batch)?.place.as_mut()?;
        place.barred_by = barred_by;
        // From this moment, so that two cannot be given the last place.
        place.applicant.active |= obstacle.is_none();
        obstacle
    }

    /// The batch has no attempt, and wants none.
    pub(crate) fn withdraw(&self, batch: &BatchId) {
        self.ledger().members.remove(batch);
    }

    /// How much of `allowed` the batch's quotas grant.
    pub(super) fn grant(
        &self,
        batch: &BatchId,
        now: Timestamp,
        own: Claim,
        allowed: f64,
    ) -> (f64, Option<Restraint>) {
        let mut ledger = self.ledger();
        let Some(member) = ledger.members.get(batch) else {
            return (allowed, None);
        };
        let (mut rate, mut restraint) = (allowed, None);
        for quota in &member.quotas {
            let restrain = |frozen, message| {
                Some(Restraint {
                    quota: quota.name.clone(),
                    frozen,
                    message,
                })
            };
            if let Some(message) = quota.freeze(now) {
                (rate, restraint) = (0.0, restrain(true, message));
                break;
            }
            let Some(capacity) = quota.spec.rows_per_second else {
                continue;
            };
            let others = ledger.under(&quota.name).filter(|(id, _)| *id != batch);
            let others: Vec<Claim> = others
                .filter_map(|(_, other)| other.claim(&quota.name))
                .collect();
            let share = share::grant(capacity.into(), own, allowed, &others);
            if share < rate {
                let message = format!(
                    "its share of BatchQuota {} is {share:.0} of {capacity} rows/s, among {} batches",
                    quota.name,
                    others.len() + 1
                );
                (rate, restraint) = (share, restrain(false, message));
            }
        }
        // Workers go by the last grant until this one has been written.
        let held = member.grant().map_or(rate, |last| last.rate.max(rate));
        let bound_by = restraint.as_ref().map(|restraint| restraint.quota.clone());
        let grant = Grant {
            claim: Claim { held, ..own },
            rate,
            bound_by,
            at: Instant::now(),
        };
        ledger.members.entry(batch.clone()).or_default().grant = Some(grant);
        (rate, restraint)
    }

    pub fn status(&self, quota: &Quota) -> QuotaStatus {
        let now = Timestamp::now();
        let ledger = self.ledger();
        let share = |(id, place): (&BatchId, &Place)| QuotaShare {
            batch: id.to_string(),
            priority: place.applicant.priority,
            active: place.applicant.active,
            rows_per_second: ledger.members[id]
                .grant()
                .map_or(0, |grant| grant.rate as u64),
            connections: place.applicant.connections,
        };
        let all: Vec<QuotaShare> = ledger.line(&quota.name).into_iter().map(share).collect();
        let active = || all.iter().filter(|share| share.active);
        QuotaStatus {
            observed_generation: 0,
            rows_per_second: all.iter().map(|share| share.rows_per_second).sum(),
            active: active().count() as u32,
            queued: (all.len() - active().count()) as u32,
            connections: active().map(|share| share.connections).sum(),
            frozen: quota.freeze(now).is_some(),
            message: quota.freeze(now).unwrap_or_default(),
            batches: all.iter().take(MAX_LISTED).cloned().collect(),
        }
    }
}
