//! Rare shapes of work: slower than a lease, or on a table that is not what it seems.

use tb_e2e::*;

#[test]
fn a_chunk_that_outlasts_its_lease_still_commits_once() {
    let db = Db::new(Kind::Postgres);
    db.counters("t", 1);
    let batch = Manifest::update("t", "true", "n = n + 1 + length(pg_sleep(11)::text)");
    let tb = Tb::new(&db.url);
    let running = tb.start("run", &batch.with("shards", 2));
    running.until("the row is done", || db.count("t WHERE n > 0") == 1);
    running.wait().completed();
    db.assert_once("t");
}

fn a_cascade_added_in_mid_run_stops_an_archive(kind: Kind) {
    let db = Db::new(kind);
    db.exec(&format!(
        "CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE a (id INT PRIMARY KEY); CREATE TABLE child (parent INT);
         INSERT INTO t SELECT i FROM {}; INSERT INTO child VALUES (1000)",
        db.series(1000)
    ));
    let batch = Manifest::new(json!({"table": "t", "where": "true", "archive": {"table": "a"}}));
    let tb = Tb::new(&db.url);
    let running = tb.start("run", &batch.with("budget.rowsPerSecond", 20));
    running.until("rows move", || db.count("a") > 0);
    db.exec("ALTER TABLE child ADD FOREIGN KEY (parent) REFERENCES t (id) ON DELETE CASCADE");
    running.wait().says("child");
    assert_eq!(db.count("child"), 1);
}

mod a_new_cascade_takes_no_children {
    use super::*;

    #[test]
    fn mysql() {
        a_cascade_added_in_mid_run_stops_an_archive(Kind::MySql);
    }

    #[test]
    fn postgres() {
        a_cascade_added_in_mid_run_stops_an_archive(Kind::Postgres);
    }
}

#[test]
fn a_key_that_mariadb_orders_and_compares_differently_is_refused() {
    let db = Db::new(Kind::MariaDb);
    db.exec("CREATE TABLE t (k CHAR(5) COLLATE utf8mb4_nopad_bin PRIMARY KEY, n INT)");
    Tb::new(&db.url)
        .run(&Manifest::increment("t"))
        .refused()
        .because("NoUsableKey");
}
