//! Renders the schemas as Markdown.

use serde_json::Value;
use tb_crd::SCHEMA_POINTER;

const INTRODUCTION: &str = "\
<!-- Generated from crd/src by `make generate`. -->
# Resource reference

The API is `throttledbatch.io/v1alpha1`. `kubectl explain` shows the same descriptions. The API
server and `kubectl tb run` check the same limits and rules. A field with an empty value counts as
left out. Lengths of time are written `500ms`, `30m` or `1h30m`.
";

pub struct Field<'a> {
    pub path: String,
    pub schema: &'a Value,
    required: bool,
}

/// A schema and all within it, parents first.
pub fn fields<'a>(path: &str, schema: &'a Value) -> Vec<Field<'a>> {
    let mut all = vec![Field {
        path: path.into(),
        schema,
        required: false,
    }];
    for (name, inner) in schema["properties"].as_object().into_iter().flatten() {
        let mut found = fields(&format!("{path}.{name}"), inner);
        found[0].required = list(&schema["required"]).any(|required| required == name);
        if name == "conditions" {
            found.truncate(1);
        }
        all.append(&mut found);
    }
    for (keyword, suffix) in [("items", "[]"), ("additionalProperties", ".*")] {
        if schema[keyword].is_object() {
            all.append(&mut fields(&format!("{path}{suffix}"), &schema[keyword]));
        }
    }
    all
}

pub fn page(definitions: &[Value]) -> String {
    let mut page = INTRODUCTION.to_owned();
    for definition in definitions {
        let kind = text(&definition["spec"]["names"]["kind"]);
        let schema = definition.pointer(SCHEMA_POINTER).unwrap();
        page += &format!("\n## {kind}\n\n{}\n", text(&schema["description"]));
        let spec = fields("spec", &schema["properties"]["spec"]);
        page +=
            "\n| Field | Type | Default | Limits | Meaning |\n| --- | --- | --- | --- | --- |\n";
        for field in spec[1..].iter().filter(|field| is_worth_a_row(field)) {
            let (default, limits) = (default(field), limits(field.schema));
            page += &row(field, &format!("{default} | {limits} | "));
        }
        page += &rules(&kind, &spec);
        let status = fields("status", &schema["properties"]["status"]);
        if status.len() > 1 {
            page += &format!(
                "\n### Status of a {kind}\n\n| Field | Type | Meaning |\n| --- | --- | --- |\n"
            );
            for field in status[1..].iter().filter(|field| is_worth_a_row(field)) {
                page += &row(field, "");
            }
        }
    }
    page
}

/// The item of a list or map has a row only if it has limits of its own.
fn is_worth_a_row(field: &Field) -> bool {
    !field.path.ends_with([']', '*']) || !limits(field.schema).is_empty()
}

fn row(Field { path, schema, .. }: &Field, middle: &str) -> String {
    let choices: Vec<_> = list(&schema["enum"])
        .map(|choice| format!("`{}`", text(choice)))
        .collect();
    let kind = match schema["type"].as_str() {
        _ if !choices.is_empty() => choices.join(", "),
        Some(kind) => kind.into(),
        None => "quantity".into(),
    };
    format!(
        "| `{path}` | {kind} | {middle}{} |\n",
        text(&schema["description"])
    )
}

fn default(field: &Field) -> String {
    match &field.schema["default"] {
        _ if field.required => "required".into(),
        Value::Null | Value::Object(_) => String::new(),
        value => format!("`{}`", text(value)),
    }
}

fn limits(schema: &Value) -> String {
    let kinds = [
        ("minLength", "maxLength", " characters"),
        ("minItems", "maxItems", " items"),
        ("minProperties", "maxProperties", " entries"),
        ("minimum", "maximum", ""),
    ];
    let describe = |(least, most, unit): (&str, &str, &str)| {
        let most = schema.get(most)?;
        Some(match schema.get(least) {
            Some(least) => format!("{least} to {most}{unit}"),
            None => format!("up to {most}{unit}"),
        })
    };
    kinds.into_iter().find_map(describe).unwrap_or_default()
}

fn rules(kind: &str, spec: &[Field]) -> String {
    let mut rows = String::new();
    for field in spec {
        for rule in list(&field.schema["x-kubernetes-validations"]) {
            rows += &format!("| `{}` | {} |\n", field.path, text(&rule["message"]));
        }
    }
    if rows.is_empty() {
        return rows;
    }
    format!("\n### Rules of a {kind}\n\n| Field | Rule |\n| --- | --- |\n{rows}")
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.replace('\n', " ").replace('|', "\\|"),
        other => other.to_string(),
    }
}
