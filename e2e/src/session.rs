//! One blocking connection to any of the databases.

use std::fmt;

use mysql_async::prelude::Queryable;
use tokio::runtime::Runtime;
use tokio_postgres::SimpleQueryMessage;

/// Values as the server prints them; `None` is NULL.
pub type Rows = Vec<Vec<Option<String>>>;

#[derive(Debug)]
pub struct SqlError {
    /// MySQL's error number or PostgreSQL's SQLSTATE; empty if the server did not answer.
    pub code: String,
    pub message: String,
}

impl SqlError {
    pub fn is_deadlock(&self) -> bool {
        matches!(&*self.code, "1213" | "40P01")
    }
}

impl fmt::Display for SqlError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for SqlError {}

impl From<mysql_async::Error> for SqlError {
    fn from(error: mysql_async::Error) -> Self {
        let code = match &error {
            mysql_async::Error::Server(error) => error.code.to_string(),
            _ => String::new(),
        };
        Self {
            code,
            message: error.to_string(),
        }
    }
}

impl From<tokio_postgres::Error> for SqlError {
    fn from(error: tokio_postgres::Error) -> Self {
        Self {
            code: error.code().map_or("", |state| state.code()).to_owned(),
            message: format!("{:#}", anyhow::Error::new(error)),
        }
    }
}

enum Connection {
    MySql(mysql_async::Conn),
    Postgres(tokio_postgres::Client),
}

/// A connection of its own, which can hold a transaction open. Dropping it disconnects.
pub struct Session {
    connection: Connection,
    // One each, so that a timed statement never waits for another thread.
    runtime: Runtime,
}

pub(crate) fn runtime() -> Runtime {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .expect("a runtime")
}

impl Session {
    #[track_caller]
    pub fn connect(url: &str) -> Self {
        Self::try_connect(url).expect("a connection to the test server")
    }

    pub fn try_connect(url: &str) -> Result<Self, SqlError> {
        let runtime = runtime();
        let connection = runtime.block_on(async {
            Ok::<_, SqlError>(if url.starts_with("postgres") {
                let (client, driver) = tokio_postgres::connect(url, tokio_postgres::NoTls).await?;
                tokio::spawn(driver);
                Connection::Postgres(client)
            } else {
                let options = mysql_async::Opts::from_url(url).map_err(mysql_async::Error::from)?;
                let options = mysql_async::OptsBuilder::from_opts(options)
                    .prefer_socket(false)
                    .init(vec!["SET NAMES utf8mb4"]);
                Connection::MySql(mysql_async::Conn::new(options).await?)
            })
        })?;
        Ok(Self {
            connection,
            runtime,
        })
    }

    /// Runs one or more statements and returns the rows of them all.
    pub fn try_rows(&mut self, sql: &str) -> Result<Rows, SqlError> {
        self.runtime.block_on(async {
            let mut rows = Rows::new();
            match &mut self.connection {
                Connection::Postgres(client) => {
                    for message in client.simple_query(sql).await? {
                        if let SimpleQueryMessage::Row(row) = message {
                            rows.push((0..row.len()).map(|i| row.get(i).map(Into::into)).collect());
                        }
                    }
                }
                Connection::MySql(connection) => {
                    let mut results = connection.query_iter(sql).await?;
                    loop {
                        let set: Vec<mysql_async::Row> = results.collect().await?;
                        rows.extend(
                            set.into_iter()
                                .map(|row| row.unwrap().into_iter().map(text).collect()),
                        );
                        if results.is_empty() {
                            break;
                        }
                    }
                    // A later statement's error surfaces only here.
                    results.drop_result().await?;
                }
            }
            Ok(rows)
        })
    }

    #[track_caller]
    pub fn rows(&mut self, sql: &str) -> Rows {
        match self.try_rows(sql) {
            Ok(rows) => rows,
            Err(error) => panic!("{error}\nin: {sql:.2000}"),
        }
    }

    #[track_caller]
    pub fn exec(&mut self, sql: &str) {
        self.rows(sql);
    }

    /// The first column of every row, with NULL spelled out.
    #[track_caller]
    pub fn column(&mut self, sql: &str) -> Vec<String> {
        let first = |mut row: Vec<Option<String>>| row.swap_remove(0).unwrap_or("NULL".into());
        self.rows(sql).into_iter().map(first).collect()
    }

    /// The first column of the only row.
    #[track_caller]
    pub fn text(&mut self, sql: &str) -> String {
        let mut values = self.column(sql);
        assert_eq!(values.len(), 1, "rows from: {sql}");
        values.remove(0)
    }

    #[track_caller]
    pub fn int(&mut self, sql: &str) -> i64 {
        let value = self.text(sql);
        value
            .parse()
            .unwrap_or_else(|_| panic!("{value} is no integer, from: {sql}"))
    }

    pub(crate) fn is_alive(&mut self) -> bool {
        self.runtime.block_on(async {
            match &mut self.connection {
                Connection::MySql(connection) => connection.ping().await.is_ok(),
                Connection::Postgres(client) => client.batch_execute("").await.is_ok(),
            }
        })
    }
}

fn text(value: mysql_async::Value) -> Option<String> {
    match value {
        mysql_async::Value::Bytes(bytes) => Some(String::from_utf8_lossy(&bytes).into_owned()),
        _ => None, // the text protocol sends only bytes and NULL
    }
}
