//! Estimates how many rows match, and how many of those are hot, from a bounded sample.

use std::{collections::HashSet, time::Duration};

use serde_json::Value;
use tb_policy::checklist::{Basis, Counts, Estimate, IndexUse, Probe, Strata, Watched};
use tokio::time::Instant;

use crate::{
    Result,
    db::{Link, Reply, Row, Script},
    keys::Key,
    task::Target,
};

const SAMPLE_ROWS: u64 = 200_000;
const PROBE_ROWS: u64 = 500;
const PROBES_AT_ONCE: usize = 16;
const MOST_ROUNDS: usize = 64;
const WATCHED_ROWS: usize = 2000;
/// For one round trip. No round of the sample starts after this much time either.
const DEADLINE: Duration = Duration::from_secs(4);

pub(super) struct Sampler<'a> {
    target: &'a Target,
    hot: Option<String>,
    /// Matching keys from all over the table.
    pub keys: Vec<Key>,
}

/// The sampled rows as they were at one time.
pub(super) struct Watch(HashSet<String>, Instant);

impl<'a> Sampler<'a> {
    pub fn new(target: &'a Target, hot: Option<String>) -> Self {
        Self {
            target,
            hot,
            keys: Vec::new(),
        }
    }

    /// `task.index` or else the index that reads least, if the server can seek in it.
    pub async fn best_index(&self, link: &mut Link) -> Option<IndexUse> {
        let Target {
            table,
            key,
            index: chosen,
            dialect,
            ..
        } = self.target;
        let candidates =
            table
                .indexes
                .iter()
                .map(|index| &index.name)
                .filter(|name| match chosen {
                    Some(chosen) => *name == chosen,
                    None => **name != key.index,
                });
        let mut usable = Vec::new();
        for name in candidates {
            let format = if dialect.is_postgres() {
                "(FORMAT JSON)"
            } else {
                "FORMAT=TRADITIONAL"
            };
            let explain = |source| format!("EXPLAIN {format} SELECT 1 {source}");
            let entries = self.through(link, name, explain).await.ok().and_then(
                |plan| match dialect.is_postgres() {
                    true => postgres_entries(
                        &serde_json::from_str::<Value>(plan.row().ok()?.text(0)).ok()?[0]["Plan"],
                        name,
                        chosen.is_some(),
                    ),
                    false => mysql_entries(&plan, name),
                },
            );
            usable.extend(entries.map(|entries| IndexUse {
                name: name.clone(),
                entries,
            }));
        }
        usable
            .into_iter()
            .min_by(|a, b| a.entries.total_cmp(&b.entries))
    }

    pub async fn estimate(
        &mut self,
        link: &mut Link,
        index: Option<&IndexUse>,
    ) -> Result<Estimate> {
        let planned = self
            .target
            .table
            .estimate_rows(link.connection().await?)
            .await? as f64;
        if let Some(index) = index
            .filter(|index| index.entries <= SAMPLE_ROWS as f64 && index.entries * 4.0 < planned)
            && let Ok(found) = self.count_through(link, &index.name).await
            && found.rows < SAMPLE_ROWS as f64
        {
            let counts = Counts {
                rows: planned.max(found.rows),
                ..found
            };
            return Ok(Estimate {
                counts,
                basis: Basis::Indexed,
            });
        }
        self.keys.clear();
        if self.target.key.is_one_integer() {
            self.by_strata(link, planned).await
        } else if self.target.dialect.is_postgres() && planned > SAMPLE_ROWS as f64 {
            self.by_pages(link, planned).await
        } else {
            self.by_ends(link, planned).await
        }
    }

    async fn count_through(&mut self, link: &mut Link, index: &str) -> Result<Counts> {
        let count = |source| self.count(&format!("{source} LIMIT {SAMPLE_ROWS}"), "");
        let counts = self.counts(self.through(link, index, count).await?.row()?)?;
        let printed = self.target.key.printed();
        let keys = |source| format!("SELECT {printed} {source} LIMIT {WATCHED_ROWS}");
        self.keys = Key::all_in(self.through(link, index, keys).await?)?;
        Ok(counts)
    }

