//! When a scheduled batch's runs are due.

use croner::{
    Cron,
    parser::{CronParser, FixedTimeRule, Seconds, Year},
};
use jiff::{Timestamp, tz::TimeZone};
use serde::{Deserialize, Serialize};
use tb_crd::BatchSpec;

use crate::record::Record;

/// What the record keeps of a schedule.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ticks {
    /// The expression and time zone, so that an edit does not count ticks from before it.
    pub schedule: String,
    /// Ticks up to this time are dealt with.
    pub since: Timestamp,
    /// The tick of the latest run, whether it is over or has yet to start.
    pub latest: Option<Timestamp>,
}

pub struct Schedule {
    cron: Cron,
    zone: TimeZone,
    text: String,
}

impl Schedule {
    pub fn of(spec: &BatchSpec) -> Result<Option<Self>, String> {
        let Some(expression) = &spec.schedule else {
            return Ok(None);
        };
        let invalid = |why: String| {
            format!("schedule {expression:?} cannot be used: {why}. An example is \"0 1 * * *\".")
        };
        let zone_name = spec
            .window
            .as_ref()
            .map_or("UTC", |window| &window.time_zone);
        let parser = CronParser::builder()
            .seconds(Seconds::Disallowed)
            .year(Year::Disallowed)
            .sloppy_ranges(true)
            .fixed_time_rule(FixedTimeRule::NoWildcard);
        let schedule = Self {
            cron: parser
                .build()
                .parse(expression.trim())
                .map_err(|error| invalid(error.to_string()))?,
            zone: TimeZone::get(zone_name).map_err(|error| invalid(error.to_string()))?,
            text: format!("{} {zone_name}", expression.trim()),
        };
        schedule
            .after(Timestamp::UNIX_EPOCH)
            .ok_or_else(|| invalid("it never fires".into()))?;
        Ok(Some(schedule))
    }

    pub fn after(&self, time: Timestamp) -> Option<Timestamp> {
        let next = self
            .cron
            .find_next_occurrence(&time.to_zoned_datetime(self.zone.clone()), false);
        next.ok().map(|tick| tick.timestamp())
    }

    /// Makes a run due if a tick has passed. Any number of missed ticks make one run.
    pub fn advance(&self, record: &mut Record, now: Timestamp) {
        let latest = record.ticks.as_ref().and_then(|ticks| ticks.latest);
        record.ticks.take_if(|ticks| ticks.schedule != self.text);
        let ticks = record.ticks.get_or_insert_with(|| Ticks {
            schedule: self.text.clone(),
            since: now,
            latest,
        });
        let passed = self.after(ticks.since).filter(|tick| *tick <= now);
        if passed.is_some() && record.run.is_none() && record.aborting.is_none() {
            (ticks.latest, ticks.since) = (passed, now);
        }
    }
}

/// The id of the run that the spec names: its `runId`, and for a scheduled batch its tick.
pub fn run_id(spec: &BatchSpec, tick: Option<Timestamp>) -> String {
    let id = spec.run_id.as_deref().unwrap_or_default();
    tick.map_or_else(|| id.into(), |tick| format!("{id}@{tick}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::record::Run;

    fn schedule(expression: &str) -> Result<Schedule, String> {
        let spec = json!({
            "database": {"secretRef": {"name": "db"}},
            "task": {"table": "t", "where": "true", "delete": {}},
            "budget": {"rowsPerSecond": 100},
            "window": {"start": "01:00", "end": "05:00", "timeZone": "Europe/Berlin"},
            "schedule": expression,
        });
        Schedule::of(&serde_json::from_value(spec).unwrap()).map(Option::unwrap)
    }

    fn at(text: &str) -> Timestamp {
        text.parse().unwrap()
    }

    fn advance(expression: &str, record: &mut Record, now: &str) -> Option<Timestamp> {
        schedule(expression).unwrap().advance(record, at(now));
        record.tick()
    }

    #[test]
    fn a_new_or_edited_schedule_waits_for_its_next_tick() {
        let record = &mut Record::default();
        assert_eq!(advance("0 1 1 * *", record, "2027-01-15T12:00Z"), None);
        assert_eq!(advance("0 1 * * *", record, "2027-01-20T12:00Z"), None);
        assert_eq!(
            advance("0 1 * * *", record, "2027-01-21T00:00Z"),
            Some(at("2027-01-21T00:00Z"))
        );
    }

    #[test]
    fn missed_ticks_make_one_run_and_runs_never_overlap() {
        let record = &mut Record::default();
        advance("0 1 * * *", record, "2027-01-01T12:00Z");
        let first = advance("0 1 * * *", record, "2027-01-09T12:00Z");
        assert!(first.is_some());
        assert_eq!(advance("0 1 * * *", record, "2027-01-09T12:01Z"), first);
        record.run = Some(Run::default());
        assert_eq!(advance("0 1 * * *", record, "2027-01-12T12:00Z"), first);
    }

    #[test]
    fn a_time_of_day_fires_once_on_each_night_that_the_clocks_change() {
        let nightly = schedule("30 2 * * *").unwrap();
        assert_eq!(
            nightly.after(at("2027-03-27T12:00Z")),
            Some(at("2027-03-28T03:00+02:00"))
        );
        assert_eq!(
            nightly.after(at("2027-10-30T12:00Z")),
            Some(at("2027-10-31T02:30+02:00"))
        );
        for later in ["2027-10-31T02:30:00.2+02:00", "2027-10-31T02:10+01:00"] {
            assert_eq!(nightly.after(at(later)), Some(at("2027-11-01T02:30+01:00")));
        }
    }

    #[test]
    fn a_schedule_that_is_malformed_or_never_fires_is_refused() {
        for expression in ["nightly", "0 25 * * *", "* * * * * *", "0 0 30 2 *"] {
            assert!(schedule(expression).is_err(), "{expression}");
        }
    }
}
