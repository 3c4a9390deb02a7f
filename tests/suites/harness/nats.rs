//! Runs `nats-server`, and links to it that a test can cut.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU16, AtomicU64};
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use serde_json::Value;
use tempfile::TempDir;

use super::eventually;

/// A server with JetStream on loopback, which is killed when this is dropped.
pub struct Nats {
    folder: TempDir,
    pub process: Child,
    /// It changes with each start.
    port: Arc<AtomicU16>,
}

impl Nats {
    /// `settings` are more lines for its configuration.
    pub fn start(settings: &str) -> Self {
        Self::with_storage("4GB", settings)
    }

    pub fn with_storage(size: &str, settings: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let common = "listen: 127.0.0.1:-1\nports_file_dir: '.'\nlog_file: log\njetstream { store_dir: store";
        fs::write(
            folder.path().join("nats.conf"),
            format!("{common}, max_file_store: {size} }}\n{settings}"),
        )
        .unwrap();
        let (process, port) = launch(&folder);
        Self { folder, process, port: Arc::new(port.into()) }
    }

    pub fn cluster() -> [Self; 3] {
        let ports = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let ports = ports.map(|listener| listener.local_addr().unwrap().port());
        let routes = ports.map(|port| format!("nats://127.0.0.1:{port}"));
        let settings = |port| {
            format!(
                "server_name: s{port}\ncluster {{ name: test, listen: 127.0.0.1:{port}, routes: {routes:?} }}"
            )
        };
        ports.map(|port| Self::start(&settings(port)))
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port.load(Relaxed))
    }

    /// Its name in its cluster.
    pub fn name(&self) -> String {
        let mut greeting = String::new();
        BufReader::new(TcpStream::connect(self.address()).unwrap())
            .read_line(&mut greeting)
            .unwrap();
        let info: Value = serde_json::from_str(greeting.trim_start_matches("INFO")).unwrap();
        info["server_name"].as_str().unwrap().into()
    }

    pub fn kill(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }

    /// Starts it again after [`Self::kill`]. Only cables find it again.
    pub fn revive(&mut self) {
        let (process, port) = launch(&self.folder);
        self.process = process;
        self.port.store(port, Relaxed);
    }

    pub fn lose_storage(&self) {
        fs::remove_dir_all(self.folder.path().join("store")).unwrap();
    }

    pub fn cable(&self) -> Cable {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let cable = Cable {
            url: format!("nats://{}", listener.local_addr().unwrap()),
            link: Arc::default(),
        };
        let (link, port) = (Arc::downgrade(&cable.link), Arc::clone(&self.port));
        thread::spawn(move || {
            for (near, link) in
                listener.incoming().flatten().map_while(|it| Some((it, link.upgrade()?)))
            {
                if let Ok(far) = TcpStream::connect(("127.0.0.1", port.load(Relaxed))) {
                    link.join(near, far);
                }
            }
        });
        cable
    }

    /// Sends a request in NATS's own protocol, and gives the answer.
    pub fn request(&self, subject: &str, payload: &str) -> Value {
        let mut connection = TcpStream::connect(self.address()).unwrap();
        let length = payload.len();
        write!(
            connection,
            "CONNECT {{}}\r\nSUB answer 1\r\nPUB {subject} answer {length}\r\n{payload}\r\n"
        )
        .unwrap();
        let lines = BufReader::new(connection).lines().map(Result::unwrap);
        serde_json::from_str(&lines.skip_while(|line| !line.starts_with("MSG")).nth(1).unwrap())
            .unwrap()
    }

    pub fn stream(&self, name: &str) -> Value {
        self.request(&format!("$JS.API.STREAM.INFO.{name}"), "")
    }
}

impl Drop for Nats {
    fn drop(&mut self) {
        self.kill();
    }
}

fn launch(folder: &TempDir) -> (Child, u16) {
    // Debian installs it there.
    let path = format!("{}:/usr/sbin", std::env::var("PATH").unwrap());
    let mut command = Command::new("nats-server");
    command.args(["-c", "nats.conf"]).current_dir(folder).env("PATH", path).stdin(Stdio::null());
    let mut process = command.spawn().expect("nats-server is missing; run `make test`");
    let (ports, mut port) =
        (folder.path().join(format!("nats-server_{}.ports", process.id())), None);
    eventually(|| {
        let log = || fs::read_to_string(folder.path().join("log")).unwrap_or_default();
        assert!(process.try_wait().unwrap().is_none(), "{}", log());
        let listed: Value =
            serde_json::from_slice(&fs::read(&ports).unwrap_or_default()).unwrap_or_default();
        port = listed["nats"][0].as_str().and_then(|url| url.rsplit(':').next()?.parse().ok());
        port.is_some()
    });
    (process, port.unwrap())
}

/// One client's way to a server.
pub struct Cable {
    pub url: String,
    link: Arc<Link>,
}

#[derive(Default)]
struct Link {
    /// It loses whatever comes after so many bytes.
    cut_at: Mutex<Option<u64>>,
    bytes: AtomicU64,
    sockets: Mutex<Vec<TcpStream>>,
}

impl Link {
    fn is_cut(&self) -> bool {
        self.cut_at.lock().unwrap().is_some_and(|bytes| self.bytes.load(Relaxed) >= bytes)
    }

    fn join(self: Arc<Self>, near: TcpStream, far: TcpStream) {
        let copy = |socket: &TcpStream| socket.try_clone().unwrap();
        self.sockets.lock().unwrap().extend([copy(&near), copy(&far)]);
        for (mut from, mut to) in [(copy(&near), copy(&far)), (far, near)] {
            let (link, mut buffer) = (Arc::clone(&self), vec![0; 64 << 10]);
            to.set_nodelay(true).unwrap();
            thread::spawn(move || {
                while let Ok(length @ 1..) = from.read(&mut buffer)
                    && (link.is_cut() || to.write_all(&buffer[..length]).is_ok())
                {
                    link.bytes.fetch_add(length as u64, Relaxed);
                }
                to.shutdown(Shutdown::Both)
            });
        }
    }
}

impl Cable {
    /// All that is sent from now on is lost, and neither end is told.
    pub fn cut(&self) {
        self.cut_after(0);
    }

    /// The same once [`Self::bytes`] reaches this.
    pub fn cut_after(&self, bytes: u64) {
        *self.link.cut_at.lock().unwrap() = Some(bytes);
    }

    /// Resets its connections, and lets new ones through.
    pub fn mend(&self) {
        let mut sockets = self.link.sockets.lock().unwrap();
        sockets.drain(..).for_each(|socket| _ = socket.shutdown(Shutdown::Both));
        *self.link.cut_at.lock().unwrap() = None;
    }

    /// How much has gone through it, both ways.
    pub fn bytes(&self) -> u64 {
        self.link.bytes.load(Relaxed)
    }
}
