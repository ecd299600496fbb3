//! What libpq's `sslmode` and `sslrootcert` mean.

use std::path::{Path, PathBuf};
use std::{env, fs};

use openssl::ssl::{SslConnector, SslMethod, SslVerifyMode, SslVersion};
use openssl::x509::X509;
use openssl::x509::store::{X509Store, X509StoreBuilder};
use postgres_openssl::MakeTlsConnector;
use tidewatch::Result;
use tokio_postgres::config::SslMode;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Tls {
    pub(crate) mode: SslMode,
    trust: Trust,
    verifies_name: bool,
}

#[derive(Clone, Debug, PartialEq)]
enum Trust {
    Anyone,
    System,
    File(PathBuf),
}

impl Tls {
    pub(crate) fn new(mode: Option<&str>, roots: Option<&str>) -> Result<Self> {
        let trust = match roots {
            Some("system") => Trust::System,
            Some(path) => Trust::File(path.into()),
            None => env::home_dir()
                .map(|home| home.join(".postgresql/root.crt"))
                .filter(|path| path.exists())
                .map_or(Trust::Anyone, Trust::File),
        };
        let (mode, trust, verifies_name) = match (mode, trust) {
            (None | Some("verify-full"), Trust::System) => (SslMode::Require, Trust::System, true),
            // Anyone can get a certificate from a public authority, so it proves nothing without the name.
            (_, Trust::System) => return Err("sslrootcert=system needs sslmode=verify-full".into()),
            (Some("disable"), _) => (SslMode::Disable, Trust::Anyone, false),
            (None | Some("prefer"), _) => (SslMode::Prefer, Trust::Anyone, false),
            (Some(mode @ ("verify-ca" | "verify-full")), Trust::Anyone) => {
                return Err(format!(
                    "sslmode={mode} needs root certificates: add sslrootcert=FILE, or sslrootcert=system"
                )
                .into());
            }
            (Some("require" | "verify-ca"), trust) => (SslMode::Require, trust, false),
            (Some("verify-full"), trust) => (SslMode::Require, trust, true),
            _ => return Err("sslmode must be disable, prefer, require, verify-ca or verify-full".into()),
        };
        Ok(Self { mode, trust, verifies_name })
    }

    /// Made for each connection, so that renewed root certificates are picked up.
    pub(crate) fn connector(&self) -> Result<MakeTlsConnector> {
        let mut builder = SslConnector::builder(SslMethod::tls_client())?;
        builder.set_min_proto_version(Some(SslVersion::TLS1_2))?;
        postgres_openssl::set_postgresql_alpn(&mut builder)?;
        match &self.trust {
            Trust::Anyone => builder.set_verify(SslVerifyMode::NONE),
            Trust::System => {}
            // In place of the system's roots, not beside them.
            Trust::File(path) => builder.set_cert_store(
                read_roots(path).map_err(|error| format!("sslrootcert {}: {error}", path.display()))?,
            ),
        }
        let (mut connector, verifies_name) = (MakeTlsConnector::new(builder.build()), self.verifies_name);
        connector.set_callback(move |connection, _| {
            connection.set_verify_hostname(verifies_name);
            Ok(())
        });
        Ok(connector)
    }
}

fn read_roots(path: &Path) -> Result<X509Store> {
    let (certificates, mut store) = (X509::stack_from_pem(&fs::read(path)?)?, X509StoreBuilder::new()?);
    if certificates.is_empty() {
        return Err("it holds no certificate in PEM form".into());
    }
    certificates.into_iter().try_for_each(|certificate| store.add_cert(certificate))?;
    Ok(store.build())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_trust_store_is_used_only_with_the_name() {
        let full = Tls { mode: SslMode::Require, trust: Trust::System, verifies_name: true };
        assert_eq!(Tls::new(None, Some("system")).unwrap(), full);
        assert!(Tls::new(Some("verify-ca"), Some("system")).is_err());
    }

    #[test]
    fn require_verifies_if_it_has_roots() {
        let (require, verify) =
            (Tls::new(Some("require"), Some("ca")), Tls::new(Some("verify-ca"), Some("ca")));
        assert_eq!(require.unwrap(), verify.unwrap());
    }
}
