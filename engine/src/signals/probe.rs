//! How long a tiny write transaction of ours takes. It is no percentile of online latency, and
//! stands in for one only where there is none.

use tb_policy::control::{Threshold, Unit};

use super::{Moment, Setting, Watch, latency_threshold};

pub(super) const NAME: &str = "probeLatency";
const BUILT_IN_RATIO: f64 = 2.0;
/// In seconds.
const NOISE_FLOOR: f64 = 0.002;

pub(super) fn watch(setting: &Setting, has_online_p99: bool) -> Option<Watch> {
    let guards = &setting.spec.guards;
    let listed = guards.probe_latency.is_some();
    if !listed && (has_online_p99 || !guards.defaults) {
        return None;
    }
    let spec = guards.probe_latency.clone().unwrap_or_default();
    let built_in = Threshold::relative(BUILT_IN_RATIO, NOISE_FLOOR);
    let threshold = latency_threshold(spec.max, spec.max_ratio, built_in);
    let read =
        |moment: &Moment| Ok(moment.unless_idle(moment.probe.map(|took| took.as_secs_f64())));
    Some(Watch::new(NAME, Unit::Seconds, threshold, read).listed(listed))
}
