//! How a batch reaches a database.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::OBJECT_NAME;

/// A MySQL, MariaDB or PostgreSQL database.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
// On the object and not on `url`: the API server would quote a rejected string, password and all.
#[x_kube(
    validation = Rule::new("!has(self.url) || self.url.matches('^(mysql|mariadb|postgres|postgresql)://')")
        .message("url must start with mysql:// or postgres://"),
    validation = Rule::new("!has(self.url) || !self.url.matches('(?i)://[^/@]*:.*@|[?&](ssl)?password=')")
        .message("url must not hold a password; put it in the Secret, under the key password"),
    validation = Rule::new("!has(self.url) || !has(self.secretRef.key)")
        .message("secretRef.key names a whole URL, so it cannot stand beside url; remove one"),
)]
pub struct Database {
    /// A `mysql://` or `postgres://` URL with no password in it. Leave it out if the Secret has the URL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2048))]
    pub url: Option<String>,
    /// The Secret with the whole URL (key `url`) or, beside `url`, with keys `username` and `password`.
    pub secret_ref: SecretRef,
    /// Encryption of the connection. It takes the place of the URL's own setting.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
    /// The schema (on MySQL, the database) for the state tables. By default the connection's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub state_schema: Option<String>,
}

/// A Secret in the batch's namespace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SecretRef {
    /// The Secret's name.
    #[schemars(length(max = 253), pattern(OBJECT_NAME))]
    pub name: String,
    /// The key within it, if not the usual one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(r"^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$"))]
    pub key: Option<String>,
}

/// TLS settings of a connection.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[x_kube(
    validation = Rule::new("!has(self.caSecretRef) || self.mode == 'VerifyFull'")
        .message("caSecretRef needs mode VerifyFull; no other mode checks a certificate")
)]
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
