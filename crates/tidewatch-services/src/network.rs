//! Hosts in network namespaces of their own, joined by a bridge. They are within a user namespace, so they need no root.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use crate::name::unique_name;
use crate::program::output;

/// Each namespace lasts until its holder's input closes, which happens even if the test is killed. So do its relays.
const HOLD: &str = "echo; cat; kill 0";

/// Some hosts that reach each other, some of the test's loopback servers, and nothing else.
pub struct Network {
    switch: Child,
    hosts: Vec<Child>,
    relays: Child,
    servers: Vec<String>,
    sockets: PathBuf,
}

impl Network {
    /// Each host will find these `127.0.0.1:PORT` at the same address, even while it is [cut off](Self::cut).
    pub fn new(servers: &[String]) -> Self {
        let sockets = std::env::temp_dir().join(unique_name("tidewatch-network"));
        std::fs::create_dir(&sockets).expect("can't make a folder for the relays");
        let relay = |server| {
            format!(
                "socat UNIX-LISTEN:{}/{},fork TCP:{server},nodelay 2>/dev/null &",
                sockets.display(),
                port_of(server)
            )
        };
        let mut unshare = Command::new("unshare");
        unshare.args(["--user", "--map-root-user", "--net"]);
        Self {
            switch: hold(unshare, "ip link add name hub type bridge; ip link set hub up;"),
            hosts: Vec::new(),
            relays: hold(Command::new("env"), &String::from_iter(servers.iter().map(relay))),
            servers: servers.to_vec(),
            sockets,
        }
    }

    /// The IP address of the hosts that are added with this number.
    pub fn ip(number: usize) -> String {
        format!("10.77.0.{}", number + 1)
    }

    /// Adds a host and returns its place. To replace one, cut it off and add another with its number.
    pub fn add_host(&mut self, number: usize) -> usize {
        let (place, mut unshare) = (self.hosts.len(), within(&self.switch));
        let relay = |server| {
            let (port, sockets) = (port_of(server), self.sockets.display());
            format!(
                "socat TCP-LISTEN:{port},bind=127.0.0.1,fork,nodelay,backlog=64 UNIX-CONNECT:{sockets}/{port} 2>/dev/null &"
            )
        };
        unshare.args(["unshare", "--net"]);
        let host = hold(
            unshare,
            &format!("ip link set lo up; {}", String::from_iter(self.servers.iter().map(relay))),
        );
        let peer = format!("eth0 address 02:00:00:00:00:{:02x} netns {}", number + 1, host.id());
        run(&self.switch, &format!("ip link add name port{place} master hub up type veth peer name {peer}"));
        run(&host, &format!("ip address add {}/24 dev eth0; ip link set eth0 up", Self::ip(number)));
        self.hosts.push(host);
        place
    }

    /// The same program, arguments, variables and folder on a host. Its process id is the program's own.
    pub fn on(&self, host: usize, command: &Command) -> Command {
        let mut moved = within(&self.hosts[host]);
        moved.arg(command.get_program()).args(command.get_args());
        for (name, value) in command.get_envs() {
            match value {
                Some(value) => moved.env(name, value),
                None => moved.env_remove(name),
            };
        }
        command.get_current_dir().map(|folder| moved.current_dir(folder));
        moved
    }

    /// Drops every packet between a host and the others, and tells neither side.
    pub fn cut(&self, host: usize) {
        run(&self.switch, &format!("ip link set port{host} nomaster"));
    }

    /// Undoes that.
    pub fn mend(&self, host: usize) {
        run(&self.switch, &format!("ip link set port{host} master hub"));
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        // This closes each one's input first.
        self.hosts
            .iter_mut()
            .chain([&mut self.switch, &mut self.relays])
            .for_each(|holder| _ = holder.wait());
        _ = std::fs::remove_dir_all(&self.sockets);
    }
}

fn port_of(server: &String) -> String {
    server.strip_prefix("127.0.0.1:").unwrap_or_else(|| panic!("{server} is not on loopback")).to_owned()
}

/// Returns once the script has run, in a process group of its own.
fn hold(mut command: Command, script: &str) -> Child {
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    command.args(["sh", "-ec", &format!("{script} {HOLD}")]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut holder = command.spawn().expect("the cluster's tests need unshare and nsenter");
    let said = BufReader::new(holder.stdout.as_mut().expect("it is piped")).lines().next();
    assert!(said.is_some(), "a network namespace could not be made: standard error has the reason");
    holder
}

fn within(holder: &Child) -> Command {
    let mut nsenter = Command::new("nsenter");
    nsenter.args(["--target", &holder.id().to_string(), "--user", "--net", "--preserve-credentials"]);
    nsenter
}

fn run(holder: &Child, script: &str) {
    output(within(holder).args(["sh", "-ec", script]), "");
}
