//! `plan`: the launch checklist.

use console::style;
use kube::{Api, api::ListParams};
use tb_crd::Verdict;
use tb_engine::{
    admin,
    checklist::{Preview, Surroundings},
};
use tb_policy::checklist::Neighbourhood;

use crate::{
    Common, Target,
    cluster::Cluster,
    exit::{Exit, Outcome, refused},
    local::LocalBatch,
    output::{Sheet, show},
    subject::Subject,
};

pub async fn plan(target: Target, with_cluster: bool, common: &Common) -> Outcome<Exit> {
    let Subject {
        batch: LocalBatch { id, spec, secrets },
        mut cluster,
        ..
    } = Subject::find(&target, common).await?;
    if with_cluster && cluster.is_none() {
        cluster = Some(Cluster::connect(common).await?);
    }
    let mut surroundings: Option<Surroundings> = None;
    if let Some(Cluster { client, .. }) = cluster {
        let all = ListParams::default();
        let batches = Api::namespaced(client.clone(), &id.namespace)
            .list(&all)
            .await
            .ok();
        let jobs = Api::namespaced(client, &id.namespace).list(&all).await.ok();
        let around = Neighbourhood::in_cluster(
            &id.name,
            batches.map(|list| list.items),
            jobs.map(|list| list.items),
        );
        surroundings = Some(std::sync::Arc::new(move || {
            Box::pin(std::future::ready(around.clone()))
        }));
    }
    let prometheus = target.file.prometheus(secrets.clone())?;
    let preview = admin::plan(&id, &spec, secrets, prometheus, surroundings)
        .await
        .map_err(refused)?;
    match common.output {
        Some(format) => format.print(&preview),
        None => show(&describe(&id.to_string(), &preview)),
    }
    Ok(match preview.checklist.verdict {
        Verdict::Refuse => Exit::Refused,
        Verdict::Pass | Verdict::Warn => Exit::Done,
    })
}

fn describe(
    batch: &str,
    Preview {
        checklist,
        params,
        sample_keys,
        sql,
    }: &Preview,
) -> String {
    let mut sheet = Sheet::new(22);
    for check in &checklist.checks {
        let verdict = match check.verdict {
            Verdict::Pass => style("pass  ").green(),
            Verdict::Warn => style("warn  ").yellow().bold(),
            Verdict::Refuse => style("refuse").red().bold(),
        };
        sheet.row(&format!("{verdict} {}", check.name), &check.message);
    }
    sheet.gap();
    sheet.list(
        "Params",
        params
            .iter()
            .map(|(name, value)| format!("{name} = {value}")),
    );
    sheet.row("Matching keys", &sample_keys.join("; "));
    sheet.verbatim("SQL of a chunk", sql);
    sheet.gap();
    let warnings = checklist
        .checks
        .iter()
        .filter(|check| check.verdict == Verdict::Warn);
    let outcome = match checklist.verdict {
        Verdict::Refuse => "is refused".into(),
        _ => format!(
            "may run, with {}",
            tb_policy::words::several(warnings.count(), "warning")
        ),
    };
    format!(
        "{}\n{batch} {outcome}. Nothing was written.",
        sheet.finish()
    )
}
