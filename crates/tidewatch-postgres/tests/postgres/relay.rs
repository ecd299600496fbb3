//! Stands between a sink and the server, to hold back one commit.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use tidewatch_postgres::Database;

use crate::rig::{Rig, wait_until};

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Passing,
    /// Waits for a commit of rows.
    Armed {
        hangs_up: bool,
    },
    Holding,
}

#[derive(Clone)]
pub struct Relay {
    stage: Arc<Mutex<Stage>>,
    pub database: Database,
}

impl Relay {
    pub fn start(rig: &Rig) -> Self {
        let (listener, server) = (TcpListener::bind("127.0.0.1:0").unwrap(), rig.server.address());
        let url = rig.server.url().replace(&server, &listener.local_addr().unwrap().to_string());
        let database = rig.database_at(&format!("{url}?sslmode=disable"));
        let relay = Self { stage: Arc::new(Mutex::new(Stage::Passing)), database };
        let serving = relay.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (serving, server) = (serving.clone(), TcpStream::connect(&server).unwrap());
                let (mut answers, mut to_client) = (server.try_clone().unwrap(), client.try_clone().unwrap());
                thread::spawn(move || {
                    _ = io::copy(&mut answers, &mut to_client);
                    to_client.shutdown(Shutdown::Write)
                });
                thread::spawn(move || serving.pass_requests(client, server));
            }
        });
        relay
    }

    fn pass_requests(&self, mut client: TcpStream, mut server: TcpStream) -> io::Result<()> {
        let (mut buffer, mut has_rows) = (vec![0; 1 << 16], false);
        while let length @ 1.. = client.read(&mut buffer)? {
            let text = String::from_utf8_lossy(&buffer[..length]);
            has_rows |= text.contains("unnest($");
            if text.contains("COMMIT\0")
                && std::mem::take(&mut has_rows)
                && let Stage::Armed { hangs_up } = self.stage()
            {
                if hangs_up {
                    client.shutdown(Shutdown::Both)?;
                }
                self.set(Stage::Holding);
                wait_until(|| self.stage() == Stage::Passing);
            }
            server.write_all(&buffer[..length])?;
        }
        server.shutdown(Shutdown::Write)
    }

    /// Returns when the commit that `cause` leads to is being held. To the server, its client has frozen.
    pub fn hold_commit(&self, hangs_up: bool, cause: impl FnOnce()) {
        self.set(Stage::Armed { hangs_up });
        cause();
        wait_until(|| self.stage() == Stage::Holding);
    }

    pub fn release(&self) {
        self.set(Stage::Passing);
    }

    fn stage(&self) -> Stage {
        *self.stage.lock().unwrap()
    }

    fn set(&self, stage: Stage) {
        *self.stage.lock().unwrap() = stage;
    }
}
