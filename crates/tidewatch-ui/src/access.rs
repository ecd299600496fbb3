//! Who may see the job, which shows customers' data.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};

use hyper::HeaderMap;
use hyper::header::{AUTHORIZATION, HOST};
use hyper::http::uri::Authority;
use subtle::ConstantTimeEq;
use tidewatch::Result;
use tidewatch::connector::Secret;

/// The environment variable that holds the token.
pub const TOKEN_VARIABLE: &str = "TIDEWATCH_UI_TOKEN";
const HOSTS_VARIABLE: &str = "TIDEWATCH_UI_HOSTS";
const SHORTEST_TOKEN: usize = 16;

/// Who may see the job. By default that is this machine alone.
///
/// A request's `Host` must be an IP address, `localhost`, the name in the address that is served, or one that is allowed here.
/// Otherwise a stranger's site could point its own name at this machine and read the page.
#[derive(Clone, Debug, Default)]
pub struct Access {
    token: Option<Secret>,
    hosts: Vec<String>,
}

impl Access {
    /// Takes the token from `TIDEWATCH_UI_TOKEN` and further host names, with commas, from `TIDEWATCH_UI_HOSTS`.
    pub fn from_environment() -> Self {
        let [token, hosts] =
            [TOKEN_VARIABLE, HOSTS_VARIABLE].map(|name| std::env::var(name).unwrap_or_default());
        let access = hosts
            .split(',')
            .map(str::trim)
            .filter(|it| !it.is_empty())
            .fold(Self::default(), Self::allowing_host);
        if token.trim().is_empty() { access } else { access.with_token(Secret::new(token.trim())) }
    }

    /// Asks for `Authorization: Bearer TOKEN` for all that shows data, and so allows an address other than loopback.
    #[must_use]
    pub fn with_token(self, token: Secret) -> Self {
        Self { token: Some(token), ..self }
    }

    /// Answers under this host name too.
    #[must_use]
    pub fn allowing_host(mut self, name: &str) -> Self {
        self.hosts.push(name.to_owned());
        self
    }

    /// Reads `PORT` or `HOST:PORT`, and refuses one that would show the job to others unasked.
    pub(crate) fn admit(&mut self, address: &str) -> Result<SocketAddr> {
        let (host, port) = address.rsplit_once(':').unwrap_or(("", address));
        let host = if host.is_empty() { "127.0.0.1" } else { host.trim_matches(['[', ']']) };
        let port: u16 = port.parse().map_err(|_| "the address must be a port, or HOST:PORT")?;
        let found = (host, port).to_socket_addrs().map_err(|error| format!("{host}: {error}"))?;
        let socket = found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| format!("{host} has no address"))?;
        self.hosts.push(host.to_owned());
        match self.token.as_ref().map(Secret::expose) {
            Some(token) if token.len() < SHORTEST_TOKEN || !token.bytes().all(|byte| byte.is_ascii_graphic()) => {
                Err(format!("the token must be {SHORTEST_TOKEN} or more ASCII characters, with no spaces").into())
            }
            None if !socket.ip().is_loopback() => {
                Err(format!("the page shows your data, so an address other than loopback needs a token in {TOKEN_VARIABLE}").into())
            }
            _ => Ok(socket),
        }
    }

    /// Why a request's `Host` is refused, if it is.
    pub(crate) fn check_host(&self, headers: &HeaderMap) -> Result<(), String> {
        let authority = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let host = authority.as_ref().map_or("", |it| it.host().trim_matches(['[', ']']));
        let is_known = self
            .hosts
            .iter()
            .map(String::as_str)
            .chain(["localhost"])
            .any(|it| it.eq_ignore_ascii_case(host));
        match is_known || host.parse::<IpAddr>().is_ok() {
            true => Ok(()),
            false => Err(format!("This host name is not known. To allow it, add it to {HOSTS_VARIABLE}.\n")),
        }
    }

    pub(crate) fn is_authorized(&self, headers: &HeaderMap) -> bool {
        let given = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let given = given
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map_or("", |(_, token)| token.trim());
        self.token.as_ref().is_none_or(|token| token.expose().as_bytes().ct_eq(given.as_bytes()).into())
    }
}
