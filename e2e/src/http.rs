//! The least HTTP server that Prometheus can scrape, or that can pose as a broken one.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Weak},
    thread,
};

type Reply = dyn Fn() -> (u16, String) + Send + Sync;

/// Answers every request with the status and body that a function returns, until dropped.
pub struct HttpStub {
    pub address: SocketAddr,
    reply: Option<Arc<Reply>>,
}

impl HttpStub {
    pub fn serve(
        address: SocketAddr,
        reply: impl Fn() -> (u16, String) + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let listener = TcpListener::bind(address)?;
        let address = listener.local_addr()?;
        let reply: Arc<Reply> = Arc::new(reply);
        let while_alive: Weak<Reply> = Arc::downgrade(&reply);
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let Some(reply) = while_alive.upgrade() else {
                    return;
                };
                thread::spawn(move || answer(&stream, &*reply));
            }
        });
        Ok(Self {
            address,
            reply: Some(reply),
        })
    }
}

impl Drop for HttpStub {
    fn drop(&mut self) {
        self.reply = None;
        let _ = TcpStream::connect(self.address); // wakes the listener, which then ends
    }
}

fn answer(mut stream: &TcpStream, reply: &Reply) -> io::Result<()> {
    for line in BufReader::new(stream).lines() {
        if line?.is_empty() {
            break;
        }
    }
    let (status, body) = reply();
    let length = body.len();
    let head =
        format!("HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n");
    stream.write_all((head + &body).as_bytes())
}
