//! Who must be told of a halt, and of its end.

use tb_crd::{BatchStatus, Notice, Phase};

/// For each receiver. Past this, one that is down loses its oldest news.
const MOST_NOTICES: usize = 4;
const LONGEST_MESSAGE: usize = 1000;

/// A person's own kill only informs.
pub fn pages(notice: &Notice) -> bool {
    notice.reason != "Killed"
}

/// Brings `notices` in line with `status`. `uid` is the resource's.
pub fn update(notices: &mut Vec<Notice>, status: &BatchStatus, uid: &str, receivers: &[&str]) {
    notices.retain(|notice| receivers.contains(&notice.receiver.as_str()));
    // These say that the state is out of sight, not that a halt was lifted.
    if matches!(
        &*status.reason,
        "DatabaseUnreachable" | "DatabaseBusy" | "AwaitingLease"
    ) {
        return;
    }
    let attempt = status.run.as_ref().map_or(0, |run| run.attempt);
    let key = (status.phase == Phase::Halted)
        .then(|| format!("throttled-batch/{uid}/{attempt}/{}", status.reason));
    for notice in notices.iter_mut() {
        notice.over |= Some(&notice.key) != key.as_ref();
    }
    let Some(key) = key else { return };
    for &receiver in receivers {
        let own = |notice: &Notice| notice.receiver == receiver;
        if notices.iter().any(|notice| own(notice) && !notice.over) {
            continue;
        }
        if notices.iter().filter(|notice| own(notice)).count() >= MOST_NOTICES {
            // The first may have opened an incident, which must still be resolved.
            let second = notices
                .iter()
                .enumerate()
                .filter(|(_, notice)| own(notice))
                .nth(1);
            second.map(|(at, _)| at).map(|at| notices.remove(at));
        }
        notices.push(Notice {
            receiver: receiver.into(),
            key: key.clone(),
            reason: status.reason.clone(),
            message: status.message.chars().take(LONGEST_MESSAGE).collect(),
            ..Notice::default()
        });
    }
}

/// What a receiver is to be sent next. Its news goes in order, so an end never overtakes its halt.
pub fn due<'a>(notices: &'a [Notice], receiver: &str) -> Option<&'a Notice> {
    notices
        .iter()
        .find(|notice| notice.receiver == receiver && (notice.over || !notice.delivered))
}

/// Records what became of sending the notice that was due.
pub fn settle(notices: &mut Vec<Notice>, receiver: &str, result: Result<(), String>) {
    let Some(at) = notices
        .iter()
        .position(|notice| notice.receiver == receiver)
    else {
        return;
    };
    match result {
        Ok(()) if notices[at].delivered => drop(notices.remove(at)),
        Ok(()) => (notices[at].delivered, notices[at].error) = (true, None),
        Err(error) => notices[at].error = Some(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn see(notices: &mut Vec<Notice>, phase: Phase, reason: &str) {
        let status = BatchStatus {
            phase,
            reason: reason.into(),
            ..BatchStatus::default()
        };
        update(notices, &status, "uid", &["pager"]);
    }

    #[test]
    fn a_database_that_is_out_of_reach_resolves_nothing() {
        let mut notices = Vec::new();
        see(&mut notices, Phase::Halted, "BadRows");
        settle(&mut notices, "pager", Ok(()));
        see(&mut notices, Phase::Pending, "DatabaseUnreachable");
        see(&mut notices, Phase::Halted, "BadRows");
        assert_eq!(due(&notices, "pager"), None);
    }

    #[test]
    fn a_receiver_that_is_down_has_a_bounded_backlog() {
        let mut notices = Vec::new();
        for number in 0..100 {
            see(&mut notices, Phase::Halted, &number.to_string());
        }
        let reasons: Vec<_> = notices
            .iter()
            .map(|notice| notice.reason.as_str())
            .collect();
        assert_eq!(reasons, ["0", "97", "98", "99"]);
    }
}
