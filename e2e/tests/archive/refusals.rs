//! Archives that could lose a row are refused before anything is written.

use tb_e2e::*;

use crate::site::*;

#[track_caller]
fn assert_refused(site: &Site, batch: &Manifest, reason: &str) -> Outcome {
    let rows = site.source.count("t");
    let outcome = site.tb.run(batch).refused().because(reason);
    assert_eq!(site.source.count("t"), rows);
    assert!(
        site.source
            .try_rows("SELECT 1 FROM throttled_batch")
            .is_err(),
        "state was written"
    );
    outcome
}

on_each! {
    fn an_archive_that_would_lose_a_column_or_a_value_is_refused(kind: Kind) {
        in_both_places(kind, |site| {
            let mut archives = vec![("", "ArchiveColumnMissing"), (", v VARCHAR(4)", "ArchiveColumnLossy")];
            archives.extend(kind.pick(Some((", v TEXT CHARACTER SET latin1", "ArchiveColumnLossy")), None));
            for (column, reason) in archives {
                site.unlike_tables("id INT PRIMARY KEY, v TEXT", &format!("id INT PRIMARY KEY{column}"));
                site.fill(3);
                assert_refused(site, &site.batch(), reason).says("column v");
            }
            site.notes(3);
            let only = |columns: &[&str]| site.batch().with("task.archive.columns", json!(columns));
            assert_refused(site, &only(&["v"]), "ArchiveColumnMissing").says("leaves out id");
            assert_refused(site, &only(&["id", "w"]), "ColumnNotFound");
            assert_refused(site, &site.batch().with("task.archive.table", "b"), "TableNotFound");
        });
    }

    fn an_archive_with_no_index_is_refused_with_the_statement_that_mends_it(kind: Kind) {
        in_both_places(kind, |site| {
            site.unlike_tables("id INT PRIMARY KEY, v TEXT", "id INT, v TEXT");
            site.fill(3);
            let refusal = assert_refused(site, &site.batch(), "ArchiveNotIndexed");
            site.archive().exec(refusal.status["message"].as_str().unwrap().split_once("Run: ").unwrap().1);
            site.assert_moves("SELECT * FROM $table");
        });
    }

    fn a_cascade_is_refused_unless_nothing_is_deleted(kind: Kind) {
        in_both_places(kind, |site| {
            site.notes(1);
            site.source.exec(&format!(
                "CREATE TABLE child (parent BIGINT, FOREIGN KEY (parent) REFERENCES t (id) ON DELETE CASCADE);
                 INSERT INTO child SELECT 1 FROM {}",
                site.source.series(10_000)
            ));
            assert_refused(site, &site.batch(), "Cascade").says("child");
            site.tb.run(&site.batch().with("task.archive.keepSource", true)).completed();
            assert_eq!(site.source.count("child"), 10_000);
        });
    }

    fn the_source_is_no_archive_by_any_name_or_address(kind: Kind) {
        in_both_places(kind, |site| {
            site.notes(3);
            site.source.exec("CREATE VIEW alias AS SELECT * FROM t");
            let proxy = Proxy::new(&site.source, |_| Fate::Deliver);
            site.tb.secret("archive", "url", &proxy.url);
            let into = |table: &str| site.batch().with("task.archive.table", table);
            assert_refused(site, &into("t"), "ArchiveIsSource");
            assert_refused(site, &into(&format!("{}.t", kind.pick(&*site.source.name, "public"))), "ArchiveIsSource");
            assert_refused(site, &into("alias"), "NotATable");
        });
    }

    fn a_replica_of_the_source_is_no_archive(kind: Kind) {
        let primary = Server::new(kind);
        let site = Site::new(primary.db(), Some(Db::new(kind)));
        site.notes(3);
        let replica = primary.replica();
        let url = site.source.url_at(replica.address);
        eventually("the replica has the rows", || {
            Session::try_connect(&url).and_then(|mut session| session.try_rows("SELECT 1 FROM t")).is_ok_and(|rows| rows.len() == 3)
        });
        site.tb.secret("archive", "url", &url);
        let batch = site.batch().with("task.archive.table", "t");
        assert_refused(&site, &batch, "ReadOnly");
        if !kind.is_postgres() {
            replica.session().exec("SET GLOBAL read_only = 0");
            assert_refused(&site, &batch, "ArchiveIsSource");
        }
    }

    fn an_archive_that_a_crash_would_empty_is_refused(kind: Kind) {
        in_both_places(kind, |site| {
            site.notes(3);
            let (change, reason) = kind.pick(("ENGINE = MEMORY", "NotTransactional"), ("SET UNLOGGED", "Unlogged"));
            site.archive().exec(&format!("ALTER TABLE a {change}"));
            assert_refused(site, &site.batch(), reason);
        });
    }

    fn a_server_whose_commits_are_not_durable_is_no_archive(kind: Kind) {
        let server = Server::with_flags(kind, &[kind.pick("--innodb-flush-log-at-trx-commit=2", "--fsync=off")]);
        let site = Site::new(Db::new(kind), Some(server.db()));
        site.notes(3);
        assert_refused(&site, &site.batch(), "ArchiveNotDurable");
    }

    fn the_printed_grants_are_enough_on_both_servers(kind: Kind) {
        in_both_places(kind, |site| {
            site.notes(5);
            let account = site.source.account("secret");
            let tb = Tb::new(&site.source.url_as(&account, "secret"));
            tb.secret("archive", "url", &site.archive().url_as(&account, "secret"));
            let script = tb.call("schema", &site.batch()).exits(0).stdout;
            let (own, archive) = script.split_once("-- On the archive's server:").unwrap_or((&script, ""));
            site.source.session().exec(own);
            if site.is_apart() {
                site.archive().session().exec(&archive.replace("\n-- ", "\n"));
            }
            tb.run(&site.batch()).completed();
            site.assert_counts(0, 5);
        });
    }
}

