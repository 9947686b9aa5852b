//! Unsafe work is refused before the first write, with the cause and the way out.

use tb_e2e::*;

use crate::{common::*, tasks::sql_task};

#[track_caller]
fn refuses(db: &Db, batch: &Manifest) -> Outcome {
    let before = db.rows("SELECT * FROM t");
    let outcome = Tb::new(&db.url).run(batch).refused();
    assert_eq!(db.rows("SELECT * FROM t"), before);
    outcome
}

on_each! {
    fn a_table_without_a_usable_key_is_refused(db: Db) {
        db.exec("CREATE TABLE t (id INT, n INT); INSERT INTO t VALUES (1, 0), (NULL, 0)");
        refuses(&db, &Manifest::increment("t")).says("unique").says("NOT NULL");
        db.exec("CREATE UNIQUE INDEX nullable ON t (id)");
        refuses(&db, &Manifest::increment("t")).says("unique").says("NOT NULL");
    }

    fn a_task_key_that_is_not_unique_is_refused(db: Db) {
        db.counters("t", 3);
        refuses(&db, &sql_task("t", &["n"], "true", &["DELETE FROM t WHERE n IN (:keys)"])).says("unique");
    }

    fn changing_the_key_is_refused(db: Db) {
        db.counters("t", 3);
        let other = db.kind.pick(["t.`ID` = 7", "n = 1, /* */ id := 7"], ["(n, \"id\") = (1, 7)", "n = 1, /* */ ID = 7"]);
        for set in [["id = id + 10", "n = COALESCE(n, 1), id = -id"], other].concat() {
            refuses(&db, &Manifest::update("t", "true", set)).says("key").says("id");
        }
    }

    fn changing_a_generated_key_through_its_source_is_refused(db: Db) {
        db.exec(
            "CREATE TABLE t (n INT NOT NULL, k INT GENERATED ALWAYS AS (n * 2) STORED UNIQUE);
             INSERT INTO t (n) VALUES (10), (20), (30)",
        );
        if db.kind != Kind::MariaDb {
            db.exec(db.kind.pick(
                "ALTER TABLE t MODIFY k INT GENERATED ALWAYS AS (n * 2) STORED NOT NULL",
                "ALTER TABLE t ALTER k SET NOT NULL",
            ));
        }
        refuses(&db, &Manifest::increment("t")).says("key");
    }

    fn what_is_missing_is_named_and_the_refusal_ends_with_its_cause(db: Db) {
        db.counters("t", 3);
        refuses(&db, &Manifest::increment("no_table")).says("no_table");
        refuses(&db, &Manifest::delete("t", "no_column = 1")).says("no_column");
        refuses(&db, &Manifest::delete("t", "id < :no_param")).says("no_param");
        refuses(&db, &Manifest::delete("t", "id < :p").with("params.p", "no_function()")).says("no_function");
        refuses(&db, &Manifest::increment("t").with("task.index", "no_index")).says("no_index");
        refuses(&db, &sql_task("t", &["id"], "true", &["DELETE FROM no_other WHERE id IN (:keys)"])).says("no_other");
        let batch = Manifest::update("t", "true", "n = n + 1, later = 1");
        refuses(&db, &batch).says("later");
        db.exec("ALTER TABLE t ADD later INT");
        Tb::new(&db.url).run(&batch).completed();
        db.assert_once("t");
    }

    fn a_view_is_refused(db: Db) {
        db.counters("t", 3);
        db.exec("CREATE VIEW v AS SELECT * FROM t");
        refuses(&db, &Manifest::increment("v")).says("view");
    }

    fn sql_cannot_leave_its_place(db: Db) {
        db.counters("t", 3);
        for condition in ["id = 1; DELETE FROM t", "id = 1) OR (true", "id = 1 /*", "id = '1", "id = ?", "true ORDER BY id LIMIT 1"] {
            refuses(&db, &Manifest::delete("t", condition));
        }
        for set in ["n = 1 WHERE true", "n = 1; COMMIT", "n = 1 FROM t AS u", "n = 1 RETURNING id", "n = 1 LIMIT 1"] {
            refuses(&db, &Manifest::update("t", "id = 1", set));
        }
        refuses(&db, &Manifest::increment("t; DELETE FROM t"));
        refuses(&db, &Manifest::delete("t", "id = :p").with("params.p", "1); DELETE FROM t; SELECT (1"));
    }

    fn a_statement_must_be_one_write_on_the_chunks_keys(db: Db) {
        db.counters("t", 3);
        let fine = "UPDATE t SET n = 1 WHERE id IN (:keys)";
        for statement in ["COMMIT", "TRUNCATE t", "DELETE FROM t", "DELETE FROM t -- :keys", "DELETE FROM t WHERE id IN (:keys); COMMIT"] {
            refuses(&db, &sql_task("t", &["id"], "id = 1", &[fine, statement])).says("statements");
        }
    }

    fn a_renamed_batch_does_not_repeat_its_update(db: Db) {
        db.counters("t", 3);
        let (tb, batch) = (Tb::new(&db.url), Manifest::increment("t"));
        tb.run(&batch.named("original")).completed();
        refuses(&db, &batch.named("renamed")).says("original").says("runId");
        tb.run(&batch.named("renamed").with("runId", "again")).completed();
        assert_eq!(db.count("t WHERE n = 2"), 3);
    }
}

