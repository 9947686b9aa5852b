//! Completion for `kubectl tb`, in the protocol that kubectl speaks to its plugins.

use std::{ffi::OsString, time::Duration};

use clap::{CommandFactory, Parser};
use tokio::time::timeout;

use crate::{Arguments, Common, Verb, cluster::Cluster, output::print};

/// `words` follow `kubectl tb`. The last is the one being typed.
pub async fn answer(words: Vec<String>) {
    let line: Vec<OsString> = std::iter::once("kubectl-tb".into())
        .chain(words.iter().map(Into::into))
        .collect();
    let (typing, here) = (
        words.last().map_or("", String::as_str),
        std::env::current_dir().ok(),
    );
    let found = clap_complete::engine::complete(
        &mut Arguments::command(),
        line.clone(),
        words.len(),
        here.as_deref(),
    );
    let found = found.unwrap_or_default();
    let found = found
        .iter()
        .filter(|word| !word.is_hide_set())
        .map(|word| word.get_value().to_string_lossy());
    found
        .filter(|word| word.starts_with('-') == typing.starts_with('-'))
        .for_each(print);
    if !typing.starts_with('-') {
        let names = timeout(Duration::from_secs(3), names(&line[..words.len()])).await;
        names
            .ok()
            .flatten()
            .iter()
            .flatten()
            .filter(|name| name.starts_with(typing))
            .for_each(print);
    }
    // Tells the shell not to add the names of files.
    print(":4");
}

async fn names(line: &[OsString]) -> Option<Vec<String>> {
    let Arguments {
        verb,
        namespace,
        cluster,
        ..
    } = Arguments::try_parse_from(line).ok()?;
    let target = match verb {
        Verb::Plan { target, .. }
        | Verb::Status { target, .. }
        | Verb::Report { target, .. }
        | Verb::Retry { target, .. } => target,
        Verb::Resume(target)
        | Verb::Kill(target)
        | Verb::SkipRows(target)
        | Verb::Abort(target) => target,
        Verb::Suspend(options) => options.target,
        Verb::Run(_) | Verb::Schema(_) | Verb::Complete { .. } => return None,
    };
    target.filename.is_none().then_some(())?;
    let cluster = Cluster::connect(&Common {
        output: None,
        namespace,
        cluster,
    })
    .await
    .ok()?;
    let batches = cluster.find(&[], &target.selection).await.ok()?;
    Some(batches.into_iter().map(|batch| batch.name).collect())
}
