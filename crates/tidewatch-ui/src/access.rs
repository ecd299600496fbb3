//! Access control: a bearer token and a list of host names. The page shows keys and state, which may be confidential.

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
const MIN_TOKEN_LENGTH: usize = 16;

/// Who may read the job's page and metrics. By default they are served only on loopback.
///
/// A request's `Host` must be an IP address, `localhost`, the name in the address that is served, or one that is allowed here.
/// That prevents DNS rebinding, in which another site points its own name at this machine to read the page.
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
        let hosts = hosts.split(',').map(str::trim).filter(|host| !host.is_empty());
        let token = Some(token.trim()).filter(|token| !token.is_empty());
        Self { token: token.map(Secret::new), hosts: hosts.map(str::to_owned).collect() }
    }

    /// Requires `Authorization: Bearer TOKEN` for every path that shows data. Only then may the address be other than loopback.
    #[must_use]
    pub fn with_token(self, token: Secret) -> Self {
        Self { token: Some(token), ..self }
    }

    /// Accepts requests with this name in their `Host` header too.
    #[must_use]
    pub fn allowing_host(mut self, name: &str) -> Self {
        self.hosts.push(name.to_owned());
        self
    }

    /// Resolves `PORT` or `HOST:PORT`, and allows its host name. Fails on a weak token, or with none outside loopback.
    pub(crate) fn resolve_address(&mut self, address: &str) -> Result<SocketAddr> {
        let (host, port) = address.rsplit_once(':').unwrap_or(("", address));
        let host = if host.is_empty() { "127.0.0.1" } else { host.trim_matches(['[', ']']) };
        let port: u16 = port.parse().map_err(|_| "the address must be a port, or HOST:PORT")?;
        let found = (host, port).to_socket_addrs().map_err(|error| format!("{host}: {error}"))?;
        let socket = found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| format!("{host} has no address"))?;
        self.hosts.push(host.to_owned());
        match self.token.as_ref().map(Secret::expose) {
            Some(token) if token.len() < MIN_TOKEN_LENGTH || !token.bytes().all(|byte| byte.is_ascii_graphic()) => {
                Err(format!("the token must be {MIN_TOKEN_LENGTH} or more ASCII characters, with no spaces").into())
            }
            None if !socket.ip().is_loopback() => {
                Err(format!("the page shows your data, so an address other than loopback needs a token in {TOKEN_VARIABLE}").into())
            }
            _ => Ok(socket),
        }
    }

    /// Fails, with the body of the response, if a request's `Host` is not allowed.
    pub(crate) fn check_host(&self, headers: &HeaderMap) -> Result<(), String> {
        let authority = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let host = authority.as_ref().map_or("", |it| it.host().trim_matches(['[', ']']));
        let mut allowed = self.hosts.iter().map(String::as_str).chain(["localhost"]);
        match allowed.any(|name| name.eq_ignore_ascii_case(host)) || host.parse::<IpAddr>().is_ok() {
            true => Ok(()),
            false => Err(format!("This host name is not known. To allow it, add it to {HOSTS_VARIABLE}.\n")),
        }
    }

    pub(crate) fn is_authorized(&self, headers: &HeaderMap) -> bool {
        let given = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let bearer = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let given = bearer.map_or("", |(_, token)| token.trim());
        self.token.as_ref().is_none_or(|token| token.expose().as_bytes().ct_eq(given.as_bytes()).into())
    }
}
