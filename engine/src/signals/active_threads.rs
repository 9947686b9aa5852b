//! Sessions that are running a statement, the batch's own among them.

use tb_policy::control::Unit;

use super::{Counter, Setting, Watch, plain::Plain};

pub(super) fn watch(setting: &Setting) -> Option<Watch> {
    let counter = if setting.server.dialect.is_postgres() {
        Counter::Sql(
            "SELECT count(*) FROM pg_stat_get_activity(NULL) WHERE state = 'active' \
             AND backend_type = 'client backend' HAVING pg_has_role('pg_read_all_stats', 'USAGE')",
        )
    } else {
        Counter::Status("Threads_running")
    };
    Plain {
        name: "activeThreads",
        unit: Unit::Count,
        counter,
        limit: setting.spec.guards.active_threads,
        built_in_max: None,
    }
    .watch(setting)
}
