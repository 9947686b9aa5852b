//! From a `database` block and its Secrets to what a driver needs.

use percent_encoding::percent_decode_str;
use tb_crd::{Database, SecretRef, TlsMode};
use url::{Host, Url};

use crate::{Error, Result, secrets::Secrets};

/// Has no `Debug`, so that the password cannot reach a log.
#[derive(Clone)]
pub struct Address {
    pub postgres: bool,
    pub host: String,
    pub port: u16,
    pub database: Option<String>,
    pub user: String,
    pub password: Option<String>,
    pub tls: TlsMode,
    pub ca: Option<String>,
    /// PostgreSQL's `options` parameter.
    pub options: Option<String>,
}

impl Address {
    pub async fn resolve(database: &Database, secrets: &dyn Secrets) -> Result<Self> {
        let secret = &database.secret_ref;
        let mut address = match &database.url {
            None => {
                let source = format!("The URL in Secret {}", secret.name);
                Self::parse(&read(secrets, secret, "url").await?, &source)?
            }
            Some(url) => {
                let mut address = Self::parse(url, "database.url")?;
                address.user = read_key(secrets, &secret.name, "username").await?;
                address.password = Some(read(secrets, secret, "password").await?);
                address
            }
        };
        if let Some(tls) = &database.tls {
            address.tls = tls.mode;
            if let Some(ca) = &tls.ca_secret_ref {
                address.ca = Some(read(secrets, ca, "ca.crt").await?);
            }
        }
        Ok(address)
    }

    /// No message repeats any part of the URL: in a malformed one, any part may be the password.
    fn parse(text: &str, source: &str) -> Result<Self> {
        let invalid = |why: &str| Error::refused("InvalidUrl", format!("{source} {why}."));
        let malformed = || {
            invalid(
                "is not of the form mysql://user:password@host:port/database. \
                 In a password, write / as %2F, ? as %3F and # as %23",
            )
        };
        let url = Url::parse(text.trim_start_matches('\u{feff}')).map_err(|_| malformed())?;
        let postgres = match url.scheme() {
            "mysql" | "mariadb" => false,
            "postgres" | "postgresql" => true,
            _ => {
                return Err(invalid(
                    "must start with mysql://, mariadb:// or postgres://",
                ));
            }
        };
        let stray_at =
            url.path().contains('@') || url.query().is_some_and(|query| query.contains('@'));
        if stray_at || url.fragment().is_some() {
            return Err(malformed());
        }
        let decode = |part: &str| {
            percent_decode_str(part)
                .decode_utf8()
                .map(String::from)
                .map_err(|_| malformed())
        };
        let mut address = Self {
            postgres,
            host: match url.host().ok_or_else(malformed)? {
                Host::Ipv6(ip) => ip.to_string(),
                host => host.to_string(),
            },
            port: url.port().unwrap_or(if postgres { 5432 } else { 3306 }),
            database: Some(decode(url.path().trim_matches('/'))?).filter(|name| !name.is_empty()),
            user: decode(url.username())?,
            password: url.password().map(decode).transpose()?,
            tls: TlsMode::Prefer,
            ca: None,
            options: None,
        };
        for (name, value) in url.query_pairs() {
            match &*name {
                "sslmode" | "ssl-mode" => {
                    address.tls = tls_mode(&value).ok_or_else(|| {
                        invalid("has an sslmode other than disable, prefer, require or verify-full")
                    })?;
                }
                "options" if postgres => address.options = Some(value.into()),
                // Common in generated URLs, and without effect on what a batch does.
                "application_name" | "connect_timeout" | "charset" | "parseTime" => {}
                _ => {
                    return Err(invalid(
                        "has a parameter other than sslmode and options. Remove it; \
                         a CA goes in database.tls.caSecretRef",
                    ));
                }
            }
        }
        Ok(address)
    }

    pub fn unreachable(&self, why: impl std::fmt::Display) -> Error {
        Error::Unreachable(format!(
            "Cannot connect to {}:{}: {why}",
            self.host, self.port
        ))
    }

    pub fn login_failed(&self, why: &str) -> Error {
        let message = format!(
            "{}:{} turned down the login: {why}. Check the user, password and database in the Secret.",
            self.host, self.port
        );
        Error::refused("LoginFailed", message)
    }

    pub fn tls_failed(&self, why: impl std::fmt::Display) -> Error {
        let message = format!(
            "TLS to {}:{} failed: {why}. Check database.tls, its CA and the host name.",
            self.host, self.port
        );
        Error::refused("TlsFailed", message)
    }
}

fn tls_mode(text: &str) -> Option<TlsMode> {
    Some(match text.to_ascii_lowercase().replace('_', "-").as_str() {
        "disable" | "disabled" => TlsMode::Disable,
        "allow" | "prefer" | "preferred" => TlsMode::Prefer,
        "require" | "required" => TlsMode::Require,
        "verify-ca" | "verify-full" | "verify-identity" => TlsMode::VerifyFull,
        _ => return None,
    })
}

async fn read(secrets: &dyn Secrets, secret: &SecretRef, usual_key: &str) -> Result<String> {
    read_key(
        secrets,
        &secret.name,
        secret.key.as_deref().unwrap_or(usual_key),
    )
    .await
}

async fn read_key(secrets: &dyn Secrets, name: &str, key: &str) -> Result<String> {
    match secrets.get(name, key).await {
        // `echo` and editors end a value with a newline.
        Ok(value) => Ok(value.trim_end_matches(['\r', '\n']).into()),
        Err(message) => Err(Error::refused("SecretNotFound", message)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_read_as_people_type_it() {
        let url = " postgresql://me:p%2Fw@rd@[::1]/shop?sslmode=require\r\n";
        let address = Address::parse(url, "It").unwrap();
        assert_eq!((address.host.as_str(), address.port), ("::1", 5432));
        assert_eq!(address.password.as_deref(), Some("p/w@rd"));
        assert_eq!(address.database.as_deref(), Some("shop"));
        assert_eq!(address.tls, TlsMode::Require);
    }

    #[test]
    fn a_malformed_url_is_refused_without_showing_the_password() {
        for password in [
            "hunter2/x",
            "123/hunter2",
            "1?hunter2",
            "1#hunter2",
            "a@hunter2/b",
        ] {
            let url = format!("mysql://me:{password}@db/shop");
            let error = Address::parse(&url, "It").err().unwrap();
            assert!(
                error.is_refusal() && !error.to_string().contains("hunter2"),
                "{error}"
            );
        }
    }
}
