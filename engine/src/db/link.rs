//! A connection that is opened when it is needed, with the credentials of that moment.

use std::sync::Arc;

use tb_crd::Database;

use super::{Connection, address::Address};
use crate::{Result, secrets::Secrets};

pub struct Link {
    database: Database,
    secrets: Arc<dyn Secrets>,
    connection: Option<Connection>,
}

impl Link {
    pub fn new(database: Database, secrets: Arc<dyn Secrets>) -> Self {
        Self {
            database,
            secrets,
            connection: None,
        }
    }

    pub fn database(&self) -> &Database {
        &self.database
    }

    /// Never call this within a transaction: it may return another connection.
    pub async fn connection(&mut self) -> Result<&mut Connection> {
        let connection = match self.connection.take().filter(Connection::is_usable) {
            Some(connection) => connection,
            None => {
                Connection::open(&Address::resolve(&self.database, &*self.secrets).await?).await?
            }
        };
        Ok(self.connection.insert(connection))
    }

    pub fn close(&mut self) {
        self.connection = None;
    }
}
