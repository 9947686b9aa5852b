//! All the signals of one batch: which can be read, and what they read at each tick.

use std::{collections::BTreeSet, time::Duration};

use tb_crd::Deadlocks;
use tb_policy::control::{Guard, Reading, Threshold};

use super::{
    Counter, Moment, Setting, Snapshot, Watch, active_threads,
    background::Background,
    custom, deadlocks, disk_reads, history_list, lock_waits, online_p99, page_splits, probe,
    prometheus, redo_rate, replica_lag,
    traffic::{self, Traffic},
    write_tps::{self, WriteTps},
};
use crate::{
    Error, Result,
    db::{Connection, Dialect},
};

pub(crate) const FIRST_READING: &str = "it has no reading yet";

pub(crate) struct Panel {
    watches: Vec<Watch>,
    /// What is read at every tick.
    counters: Vec<Counter>,
    /// What built-in guards lack.
    missing: Vec<Vec<Counter>>,
    /// Says which those guards are, and how to mend that.
    pub degraded: Option<String>,
    traffic: Traffic,
    commits: Option<WriteTps>,
    tps_query: Option<Background<prometheus::Query>>,
    deadlocks: deadlocks::Tally,
}

pub(crate) struct Readings {
    pub guards: Vec<Guard>,
    /// Some guard has no reading yet.
    pub starting: bool,
    /// `Ok(None)` until there is a reading, or if nothing asks for one.
    pub online_tps: Result<Option<f64>, String>,
    pub deadlocks: Deadlocks,
}

impl Readings {
    /// The first guard that cannot be read, and why. One that merely has no reading yet is not it.
    pub fn fault(&self) -> Option<(&str, &str)> {
        let mut guards = self
            .guards
            .iter()
            .filter(|guard| guard.threshold != Threshold::default());
        guards.find_map(|guard| match &guard.reading {
            Reading::Unknown(why) if why != FIRST_READING => {
                Some((guard.name.as_str(), why.as_str()))
            }
            _ => None,
        })
    }
}

/// Finds out, one counter at a time, what the account may read.
struct Survey<'a> {
    connection: &'a mut Connection,
    readable: BTreeSet<Counter>,
}

impl Survey<'_> {
    /// Why one of `counters` cannot be read. If all can, they are read from now on.
    async fn obstacle(&mut self, counters: &[Counter]) -> Result<Option<String>> {
        for &counter in counters
            .iter()
            .filter(|counter| !self.readable.contains(counter))
        {
            if let Err(why) = Snapshot::take(self.connection, &[counter])
                .await?
                .get(counter)
            {
                return Ok(Some(why));
            }
        }
        self.readable.extend(counters);
        Ok(None)
    }

    async fn grants(&mut self) -> Result<String> {
        let grants = crate::grants::for_signals(self.connection)
            .await?
            .join("; ");
        let mysql = self.connection.dialect() == Dialect::MySql;
        let schema = if mysql {
            "performance_schema = ON and "
        } else {
            ""
        };
        Ok(format!(
            "The built-in signals need {schema}these grants: {grants};"
        ))
    }
}

impl Panel {
    /// Refuses a guard in the spec that cannot be read, and built-in guards too blind to protect.
    pub async fn new(connection: &mut Connection, setting: &Setting<'_>) -> Result<Self> {
        let spec = setting.spec;
        let mut survey = Survey {
            connection,
            readable: BTreeSet::new(),
        };
        let mut panel = Self {
            watches: Vec::new(),
            counters: Vec::new(),
            missing: Vec::new(),
            degraded: None,
            traffic: Traffic::default(),
            commits: None,
            tps_query: None,
            deadlocks: deadlocks::Tally::default(),
        };
        let mut blind = Vec::new();
        for watch in watches(setting)? {
            let name = watch.guard.name.clone();
            match survey.obstacle(&watch.needs).await? {
                None => panel.watches.push(watch),
                Some(why) if watch.listed => {
                    return Err(unreadable(&name, &why, &survey.grants().await?));
                }
                Some(_) if watch.guard.threshold == Threshold::default() => {}
                Some(_) => {
                    panel.missing.push(watch.needs);
                    blind.push(name);
                }
            }
        }
        let has_online_p99 = panel.has(online_p99::NAME);
        if spec.guards.defaults && !has_online_p99 && !panel.has(lock_waits::NAME) {
            let advice = format!(
                "{} Or set guards.defaults to false.",
                survey.grants().await?
            );
            return Err(unreadable(
                "online latency or lock waits",
                "the account lacks privileges",
                &advice,
            ));
        }
        panel.watches.extend(probe::watch(setting, has_online_p99));

        let dialect = setting.server.dialect;
        let needs_traffic = panel.has(probe::NAME) || panel.has(lock_waits::NAME);
        let mut sees_sessions = true;
        if needs_traffic && !survey.readable.contains(&Counter::Histogram) {
            let needs = traffic::needs(dialect);
            survey.obstacle(&[traffic::logins(dialect)]).await?;
            sees_sessions = survey.obstacle(&needs).await?.is_none();
            if !sees_sessions {
                panel.missing.push(needs);
                blind.push("online traffic that only reads".into());
            }
        }
        if let Some(tps) = &spec.budget.online_tps {
            panel.tps_query = Some(Background::new(prometheus::Query::new(
                setting,
                &tps.prometheus,
                f64::min,
            )?));
        }
        if !sees_sessions
            || (spec.budget.online_tps_multiple.is_some() && panel.tps_query.is_none())
        {
            panel.commits = Some(commits(&mut survey, dialect).await?);
        }
        if !blind.is_empty() {
            panel.degraded = Some(format!(
                "Not watched: {}. {}",
                blind.join(", "),
                survey.grants().await?
            ));
        }
        panel.counters = survey.readable.into_iter().collect();
        Ok(panel)
    }

