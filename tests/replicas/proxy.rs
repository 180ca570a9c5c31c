//! Stands between one replica and its database, and cuts their connections.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cut {
    Now,
    /// In place of the server's next reply, so that a write is made and its sender cannot tell.
    AtTheReply,
}

pub struct Proxy {
    pub address: SocketAddr,
    cuts: watch::Sender<Cut>,
    requests: Arc<AtomicUsize>,
}

impl Proxy {
    pub async fn to(server: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let proxy = Proxy {
            address: listener.local_addr().unwrap(),
            cuts: watch::Sender::new(Cut::Now),
            requests: Arc::default(),
        };
        let (cuts, requests) = (proxy.cuts.clone(), proxy.requests.clone());
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, server, cuts.subscribe(), requests.clone()));
            }
        });
        proxy
    }

    /// Cuts every connection that is open now.
    pub fn cut(&self, cut: Cut) {
        self.cuts.send_replace(cut);
    }

    /// How many times the client has sent something. A small query is sent at once.
    pub fn requests(&self) -> usize {
        self.requests.load(SeqCst)
    }
}

async fn relay(
    mut client: TcpStream,
    server: SocketAddr,
    mut cuts: watch::Receiver<Cut>,
    requests: Arc<AtomicUsize>,
) -> io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut up, mut down, mut cut) = (vec![0; 1 << 16], vec![0; 1 << 16], None);
    while cut != Some(Cut::Now) {
        tokio::select! {
            Ok(()) = cuts.changed() => cut = Some(*cuts.borrow()),
            read = client.read(&mut up) => match read? {
                0 => break,
                count => {
                    requests.fetch_add(1, SeqCst);
                    server.write_all(&up[..count]).await?;
                }
            },
            read = server.read(&mut down) => match read? {
                count @ 1.. if cut.is_none() => client.write_all(&down[..count]).await?,
                _ => break,
            },
        }
    }
    Ok(())
}
