//! What a chunk writes to the state tables, in the transaction that changes its rows.

use std::time::Duration;

use super::{Extent, Range, Receipt, Store, Tally, new_id};
use crate::{Check, db::Script, keys::Key};

/// Where a range stands after a chunk.
#[derive(Clone, Debug)]
pub struct Checkpoint {
    /// The last key passed in a span, or the number of keys passed in a list.
    pub after: Option<Key>,
    pub keys_done: usize,
    pub tally: Tally,
    pub deferrals: Vec<Deferral>,
    /// Without one, the range keeps its last.
    pub receipt: Option<Receipt>,
}

/// Rows that the checkpoint passes without their being done. They become a range of their own.
#[derive(Clone, Debug)]
pub struct Deferral {
    pub keys: Vec<Key>,
    pub visits: u32,
    pub failed: bool,
    pub wait: Duration,
}

impl Store {
    /// Advances the range and renews its lease, or fails the transaction if lease or grant is gone.
    pub fn checkpoint(
        &self,
        script: &mut Script,
        range: &Range,
        to: &Checkpoint,
        attempt: u32,
        max_rows: Option<u64>,
    ) {
        script.limit_lock_waits(Duration::from_secs(1));
        self.advance(script, range, to, attempt);
        self.require_grant(script, range.run, attempt, max_rows);
    }

    /// The same with no grant, for a transaction that changes none of the user's rows.
    pub fn advance(&self, script: &mut Script, range: &Range, to: &Checkpoint, attempt: u32) {
        let table = &self.tables.range;
        let receipt = to
            .receipt
            .as_ref()
            .map(|receipt| format!("receipt = '{}', ", receipt.stored()));
        let receipt = receipt.unwrap_or_default();
        let update = format!(
            "UPDATE {table} SET {receipt}after_key = {}, keys_done = {}, {}, due = {} WHERE {}",
            self.dialect
                .text_or_null(to.after.as_ref().map(Key::as_str)),
            to.keys_done,
            to.tally.assign(),
            self.lease_end(),
            range.lease()
        );
        script.require_affected(Check::Fence, &update, 1);
        for Deferral {
            keys,
            visits,
            failed,
            wait,
        } in &to.deferrals
        {
            script.push(format!(
                "INSERT INTO {table} (run, id, key_list, size, visits, failed, attempt, due) \
                 VALUES ({}, {}, '{}', {}, {visits}, {}, {attempt}, {} + {})",
                range.run,
                new_id(),
                Key::list(keys),
                keys.len(),
                u8::from(*failed),
                self.dialect.now_millis(),
                wait.as_millis()
            ));
        }
    }

    pub fn record_skip(&self, script: &mut Script, run: i64, row_key: &str, error: &str) {
        script.push(format!(
            "INSERT INTO {} (run, id, batch, row_key, error) VALUES ({run}, {}, {}, {}, {})",
            self.tables.skip,
            new_id(),
            self.batch,
            self.dialect.text(row_key),
            self.dialect.text(error)
        ));
    }
}

impl Range {
    /// Follows a checkpoint that has committed.
    pub fn move_to(&mut self, checkpoint: Checkpoint) {
        self.tally = checkpoint.tally;
        match &mut self.extent {
            Extent::Span { after, .. } => *after = checkpoint.after,
            Extent::List { done, .. } => *done = checkpoint.keys_done,
        }
    }

    pub fn is_exhausted(&self) -> bool {
        match &self.extent {
            Extent::Span { after, last } => after.as_ref() == Some(last),
            Extent::List { keys, done } => *done >= keys.len(),
        }
    }
}
