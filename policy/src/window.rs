//! When a batch may write.

use jiff::{SignedDuration, Timestamp, civil::Date, tz::TimeZone};
use tb_crd::{Day, Window};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opening {
    /// `until` is `None` with no window.
    Open {
        until: Option<Timestamp>,
    },
    Shut {
        until: Timestamp,
    },
}

/// A batch's window, or the lack of one.
#[derive(Clone, Debug)]
pub struct Calendar(Option<(Window, TimeZone)>);

impl Calendar {
    pub fn new(window: Option<&Window>) -> Result<Self, String> {
        let Some(window) = window else {
            return Ok(Self(None));
        };
        let zone = TimeZone::get(&window.time_zone).map_err(|_| {
            format!(
                "window.timeZone is {:?}, which is not an IANA time zone such as Europe/Berlin.",
                window.time_zone
            )
        })?;
        Ok(Self(Some((window.clone(), zone))))
    }

    pub fn at(&self, now: Timestamp) -> Opening {
        if self.0.is_none() {
            return Opening::Open { until: None };
        }
        match self.spans(now).next() {
            Some((start, end)) if start <= now => Opening::Open { until: Some(end) },
            Some((start, _)) => Opening::Shut { until: start },
            None => Opening::Shut {
                until: Timestamp::MAX,
            },
        }
    }

    /// When `work` would end if it ran whenever the window is open. `None` past the horizon.
    pub fn finish(&self, now: Timestamp, mut work: SignedDuration) -> Option<Timestamp> {
        if self.0.is_none() {
            return now.checked_add(work).ok();
        }
        self.spans(now).find_map(|(start, end)| {
            let start = start.max(now);
            let open = end.duration_since(start);
            work -= open;
            (!work.is_positive()).then(|| end + work)
        })
    }

    /// The zone of the window, or else UTC.
    pub fn zone(&self) -> TimeZone {
        self.0
            .as_ref()
            .map_or(TimeZone::UTC, |(_, zone)| zone.clone())
    }

    /// The openings that end after `now`, for the next three years.
    pub(crate) fn spans(&self, now: Timestamp) -> impl Iterator<Item = (Timestamp, Timestamp)> {
        const HORIZON_DAYS: usize = 3 * 366;
        self.0.iter().flat_map(move |(window, zone)| {
            let yesterday = zone.to_datetime(now).date().yesterday().ok();
            std::iter::successors(yesterday, |day| day.tomorrow().ok())
                .take(HORIZON_DAYS)
                .filter_map(|day| span(window, zone, day))
                .filter(move |(start, end)| start < end && now < *end)
        })
    }
}

/// A time that a clock change skips moves later by the change; one that it repeats means the first.
fn span(window: &Window, zone: &TimeZone, day: Date) -> Option<(Timestamp, Timestamp)> {
    if window
        .days
        .as_ref()
        .is_some_and(|days| !days.contains(&Day(day.weekday())))
    {
        return None;
    }
    let last_day = if window.end.0 > window.start.0 {
        day
    } else {
        day.tomorrow().ok()?
    };
    let start = zone.to_timestamp(day.to_datetime(window.start.0)).ok()?;
    Some((
        start,
        zone.to_timestamp(last_day.to_datetime(window.end.0)).ok()?,
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn calendar(window: serde_json::Value) -> Calendar {
        Calendar::new(Some(&serde_json::from_value(window).unwrap())).unwrap()
    }

    fn at(text: &str) -> Timestamp {
        text.parse().unwrap()
    }

    fn open(until: &str) -> Opening {
        Opening::Open {
            until: Some(at(until)),
        }
    }

    fn shut(until: &str) -> Opening {
        Opening::Shut { until: at(until) }
    }

    #[test]
    fn a_window_across_midnight_belongs_to_the_day_on_which_it_opens() {
        let fridays = calendar(json!({"start": "22:00", "end": "4:00", "days": ["fri"]}));
        assert_eq!(
            fridays.at(at("2027-01-01T03:00Z")),
            shut("2027-01-01T22:00Z")
        );
        assert_eq!(
            fridays.at(at("2027-01-01T22:00Z")),
            open("2027-01-02T04:00Z")
        );
        assert_eq!(
            fridays.at(at("2027-01-02T03:59Z")),
            open("2027-01-02T04:00Z")
        );
        assert_eq!(
            fridays.at(at("2027-01-02T04:00Z")),
            shut("2027-01-08T22:00Z")
        );
    }

    #[test]
    fn a_window_opens_once_on_each_night_that_the_clocks_change() {
        let berlin =
            calendar(json!({"start": "02:00", "end": "02:30", "timeZone": "Europe/Berlin"}));
        assert_eq!(
            berlin.at(at("2027-03-28T00:00Z")),
            shut("2027-03-28T03:00+02:00")
        );
        assert_eq!(
            berlin.at(at("2027-03-28T03:00+02:00")),
            open("2027-03-28T03:30+02:00")
        );
        assert_eq!(
            berlin.at(at("2027-10-31T02:10+02:00")),
            open("2027-10-31T02:30+02:00")
        );
        assert_eq!(
            berlin.at(at("2027-10-31T02:10+01:00")),
            shut("2027-11-01T02:00+01:00")
        );
    }

    #[test]
    fn the_end_of_work_counts_only_open_hours() {
        let nights = calendar(json!({"start": "01:00", "end": "05:00"}));
        let finish = nights.finish(at("2027-01-01T04:00Z"), SignedDuration::from_hours(7));
        assert_eq!(finish, Some(at("2027-01-03T03:00Z")));
    }
}
