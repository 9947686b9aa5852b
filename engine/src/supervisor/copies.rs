//! Settles the copies that an attempt left pending on another server.

use tb_policy::{lifecycle::Next, record::Outcome};

use super::{Pass, Role, Supervisor, linked};
use crate::{Result, task::archive::Elsewhere};

impl Supervisor {
    /// True if that changed the record. There is no attempt.
    ///
    /// It goes by the archive that the attempt used, since the spec may name another by now.
    pub(super) async fn settle_copies(&mut self, pass: &mut Pass<'_>, next: &Next) -> Result<bool> {
        let Some(run) = pass
            .record
            .run
            .as_mut()
            .filter(|_| self.role != Role::Watch)
        else {
            return Ok(false);
        };
        let Some(used) = run.unsettled.take() else {
            return Ok(false);
        };
        let (source, key) = (linked(&mut self.link)?, run.key);
        if let Err(error) = Elsewhere::settle(&used, &self.secrets, source, pass.store, key).await {
            let named = pass.facts.spec.task.distant_archive();
            let edited = named.as_ref() != Some(&used);
            // Finding the run's slots there shows that it is the same archive at a new address.
            let moved = match named.filter(|_| edited) {
                Some(named) => {
                    Elsewhere::settle(&named, &self.secrets, source, pass.store, key).await
                        == Ok(true)
                }
                None => false,
            };
            match next {
                _ if moved => {}
                // A range is settled before it is retired.
                Next::Finish(Outcome::Completed) => {}
                Next::Finish(Outcome::Aborted) if edited => {
                    tracing::warn!(batch = %self.batch, %error, "pending copies stay in the former archive");
                }
                Next::Finish(_) | Next::StartRun | Next::StartAttempt => {
                    return Err(error.reworded(|why| {
                        format!(
                            "Copies in {} may be pending, and must be settled first. If that archive is gone for \
                             good, change task.archive and abort the run. {why}",
                            used.table
                        )
                    }));
                }
                _ => {
                    tracing::debug!(batch = %self.batch, %error, "pending copies are settled later");
                    run.unsettled = Some(used);
                    return Ok(false);
                }
            }
        }
        self.save(pass, |_| {}).await?;
        Ok(true)
    }
}
