//! What a range remembers of its last chunk that had copies on another server.

use super::{Range, Store};
use crate::{
    Check, Error, Result,
    db::{Connection, Script},
    keys::Key,
};

/// Commits with the chunk's deletes. The default is before every chunk.
#[derive(Clone, Debug, Default)]
pub struct Receipt {
    pub epoch: u64,
    pub chunk: u64,
    /// The rows of the chunk that were not deleted.
    pub left: Vec<Key>,
}

impl Receipt {
    pub(super) fn stored(&self) -> String {
        format!("{}/{}/{}", self.epoch, self.chunk, Key::list(&self.left))
    }

    fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split('/');
        Some(Self {
            epoch: parts.next()?.parse().ok()?,
            chunk: parts.next()?.parse().ok()?,
            left: match parts.next()? {
                "" => Vec::new(),
                keys => Key::parse_list(keys).ok()?,
            },
        })
    }
}

impl Store {
    /// `None` if the range is gone. With `fence`, that epoch's lease is voided first, which waits for
    /// any commit under it and so makes the answer final for it.
    pub async fn receipt(
        &self,
        connection: &mut Connection,
        run: i64,
        range: i64,
        fence: Option<u64>,
    ) -> Result<Option<Receipt>> {
        let (table, this) = (&self.tables.range, format!("run = {run} AND id = {range}"));
        let mut script = Script::begin(self.dialect);
        if let Some(epoch) = fence {
            script.push(format!(
                "UPDATE {table} SET epoch = {epoch} + 1, due = 0 WHERE {this} AND epoch <= {epoch}"
            ));
        }
        let receipt = script.push(format!("SELECT receipt FROM {table} WHERE {this}"));
        let replies = connection.run(script.commit()).await?;
        let parse = |text: &str| {
            Receipt::parse(text).ok_or_else(|| Error::failed("a range's receipt cannot be read"))
        };
        let row = receipt.of(&replies).rows.first();
        row.map(|row| row.optional(0).map_or(Ok(Receipt::default()), parse))
            .transpose()
    }

    /// Renews a lease with no checkpoint, or fails with `Check::Fence` if it or the grant is gone.
    pub async fn renew(
        &self,
        connection: &mut Connection,
        range: &Range,
        attempt: u32,
        max_rows: Option<u64>,
    ) -> Result<()> {
        let mut script = Script::begin(self.dialect);
        let update = format!(
            "UPDATE {} SET due = {} WHERE {}",
            self.tables.range,
            self.lease_end(),
            range.lease()
        );
        script.require_affected(Check::Fence, &update, 1);
        self.require_grant(&mut script, range.run, attempt, max_rows);
        connection.run(script.commit()).await.map(drop)
    }
}
