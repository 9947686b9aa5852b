//! Takes rows out of the source as SQL for another server. A very large row goes in pieces.

use super::{
    pair::{Pair, Side},
    route::{PRINTING, Route, list},
};
use crate::{
    Cause, Error, Result,
    db::{Connection, Dialect, Row, Script},
    keys::Key,
    task::{CHUNK_BYTES, Lease, Target},
};

/// In hex it is still half of the least usual `max_allowed_packet`.
const PIECE: u64 = 2 << 20;

/// One row on its way.
pub struct Parcel {
    pub key: Key,
    pub digest: String,
    /// For `VALUES`.
    pub tuple: String,
}

/// A row that is too large to hold in memory.
pub struct Freight {
    pub key: Key,
    pub digest: String,
    /// For each written column: its printed value or, if it is long, its length.
    cells: Vec<Option<String>>,
}

pub struct Carrier<'a> {
    pub target: &'a Target,
    pub route: &'a Route,
}

impl Carrier<'_> {
    /// `None` if a row is gone or is too large. `keys` are in the order of the key.
    pub async fn parcels(
        &self,
        source: &mut Connection,
        keys: &[Key],
    ) -> Result<Option<Vec<Parcel>>> {
        let small = format!("{} <= {CHUNK_BYTES}", self.route.weight());
        let values = self.digest_and(Pair::printed);
        let rows = self.read(source, &values, keys, &small).await?;
        if rows.len() != keys.len() {
            return Ok(None);
        }
        let parcel = |(key, row): (&Key, Row)| {
            let values = self
                .route
                .written()
                .enumerate()
                .map(|(at, pair)| pair.literal(row.optional(at + 1)));
            Ok(Parcel {
                key: key.clone(),
                digest: digest_in(&row)?,
                tuple: format!("({})", values.collect::<Result<Vec<_>>>()?.join(",")),
            })
        };
        keys.iter()
            .zip(rows)
            .map(parcel)
            .collect::<Result<_>>()
            .map(Some)
    }

    pub async fn freight(&self, source: &mut Connection, key: &Key) -> Result<Freight> {
        let cells = self.digest_and(|pair| match pair.is_long() {
            true => format!("LENGTH({})", whole(pair)),
            false => pair.printed(),
        });
        let row = self.read_one(source, &cells, key).await?;
        Ok(Freight {
            key: key.clone(),
            digest: digest_in(&row)?,
            cells: row.0[1..].to_vec(),
        })
    }

    /// Moves the long values into variables of the archive's open transaction, a piece at a time.
    pub async fn ship(
        &self,
        lease: &mut Lease<'_>,
        archive: &mut Connection,
        freight: &Freight,
    ) -> Result<Parcel> {
        let dialect = archive.dialect();
        let (mut values, mut pieces) = (Vec::new(), 0);
        for (pair, cell) in self.route.written().zip(&freight.cells) {
            let Some(length) = cell.as_ref().filter(|_| pair.is_long()) else {
                values.push(pair.literal(cell.as_deref())?);
                continue;
            };
            let length: u64 = length
                .parse()
                .map_err(|_| Error::failed("the server returned no length"))?;
            require_room(archive, pair, length).await?;
            let first = pieces;
            for start in (1..=length.max(1)).step_by(PIECE as usize) {
                let row = self
                    .read_one(lease.connection, &piece(pair, start), &freight.key)
                    .await?;
                let mut script = Script::new(dialect);
                script.push(store(dialect, pieces, row.text(0)));
                archive.run(script).await?;
                lease.renew().await?;
                pieces += 1;
            }
            values.push(joined(pair, first..pieces));
        }
        // The pieces were read one after another, and must be of one version of the row.
        if digest_in(
            &self
                .read_one(lease.connection, &self.digest(), &freight.key)
                .await?,
        )? != freight.digest
        {
            return Err(changed());
        }
        Ok(Parcel {
            key: freight.key.clone(),
            digest: freight.digest.clone(),
            tuple: format!("({})", values.join(",")),
        })
    }

    /// The values are renamed, or PostgreSQL would sort by the text of a key's column.
    fn digest_and(&self, value: impl Fn(&Pair) -> String) -> String {
        let values = list(self.route.written().enumerate(), |(at, pair)| {
            format!("{} AS tb_value_{at}", value(pair))
        });
        format!("{} AS tb_digest, {values}", self.digest())
    }

    fn digest(&self) -> String {
        self.route.digest(Side::Source)
    }

    async fn read_one(&self, source: &mut Connection, values: &str, key: &Key) -> Result<Row> {
        self.read(source, values, std::slice::from_ref(key), "TRUE")
            .await?
            .pop()
            .ok_or_else(changed)
    }

    async fn read(
        &self,
        source: &mut Connection,
        values: &str,
        keys: &[Key],
        condition: &str,
    ) -> Result<Vec<Row>> {
        let Target { dialect, key, .. } = self.target;
        let order = key.forwards();
        let query = format!(
            "SELECT {values} FROM {} WHERE {} AND {condition} ORDER BY {order}",
            self.target.by_key(),
            key.any_of(keys)?
        );
        let mut script = Script::begin(*dialect);
        let rows = script.with_settings(printing(*dialect), |script| Ok(script.push(query)))?;
        Ok(rows.take(&mut source.run(script.commit()).await?).rows)
    }
}

