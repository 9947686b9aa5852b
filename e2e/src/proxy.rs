//! A TCP proxy that breaks the round trips that a test chooses. It knows no protocol.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
};

use url::Url;

use crate::{Db, free_address};

/// What becomes of a request. To freeze a connection, block before answering.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Deliver,
    /// Closes the connection in its place.
    CutBefore,
    /// Delivers half of it, then closes.
    CutHalfway,
    /// Delivers it and closes at once, while the server is at work.
    CutAfter,
    /// Delivers it, and closes in place of the reply.
    LoseReply,
    /// Delivers it, and from then on lets nothing through, not even a close.
    GoSilent,
}

/// Bytes from the client, which the test may also change.
pub struct Request<'a> {
    pub bytes: &'a mut [u8],
    /// Counts the proxy's connections from 0.
    pub connection: usize,
}

impl Request<'_> {
    /// Needs TLS to be off.
    pub fn position(&self, text: &str) -> Option<usize> {
        self.bytes
            .windows(text.len())
            .position(|window| window == text.as_bytes())
    }

    pub fn contains(&self, text: &str) -> bool {
        self.position(text).is_some()
    }
}

type Judge = dyn Fn(Request) -> Fate + Send + Sync;

/// Stands in front of one database until dropped.
pub struct Proxy {
    /// The database's URL by way of the proxy.
    pub url: String,
    address: SocketAddr,
    closed: Arc<AtomicBool>,
}

impl Proxy {
    pub fn new(db: &Db, judge: impl Fn(Request) -> Fate + Send + Sync + 'static) -> Self {
        let server = Url::parse(&db.url)
            .expect("a database URL")
            .socket_addrs(|| None)
            .expect("its address")[0];
        let address = free_address();
        let listener = TcpListener::bind(address).expect("the proxy's port");
        let (judge, closed): (Arc<Judge>, _) = (Arc::new(judge), Arc::new(AtomicBool::new(false)));
        let is_closed = closed.clone();
        thread::spawn(move || {
            let mut links = Vec::new();
            let clients = listener
                .incoming()
                .flatten()
                .take_while(|_| !is_closed.load(SeqCst));
            for (connection, client) in clients.enumerate() {
                let Ok(server) = TcpStream::connect(server) else {
                    continue;
                };
                let link = Arc::new(Link {
                    client,
                    server,
                    lose_reply: false.into(),
                    silent: false.into(),
                });
                links.push(link.clone());
                let (replies, judge) = (link.clone(), judge.clone());
                thread::spawn(move || replies.close_after(replies.carry_replies()));
                thread::spawn(move || link.close_after(link.carry_requests(connection, &*judge)));
            }
            links.iter().for_each(|link| link.close());
        });
        Self {
            url: db.url_at(address),
            address,
            closed,
        }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.closed.store(true, SeqCst);
        let _ = TcpStream::connect(self.address); // wakes the listener
    }
}

struct Link {
    client: TcpStream,
    server: TcpStream,
    lose_reply: AtomicBool,
    silent: AtomicBool,
}

impl Link {
    fn carry_requests(&self, connection: usize, judge: &Judge) -> io::Result<()> {
        self.server.set_nodelay(true)?;
        let mut buffer = vec![0; 1 << 16];
        loop {
            let length @ 1.. = (&self.client).read(&mut buffer)? else {
                return Ok(());
            };
            let fate = judge(Request {
                bytes: &mut buffer[..length],
                connection,
            });
            self.lose_reply.fetch_or(fate == Fate::LoseReply, SeqCst);
            self.silent.fetch_or(fate == Fate::GoSilent, SeqCst);
            let delivered = match fate {
                Fate::CutBefore => 0,
                Fate::CutHalfway => length / 2,
                _ => length,
            };
            (&self.server).write_all(&buffer[..delivered])?;
            if !matches!(fate, Fate::Deliver | Fate::LoseReply) {
                return Ok(());
            }
        }
    }

    fn carry_replies(&self) -> io::Result<()> {
        self.client.set_nodelay(true)?;
        let mut buffer = vec![0; 1 << 16];
        loop {
            let length = (&self.server).read(&mut buffer)?;
            if length == 0 || self.lose_reply.load(SeqCst) || self.silent.load(SeqCst) {
                return Ok(());
            }
            (&self.client).write_all(&buffer[..length])?;
        }
    }

    fn close_after(&self, _end: io::Result<()>) {
        if !self.silent.load(SeqCst) {
            self.close();
        }
    }

    fn close(&self) {
        let _ = self.client.shutdown(Shutdown::Both);
        let _ = self.server.shutdown(Shutdown::Both);
    }
}
