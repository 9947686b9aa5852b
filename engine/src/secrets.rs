//! Where credentials come from.

use std::path::PathBuf;

use futures::future::BoxFuture;

/// The Secrets of a batch's namespace. They are read on every connect, so rotation needs no restart.
pub trait Secrets: Send + Sync {
    /// The value, or a message that says what is missing.
    fn get<'a>(&'a self, name: &'a str, key: &'a str) -> BoxFuture<'a, Result<String, String>>;
}

/// Secrets as files, `DIR/NAME/KEY`.
pub struct SecretDir(pub PathBuf);

impl Secrets for SecretDir {
    fn get<'a>(&'a self, name: &'a str, key: &'a str) -> BoxFuture<'a, Result<String, String>> {
        Box::pin(async move {
            if [name, key]
                .iter()
                .any(|part| part.contains('/') || *part == "..")
            {
                return Err(format!(
                    "{name:?} and {key:?} are not a Secret's name and key"
                ));
            }
            let path = self.0.join(name).join(key);
            tokio::fs::read_to_string(&path).await.map_err(|error| {
                format!(
                    "Cannot read key {key} of Secret {name} from {}: {error}",
                    path.display()
                )
            })
        })
    }
}
