//! Connections as production has them.

use tb_e2e::*;

use crate::common::*;

fn disconnect(db: &Db, user: &str) {
    let sessions = db.kind.pick(
        format!("SELECT CONCAT('KILL ', id) FROM information_schema.processlist WHERE user = '{user}'"),
        format!("SELECT 'SELECT pg_terminate_backend(' || pid || ')' FROM pg_stat_activity WHERE usename = '{user}'"),
    );
    for kill in db.column(&sessions) {
        let _ = db.try_rows(&kill); // it may have gone by itself
    }
}

fn tables_in(db: &Db, schema: &str) -> i64 {
    db.count(&format!(
        "information_schema.tables WHERE table_schema = '{schema}'"
    ))
}

on_each! {
    fn a_rotated_password_is_read_again_and_never_shown(db: Db) {
        db.counters("t", MANY);
        let user = owner(&db, "old@se/cret");
        let tb = Tb::without_url();
        tb.secret("db", "username", &user);
        tb.secret("db", "password", "old@se/cret");
        let batch = Manifest::increment("t").with("database.url", db.url_as("", "")).with("shards", 2);
        let running = start_slowly(&tb, &db, &batch);

        db.exec(&format!("ALTER USER {user} {} 'new@se/cret:%41#'", db.kind.pick("IDENTIFIED BY", "PASSWORD")));
        disconnect(&db, &user);
        tb.secret("db", "password", "new@se/cret:%41#");
        await_more(&running, &db);
        let outcome = running.end_with(Signal::INT);
        assert!(!outcome.to_string().contains("cret:") && !outcome.to_string().contains("se/cret"), "{outcome}");
        retry_to_the_end(&tb, &db, &batch);
    }

    fn a_wrong_password_is_named_and_not_shown(db: Db) {
        db.counters("t", 3);
        let user = owner(&db, "right");
        let outcome = Tb::new(&db.url_as(&user, "hunter2")).run(&Manifest::increment("t")).refused().says(&user);
        assert!(!outcome.to_string().contains("hunter2"), "{outcome}");
    }

    fn tls_trusts_the_private_authority_and_no_other(kind: Kind) {
        let server = Server::with_tls(kind);
        let db = server.db();
        db.counters("t", 10);
        let user = owner(&db, "pw");
        // The task itself shows whether its connection is encrypted.
        let condition = kind.pick("true", "(SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid())");
        db.exec(&kind.pick(format!("ALTER USER {user} REQUIRE SSL"), "SELECT 1".into()));
        let tb = Tb::new(&db.url_as(&user, "pw"));
        let batch = Manifest::update("t", condition, "n = n + 1").with("database.tls.mode", "VerifyFull");
        tb.run(&batch).refused().says("certificate");

        let batch = batch.with("database.tls.caSecretRef.name", "ca");
        tb.secret("ca", "ca.crt", &server.ca());
        tb.run(&batch).completed();
        db.assert_once("t");
    }

    fn state_goes_to_the_state_schema(db: Db) {
        db.counters("t", 10);
        let elsewhere = Db::new(db.kind);
        let (own, state) = db.kind.pick((&*db.name, &*elsewhere.name), ("public", "Batch State"));
        db.exec(db.kind.pick("DO 1", "CREATE SCHEMA \"Batch State\""));
        run_in_steps(&db, &Manifest::increment("t").with("database.stateSchema", db.kind.pick(state, "\"Batch State\"")), 6).completed();
        db.assert_once("t");
        assert_eq!(tables_in(&db, own), 1);
        assert!(tables_in(&db, state) > 0);
    }

    fn the_grants_that_schema_prints_are_enough(db: Db) {
        db.counters("t", 30);
        let user = db.account("pw");
        let tb = Tb::new(&db.url_as(&user, "pw"));
        let update = Manifest::increment("t").with("guards.defaults", true).with("shards", 2);
        db.exec(&tb.call("schema", &update).exits(0).stdout);
        tb.run(&update).completed();
        db.assert_once("t");

        let user = db.account("pw");
        let (tb, delete) = (Tb::new(&db.url_as(&user, "pw")), Manifest::delete("t", "true").named("purge"));
        db.exec(&tb.call("schema", &delete).exits(0).stdout);
        tb.run(&delete).completed();
        assert_eq!(db.count("t"), 0);
    }

    fn a_lost_privilege_halts_and_cannot_be_skipped(db: Db) {
        db.counters("t", MANY);
        let user = db.account("pw");
        let (tb, batch) = (Tb::new(&db.url_as(&user, "pw")), Manifest::increment("t"));
        let grants = tb.call("schema", &batch).exits(0).stdout;
        db.exec(&grants);
        let running = start_slowly(&tb, &db, &batch);
        db.exec(&format!("REVOKE UPDATE ON t FROM {user}"));
        running.wait().halted().says("denied");
        assert_ne!(tb.call("skip-rows", &batch).code, Some(0));
        assert_eq!(tb.status(&batch)["phase"], "Halted");
        db.exec(&grants);
        retry_to_the_end(&tb, &db, &batch);
    }
}

on_each! {
    [postgres]
    fn pgbouncer_in_transaction_mode_is_left_as_it_was_found(db: Db) {
        db.counters("t", 500);
        let pool = PgBouncer::new(&db, 1);
        let settings = || {
            Session::connect(&pool.url).rows(
                "SELECT name, setting FROM pg_settings WHERE name <> 'application_name'
                 UNION ALL SELECT name, statement FROM pg_prepared_statements
                 UNION ALL SELECT locktype, mode FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()",
            )
        };
        let before = settings();
        let holder = hold(&db, 100);
        let tb = Tb::new(&pool.url);
        let running = tb.start("run", &Manifest::increment("t").with("shards", 3).with("budget.maxChunkRows", 20));
        running.until("the rest is done", || changed(&db) == 499);
        drop(holder);
        running.wait().completed();
        db.assert_once("t");
        assert_eq!(settings(), before);
    }
}
