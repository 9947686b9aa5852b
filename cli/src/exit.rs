//! How the program ends.

use std::fmt::Display;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    /// Invalid or refused, with nothing written.
    Refused = 2,
    WorkLeft = 3,
}

pub struct Failure {
    pub exit: Exit,
    pub message: String,
}

pub type Outcome<T> = Result<T, Failure>;

pub fn refused(message: impl Display) -> Failure {
    Failure {
        exit: Exit::Refused,
        message: message.to_string(),
    }
}

pub fn failed(message: impl Display) -> Failure {
    Failure {
        exit: Exit::Failed,
        message: message.to_string(),
    }
}

impl From<tb_engine::Error> for Failure {
    fn from(error: tb_engine::Error) -> Self {
        if error.is_refusal() {
            refused(error)
        } else {
            failed(error)
        }
    }
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if status.code < 500 => refused(status.message),
            kube::Error::Api(status) => failed(status.message),
            error => failed(format!("cannot reach the cluster: {error}")),
        }
    }
}
