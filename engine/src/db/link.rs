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

    /// For an account that may have no privilege yet. MySQL would turn it away from its database,
    /// so this enters none, and returns the name.
    pub async fn lobby(&self) -> Result<(Connection, Option<String>)> {
        let mut address = Address::resolve(&self.database, &*self.secrets).await?;
        let database = address.database.take_if(|_| !address.postgres);
        Ok((Connection::open(&address).await?, database))
    }

    pub fn close(&mut self) {
        self.connection = None;
    }
}
