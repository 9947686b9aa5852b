//! A worker's hold on a range, lent to an action that works outside the chunk's transaction.

use std::{pin::pin, time::Duration};

use crate::{
    Result,
    db::Connection,
    state::{Range, Store},
};

pub struct Lease<'a> {
    /// To the source, with no transaction open.
    pub connection: &'a mut Connection,
    pub store: &'a Store,
    pub range: &'a Range,
    pub attempt: u32,
    pub max_rows: Option<u64>,
}

impl Lease<'_> {
    /// Fails with `Check::Fence` if the lease or the grant is gone.
    pub async fn renew(&mut self) -> Result<()> {
        self.store
            .renew(self.connection, self.range, self.attempt, self.max_rows)
            .await
    }

    /// Keeps the lease, and the connection that MySQL would close, for as long as `work` takes.
    pub async fn during<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut work = pin!(work);
        loop {
            match tokio::time::timeout(Duration::from_secs(1), &mut work).await {
                Ok(result) => return result,
                Err(_) => self.renew().await?,
            }
        }
    }
}
