//! What else a change sets off, what watches it, and what happens if it fails.

use tb_crd::{BatchSpec, OnError, OnWindowEnd, Verdict};

use super::{Judgement, Survey, some_of, warn_if};
use crate::{
    control::{Guard, Reading, Threshold},
    words::several,
};

#[derive(Clone, Debug, Default)]
pub struct SideEffects {
    /// The tables that a delete reaches through foreign keys.
    pub cascades: Vec<String>,
    pub triggers: Vec<String>,
    /// `None` if the account cannot see them.
    pub replicas: Option<usize>,
}

pub fn side_effects(effects: &SideEffects) -> Judgement {
    let lists = [
        ("Deletes cascade to", &effects.cascades),
        ("It sets off the triggers", &effects.triggers),
    ];
    let found = lists.iter().filter(|(_, names)| !names.is_empty());
    let found: Vec<_> = found
        .map(|(what, names)| format!("{what} {}.", some_of(names)))
        .collect();
    if found.is_empty() {
        return (
            Verdict::Pass,
            "No cascade, and no trigger that the account can see.".into(),
        );
    }
    warn_if(
        true,
        found.join(" "),
        "The budget does not count the rows that those change.",
    )
}

pub fn replicas(spec: &BatchSpec, effects: &SideEffects, guards: &[Guard]) -> Judgement {
    let Some(connected) = effects.replicas else {
        let facts = "The account cannot see replicas.".into();
        return warn_if(true, facts, "`kubectl tb schema` prints the grants needed.");
    };
    let covered = match spec
        .guards
        .replica_lag
        .as_ref()
        .map_or(0, |lag| lag.replicas.len())
    {
        0 if guards.iter().any(|guard| guard.name == "replicaLag") => connected,
        listed => listed,
    };
    let facts = format!(
        "{} connected, {covered} watched for lag.",
        several(connected, "replica")
    );
    warn_if(
        covered < connected,
        facts,
        "List the others in guards.replicaLag.replicas.",
    )
}

pub fn guards(survey: &Survey) -> Judgement {
    let active: Vec<_> = survey
        .guards
        .iter()
        .filter(|guard| guard.threshold != Threshold::default())
        .collect();
    let mut gaps = survey.guard_gaps.clone();
    for guard in &active {
        match (&guard.reading, guard.threshold.max) {
            (Reading::Unknown(why), _) => {
                gaps.push(format!(
                    "{} has no value ({why}), which would pause the batch.",
                    guard.name
                ));
            }
            (Reading::Value(value), Some(max)) if *value > max => gaps.push(format!(
                "{} is {} already, which would pause the batch.",
                guard.name,
                guard.unit.show(*value)
            )),
            _ => {}
        }
    }
    if active.is_empty() && gaps.is_empty() {
        return warn_if(
            true,
            "None.".into(),
            "Only the budget protects online traffic.",
        );
    }
    let limits: Vec<_> = active.into_iter().map(limit).collect();
    let facts = if limits.is_empty() {
        "None was confirmed.".into()
    } else {
        limits.join("; ") + "."
    };
    warn_if(!gaps.is_empty(), facts, &gaps.join(" "))
}

fn limit(guard: &Guard) -> String {
    let Threshold { max, relative } = guard.threshold;
    let relative = relative.map(|relative| format!("{} × baseline", relative.ratio));
    let limits: Vec<_> = max
        .map(|max| guard.unit.show(max))
        .into_iter()
        .chain(relative)
        .collect();
    format!("{} ≤ {}", guard.name, limits.join(" and "))
}

pub fn failure_policy(spec: &BatchSpec) -> Judgement {
    let policy = &spec.failure_policy;
    let error = match policy.on_error {
        OnError::Halt => "The first error halts it until a person says retry.".into(),
        OnError::Retry => format!(
            "An error is retried up to {} times, then halts it.",
            policy.max_retries
        ),
    };
    let window = match (&spec.window, policy.on_window_end) {
        (None, _) => "",
        (_, OnWindowEnd::Rollover) => " Work left when the window shuts waits for the next.",
        (_, OnWindowEnd::Halt) => " Work left when the window shuts halts it.",
    };
    let kill = format!("After a kill nothing starts for {}.", policy.cooldown);
    (
        Verdict::Pass,
        format!("Every chunk is a checkpoint. {error} {kill}{window}"),
    )
}
