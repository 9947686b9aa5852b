//! Bytes of redo log or WAL written per second.

use tb_policy::control::Unit;

use super::{Counter, Setting, Watch, plain::Plain};

pub(super) fn watch(setting: &Setting) -> Option<Watch> {
    let counter = if setting.server.dialect.is_postgres() {
        Counter::Sql("SELECT pg_current_wal_lsn() - '0/0'")
    } else {
        Counter::Innodb("os_log_bytes_written")
    };
    Plain {
        name: "redoBytesPerSecond",
        unit: Unit::BytesPerSecond,
        counter,
        limit: setting.spec.guards.redo_bytes_per_second,
        built_in_max: None,
    }
    .watch(setting)
}
