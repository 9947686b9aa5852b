//! One-shot commands, carried by annotations.

use std::collections::BTreeMap;

/// Something that a person tells a batch to do, once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    Retry,
    RetryFromCheckpoint,
    SkipRows,
    Resume,
    Suspend,
    Kill,
    Abort,
}

impl Command {
    /// In the order of application: of commands that arrive together, a stop has the last word.
    pub const ALL: [Self; 7] = [
        Self::Retry,
        Self::RetryFromCheckpoint,
        Self::SkipRows,
        Self::Resume,
        Self::Suspend,
        Self::Kill,
        Self::Abort,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Retry => "retry",
            Self::RetryFromCheckpoint => "retry-from-checkpoint",
            Self::SkipRows => "skip-rows",
            Self::Resume => "resume",
            Self::Suspend => "suspend",
            Self::Kill => "kill",
            Self::Abort => "abort",
        }
    }

    /// The annotation that carries it. Its value is a token: any text not used before.
    pub fn annotation(self) -> String {
        format!("throttledbatch.io/{}", self.name())
    }
}

/// A command with the token that makes it count once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Order {
    pub command: Command,
    pub token: String,
}

impl Order {
    pub fn from_annotations(annotations: &BTreeMap<String, String>) -> Vec<Self> {
        let order = |command: Command| {
            let token = annotations.get(&command.annotation())?.clone();
            Some(Self { command, token })
        };
        Command::ALL.into_iter().filter_map(order).collect()
    }
}