    async fn by_strata(&mut self, link: &mut Link, planned: f64) -> Result<Estimate> {
        let (table, key, started) = (
            self.target.by_key(),
            self.target.key.column_list(),
            Instant::now(),
        );
        let ends = self
            .ask(
                link,
                [format!("SELECT MIN({key}), MAX({key}) FROM {table}")],
            )
            .await?;
        let ends = ends[0].row()?;
        let mut stretches =
            Vec::from_iter(ends.number::<i128>(0).ok().zip(ends.number::<i128>(1).ok()));
        let (mut strata, mut sources) = (Strata::default(), Vec::new());
        for _ in 0..MOST_ROUNDS {
            if stretches.is_empty()
                || strata.read().rows >= SAMPLE_ROWS as f64
                || started.elapsed() > DEADLINE
            {
                break;
            }
            let probes = stretches.iter().map(|(from, end)| {
                let before = format!("SELECT {key} FROM {table} WHERE {key} < {from} ORDER BY {key} DESC LIMIT 1");
                let source = format!("FROM {table} WHERE {key} BETWEEN {from} AND {end} ORDER BY {key} LIMIT {PROBE_ROWS}");
                self.count(&source, &format!(", MIN({key}), MAX({key}), ({before})"))
            });
            let replies = self.ask(link, probes.collect::<Vec<_>>()).await?;
            for (reply, (_, end)) in replies.iter().zip(stretches) {
                let row = reply.row()?;
                // Its rows may have been deleted meanwhile.
                let (Ok(first), Ok(last)) = (row.number(3), row.number(4)) else {
                    continue;
                };
                let counts = self.counts(row)?;
                if counts.matching > 0.0 {
                    sources.push(format!(
                        "FROM {table} WHERE {key} BETWEEN {first} AND {last}"
                    ));
                }
                strata.record(
                    Probe {
                        counts,
                        first,
                        last,
                        end,
                    },
                    row.number(5).ok(),
                );
            }
            stretches = strata.next(PROBES_AT_ONCE);
        }
        self.pick_keys(link, &sources).await?;
        let (counts, read) = (strata.estimate(), strata.read());
        Ok(if strata.is_complete() {
            Estimate {
                counts,
                basis: Basis::Counted,
            }
        } else if planned > read.rows && !(0.5..2.0).contains(&(counts.rows / planned)) {
            // The keys come in more clusters than a sample can map.
            Estimate {
                counts: read.times(planned / read.rows),
                basis: Basis::Rough(read),
            }
        } else {
            Estimate {
                counts,
                basis: Basis::Sampled(read),
            }
        })
    }

    async fn by_pages(&mut self, link: &mut Link, planned: f64) -> Result<Estimate> {
        let share = SAMPLE_ROWS as f64 / planned;
        let source = format!(
            "FROM {} TABLESAMPLE SYSTEM ({}) REPEATABLE (1)",
            self.target.table_sql(),
            share * 100.0
        );
        let read = self.counts(self.ask(link, [self.count(&source, "")]).await?[0].row()?)?;
        self.pick_keys(link, &[format!("{source} WHERE TRUE")])
            .await?;
        Ok(Estimate {
            counts: read.times(planned / read.rows.max(1.0)),
            basis: Basis::Sampled(read),
        })
    }

    /// Nothing can be sought in the middle of such a key, so only its two ends are read.
    async fn by_ends(&mut self, link: &mut Link, planned: f64) -> Result<Estimate> {
        let Target { key, condition, .. } = self.target;
        let (table, mut read) = (self.target.by_key(), Counts::default());
        let is_small = planned <= SAMPLE_ROWS as f64;
        let rows = if is_small {
            SAMPLE_ROWS
        } else {
            SAMPLE_ROWS / 2
        };
        for order in [key.forwards(), key.backwards()] {
            let source = format!("FROM {table} ORDER BY {order} LIMIT {rows}");
            let keys = format!(
                "SELECT tb_key FROM (SELECT {} AS tb_key, CASE WHEN {condition} THEN 1 END AS tb_match {source}) sample \
                 WHERE tb_match = 1 LIMIT {}",
                key.printed(),
                WATCHED_ROWS / 2
            );
            let mut replies = self.ask(link, [self.count(&source, ""), keys]).await?;
            self.keys.extend(Key::all_in(replies.remove(1))?);
            read = read.plus(self.counts(replies[0].row()?)?);
            if read.rows < rows as f64 {
                return Ok(Estimate {
                    counts: read,
                    basis: Basis::Counted,
                });
            }
        }
        let counts = read.times(planned.max(rows as f64) / read.rows);
        Ok(Estimate {
            counts,
            basis: Basis::Rough(read),
        })
    }

    /// Takes as many matching keys from each source, which ends in a `WHERE` clause.
    async fn pick_keys(&mut self, link: &mut Link, sources: &[String]) -> Result<()> {
        const MOST_SOURCES: usize = 100;
        let (printed, condition) = (self.target.key.printed(), &self.target.condition);
        let sources = sources
            .iter()
            .step_by(sources.len().div_ceil(MOST_SOURCES).max(1));
        let each = WATCHED_ROWS / sources.len().max(1);
        let queries: Vec<_> = sources
            .map(|source| format!("SELECT {printed} {source} AND {condition} LIMIT {each}"))
            .collect();
        for reply in self.ask(link, queries).await? {
            self.keys.extend(Key::all_in(reply)?);
        }
        Ok(())
    }