on_each! {
    [mysql, mariadb]
    fn a_table_without_transactions_is_refused(db: Db) {
        db.counters("t", 3);
        db.exec("ALTER TABLE t ENGINE = MyISAM");
        refuses(&db, &Manifest::increment("t")).says("MyISAM").says("InnoDB");
    }

    fn a_statement_on_a_table_without_transactions_is_refused(db: Db) {
        db.counters("t", 3);
        let elsewhere = Db::new(db.kind);
        elsewhere.exec("CREATE TABLE t (id INT) ENGINE = MyISAM");
        let copy = format!("INSERT INTO {}.t SELECT id FROM t WHERE id IN (:keys)", elsewhere.name);
        refuses(&db, &sql_task("t", &["id"], "true", &[&copy])).says("InnoDB");
        let namesake = "UPDATE t SET n = 1 WHERE id IN (:keys)";
        Tb::new(&db.url).run(&sql_task("t", &["id"], "true", &[namesake])).completed();
    }

    fn a_key_that_every_update_changes_is_refused(db: Db) {
        db.exec(
            "CREATE TABLE t (at TIMESTAMP NOT NULL DEFAULT NOW() ON UPDATE NOW(), id INT, n INT, PRIMARY KEY (at, id));
             INSERT INTO t VALUES ('2026-01-01', 1, 0), ('2037-01-01', 1, 0)",
        );
        refuses(&db, &Manifest::increment("t")).says("key");
    }

    fn a_comment_that_the_server_executes_hides_nothing(db: Db) {
        db.counters("t", 3);
        refuses(&db, &Manifest::delete("t", "id = 1 /*! ) OR (true */"));
        refuses(&db, &Manifest::update("t", "true", "n = 1 /*!50000 , id = id + 10 */"));
    }
}

on_each! {
    [postgres]
    fn rows_hidden_by_row_level_security_are_refused(db: Db) {
        db.counters("t", 10);
        let user = owner(&db, "pw");
        db.exec("ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY half ON t USING (id <= 5)");
        let (tb, batch) = (Tb::new(&db.url_as(&user, "pw")), Manifest::increment("t"));
        tb.run(&batch).refused().says("row-level security").says("BYPASSRLS");
        assert_eq!(changed(&db), 0);
        db.exec(&format!("ALTER USER {user} BYPASSRLS"));
        tb.run(&batch).completed();
        db.assert_once("t");
    }

    fn a_publication_that_would_carry_the_state_tables_is_refused(db: Db) {
        db.counters("t", 3);
        db.exec("CREATE PUBLICATION everything FOR ALL TABLES");
        refuses(&db, &Manifest::increment("t")).says("everything");
        assert_eq!(db.column("SELECT tablename FROM pg_publication_tables"), ["t"]);
    }
}
