//! Signals that are one number of the server's, or its growth per second.

use std::time::Duration;

use tb_crd::Limit;
use tb_policy::control::{Meter, Reading, Role, Threshold, Unit};

use super::{Counter, Moment, Setting, Watch};

const RATE_WINDOW: Duration = Duration::from_secs(2);

pub(super) struct Plain {
    pub name: &'static str,
    pub unit: Unit,
    pub counter: Counter,
    pub limit: Option<Limit>,
    /// Without one, the signal is only measured.
    pub built_in_max: Option<f64>,
}

impl Plain {
    /// Stands for a signal that this kind of server does not have.
    pub const ABSENT: Counter = Counter::Sql("SELECT NULL");

    pub fn watch(self, setting: &Setting) -> Option<Watch> {
        let Self {
            name,
            unit,
            counter,
            limit,
            built_in_max,
        } = self;
        if limit.is_none() && (!setting.spec.guards.defaults || counter == Self::ABSENT) {
            return None;
        }
        let max = limit.map(|limit| limit.max).or(built_in_max);
        let threshold = Threshold {
            max,
            relative: None,
        };
        let mut meter = Meter::new(RATE_WINDOW);
        let watch = match unit {
            Unit::Count => Watch::new(name, unit, threshold, move |moment: &Moment| {
                Ok(Some(Reading::Value(moment.counters.get(counter)?)))
            }),
            _ => Watch::new(name, unit, threshold, move |moment: &Moment| {
                Ok(meter
                    .rate(moment.now, moment.counters.get(counter)?)
                    .map(Reading::Value))
            })
            .role(Role::Averaged, RATE_WINDOW),
        };
        Some(watch.needs([counter]).listed(limit.is_some()))
    }
}
