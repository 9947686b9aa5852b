//! InnoDB's history list: old row versions that purge has yet to remove.

use tb_policy::control::{Role, Unit};

use super::{Counter, SAMPLED_DELAY, Setting, Watch, plain::Plain};

/// A healthy busy server stays in the thousands.
const BUILT_IN_MAX: f64 = 1_000_000.0;

pub(super) fn watch(setting: &Setting) -> Option<Watch> {
    let postgres = setting.server.dialect.is_postgres();
    let watch = Plain {
        name: "historyListLength",
        unit: Unit::Count,
        counter: if postgres {
            Plain::ABSENT
        } else {
            Counter::Innodb("trx_rseg_history_len")
        },
        limit: setting.spec.guards.history_list_length,
        built_in_max: Some(BUILT_IN_MAX),
    };
    // Purge works it off in bursts, so its length tells little about the present rate.
    Some(watch.watch(setting)?.role(Role::Gate, SAMPLED_DELAY))
}
