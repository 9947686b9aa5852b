//! The hours in which a batch may write.

use std::{borrow::Cow, fmt};

use jiff::civil::{Time, Weekday};
use kube::KubeSchema;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// A daily span of local time. It may cross midnight.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[x_kube(
    validation = Rule::new(ENDS_DIFFER)
        .message("window.start and window.end must differ; to run at any time, leave window out")
)]
pub struct Window {
    /// When it opens, on the 24-hour clock: `"01:00"`.
    pub start: TimeOfDay,
    /// When it shuts. A time before `start` is on the next day.
    pub end: TimeOfDay,
    /// An IANA time zone, such as `Europe/Berlin`.
    #[serde(default = "utc")]
    #[schemars(length(max = 64))]
    #[x_kube(
        validation = Rule::new(zone_is_known())
            .message("timeZone must be an IANA name such as UTC, Europe/Berlin or Asia/Shanghai")
    )]
    pub time_zone: String,
    /// The days on which it opens, such as `[Mon, Tue]`. By default every day.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 7))]
    pub days: Option<Vec<Day>>,
}

/// Compares the parts, since `1:00`, `01:00` and `01:00:00` are one time.
const ENDS_DIFFER: &str = "int(self.start.split(':')[0]) % 24 != int(self.end.split(':')[0]) % 24 \
    || self.start.split(':')[1] != self.end.split(':')[1] \
    || (self.start + ':00').split(':')[2] != (self.end + ':00').split(':')[2]";

/// Lists the zones that this build knows, which the API server's own list need not match.
fn zone_is_known() -> String {
    let zones = jiff::tz::TimeZoneDatabase::bundled();
    let mut names: Vec<_> = zones.available().map(|name| name.to_string()).collect();
    names.sort();
    format!("self in '{}'.split(' ')", names.join(" "))
}

fn utc() -> String {
    "UTC".into()
}

/// `H:MM` or `H:MM:SS`. `24:00` is midnight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct TimeOfDay(pub Time);

impl TryFrom<String> for TimeOfDay {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text == "24:00" {
            return Ok(Self(Time::midnight()));
        }
        Time::strptime("%H:%M", &text)
            .or_else(|_| Time::strptime("%H:%M:%S", &text))
            .map(Self)
            .map_err(|_| format!("{text:?} is not a time on the 24-hour clock such as \"01:00\""))
    }
}

impl fmt::Display for TimeOfDay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let format = if self.0.second() == 0 {
            "%H:%M"
        } else {
            "%H:%M:%S"
        };
        self.0.strftime(format).fmt(f)
    }
}

impl From<TimeOfDay> for String {
    fn from(time: TimeOfDay) -> Self {
        time.to_string()
    }
}

impl JsonSchema for TimeOfDay {
    fn schema_name() -> Cow<'static, str> {
        "TimeOfDay".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "string",
            "maxLength": 8,
            "pattern": "^(([01]?[0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9])?|24:00)$",
        })
    }
}

/// A day of the week: its English name or first three letters, in any case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Day(pub Weekday);

impl TryFrom<String> for Day {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_named = |day: &Weekday| {
            let name = format!("{day:?}");
            text.eq_ignore_ascii_case(&name) || text.eq_ignore_ascii_case(&name[..3])
        };
        let day = Weekday::Monday.cycle_forward().take(7).find(is_named);
        day.map(Self)
            .ok_or_else(|| format!("{text:?} is not a day of the week such as Mon"))
    }
}

impl From<Day> for String {
    fn from(day: Day) -> Self {
        format!("{:?}", day.0)[..3].into()
    }
}

impl JsonSchema for Day {
    fn schema_name() -> Cow<'static, str> {
        "Day".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "string",
            "maxLength": 9,
            "pattern": "^(?i:(mon|fri|sun)(day)?|tue(sday)?|wed(nesday)?|thu(rsday)?|sat(urday)?)$",
        })
    }
}
