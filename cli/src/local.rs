//! A batch from a manifest file, with the Secrets that it needs.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use futures::future::BoxFuture;
use kube::ResourceExt;
use tb_crd::{BatchSpec, ThrottledBatch, manifest};
use tb_engine::{
    BatchId,
    secrets::{SecretDir, Secrets},
    throttle::Endpoints,
};

use crate::{
    Common,
    exit::{Outcome, refused},
    output::note,
};

#[derive(clap::Args)]
pub struct Source {
    /// The manifest; - reads standard input.
    #[arg(short, long, value_name = "FILE")]
    filename: PathBuf,
    /// The batch to pick, if the file holds several.
    name: Option<String>,
    #[command(flatten)]
    pub flags: FileFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "With -f")]
pub struct FileFlags {
    /// The whole URL of spec.database. The variable keeps a password out of the process list.
    #[arg(long, env = "DATABASE_URL", hide_env_values = true, value_name = "URL")]
    database_url: Option<String>,
    /// A folder of Secrets, with files NAME/KEY. It goes before Secrets in the manifest.
    #[arg(long, value_name = "DIR")]
    secret_dir: Option<PathBuf>,
    /// The Prometheus that answers the guards' queries.
    #[arg(long, value_name = "URL")]
    prometheus_url: Option<String>,
    /// For logins and private CAs: a YAML file like the chart's prometheus.endpoints.
    #[arg(long, value_name = "FILE", conflicts_with = "prometheus_url")]
    prometheus_endpoints: Option<PathBuf>,
    /// In place of spec.runId.
    #[arg(long, value_name = "ID")]
    run_id: Option<String>,
}

pub struct LocalBatch {
    pub id: BatchId,
    pub spec: BatchSpec,
    pub secrets: Arc<dyn Secrets>,
}

impl FileFlags {
    pub fn prometheus(&self, secrets: Arc<dyn Secrets>) -> Outcome<Option<Endpoints>> {
        let endpoints = match (&self.prometheus_url, &self.prometheus_endpoints) {
            (Some(url), _) => Endpoints::only(url),
            (_, Some(path)) => {
                let in_file =
                    |error: &dyn std::fmt::Display| refused(format!("{}: {error}", path.display()));
                let bytes = read(path).map_err(|error| in_file(&error))?;
                let value = serde_saphyr::from_slice(&bytes).map_err(|error| in_file(&error))?;
                Endpoints::parse(value, secrets)
            }
            _ => return Ok(None),
        };
        endpoints.map(Some).map_err(refused)
    }
}

impl Source {
    pub fn load(&self, common: &Common) -> Outcome<LocalBatch> {
        load(&self.filename, self.name.as_slice(), &self.flags, common)
    }
}

pub fn load(
    path: &Path,
    names: &[String],
    flags: &FileFlags,
    common: &Common,
) -> Outcome<LocalBatch> {
    let in_file = |error: &dyn std::fmt::Display| refused(format!("{}: {error}", path.display()));
    let bytes = read(path).map_err(|error| in_file(&error))?;
    let manifest = manifest::parse(&bytes).map_err(|error| in_file(&error))?;
    let mut batch = pick(manifest.batches, names).map_err(|error| in_file(&error))?;
    if flags.run_id.is_some() {
        batch.spec.run_id = flags.run_id.clone();
        batch = manifest::validate(serde_json::json!(batch))
            .map_err(|problems| refused(format!("--run-id: {}", problems.join("; "))))?;
    }

    // Not the kubeconfig's namespace: a switch of context would make this another batch.
    let namespace = match (batch.namespace(), &common.namespace) {
        (Some(own), Some(given)) if own != *given => {
            return Err(in_file(&format!(
                "the batch is in namespace {own}, not {given}; leave out --namespace"
            )));
        }
        (own, given) => own.or(given.clone()).unwrap_or("default".into()),
    };
    let inline = manifest.secrets.into_iter().filter(|secret| {
        secret
            .namespace
            .as_ref()
            .is_none_or(|own| *own == namespace)
    });
    let inline = inline.map(|secret| (secret.name, secret.values)).collect();
    Ok(with_secrets(batch, namespace, inline, None, flags))
}

