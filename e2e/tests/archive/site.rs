//! A source with the table `t`, and the place of its archive `a`.

use tb_e2e::*;

pub struct Site {
    pub source: Db,
    /// `None` for an archive in the source's database.
    other: Option<Db>,
    pub tb: Tb,
}

/// Runs `test` with the archive beside the source, then with it behind another connection.
pub fn in_both_places(kind: Kind, test: impl Fn(&Site)) {
    println!("with the archive beside the source");
    test(&Site::new(Db::new(kind), None));
    println!("with the archive elsewhere");
    test(&Site::apart(kind));
}

impl Site {
    pub fn new(source: Db, other: Option<Db>) -> Self {
        let tb = Tb::new(&source.url);
        if let Some(other) = &other {
            tb.secret("archive", "url", &other.url);
        }
        Self { source, other, tb }
    }

    pub fn apart(kind: Kind) -> Self {
        Self::new(Db::new(kind), Some(Db::new(kind)))
    }

    pub fn archive(&self) -> &Db {
        self.other.as_ref().unwrap_or(&self.source)
    }

    pub fn is_apart(&self) -> bool {
        self.other.is_some()
    }

    /// Creates both tables alike.
    #[track_caller]
    pub fn tables(&self, columns: &str) {
        self.unlike_tables(columns, columns);
    }

    #[track_caller]
    pub fn unlike_tables(&self, source: &str, archive: &str) {
        self.source.exec(&format!(
            "DROP TABLE IF EXISTS t; CREATE TABLE t ({source})"
        ));
        self.archive().exec(&format!(
            "DROP TABLE IF EXISTS a; CREATE TABLE a ({archive})"
        ));
    }

    /// Creates both tables, and rows with ids from 1 and `v = 'old'`.
    pub fn notes(&self, rows: u64) {
        self.tables("id BIGINT PRIMARY KEY, v VARCHAR(20)");
        self.fill(rows);
    }

    pub fn fill(&self, rows: u64) {
        self.source.exec(&format!(
            "INSERT INTO t (id, v) SELECT i, 'old' FROM {}",
            self.source.series(rows)
        ));
    }

    /// Archives every row. It is in clear text, so that a proxy can tell its requests apart.
    pub fn batch(&self) -> Manifest {
        let batch =
            Manifest::new(json!({"table": "t", "where": "true", "archive": {"table": "a"}}))
                .with("database.tls.mode", "Disable");
        let database = json!({"secretRef": {"name": "archive"}, "tls": {"mode": "Disable"}});
        if self.is_apart() {
            batch.with("task.archive.database", database)
        } else {
            batch
        }
    }

    #[track_caller]
    pub fn run(&self) -> Outcome {
        self.tb.run(&self.batch())
    }

    /// Runs the batch, and asserts that the archive then shows what the source showed before.
    #[track_caller]
    pub fn assert_moves(&self, shown: &str) {
        let rows = |db: &Db, table: &str| {
            let mut rows = db.session().rows(&shown.replace("$table", table));
            rows.sort();
            rows
        };
        let before = rows(&self.source, "t");
        let outcome = self.tb.run(&self.batch().with("runId", unique_name("run")));
        assert_eq!(outcome.completed().rows_done(), before.len() as u64);
        assert_eq!(rows(self.archive(), "a"), before);
        self.assert_counts(0, before.len() as i64);
    }

    /// Also asserts that nothing is pending.
    #[track_caller]
    pub fn assert_counts(&self, source: i64, archive: i64) {
        assert_eq!(
            (self.source.count("t"), self.archive().count("a")),
            (source, archive)
        );
        let slots = self
            .archive()
            .try_rows("SELECT 1 FROM throttled_batch_pending WHERE run <> 0");
        assert_eq!(slots.unwrap_or_default().len(), 0, "slots are left");
    }
}
