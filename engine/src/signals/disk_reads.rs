//! Pages per second read from outside the buffer pool or shared buffers.

use tb_policy::control::Unit;

use super::{Counter, Setting, Watch, plain::Plain};

pub(super) fn watch(setting: &Setting) -> Option<Watch> {
    let counter = if setting.server.dialect.is_postgres() {
        Counter::Sql(
            "SELECT sum(pg_stat_get_db_blocks_fetched(oid) - pg_stat_get_db_blocks_hit(oid)) FROM pg_database",
        )
    } else {
        Counter::Innodb("buffer_pool_reads")
    };
    Plain {
        name: "diskReadsPerSecond",
        unit: Unit::PerSecond,
        counter,
        limit: setting.spec.guards.disk_reads_per_second,
        built_in_max: None,
    }
    .watch(setting)
}
