//! How many shards should work. Beside online traffic, any more than the rate needs only contend.

use std::time::Duration;

use super::Usage;

/// The share of its time that an active shard should spend in transactions.
const UTILISATION: f64 = 0.6;
const LOOK: Duration = Duration::from_secs(1);
/// After too few shards fell short, the count stays up for this long.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default)]
pub(super) struct Shards {
    active: Option<u32>,
    next_look: Duration,
    keep_until: Duration,
}

impl Shards {
    pub fn all(&mut self, shards: u32) -> u32 {
        self.active = None;
        shards
    }

    pub fn fewest(&mut self, now: Duration, shards: u32, usage: Usage) -> u32 {
        let mut active = self.active.unwrap_or(shards);
        if now >= self.next_look && usage.granted > 0.0 {
            self.next_look = now + LOOK;
            let busy = usage.concurrency * usage.granted / usage.used.max(1.0);
            let needed = (busy / UTILISATION).ceil() as u32;
            if usage.used < 0.75 * usage.granted {
                // Whatever the cause: slow chunks, a slow task, or a shard that is gone.
                if active < shards {
                    active += 1;
                    self.keep_until = now + PATIENCE;
                }
            } else if needed > active {
                active += 1;
            } else if now >= self.keep_until {
                active = needed;
            }
        }
        *self.active.insert(active.clamp(1, shards.max(1)))
    }
}
