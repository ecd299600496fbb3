//! One of the hosts in a database's URL.

use std::fmt;
use std::net::IpAddr;

use tidewatch::Result;

use crate::parameters::Parameters;

const DEFAULT_PORT: u16 = 5432;

#[derive(Clone)]
pub(crate) struct Server {
    /// A name, an address, or the folder of a Unix socket.
    pub(crate) host: String,
    /// `hostaddr`: the address to connect to. The host's name then serves only for TLS.
    pub(crate) address: Option<IpAddr>,
    pub(crate) port: u16,
}

impl Server {
    /// The servers that the parameters name, of which there is at least one.
    pub(crate) fn list(parameters: &Parameters) -> Result<Vec<Self>> {
        let [hosts, addresses, ports] = ["host", "hostaddr", "port"].map(|name| parameters.list(name));
        let hosts = if hosts.is_empty() { &addresses } else { &hosts };
        if hosts.is_empty() || hosts.contains(&"") {
            return Err("a database's URL must name a host, as in postgres://user@localhost/database".into());
        } else if ![0, hosts.len()].contains(&addresses.len()) {
            return Err(parameters.error("hostaddr", "must have one address for each host"));
        } else if ![0, 1, hosts.len()].contains(&ports.len()) {
            return Err(parameters.error("port", "must have one port, or one for each host"));
        }
        let server = |(index, host): (usize, &&str)| {
            let port = ports.get(index).or(ports.first()).filter(|port| !port.is_empty());
            let port = port.map_or(Ok(DEFAULT_PORT), |port| port.trim().parse());
            let address = addresses.get(index).map(|address| address.parse()).transpose();
            Ok(Self {
                host: (*host).to_owned(),
                address: address.map_err(|_| parameters.error("hostaddr", "is not an IP address"))?,
                port: port.map_err(|_| parameters.error("port", "is not the number of a port"))?,
            })
        };
        hosts.iter().enumerate().map(server).collect()
    }

    pub(crate) fn is_unix_socket(&self) -> bool {
        self.host.starts_with('/') && self.address.is_none()
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port, .. } = self;
        if host.contains([':', '/']) { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}
