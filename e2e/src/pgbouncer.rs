//! PgBouncer in transaction mode, in front of one database.

use std::{fs, process::Command};

use tempfile::TempDir;
use url::Url;

use crate::{
    Db, Process, Session, free_address,
    process::{scratch_dir, tools_dir},
};

pub struct PgBouncer {
    /// The database's URL by way of the pool.
    pub url: String,
    _process: Process,
    _dir: TempDir,
}

impl PgBouncer {
    /// All clients share `connections` to the server, which are never reset between them.
    pub fn new(db: &Db, connections: u32) -> Self {
        let (dir, address) = (scratch_dir(), free_address());
        let server = Url::parse(&db.url).expect("a database URL");
        let (config, users) = (dir.path().join("pgbouncer.ini"), dir.path().join("users"));
        let login = format!(
            "\"{}\" \"{}\"\n",
            server.username(),
            server.password().unwrap_or("")
        );
        let settings = format!(
            "[databases]\n* = host={} port={}\n[pgbouncer]\nlisten_addr = {}\nlisten_port = {}\n\
             unix_socket_dir =\nauth_type = scram-sha-256\nauth_file = {}\n\
             pool_mode = transaction\ndefault_pool_size = {connections}\n",
            server.host_str().expect("a host"),
            server.port().expect("a port"),
            address.ip(),
            address.port(),
            users.display(),
        );
        fs::write(&users, login)
            .and(fs::write(&config, settings))
            .expect("PgBouncer's files");

        let mut command = Command::new(tools_dir().join("debian/usr/sbin/pgbouncer"));
        if rustix::process::geteuid().is_root() {
            command.args(["--user", "nobody"]);
        }
        let process = Process::spawn(command.arg(config));
        let url = db.url_at(address);
        process.await_ready(|| Session::try_connect(&url).is_ok());
        Self {
            url,
            _process: process,
            _dir: dir,
        }
    }
}