/// The settings that a digest needs.
pub fn printing(dialect: Dialect) -> &'static [(&'static str, &'static str)] {
    if dialect.is_postgres() {
        &PRINTING
    } else {
        &[]
    }
}

pub fn changed() -> Error {
    Error::Busy("a row changed while it was being copied".into())
}

fn digest_in(row: &Row) -> Result<String> {
    let digest = row
        .optional(0)
        .filter(|digest| digest.bytes().all(|c| c.is_ascii_hexdigit()));
    digest
        .map(String::from)
        .ok_or_else(|| too_large("a value is larger than the source's max_allowed_packet".into()))
}

async fn require_room(archive: &mut Connection, pair: &Pair, length: u64) -> Result<()> {
    if archive.dialect().is_postgres() {
        return Ok(());
    }
    let mut script = Script::new(archive.dialect());
    let room = script.push("SELECT @@max_allowed_packet");
    if length <= room.of(&archive.run(script).await?).row()?.number(0)? {
        return Ok(());
    }
    Err(too_large(format!(
        "column {} has {length} bytes, more than the archive's max_allowed_packet",
        pair.source.name
    )))
}

fn too_large(what: String) -> Error {
    Error::Failed {
        cause: Cause::Data,
        message: format!("{what}; raise that setting"),
    }
}

/// Its text is twice its size, and would be made anew for every piece.
fn is_bytea(pair: &Pair) -> bool {
    pair.source.base_type == "bytea"
}

/// What is cut into pieces.
fn whole(pair: &Pair) -> String {
    let name = pair.name(Side::Source);
    if is_bytea(pair) {
        name
    } else {
        pair.exact(Side::Source, &name)
    }
}

fn piece(pair: &Pair, start: u64) -> String {
    let piece = format!("SUBSTR({}, {start}, {PIECE})", whole(pair));
    match pair.dialect {
        Dialect::Postgres if is_bytea(pair) => format!("encode({piece}, 'hex')"),
        Dialect::Postgres => piece,
        _ => format!("HEX({piece})"),
    }
}

fn store(dialect: Dialect, number: usize, piece: &str) -> String {
    let piece = dialect.text(piece);
    match dialect {
        Dialect::Postgres => {
            format!("SELECT set_config('throttled_batch.piece_{number}', {piece}, true) IS NULL")
        }
        _ => format!("SET @tb_piece_{number} = UNHEX({piece})"),
    }
}

fn joined(pair: &Pair, pieces: std::ops::Range<usize>) -> String {
    if !pair.dialect.is_postgres() {
        return format!(
            "CONVERT(CONCAT({}) USING {})",
            list(pieces, |number| format!("@tb_piece_{number}")),
            pair.charset()
        );
    }
    let pieces = list(pieces, |number| {
        format!("current_setting('throttled_batch.piece_{number}')")
    });
    let text = format!("array_to_string(ARRAY[{pieces}], '')");
    if is_bytea(pair) {
        format!("decode({text}, 'hex')")
    } else {
        format!("{text}::{}", pair.archive.full_type)
    }
}
