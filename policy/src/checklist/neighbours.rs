//! The other scheduled work that shares a batch's window.

use croner::Cron;
use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use k8s_openapi::api::batch::v1::CronJob;
use tb_crd::{BatchSpec, Phase, ThrottledBatch};

use super::{Judgement, some_of, warn_if};
use crate::{window::Calendar, words::several};

const MOST_NEIGHBOURS: usize = 10;
const HOUR: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Debug, Default)]
pub struct Neighbourhood {
    pub found: Vec<Neighbour>,
    /// The kinds of neighbour that could not be looked for.
    pub unseen: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Neighbour {
    /// With its kind.
    pub name: String,
    pub when: When,
}

#[derive(Clone, Debug)]
pub enum When {
    Cron(Box<Cron>, TimeZone),
    /// From `first`, every so many seconds or, with 0, once.
    Every {
        first: Timestamp,
        seconds: i64,
    },
    During(Calendar),
    Always,
}

impl When {
    /// A schedule that cannot be read counts at every hour, which errs towards a warning.
    pub fn cron(schedule: &str, zone: Option<&str>) -> Self {
        match (schedule.parse(), TimeZone::get(zone.unwrap_or("UTC"))) {
            (Ok(cron), Ok(zone)) => Self::Cron(Box::new(cron), zone),
            _ => Self::Always,
        }
    }

    fn meets(&self, from: Timestamp, until: Timestamp) -> bool {
        match self {
            Self::Cron(cron, zone) => cron
                .find_next_occurrence(&from.to_zoned_datetime(zone.clone()), true)
                .is_ok_and(|next| next.timestamp() < until),
            Self::Every { first, .. } if from <= *first => *first < until,
            Self::Every { seconds: ..=0, .. } => false,
            Self::Every { first, seconds } => {
                let wait = (first.as_second() - from.as_second()).rem_euclid(*seconds);
                wait < until.duration_since(from).as_secs()
            }
            Self::During(calendar) => calendar
                .spans(from)
                .next()
                .is_none_or(|(start, _)| start < until),
            Self::Always => true,
        }
    }
}

impl Neighbourhood {
    /// From what a namespace holds, where `None` could not be listed. `own` is the batch's name.
    pub fn in_cluster(
        own: &str,
        batches: Option<Vec<ThrottledBatch>>,
        jobs: Option<Vec<CronJob>>,
    ) -> Self {
        let unseen = [
            ("the cluster's batches", batches.is_none()),
            ("CronJobs", jobs.is_none()),
        ];
        let unseen = unseen
            .iter()
            .filter(|(_, unseen)| *unseen)
            .map(|(kind, _)| kind.to_string());
        let batches = batches.into_iter().flatten().filter_map(|batch| {
            let name = batch.metadata.name.filter(|name| name != own)?;
            let phase = batch.status.unwrap_or_default().phase;
            let calendar = Calendar::new(batch.spec.window.as_ref()).ok()?;
            let name = format!("batch {}/{name}", batch.metadata.namespace?);
            let is_over = matches!(phase, Phase::Completed | Phase::Aborted);
            (!is_over && !batch.spec.suspend).then_some(Neighbour {
                name,
                when: When::During(calendar),
            })
        });
        let jobs = jobs.into_iter().flatten().filter_map(|job| {
            let spec = job.spec?;
            let when = When::cron(&spec.schedule, spec.time_zone.as_deref());
            let name = format!("CronJob {}", job.metadata.name?);
            (spec.suspend != Some(true)).then_some(Neighbour { name, when })
        });
        Self {
            found: batches.chain(jobs).collect(),
            unseen: unseen.collect(),
        }
    }

    /// One that is already known keeps its schedule.
    pub fn add(&mut self, neighbour: Neighbour) {
        if self.found.iter().all(|known| known.name != neighbour.name) {
            self.found.push(neighbour);
        }
    }

    fn between(&self, from: Timestamp, until: Timestamp) -> Vec<String> {
        let meeting = self
            .found
            .iter()
            .filter(|neighbour| neighbour.when.meets(from, until));
        meeting.map(|neighbour| neighbour.name.clone()).collect()
    }

    fn quietest_hour(&self, now: Timestamp, zone: TimeZone) -> String {
        let local = now.to_zoned_datetime(zone.clone());
        let this_hour =
            now.as_second() - i64::from(local.minute()) * 60 - i64::from(local.second());
        let this_hour = Timestamp::from_second(this_hour).unwrap_or(now);
        let hours = (1..=24).map(|ahead| this_hour + HOUR * ahead);
        let counted = hours.map(|hour| (self.between(hour, hour + HOUR).len(), hour));
        let (jobs, hour) = counted.min().unwrap_or((0, now));
        let hour = hour.to_zoned_datetime(zone);
        format!(
            "The quietest hour of the next 24 starts at {}, with {jobs} known.",
            hour.strftime("%H:%M %Z")
        )
    }
}

pub fn check(
    spec: &BatchSpec,
    calendar: &Calendar,
    now: Timestamp,
    finish: Option<Timestamp>,
    around: &Neighbourhood,
) -> Judgement {
    let (from, until) = calendar
        .spans(now)
        .next()
        .unwrap_or((now, finish.unwrap_or(now).max(now + HOUR)));
    let mut names = around.between(from, until);
    let declared = spec
        .impact
        .as_ref()
        .map_or(0, |impact| impact.other_scheduled_jobs) as usize;
    let total = names.len() + declared;
    if declared > 0 {
        names.insert(0, format!("{declared} from impact.otherScheduledJobs"));
    }
    let mut facts = format!("{} in its window, against 10", several(total, "other job"));
    facts += &if total > 0 {
        format!(": {}.", some_of(&names))
    } else {
        ".".into()
    };
    if !around.found.is_empty() {
        facts += &format!(" {}", around.quietest_hour(now, calendar.zone()));
    }
    if !around.unseen.is_empty() {
        facts += &format!(" Not seen: {}.", around.unseen.join(", "));
    }
    warn_if(
        total > MOST_NEIGHBOURS,
        facts,
        "Move the window, or some of them.",
    )
}
