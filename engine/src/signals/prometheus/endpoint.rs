//! Where Prometheus is and how to log in. A resource never supplies either.

use std::{collections::BTreeMap, sync::Arc};

use reqwest::{Client, StatusCode, redirect};
use serde::Deserialize;
use url::Url;

use crate::{Error, Result, error::chain, secrets::Secrets, signals::background::PATIENCE};

const MAX_REPLY_BYTES: usize = 1 << 20;

/// One entry of the chart's `prometheus.endpoints`. It has no `Debug`: the URL may hold a password.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub(super) struct Endpoint {
    url: String,
    headers: BTreeMap<String, String>,
    username: Option<String>,
    /// Holds the keys named below. It is read for every query, so that credentials can rotate.
    secret_name: String,
    bearer_token_key: Option<String>,
    password_key: Option<String>,
    header_keys: BTreeMap<String, String>,
    /// PEM certificates, trusted in place of the public ones.
    ca_key: Option<String>,
    #[serde(skip)]
    secrets: Option<Arc<dyn Secrets>>,
}

#[derive(Clone, Default)]
pub struct Endpoints {
    named: BTreeMap<String, Arc<Endpoint>>,
    /// Answers for every name.
    only: Option<Arc<Endpoint>>,
}

impl Endpoints {
    /// From an object of endpoints by name.
    pub fn parse(json: serde_json::Value, secrets: Arc<dyn Secrets>) -> Result<Self, String> {
        let endpoints: BTreeMap<String, Endpoint> = serde_json::from_value(json)
            .map_err(|error| format!("Invalid Prometheus endpoints: {error}"))?;
        endpoints
            .values()
            .try_for_each(|endpoint| endpoint.query_url().map(drop))?;
        let named = endpoints.into_iter().map(|(name, endpoint)| {
            (
                name,
                Arc::new(Endpoint {
                    secrets: Some(secrets.clone()),
                    ..endpoint
                }),
            )
        });
        Ok(Self {
            named: named.collect(),
            only: None,
        })
    }

    /// One endpoint for every query, so that a manifest made for a cluster also runs without one.
    pub fn only(url: &str) -> Result<Self, String> {
        let endpoint = Endpoint {
            url: url.into(),
            ..Endpoint::default()
        };
        endpoint.query_url()?;
        Ok(Self {
            named: BTreeMap::new(),
            only: Some(Arc::new(endpoint)),
        })
    }

    pub(super) fn find(&self, name: Option<&str>) -> Result<Arc<Endpoint>> {
        let name = name.unwrap_or("default");
        self.named.get(name).or(self.only.as_ref()).cloned().ok_or_else(|| {
            let message = format!(
                "No Prometheus endpoint is named {name}. Add it to the chart's prometheus.endpoints, \
                 which has {:?}, or give `kubectl tb run` --prometheus-url.",
                self.named.keys().collect::<Vec<_>>()
            );
            Error::refused("PrometheusNotConfigured", message)
        })
    }
}

impl Endpoint {
    fn query_url(&self) -> Result<Url, String> {
        let invalid = || "A Prometheus URL must start with http:// or https://".to_string();
        let url = Url::parse(&self.url)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or_else(invalid)?;
        url.path_segments_mut()
            .map_err(|()| invalid())?
            .pop_if_empty()
            .extend(["api", "v1", "query"]);
        Ok(url)
    }

    pub(super) async fn client(&self) -> Result<Client, String> {
        let ca = match &self.ca_key {
            Some(key) => Some(self.secret(key).await?),
            None => None,
        };
        let tls = crate::db::verifying_tls(ca.as_deref())?;
        // A redirect would carry the headers to a host that nobody named.
        let builder = Client::builder()
            .redirect(redirect::Policy::none())
            .timeout(PATIENCE);
        builder
            .tls_backend_preconfigured(tls)
            .build()
            .map_err(describe)
    }

    pub(super) async fn ask(
        &self,
        client: &Client,
        query: &str,
    ) -> Result<(StatusCode, Vec<u8>), String> {
        let timeout = PATIENCE.as_secs().to_string();
        let mut request = client
            .get(self.query_url()?)
            .query(&[("query", query), ("timeout", &timeout)]);
        if let Some(key) = &self.bearer_token_key {
            request = request.bearer_auth(self.secret(key).await?);
        }
        if let Some(key) = &self.password_key {
            let username = self.username.as_deref().unwrap_or_default();
            request = request.basic_auth(username, Some(self.secret(key).await?));
        }
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        for (name, key) in &self.header_keys {
            request = request.header(name, self.secret(key).await?);
        }
        let mut response = request.send().await.map_err(describe)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(describe)? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_REPLY_BYTES {
                return Err("Prometheus's answer is over 1 MiB; aggregate the query".into());
            }
        }
        Ok((response.status(), body))
    }

    async fn secret(&self, key: &str) -> Result<String, String> {
        let secrets = self
            .secrets
            .as_ref()
            .filter(|_| !self.secret_name.is_empty());
        let secrets = secrets.ok_or("the Prometheus endpoint names a key, but no secretName")?;
        Ok(secrets.get(&self.secret_name, key).await?.trim().into())
    }
}

fn describe(error: reqwest::Error) -> String {
    if error.is_timeout() {
        return format!("no answer from Prometheus in {} s", PATIENCE.as_secs());
    }
    format!("cannot reach Prometheus: {}", chain(&error.without_url()))
}
