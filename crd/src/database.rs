//! How a batch reaches a database.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A MySQL, MariaDB or PostgreSQL database.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Database {
    /// A `mysql://` or `postgres://` URL with no password in it. Leave it out if the Secret has the URL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// The Secret with the whole URL (key `url`) or, beside `url`, with keys `username` and `password`.
    pub secret_ref: SecretRef,
    /// Encryption of the connection. It takes the place of the URL's own setting.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
    /// The schema (on MySQL, the database) for the state tables. By default the connection's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state_schema: Option<String>,
}

/// A Secret in the batch's namespace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SecretRef {
    /// The Secret's name.
    pub name: String,
    /// The key within it, if not the usual one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

/// TLS settings of a connection.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Tls {
    /// `VerifyFull` checks the certificate and host name. `Require` only encrypts, `Prefer` does so if the server can, and `Disable` never does.
    #[serde(default)]
    pub mode: TlsMode,
    /// The PEM certificates of a private CA (key `ca.crt`), trusted in place of the public ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ca_secret_ref: Option<SecretRef>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TlsMode {
    Disable,
    Prefer,
    Require,
    #[default]
    VerifyFull,
}

impl Database {
    /// The names of the Secrets that a connection reads.
    pub fn secret_names(&self) -> impl Iterator<Item = &str> {
        let ca = self.tls.as_ref().and_then(|tls| tls.ca_secret_ref.as_ref());
        std::iter::once(&self.secret_ref)
            .chain(ca)
            .map(|secret| secret.name.as_str())
    }
}
