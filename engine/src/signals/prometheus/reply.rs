//! Reads the answer to an instant query. Anything short of finite numbers is an error.

use reqwest::StatusCode;
use serde::Deserialize;

#[derive(Deserialize)]
struct Reply {
    data: Option<Data>,
    error: Option<String>,
    #[serde(default)]
    warnings: Vec<String>,
}

#[derive(Deserialize)]
struct Data {
    #[serde(rename = "resultType")]
    kind: String,
    result: serde_json::Value,
}

pub fn values(status: StatusCode, body: &[u8]) -> Result<Vec<f64>, String> {
    let brief = |text: &str| text.chars().take(200).collect::<String>();
    let data = match serde_json::from_slice::<Reply>(body) {
        Ok(Reply {
            error: Some(error), ..
        }) => return Err(format!("Prometheus says: {}", brief(&error))),
        _ if !status.is_success() => return Err(format!("Prometheus answered HTTP {status}")),
        Ok(Reply { warnings, .. }) if !warnings.is_empty() => {
            return Err(format!(
                "Prometheus warns, so its data may be partial: {}",
                brief(&warnings[0])
            ));
        }
        Ok(Reply {
            data: Some(data), ..
        }) => data,
        _ => return Err("the answer is not in Prometheus's format".into()),
    };
    let samples = match (data.kind.as_str(), data.result.as_array()) {
        ("scalar", _) => vec![&data.result],
        ("vector", Some(series)) => series.iter().map(|series| &series["value"]).collect(),
        (kind, _) => {
            return Err(format!(
                "the query gives a {}, not an instant vector",
                brief(kind)
            ));
        }
    };
    let number = |sample: &serde_json::Value| {
        let text = sample[1].as_str().unwrap_or("no number");
        let value = text.parse().ok().filter(|value: &f64| value.is_finite());
        value.ok_or_else(|| format!("Prometheus returned {}", brief(text)))
    };
    samples.into_iter().map(number).collect()
}
