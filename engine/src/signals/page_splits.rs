//! InnoDB index pages split per second. The server counts them only when told to.

use tb_policy::control::Unit;

use super::{Counter, Setting, Watch, plain::Plain};

pub(super) fn watch(setting: &Setting) -> Option<Watch> {
    let counter = if setting.server.dialect.is_postgres() {
        Plain::ABSENT
    } else {
        Counter::Innodb("index_page_splits")
    };
    Plain {
        name: "pageSplitsPerSecond",
        unit: Unit::PerSecond,
        counter,
        limit: setting.spec.guards.page_splits_per_second,
        built_in_max: None,
    }
    .watch(setting)
}
