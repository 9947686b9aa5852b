//! Errors, typed by what the caller should do about them.

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// The work must not start until a person has mended the cause.
    #[error("{message}")]
    Refused {
        reason: &'static str,
        message: String,
    },
    /// There is no connection, or it broke. A transaction that was under way may have committed.
    #[error("{0}")]
    Unreachable(String),
    /// Someone else holds a lock. The transaction was rolled back.
    #[error("{0}")]
    Busy(String),
    /// A condition that the transaction depended on did not hold. It was rolled back.
    #[error("{0}")]
    Unmet(Check),
    /// A statement failed. The transaction was rolled back.
    #[error("{message}")]
    Failed { cause: Cause, message: String },
}

/// What a transaction depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Check {
    #[error("the rows changed, or were locked, after they were scanned")]
    Rows,
    #[error("the lease or the grant no longer stands")]
    Fence,
    #[error("the batch's state was changed by someone else")]
    Revision,
    #[error("a table or a server is no longer as it was when the statements were made")]
    Plan,
    #[error(
        "the archive would not hold an identical copy: it has that key with other content, or a trigger or a column's type changes or drops the copy"
    )]
    Copied,
    #[error("a trigger kept a row from being deleted")]
    Deleted,
    #[error("a copy in the archive is pending, and may yet be withdrawn")]
    Settled,
}

impl From<Check> for Error {
    fn from(check: Check) -> Self {
        match check {
            // Trying again would not help.
            Check::Copied | Check::Deleted => Self::Failed {
                cause: Cause::Data,
                message: check.to_string(),
            },
            Check::Settled => Self::Busy(check.to_string()),
            _ => Self::Unmet(check),
        }
    }
}

/// Why a statement failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The values in some row; other rows may well succeed.
    Data,
    NoSuchTable,
    NoSuchColumn,
    Privilege,
    ReadOnly,
    Other,
}

impl Error {
    pub fn refused(reason: &'static str, message: impl Into<String>) -> Self {
        Self::Refused {
            reason,
            message: message.into(),
        }
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self::Failed {
            cause: Cause::Other,
            message: message.into(),
        }
    }

    pub(crate) fn stuck_at(key: &crate::keys::Key) -> Self {
        Self::failed(format!(
            "the walk does not get past key {}, which the server does not compare as it prints it",
            key.as_str()
        ))
    }

    pub(crate) fn reworded(mut self, reword: impl FnOnce(&str) -> String) -> Self {
        match &mut self {
            Self::Refused { message, .. }
            | Self::Failed { message, .. }
            | Self::Unreachable(message)
            | Self::Busy(message) => {
                *message = reword(message);
            }
            Self::Unmet(_) => {}
        }
        self
    }

    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::Refused { .. })
    }

    pub fn cause(&self) -> Option<Cause> {
        match self {
            Self::Failed { cause, .. } => Some(*cause),
            _ => None,
        }
    }

    /// Turns a statement that failed before any work began into a refusal that names `subject`.
    pub fn into_refusal(self, subject: &str) -> Self {
        let Self::Failed { cause, message } = self else {
            return self;
        };
        let (reason, advice) = match cause {
            Cause::NoSuchTable => ("TableNotFound", "Create the table, or correct its name"),
            Cause::NoSuchColumn => ("ColumnNotFound", "Add the column, or correct its name"),
            Cause::Privilege => (
                "MissingPrivilege",
                "`kubectl tb schema` prints the grants needed",
            ),
            Cause::ReadOnly => ("ReadOnly", "Point the batch at the writable primary"),
            Cause::Data | Cause::Other => ("InvalidSql", "Correct it and apply it again"),
        };
        Self::refused(
            reason,
            format!(
                "The server rejects {subject}: {}. {advice}.",
                message.trim_end_matches('.')
            ),
        )
    }
}

/// An error with its sources, which drivers leave out of their own text.
pub(crate) fn chain(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}