    fn has(&self, name: &str) -> bool {
        self.watches.iter().any(|watch| watch.guard.name == name)
    }

    pub fn probes(&self) -> bool {
        self.has(probe::NAME)
    }

    /// Whether something that was missing can be read now, so that a new panel would be better.
    pub async fn mended(&self, connection: &mut Connection) -> Result<bool> {
        if self.missing.is_empty() {
            return Ok(false);
        }
        connection.mark_as_ours().await?;
        let mut survey = Survey {
            connection,
            readable: BTreeSet::new(),
        };
        for needs in &self.missing {
            if survey.obstacle(needs).await?.is_none() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// `our_commits` counts those of every batch on the server.
    pub async fn read(
        &mut self,
        connection: &mut Connection,
        now: Duration,
        probe: Option<Duration>,
        our_commits: f64,
    ) -> Result<Readings> {
        let counters = Snapshot::take(connection, &self.counters).await?;
        self.deadlocks.update(connection, &counters).await?;
        let commits = self
            .commits
            .as_mut()
            .map_or(Ok(None), |c| c.read(now, &counters, our_commits));
        let writes = commits
            .as_ref()
            .ok()
            .and_then(Option::as_ref)
            .map(|c| c.show_traffic());
        let moment = Moment {
            now,
            counters: &counters,
            traffic: self
                .traffic
                .observe(connection.dialect(), &counters, writes),
            probe,
            online_victims: self.deadlocks.counts.online,
        };
        let (mut guards, mut starting) = (Vec::new(), false);
        for watch in &mut self.watches {
            let outcome = (watch.read)(&moment);
            if let Some(delay) = &watch.measured_delay {
                watch.guard.delay = *delay.borrow();
            }
            if watch.guard.threshold != Threshold::default() {
                starting |= outcome == Ok(None);
            }
            let reading = outcome.and_then(|reading| reading.ok_or_else(|| FIRST_READING.into()));
            guards.push(Guard {
                reading: reading.unwrap_or_else(Reading::Unknown),
                ..watch.guard.clone()
            });
        }
        let online_tps = match &mut self.tps_query {
            Some(query) => query.latest().map(|sample| Some(sample?.value.max(0.0))),
            None => commits.map(|commits| Some(commits?.online)),
        };
        Ok(Readings {
            guards,
            starting,
            online_tps,
            deadlocks: self.deadlocks.counts,
        })
    }
}

/// All but the probe, which depends on what else can be read.
fn watches(setting: &Setting) -> Result<Vec<Watch>> {
    let built_in = [
        online_p99::watch(setting)?,
        lock_waits::watch(setting),
        deadlocks::watch(setting),
        history_list::watch(setting),
        replica_lag::watch(setting)?,
        redo_rate::watch(setting),
        page_splits::watch(setting),
        disk_reads::watch(setting),
        active_threads::watch(setting),
    ];
    let custom = setting
        .spec
        .guards
        .custom
        .iter()
        .map(|guard| custom::watch(setting, guard));
    built_in
        .into_iter()
        .flatten()
        .map(Ok)
        .chain(custom)
        .collect()
}

async fn commits(survey: &mut Survey<'_>, dialect: Dialect) -> Result<WriteTps> {
    let mut why = String::new();
    for &counter in write_tps::counters(dialect) {
        match survey.obstacle(&[counter]).await? {
            None => return Ok(WriteTps::new(counter)),
            Some(obstacle) => why = obstacle,
        }
    }
    Err(unreadable(
        "online write TPS",
        &why,
        "Or give budget.onlineTps a Prometheus query.",
    ))
}

fn unreadable(what: &str, why: &str, advice: &str) -> Error {
    Error::refused(
        "SignalsUnreadable",
        format!(
            "Cannot read {what}: {}. {advice}",
            why.trim_end_matches('.')
        ),
    )
}

#[cfg(test)]
mod tests {
    use tb_policy::control::Unit;

    use super::*;

    #[test]
    fn a_real_error_is_named_before_a_guard_that_has_no_reading_yet() {
        let unknown = |name: &str, why: &str| Guard {
            reading: Reading::Unknown(why.into()),
            ..Watch::new(name, Unit::Count, Threshold::max(1.0), |_| Ok(None)).guard
        };
        let readings = Readings {
            guards: vec![
                unknown("slow", FIRST_READING),
                unknown("broken", "no series"),
            ],
            starting: true,
            online_tps: Ok(None),
            deadlocks: Deadlocks::default(),
        };
        assert_eq!(readings.fault(), Some(("broken", "no series")));
    }
}
