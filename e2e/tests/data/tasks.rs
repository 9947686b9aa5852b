//! Each kind of task does what its SQL would do in the user's own client.

use tb_e2e::*;

use crate::common::*;

pub fn sql_task(table: &str, key: &[&str], condition: &str, statements: &[&str]) -> Manifest {
    Manifest::new(
        json!({"table": table, "key": key, "where": condition, "sql": {"statements": statements}}),
    )
}

on_each! {
    fn an_update_changes_the_matching_rows_and_no_others(db: Db) {
        db.counters("t", 5000);
        let batch = Manifest::update("t", "id % 3 = 0 OR id = 1", "n = n + 1").with("shards", 4);
        assert_eq!(Tb::new(&db.url).run(&batch).completed().rows_done(), 1667);
        db.assert_once("t WHERE id % 3 = 0 OR id = 1");
        assert_eq!(changed(&db), 1667);
    }

    fn a_delete_removes_the_matching_rows_and_no_others(db: Db) {
        db.counters("t", 5000);
        let batch = Manifest::delete("t", "id % 3 <> 0").with("shards", 4);
        assert_eq!(Tb::new(&db.url).run(&batch).completed().rows_done(), 3334);
        assert_eq!((db.count("t"), db.count("t WHERE id % 3 = 0")), (1666, 1666));
    }

    fn an_update_that_changes_no_value_still_completes(db: Db) {
        db.counters("t", 50);
        assert_eq!(Tb::new(&db.url).run(&Manifest::update("t", "true", "n = 0")).completed().rows_done(), 50);
    }

    fn a_completed_run_is_never_repeated_and_a_new_run_id_starts_over(db: Db) {
        db.counters("t", 20);
        let (tb, batch) = (Tb::new(&db.url), Manifest::increment("t").with("runId", "first"));
        tb.run(&batch).completed();
        tb.call("run --retry", &batch).completed();
        db.assert_once("t");
        tb.run(&batch.with("runId", "second")).completed();
        tb.run(&batch).completed();
        assert_eq!(db.count("t WHERE n = 2"), 20);
    }

    fn statements_see_each_chunks_keys_in_one_transaction(db: Db) {
        db.counters("t", 60);
        db.exec(&format!(
            "CREATE TABLE item (id INT PRIMARY KEY, parent BIGINT NOT NULL, FOREIGN KEY (parent) REFERENCES t (id));
             INSERT INTO item SELECT i, i % 60 + 1 FROM {}",
            db.series(180)
        ));
        let statements = ["DELETE FROM item WHERE parent IN (:keys)", "DELETE FROM t WHERE id IN (:keys)"];
        let outcome = run_in_steps(&db, &sql_task("t", &["id"], "id % 2 = 0", &statements), 12);
        assert_eq!(outcome.completed().rows_done(), 30);
        assert_eq!((db.count("t"), db.count("t WHERE id % 2 = 1"), db.count("item")), (30, 30, 90));
    }

    fn statements_take_composite_keys_in_the_order_given(db: Db) {
        db.exec(&format!(
            "CREATE TABLE t (a INT, b VARCHAR(8), n INT DEFAULT 0, PRIMARY KEY (a, b));
             INSERT INTO t (a, b) SELECT i % 4, CONCAT('k''', i) FROM {}",
            db.series(30)
        ));
        let batch = sql_task("t", &["b", "a"], "true", &["UPDATE t SET n = n + 1 WHERE (b, a) IN (:keys)"]);
        run_in_steps(&db, &batch, 11).completed();
        db.assert_once("t");
    }

    fn a_failing_statement_undoes_the_ones_before_it(db: Db) {
        db.counters("t", 10);
        db.exec("CREATE TABLE log (id BIGINT PRIMARY KEY); INSERT INTO log VALUES (1)");
        let statements = ["UPDATE t SET n = n + 1 WHERE id IN (:keys)", "INSERT INTO log SELECT id FROM t WHERE id IN (:keys)"];
        Tb::new(&db.url).run(&sql_task("t", &["id"], "true", &statements)).halted().says("duplicate");
        assert_eq!((changed(&db), db.count("log")), (0, 1));
    }

    fn params_and_batch_ts_stay_fixed_through_restarts(db: Db) {
        db.counters("t", 9);
        db.exec(&format!("ALTER TABLE t ADD at {}, ADD note VARCHAR(40)", db.kind.pick("DATETIME(6)", "TIMESTAMPTZ")));
        let batch = Manifest::update("t", "id > :untouched - 9", "n = n + 1, at = :batch_ts, note = :note")
            .with("params.untouched", "(SELECT COUNT(*) FROM t WHERE n = 0)")
            .with("params.note", "CONCAT('it''s :note ', (SELECT SUM(n) FROM t))");
        run_in_steps(&db, &batch, 3).completed();
        db.assert_once("t");
        assert_eq!(db.int("SELECT COUNT(DISTINCT at) FROM t"), 1);
        assert_eq!(db.column("SELECT DISTINCT note FROM t"), ["it's :note 0"]);
    }

    fn a_param_keeps_its_type(db: Db) {
        db.counters("t", 20);
        let condition = ":nine < :ten AND id < :ten AND :nothing IS NULL AND id-:minus > 2 AND :day + INTERVAL '1' DAY > :day";
        let batch = Manifest::delete("t", condition).with_yaml(
            "params",
            r#"{nine: "9", ten: "5 + 5", nothing: "NULL", minus: "-1", day: "DATE '2026-01-31'"}"#,
        );
        Tb::new(&db.url).run(&batch).completed();
        assert_eq!(db.column("SELECT id FROM t WHERE id < 12 ORDER BY id"), ["1", "10", "11"]);
    }

    fn the_users_sql_is_read_as_the_database_reads_it(db: Db) {
        db.exec(
            "CREATE TABLE t (id INT PRIMARY KEY, s VARCHAR(20), n INT DEFAULT 0); CREATE TABLE other (id INT, n INT);
             INSERT INTO t (id, s) VALUES (1, '?'), (2, 'a;b'), (3, '-- x'), (4, ':cutoff'), (5, '5'), (6, '/*'), (7, NULL);
             INSERT INTO other VALUES (2, 1), (7, 1)",
        );
        let mut conditions = vec![
            "s IN ('?', 'a;b', '-- x', ':cutoff', '/*')",
            "id = 1 OR id = 2 -- isn't :cutoff; )",
            "id /* ' :nothing ; */ > 5",
            "EXISTS (SELECT 1 FROM other WHERE other.id = t.id)",
            "id IN (SELECT id FROM other)",
            "CASE WHEN s IS NULL THEN true ELSE id = 1 END",
        ];
        conditions.extend(db.kind.pick(
            ["id = 1 || id = 3", r#"s = "?" # it's"#, r"s <> 'a\'; --'", "id % 2"],
            ["id::text = s", "s = $x$a;b$x$", r#"'{"5": 1}'::jsonb ? s"#, r"(ARRAY[1,2,3])[2:3] @> ARRAY[id] AND s <> E'\''"],
        ));
        for (run, condition) in conditions.into_iter().enumerate() {
            db.exec("UPDATE t SET n = 0");
            let expected = db.column(&format!("SELECT id FROM t WHERE {condition}\n ORDER BY id"));
            let batch = Manifest::update("t", condition, "n = n + 1 -- once").with("params.cutoff", "5");
            Tb::new(&db.url).run(&batch.with("runId", format!("r{run}"))).completed();
            assert_eq!(db.column("SELECT id FROM t WHERE n = 1 ORDER BY id"), expected, "{condition}");
        }
    }

    fn a_cascade_happens_once_it_is_allowed(db: Db) {
        db.counters("t", 2);
        db.exec(&format!(
            "CREATE TABLE child (id INT PRIMARY KEY, parent BIGINT, FOREIGN KEY (parent) REFERENCES t (id) ON DELETE CASCADE);
             INSERT INTO child SELECT i, 1 FROM {}",
            db.series(10_000)
        ));
        let (tb, batch) = (Tb::new(&db.url), Manifest::delete("t", "id = 1"));
        tb.run(&batch).refused().says("child").says("allowCascade");
        assert_eq!(db.count("child"), 10_000);
        tb.run(&batch.with("task.delete.allowCascade", true)).completed();
        assert_eq!((db.count("t"), db.count("child")), (1, 0));
    }
}
