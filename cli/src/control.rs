//! The control verbs: each sends one command and reports its receipt.

use std::time::Duration;

use futures::{StreamExt, stream};
use kube::api::{Patch, PatchParams};
use serde::Serialize;
use serde_json::json;
use tb_crd::{Command, CommandReceipt, Order, Phase};
use tb_engine::admin;
use tokio::time::{Instant, sleep};

use crate::{
    Common, Target,
    cluster::{Cluster, Found},
    exit::{Exit, Failure, Outcome, failed, refused},
    local,
    output::{note, print},
};

const RECEIPT_WITHIN: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(100);
const AT_ONCE: usize = 32;

#[derive(Serialize)]
struct Answer {
    namespace: String,
    name: String,
    #[serde(flatten)]
    receipt: CommandReceipt,
}

pub fn retry(from_checkpoint: bool) -> Command {
    if from_checkpoint {
        Command::RetryFromCheckpoint
    } else {
        Command::Retry
    }
}

pub fn token() -> String {
    format!("{:016x}", fastrand::u64(..))
}

/// `term` follows the token.
pub async fn send(command: Command, term: &str, target: &Target, common: &Common) -> Outcome<Exit> {
    let order = Order {
        command,
        token: token() + term,
    };
    let is_bulk = target.selection.all || target.selection.selector.is_some();
    let results = match &target.filename {
        Some(path) => {
            let batch = local::load(path, &target.names, &target.file, common)?;
            let receipt = admin::command(&batch.id, &batch.spec, batch.secrets, order).await?;
            vec![Ok(Answer {
                namespace: batch.id.namespace,
                name: batch.id.name,
                receipt,
            })]
        }
        None if target.names.is_empty() && !is_bulk => {
            return Err(refused(
                "say which batch: NAME, --selector LABELS, --all, or -f FILE",
            ));
        }
        None => in_cluster(&order, target, common).await?,
    };

    let mut exit = Exit::Done;
    let mut answers = Vec::new();
    for result in results {
        match result {
            Ok(answer) => answers.push(answer),
            Err(failure) => {
                note(format!("error: {}", failure.message));
                exit = failure.exit;
            }
        }
    }
    // Of a whole namespace, some batches are bound to be finished already.
    if exit == Exit::Done && !is_bulk && answers.iter().any(|answer| !answer.receipt.accepted) {
        exit = Exit::Refused;
    }
    match (common.output, &answers[..]) {
        (Some(format), [answer]) if !is_bulk && target.names.len() <= 1 => format.print(answer),
        (Some(format), _) => format.print(&answers),
        (None, _) => answers.iter().for_each(show),
    }
    Ok(exit)
}

fn show(
    Answer {
        namespace,
        name,
        receipt,
    }: &Answer,
) {
    let verdict = if receipt.accepted {
        "accepted"
    } else {
        "declined"
    };
    print(format!(
        "{namespace}/{name}: {} {verdict}: {}",
        receipt.command, receipt.message
    ));
}

async fn in_cluster(
    order: &Order,
    target: &Target,
    common: &Common,
) -> Outcome<Vec<Outcome<Answer>>> {
    let cluster = &Cluster::connect(common).await?;
    let mut batches = cluster.find(&target.names, &target.selection).await?;
    if batches.is_empty() {
        note("No batches found.");
    }
    // In an emergency, those that write hear first, and none waits for another's receipt.
    batches.sort_by_key(|batch| !matches!(batch.status.phase, Phase::Running | Phase::Paused));
    let sent = stream::iter(batches).map(async |batch| annotate(cluster, batch, order).await);
    let sent: Vec<_> = sent.buffered(AT_ONCE).collect().await;
    let deadline = Instant::now() + RECEIPT_WITHIN;
    let answers =
        stream::iter(sent).map(async |batch| receipt(cluster, batch?, order, deadline).await);
    Ok(answers.buffered(AT_ONCE).collect().await)
}

async fn annotate(cluster: &Cluster, batch: Found, order: &Order) -> Outcome<Found> {
    let patch = json!({"metadata": {"annotations": {order.command.annotation(): order.token}}});
    // Flux removes the fields of any manager whose name starts with "kubectl".
    let options = PatchParams {
        field_manager: Some("throttled-batch-command".into()),
        ..PatchParams::default()
    };
    let batches = cluster.batches(&batch.namespace);
    let patched = batches
        .patch(&batch.name, &options, &Patch::Merge(patch))
        .await;
    patched
        .map(Found::from)
        .map_err(|error| about(&batch, error.into()))
}

async fn receipt(
    cluster: &Cluster,
    batch: Found,
    order: &Order,
    deadline: Instant,
) -> Outcome<Answer> {
    let batches = cluster.batches(&batch.namespace);
    loop {
        let found = batches.get(&batch.name).await;
        let Found {
            namespace,
            name,
            status,
            ..
        } = found.map_err(|error| about(&batch, error.into()))?.into();
        if let Some(receipt) = status
            .last_command
            .filter(|receipt| receipt.token == order.token)
        {
            return Ok(Answer {
                namespace,
                name,
                receipt,
            });
        }
        if Instant::now() > deadline {
            let message = format!(
                "no receipt yet. The command stands, and acts once the operator is up and reaches \
                 the database. The batch was last {}: {}",
                status.phase, status.message
            );
            return Err(about(&batch, failed(message)));
        }
        sleep(POLL).await;
    }
}

fn about(batch: &Found, failure: Failure) -> Failure {
    let message = format!("{}/{}: {}", batch.namespace, batch.name, failure.message);
    Failure { message, ..failure }
}
