//! A database's address and credentials.

use std::time::Duration;
use std::{env, fmt};

use percent_encoding::percent_decode_str;
use tidewatch::Result;
use tidewatch::connector::Secret;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};

use crate::failure::with_causes;
use crate::tls::Tls;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const SHORTEST_TIMEOUT: Duration = Duration::from_millis(100);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(24 * 3600);
const NO_PASSWORD: &str = "a database's URL must not hold a password, since URLs get into logs and process lists: \
                           put it in PGPASSWORD instead";

/// A PostgreSQL database, and how to log in. `Display`, `Debug` and errors show no password.
///
/// The URL is libpq's: `postgres://user@host:port/database?name=value`. With several hosts, the first that takes writes
/// is used.
///
/// | `sslmode` | Encrypts | Verifies |
/// |---|---|---|
/// | `disable` | No | |
/// | `prefer`, the default | If the server can | Nothing |
/// | `require` | Yes | As `verify-ca` if there are root certificates, or else nothing |
/// | `verify-ca` | Yes | That a root certificate vouches for the server's |
/// | `verify-full` | Yes | That, and the host's name |
///
/// `sslrootcert` names a PEM file of root certificates, by default `~/.postgresql/root.crt`. `sslrootcert=system` means
/// the system's trust store, and `verify-full`. `connect_timeout` is 10 seconds by default. Client certificates and
/// `~/.pgpass` are not supported.
///
/// Of the environment, `PGPASSWORD`, `PGSSLMODE` and `PGSSLROOTCERT` are read.
///
/// ```
/// use tidewatch::connector::Secret;
/// use tidewatch_postgres::Database;
///
/// let database = Database::new("postgresql://app@db.example.com/shop?sslmode=require")?
///     .with_password(Secret::new("1234"));
/// assert_eq!(database.to_string(), "postgres://app@db.example.com:5432/shop");
/// # Ok::<(), tidewatch::Cause>(())
/// ```
#[derive(Clone)]
pub struct Database {
    pub(crate) config: Config,
    pub(crate) tls: Tls,
    pub(crate) timeout: Duration,
}

impl Database {
    /// Reads a `postgres://` or `postgresql://` URL, without connecting. One with a password is refused.
    pub fn new(url: &str) -> Result<Self> {
        let Some(("postgres" | "postgresql", rest)) = url.split_once("://") else {
            return Err("a database's URL must look like postgres://user@host:5432/database".into());
        };
        // Up to the last `@`, since a password may hold any of the characters that end a URL's parts.
        if let Some((user, _)) = rest.rsplit_once('@').filter(|(user, _)| user.contains(':')) {
            let advice = if user.contains('/') { ". If it has none, write the last @ as %40" } else { "" };
            return Err(format!("{NO_PASSWORD}{advice}").into());
        }
        let (address, query) = url.split_once('?').unwrap_or((url, ""));
        let (mut mode, mut roots) = (variable("PGSSLMODE"), variable("PGSSLROOTCERT"));
        // The client knows neither `sslrootcert` nor the modes that verify.
        let mut for_client = Vec::new();
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let (name, value) = parameter.split_once('=').unwrap_or((parameter, ""));
            match &*decode(name) {
                "password" => return Err(NO_PASSWORD.into()),
                "sslmode" => mode = Some(decode(value)),
                "sslrootcert" => roots = Some(decode(value)).filter(|path| !path.is_empty()),
                _ => for_client.push(parameter),
            }
        }
        let mut config: Config = format!("{address}?{}", for_client.join("&"))
            .parse()
            .map_err(|error| format!("the database's URL can't be read: {}", with_causes(&error)))?;
        if config.get_hosts().is_empty() {
            return Err("a database's URL must name a host, as in postgres://user@localhost/database".into());
        }
        let mut tls = Tls::new(mode.as_deref(), roots.as_deref())?;
        if config.get_hosts().iter().all(|host| matches!(host, Host::Unix(_))) {
            tls = Tls::new(Some("disable"), None)?;
        }
        set_defaults(&mut config, tls.mode);
        Ok(Self { config, tls, timeout: DEFAULT_TIMEOUT })
    }

    /// Logs in with this password, and not with `PGPASSWORD`.
    pub fn with_password(mut self, password: Secret) -> Self {
        self.config.password(password.expose());
        self
    }

    /// How long one transaction may take before the server counts as hung and the job connects again: a minute by
    /// default, and a day at most. It must be enough to add about 4 MB of rows.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout: timeout.clamp(SHORTEST_TIMEOUT, LONGEST_TIMEOUT), ..self }
    }

    /// For all the hosts together. The client's own limit covers neither TLS nor logging in.
    pub(crate) fn connect_timeout(&self) -> Duration {
        let each = self.config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
        each.saturating_mul(self.config.get_hosts().len() as u32)
    }
}

fn set_defaults(config: &mut Config, mode: SslMode) {
    config.ssl_mode(mode).target_session_attrs(TargetSessionAttrs::ReadWrite);
    if let Some(password) = variable("PGPASSWORD") {
        config.password(password);
    }
    if config.get_application_name().is_none() {
        config.application_name("tidewatch");
    }
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(CONNECT_TIMEOUT);
    }
    // The client's two hours are longer than most firewalls remember a quiet connection.
    if config.get_keepalives_idle() == Config::new().get_keepalives_idle() {
        config.keepalives_idle(Duration::from_secs(15));
    }
    config.keepalives_interval(config.get_keepalives_interval().unwrap_or(Duration::from_secs(5)));
    config.keepalives_retries(config.get_keepalives_retries().unwrap_or(3));
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (config, ports) = (&self.config, self.config.get_ports());
        write!(f, "postgres://{}", config.get_user().map(|user| format!("{user}@")).unwrap_or_default())?;
        for (index, host) in config.get_hosts().iter().enumerate() {
            f.write_str(if index > 0 { "," } else { "" })?;
            match host {
                Host::Tcp(name) if name.contains(':') => write!(f, "[{name}]")?,
                Host::Tcp(name) => f.write_str(name)?,
                Host::Unix(folder) => write!(f, "[{}]", folder.display())?,
            }
            write!(f, ":{}", ports.get(index).or(ports.first()).unwrap_or(&5432))?;
        }
        config.get_dbname().map_or(Ok(()), |name| write!(f, "/{name}"))
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Database({self})")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_in_the_url_is_refused_and_not_echoed() {
        for rest in
            ["me:hush@h/d", "me:a/b?hush@h", "me@x:hush@h", "h?password=a&hush=b", "h?%70assword=hush"]
        {
            let error = Database::new(&format!("postgres://{rest}")).unwrap_err().to_string();
            assert!(error.contains("PGPASSWORD") && !error.contains("hush"), "{error}");
        }
    }

    #[test]
    fn bad_urls_are_refused() {
        let rests = ["", "/d", "me:hush/d", "[::1", "h?sslmode=hush", "h?what=hush", "h?hush"];
        let urls = rests.map(|rest| format!("postgres://{rest}"));
        for url in urls.iter().map(String::as_str).chain(["", "host=h password=hush", "mysql://me:hush@h"]) {
            assert!(!Database::new(url).unwrap_err().to_string().contains("hush"), "{url}");
        }
    }

    #[test]
    fn only_the_address_is_shown() {
        let database = Database::new("postgresql://me@[::1]:1,b/d?options=hush").unwrap();
        let database = database.with_password(Secret::new("hush"));
        assert_eq!(format!("{database:?}"), "Database(postgres://me@[::1]:1,b:5432/d)");
    }
}