/// What the flags give goes before `inline`, and that before `cluster`.
pub fn with_secrets(
    mut batch: ThrottledBatch,
    namespace: String,
    inline: BTreeMap<String, BTreeMap<String, Vec<u8>>>,
    cluster: Option<Arc<dyn Secrets>>,
    flags: &FileFlags,
) -> LocalBatch {
    let mut secrets = LocalSecrets {
        database_url: None,
        dir: flags.secret_dir.clone(),
        inline,
        cluster,
    };
    if let Some(url) = flags.database_url.clone().filter(|url| !url.is_empty()) {
        let database = &mut batch.spec.database;
        let name = database.secret_ref.name.clone();
        if database.url.take().is_some()
            || secrets.inline.contains_key(&name)
            || secrets.cluster.is_some()
            || secrets.dir_with(&name).is_some()
        {
            note(format!(
                "Using --database-url or DATABASE_URL in place of Secret {name}."
            ));
        }
        let key = database.secret_ref.key.get_or_insert("url".into()).clone();
        secrets.database_url = Some(((name, key), url));
    }
    LocalBatch {
        id: BatchId {
            namespace,
            name: batch.name_any(),
        },
        spec: batch.spec,
        secrets: Arc::new(secrets),
    }
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> = match path.to_str() {
        Some("-") => Box::new(io::stdin()),
        _ => Box::new(File::open(path)?),
    };
    let mut bytes = Vec::new();
    source
        .take(manifest::MAX_SIZE as u64 + 1)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn pick(mut batches: Vec<ThrottledBatch>, names: &[String]) -> Result<ThrottledBatch, String> {
    let all: Vec<_> = batches.iter().map(ResourceExt::name_any).collect();
    batches.retain(|batch| names.is_empty() || names == [batch.name_any()]);
    match <[_; 1]>::try_from(batches) {
        Ok([batch]) => Ok(batch),
        Err(_) => Err(format!(
            "name exactly one of the batches in the file: {}",
            all.join(", ")
        )),
    }
}

struct LocalSecrets {
    /// The name and key of the Secret that the URL stands in for.
    database_url: Option<((String, String), String)>,
    dir: Option<PathBuf>,
    cluster: Option<Arc<dyn Secrets>>,
    inline: BTreeMap<String, BTreeMap<String, Vec<u8>>>,
}

impl LocalSecrets {
    fn dir_with(&self, name: &str) -> Option<SecretDir> {
        self.dir
            .clone()
            .filter(|dir| dir.join(name).is_dir())
            .map(SecretDir)
    }
}

impl Secrets for LocalSecrets {
    fn get<'a>(&'a self, name: &'a str, key: &'a str) -> BoxFuture<'a, Result<String, String>> {
        Box::pin(async move {
            if let Some((_, url)) = self
                .database_url
                .as_ref()
                .filter(|((n, k), _)| n == name && k == key)
            {
                return Ok(url.clone());
            }
            if let Some(dir) = self.dir_with(name) {
                return dir.get(name, key).await;
            }
            if let Some(cluster) = &self.cluster {
                return cluster.get(name, key).await;
            }
            let values = self.inline.get(name).ok_or_else(|| {
                format!(
                    "there is no Secret {name}: put it in the manifest, or as the file {name}/{key} \
                     under --secret-dir, or give the main database's URL as DATABASE_URL"
                )
            })?;
            let value = values
                .get(key)
                .ok_or_else(|| format!("Secret {name} in the manifest has no key {key}"))?;
            String::from_utf8(value.clone())
                .map_err(|_| format!("key {key} of Secret {name} is not text"))
        })
    }
}