    pub async fn watch(&self, link: &mut Link) -> Result<Watch> {
        if self.keys.is_empty() || self.hot.is_some() {
            return Ok(Watch(HashSet::new(), Instant::now()));
        }
        let Target {
            key,
            table,
            dialect,
            ..
        } = self.target;
        // A large value could be of any size, and a row that changes rarely changes only there.
        let is_small = |base_type: &str| {
            !["blob", "text", "json"]
                .iter()
                .any(|large| base_type.contains(large))
        };
        let columns = table
            .columns
            .iter()
            .filter(|column| is_small(&column.base_type));
        let version = match dialect.is_postgres() {
            true => "xmin".into(),
            false => {
                let sums: Vec<_> = columns
                    .map(|column| format!("CRC32({})", dialect.name(&column.name)))
                    .collect();
                format!("CRC32(CONCAT_WS(',', {}))", sums.join(", "))
            }
        };
        let query = format!(
            "SELECT CONCAT({}, ' ', {version}) FROM {} WHERE {}",
            key.printed(),
            self.target.by_key(),
            key.any_of(&self.keys)?
        );
        let rows = self.ask(link, [query]).await?.remove(0).rows;
        Ok(Watch(
            rows.iter().map(|row| row.text(0).into()).collect(),
            Instant::now(),
        ))
    }

    pub async fn look_again(&self, link: &mut Link, Watch(before, at): Watch) -> Result<Watched> {
        let Watch(after, _) = self.watch(link).await?;
        Ok(Watched {
            rows: before.len(),
            changed: before.difference(&after).count(),
            seconds: at.elapsed().as_secs_f64(),
        })
    }

    /// Counts the rows of `source`, which starts at `FROM`: all, matching, and hot. `more` adds columns.
    fn count(&self, source: &str, more: &str) -> String {
        let (key, condition) = (self.target.key.column_list(), &self.target.condition);
        format!(
            "SELECT COUNT(*), COUNT(tb_hot), COALESCE(SUM(tb_hot), 0){more} FROM (SELECT {key}, \
             CASE WHEN {condition} THEN CASE WHEN {} THEN 1 ELSE 0 END END AS tb_hot {source}) sample",
            self.hot.as_deref().unwrap_or("FALSE")
        )
    }

    fn counts(&self, row: &Row) -> Result<Counts> {
        Ok(Counts {
            rows: row.number(0)?,
            matching: row.number(1)?,
            hot: self.hot.is_some().then_some(row.number(2)?),
        })
    }

    async fn through(
        &self,
        link: &mut Link,
        index: &str,
        query: impl FnOnce(String) -> String,
    ) -> Result<Reply> {
        let mut script = Script::read_only(self.target.dialect, DEADLINE);
        let source = self.target.through_index(&mut script, index);
        let slot = script.push(query(source));
        Ok(slot.take(&mut link.connection().await?.run(script.rollback()).await?))
    }

    async fn ask(
        &self,
        link: &mut Link,
        queries: impl IntoIterator<Item = String>,
    ) -> Result<Vec<Reply>> {
        let mut script = Script::read_only(self.target.dialect, DEADLINE);
        let slots: Vec<_> = queries
            .into_iter()
            .map(|query| script.push(query))
            .collect();
        let mut replies = link.connection().await?.run(script.rollback()).await?;
        Ok(slots
            .into_iter()
            .map(|slot| slot.take(&mut replies))
            .collect())
    }
}

fn mysql_entries(plan: &Reply, index: &str) -> Option<f64> {
    let at = |name: &str| plan.columns.iter().position(|column| column == name);
    let (key, access) = (at("key")?, at("type")?);
    let step = plan
        .rows
        .iter()
        .find(|row| row.text(key) == index && row.text(access) != "index")?;
    step.number(at("rows")?).ok()
}

/// PostgreSQL takes no hints: with `task.index` it uses whichever index it likes best.
fn postgres_entries(node: &Value, index: &str, any_will_do: bool) -> Option<f64> {
    let seeks = node["Index Name"].is_string()
        && (node["Index Cond"].is_string() || node["Filter"].is_null());
    if seeks && (any_will_do || node["Index Name"] == index) {
        return node["Plan Rows"].as_f64();
    }
    let inner = node["Plans"].as_array()?.iter();
    inner
        .filter_map(|node| postgres_entries(node, index, any_will_do))
        .reduce(|a, b| a + b)
}
