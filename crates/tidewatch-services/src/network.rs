//! Hosts in network namespaces of their own, joined by a bridge. They are within a user namespace, so they need no root.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use crate::program::output;
use crate::unique::unique_name;

/// Ends each shell's script: it reports that it is ready, waits for its standard input to close, and kills its process group.
/// So a namespace and its `socat` relays end with the test, even if that is killed.
const KEEP_ALIVE: &str = "echo; cat; kill 0";

/// A network of hosts for cluster tests. They can reach each other and chosen loopback servers of the test, and nothing else.
pub struct Network {
    /// The shell whose namespace has the bridge.
    switch: Child,
    hosts: Vec<Child>,
    /// The shell outside the namespaces that relays from a Unix socket in `sockets` to each server.
    relays: Child,
    servers: Vec<String>,
    sockets: PathBuf,
}

impl Network {
    /// Each host will reach these `127.0.0.1:PORT` servers at the same address, even while it is [cut off](Self::cut).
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
            switch: spawn_shell(unshare, "ip link add name hub type bridge; ip link set hub up;"),
            hosts: Vec::new(),
            relays: spawn_shell(Command::new("env"), &String::from_iter(servers.iter().map(relay))),
            servers: servers.to_vec(),
            sockets,
        }
    }

    /// The IP address of the hosts that are added with this number.
    pub fn ip(number: usize) -> String {
        format!("10.77.0.{}", number + 1)
    }

    /// Adds a host with the address [`ip(number)`](Self::ip), and returns its index. To replace one,
    /// cut it off and add another with its number.
    pub fn add_host(&mut self, number: usize) -> usize {
        let (index, mut unshare) = (self.hosts.len(), enter(&self.switch));
        let relay = |server| {
            let (port, sockets) = (port_of(server), self.sockets.display());
            format!(
                "socat TCP-LISTEN:{port},bind=127.0.0.1,fork,nodelay,backlog=64 UNIX-CONNECT:{sockets}/{port} 2>/dev/null &"
            )
        };
        unshare.args(["unshare", "--net"]);
        let host = spawn_shell(
            unshare,
            &format!("ip link set lo up; {}", String::from_iter(self.servers.iter().map(relay))),
        );
        let peer = format!("eth0 address 02:00:00:00:00:{:02x} netns {}", number + 1, host.id());
        run(&self.switch, &format!("ip link add name port{index} master hub up type veth peer name {peer}"));
        run(&host, &format!("ip address add {}/24 dev eth0; ip link set eth0 up", Self::ip(number)));
        self.hosts.push(host);
        index
    }

    /// A copy of `command` that runs on a host. The child's process id is the program's own, so signals reach it.
    pub fn on(&self, host: usize, command: &Command) -> Command {
        let mut moved = enter(&self.hosts[host]);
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

    /// Partitions a host from the others. Packets are dropped silently, so neither side gets a reset.
    pub fn cut(&self, host: usize) {
        run(&self.switch, &format!("ip link set port{host} nomaster"));
    }

    /// Reconnects a host that was [cut off](Self::cut).
    pub fn mend(&self, host: usize) {
        run(&self.switch, &format!("ip link set port{host} master hub"));
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        // `wait` first closes each shell's standard input, which ends it.
        self.hosts.iter_mut().chain([&mut self.switch, &mut self.relays]).for_each(|shell| _ = shell.wait());
        _ = std::fs::remove_dir_all(&self.sockets);
    }
}

fn port_of(server: &String) -> String {
    server.strip_prefix("127.0.0.1:").unwrap_or_else(|| panic!("{server} is not on loopback")).to_owned()
}

/// Runs `script` in a shell that `command` starts, in a new process group. Returns when it has run, with the shell still alive.
fn spawn_shell(mut command: Command, script: &str) -> Child {
    command.process_group(0);
    command
        .args(["sh", "-ec", &format!("{script} {KEEP_ALIVE}")])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut shell = command.spawn().expect("the cluster's tests need unshare and nsenter");
    let ready = BufReader::new(shell.stdout.as_mut().expect("it is piped")).lines().next();
    assert!(ready.is_some(), "a network namespace could not be made: standard error has the reason");
    shell
}

/// A command that runs its arguments in the shell's namespaces.
fn enter(shell: &Child) -> Command {
    let mut nsenter = Command::new("nsenter");
    nsenter.args(["--target", &shell.id().to_string(), "--user", "--net", "--preserve-credentials"]);
    nsenter
}

fn run(shell: &Child, script: &str) {
    output(enter(shell).args(["sh", "-ec", script]), "");
}
