use super::*;

fn with_sql(batch: &Manifest, sql: &str) -> Manifest {
    batch.with(
        "guards.custom",
        json!([{"name": "depth", "sql": sql, "max": 10}]),
    )
}

on_each! {
    fn a_sql_guard_pauses_on_its_highest_row_or_on_no_reading(db: Db) {
        db.exec("CREATE TABLE outbox (depth INT); INSERT INTO outbox VALUES (1), (2)");
        let tb = Tb::new(&db.url);
        let run = Watched::start(&db, &tb, &with_sql(&endless(&db), "SELECT depth FROM outbox; -- rows"));
        run.limited_by("Budget");
        db.exec("UPDATE outbox SET depth = 50 WHERE depth = 2");
        run.paused("GuardBreached", "custom/depth is 50 against a limit of 10");
        db.exec("UPDATE outbox SET depth = NULL");
        run.paused("SignalUnknown", "NULL");
        db.exec("DELETE FROM outbox");
        run.paused("SignalUnknown", "1 to 1000 rows");
        db.exec("INSERT INTO outbox VALUES (0)");
        run.limited_by("Budget");
    }

    fn a_sql_guard_that_the_server_rejects_is_refused_and_schema_prints_its_grants(db: Db) {
        db.counters("t", 10);
        db.exec("CREATE TABLE outbox (depth INT); CREATE TABLE recent (id INT)");
        let (tb, batch) = (Tb::new(&db.url), Manifest::increment("t"));
        tb.run(&with_sql(&batch, "SELECT 1 FROM gone")).refused().because("TableNotFound").says("guard depth");
        tb.run(&with_sql(&batch, "SELECT 1 FROM FROM")).refused().because("InvalidSql");
        let user = db.account("secret");
        let tb = Tb::new(&db.url_as(&user, "secret"));
        db.exec(&tb.call("schema", &batch).exits(0).stdout);
        let batch = with_sql(&batch, "SELECT COUNT(*) FROM outbox JOIN information_schema.schemata ON depth > 0");
        tb.run(&batch).refused().because("MissingPrivilege");
        assert_eq!(db.count("t WHERE n > 0"), 0);
        let batch = batch.with("impact.hotRows", "id IN (SELECT id FROM recent)");
        db.exec(&tb.call("schema", &batch).exits(0).stdout);
        tb.run(&batch).completed();
    }

    fn a_sql_guard_cannot_write_or_run_for_ever(db: Db) {
        let (tb, batch) = (Tb::new(&db.url), endless(&db));
        tb.run(&with_sql(&batch, "SELECT 1; DELETE FROM t")).refused().says("another statement");
        db.exec(db.kind.pick(
            "CREATE FUNCTION wipe() RETURNS INT DETERMINISTIC BEGIN DELETE FROM t; RETURN 0; END",
            "CREATE FUNCTION wipe() RETURNS INT LANGUAGE sql AS 'DELETE FROM t; SELECT 0'",
        ));
        let writes = Watched::start(&db, &tb, &with_sql(&batch, "SELECT wipe()"));
        let slow = with_sql(&batch, db.kind.pick("SELECT SLEEP(60)", "SELECT 1 FROM pg_sleep(60)"));
        let slow = Watched::start(&db, &tb, &slow.named("slow").with("runId", "slow"));
        writes.paused("SignalUnknown", db.kind.pick("READ ONLY", "read-only"));
        slow.paused("SignalUnknown", db.kind.pick("was ended", "timeout"));
        assert_eq!(db.count("t WHERE n = 0"), 20_000);
    }
}
