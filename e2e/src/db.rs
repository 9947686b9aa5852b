//! A scratch database for one test.

use std::sync::{Mutex, MutexGuard, PoisonError};

use url::Url;

use crate::{Rows, Session, SqlError, setting};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    MySql,
    MariaDb,
    Postgres,
}

impl Kind {
    /// The admin URL of the shared server.
    pub fn url(self) -> String {
        setting(match self {
            Self::MySql => "MYSQL_URL",
            Self::MariaDb => "MARIADB_URL",
            Self::Postgres => "POSTGRES_URL",
        })
    }

    pub fn is_postgres(self) -> bool {
        self == Self::Postgres
    }

    /// The first for MySQL and MariaDB, the second for PostgreSQL.
    pub fn pick<T>(self, mysql: T, postgres: T) -> T {
        if self.is_postgres() { postgres } else { mysql }
    }
}

/// `prefix` and a random suffix, valid in SQL and in Kubernetes.
pub fn unique_name(prefix: &str) -> String {
    format!("{prefix}{:010x}", fastrand::u64(..1 << 40))
}

/// An empty database, dropped with this value. Its own connection outlives a server restart.
pub struct Db {
    pub kind: Kind,
    pub name: String,
    /// The admin's URL for this database.
    pub url: String,
    server_url: String,
    accounts: Mutex<Vec<String>>,
    session: Mutex<Session>,
}

impl Db {
    /// On the shared server of that kind.
    pub fn new(kind: Kind) -> Self {
        Self::on(kind, &kind.url())
    }

    pub fn on(kind: Kind, server_url: &str) -> Self {
        let name = unique_name("test");
        Session::connect(server_url).exec(&format!("CREATE DATABASE {name}"));
        let mut url = Url::parse(server_url).expect("a server URL");
        url.set_path(&name);
        Self {
            kind,
            name,
            session: Mutex::new(Session::connect(url.as_str())),
            url: url.into(),
            server_url: server_url.into(),
            accounts: Mutex::default(),
        }
    }

    /// Another connection, for holding a transaction or for another thread.
    pub fn session(&self) -> Session {
        Session::connect(&self.url)
    }

    fn own(&self) -> MutexGuard<'_, Session> {
        let mut session = self.session.lock().unwrap_or_else(PoisonError::into_inner);
        if !session.is_alive() {
            *session = self.session();
        }
        session
    }

    pub fn try_rows(&self, sql: &str) -> Result<Rows, SqlError> {
        self.own().try_rows(sql)
    }

    #[track_caller]
    pub fn exec(&self, sql: &str) {
        self.own().exec(sql)
    }

    #[track_caller]
    pub fn rows(&self, sql: &str) -> Rows {
        self.own().rows(sql)
    }

    #[track_caller]
    pub fn column(&self, sql: &str) -> Vec<String> {
        self.own().column(sql)
    }

    #[track_caller]
    pub fn text(&self, sql: &str) -> String {
        self.own().text(sql)
    }

    #[track_caller]
    pub fn int(&self, sql: &str) -> i64 {
        self.own().int(sql)
    }

    /// Counts the rows of `from`, such as `t WHERE n = 1`.
    #[track_caller]
    pub fn count(&self, from: &str) -> i64 {
        self.int(&format!("SELECT COUNT(*) FROM {from}"))
    }

    /// The status that an active batch's supervisor stores for `kubectl tb status`, which costs far
    /// more to poll; null if there is none.
    pub fn stored_status(&self, batch: &str) -> serde_json::Value {
        let query = format!("SELECT status FROM throttled_batch WHERE batch = 'default/{batch}'");
        let rows = self.try_rows(&query).unwrap_or_default();
        let text = rows.first().and_then(|row| row[0].as_deref());
        serde_json::from_str(text.unwrap_or("null")).expect("a status in JSON")
    }

    /// A table for a FROM clause, with a column `i` from 1 to `rows`.
    pub fn series(&self, rows: u64) -> String {
        series(self.kind, rows)
    }

    /// Creates `table (id, n)` with ids from 1 and every `n` 0.
    #[track_caller]
    pub fn counters(&self, table: &str, rows: u64) {
        self.exec(&format!(
            "CREATE TABLE {table} (id BIGINT PRIMARY KEY, n INT NOT NULL DEFAULT 0);
             INSERT INTO {table} (id) SELECT i FROM {}",
            self.series(rows)
        ));
        self.analyze(table);
    }

    pub fn analyze(&self, table: &str) {
        self.exec(&format!(
            "{} {table}",
            self.kind.pick("ANALYZE TABLE", "ANALYZE")
        ));
    }

    /// Asserts that `table` has rows, and that each has `n = 1`.
    #[track_caller]
    pub fn assert_once(&self, table: &str) {
        let counts = self.column(&format!(
            "SELECT CONCAT(n, ' in ', COUNT(*), ' rows') FROM {table} GROUP BY n ORDER BY n"
        ));
        assert!(
            matches!(&counts[..], [only] if only.starts_with("1 in ")),
            "n is {counts:?}"
        );
    }

    /// Creates an account with no privileges, dropped with the database. Returns its name.
    pub fn account(&self, password: &str) -> String {
        let name = unique_name("user");
        let identified = self.kind.pick("IDENTIFIED BY", "PASSWORD");
        self.exec(&format!("CREATE USER {name} {identified} '{password}'"));
        self.accounts
            .lock()
            .expect("the account list")
            .push(name.clone());
        name
    }

    /// This database's URL with another login.
    pub fn url_as(&self, user: &str, password: &str) -> String {
        let mut url = Url::parse(&self.url).expect("a database URL");
        url.set_username(user)
            .and(url.set_password(Some(password)))
            .expect("a URL with a host");
        url.into()
    }

    /// This database's URL by way of another address, such as a proxy's or a replica's.
    pub fn url_at(&self, address: std::net::SocketAddr) -> String {
        let mut url = Url::parse(&self.url).expect("a database URL");
        url.set_ip_host(address.ip())
            .and(url.set_port(Some(address.port())))
            .expect("a URL with a host");
        url.into()
    }
}

impl Drop for Db {
    fn drop(&mut self) {
        // Best effort: a private server may have gone already.
        let Ok(mut admin) = Session::try_connect(&self.server_url) else {
            return;
        };
        let name = &self.name;
        let _ = admin.try_rows(&self.kind.pick(
            format!("SET lock_wait_timeout = 5; DROP DATABASE {name}"),
            format!("DROP DATABASE {name} WITH (FORCE)"),
        ));
        for account in self.accounts.get_mut().into_iter().flatten() {
            let _ = admin.try_rows(&format!("DROP USER {account}"));
        }
    }
}

pub(crate) fn series(kind: Kind, rows: u64) -> String {
    if kind.is_postgres() {
        return format!("generate_series(1, {rows}::bigint) AS s(i)");
    }
    // Digits in base 1000, which is as deep as a recursive query may go by default.
    let digit = |count: u64| {
        format!(
            "(WITH RECURSIVE r (d) AS (SELECT CAST(0 AS SIGNED) UNION ALL SELECT d + 1 FROM r WHERE d + 1 < {}) SELECT d FROM r)",
            count.min(1000)
        )
    };
    format!(
        "(SELECT STRAIGHT_JOIN a.d * 1000000 + b.d * 1000 + c.d + 1 AS i FROM {} a, {} b, {} c HAVING i <= {rows} ORDER BY i LIMIT {rows}) AS s",
        digit(rows.div_ceil(1_000_000)),
        digit(rows.div_ceil(1000)),
        digit(rows),
    )
}