on_each! {
    [mysql, mariadb]
    fn a_key_in_another_collation_is_refused(kind: Kind) {
        in_both_places(kind, |site| {
            let columns = |collation| format!("id VARCHAR(9) COLLATE {collation} PRIMARY KEY");
            site.unlike_tables(&columns("utf8mb4_bin"), &columns("utf8mb4_general_ci"));
            assert_refused(site, &site.batch(), "ArchiveKeyDiffers");
        });
    }

    fn another_kind_of_database_is_refused(kind: Kind) {
        let other = Server::new(Kind::Postgres);
        let site = Site::new(Db::new(kind), Some(other.db()));
        site.notes(3);
        assert_refused(&site, &site.batch(), "ArchiveKindDiffers");
    }

    fn a_column_that_the_account_cannot_see_is_not_left_behind(kind: Kind) {
        let site = Site::new(Db::new(kind), None);
        site.unlike_tables("id INT PRIMARY KEY, v TEXT", "id INT PRIMARY KEY");
        site.fill(3);
        let account = site.source.account("secret");
        let tb = Tb::new(&site.source.url_as(&account, "secret"));
        site.source.exec(&tb.call("schema", &site.batch()).stdout);
        site.source.exec(&format!("REVOKE SELECT ON t FROM {account}; GRANT SELECT (id) ON t TO {account}"));
        tb.run(&site.batch()).refused().because("MissingPrivilege").says("task.table");
    }
}

on_each! {
    [postgres]
    fn a_partition_is_vetted_like_its_table(kind: Kind) {
        let site = Site::new(Db::new(kind), None);
        site.source.exec(
            "CREATE TABLE t (id INT PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE part PARTITION OF t DEFAULT;
             CREATE TABLE a (id INT PRIMARY KEY) PARTITION BY RANGE (id); CREATE UNLOGGED TABLE lossy PARTITION OF a DEFAULT;
             INSERT INTO t VALUES (1)",
        );
        assert_refused(&site, &site.batch().with("task.archive.table", "part"), "ArchiveIsSource");
        assert_refused(&site, &site.batch(), "Unlogged");
        site.source.exec("ALTER TABLE lossy SET LOGGED");
        site.assert_moves("SELECT * FROM $table");
    }

    fn a_subscriber_is_no_archive(kind: Kind) {
        let publisher = Server::with_flags(kind, &["--wal_level=logical"]);
        let subscriber = Server::new(kind);
        let site = Site::new(publisher.db(), Some(subscriber.db()));
        site.notes(3);
        site.source.exec("CREATE PUBLICATION feed FOR TABLE t");
        site.archive().exec("ALTER TABLE a RENAME TO t");
        site.archive().exec(&format!("CREATE SUBSCRIPTION feed CONNECTION '{}' PUBLICATION feed", site.source.url));
        assert_refused(&site, &site.batch().with("task.archive.table", "t"), "ArchiveIsSource");
    }
}
