//! A source's `listen://` address, and the checks of its options.

use tidewatch::connector::Secret;
use tidewatch_http::{AccessRules, AddressError, Limits};

use super::{JobSpec, SourceOptions, value};
use crate::error::{Error, Result};

const TOKEN_VARIABLE: &str = "TIDEWATCH_LISTEN_TOKEN";

impl SourceOptions {
    /// What follows `listen://`, if the source takes its records over HTTP.
    pub(crate) fn listen_address(&self) -> Option<&str> {
        self.inputs
            .iter()
            .find_map(|input| Some(input.to_str()?.strip_prefix("listen://")?.trim_end_matches('/')))
    }

    /// The socket to listen on, and who may send to it.
    pub(crate) fn listen_access(&self, address: &str) -> Result<(std::net::SocketAddr, AccessRules)> {
        let mut access = AccessRules { token: self.listen_token()?, hosts: Vec::new() };
        let socket = access.resolve_address(address).map_err(|error| {
            Error::Usage(match error {
                AddressError::NeedsToken => {
                    let place = if self.name.is_empty() { "" } else { "`token`, or in " };
                    format!(
                        "anyone who can reach listen://{address} could send records, so an address other than loopback \
                         needs a token in {place}{TOKEN_VARIABLE}"
                    )
                }
                AddressError::Other(reason) => format!("listen://{address}: {reason}"),
            })
        });
        Ok((socket?, access))
    }

    fn listen_token(&self) -> Result<Option<Secret>> {
        let Some(reference) = &self.token else { return Ok(AccessRules::token_in(TOKEN_VARIABLE)) };
        value::read_secret(reference)
            .map(Some)
            .map_err(|cause| Error::usage(cause).about("", &self.name).at("--token"))
    }

    pub(crate) fn listen_limits(&self) -> Limits {
        let default = Limits::default();
        Limits {
            requests_a_second: self.max_rate.map_or(default.requests_a_second, u32::from),
            connections: self.max_connections.map_or(default.connections, |most| most.get().into()),
        }
    }

    pub(super) fn check_listening(&self, spec: &JobSpec) -> Result<()> {
        let own_options = [
            ("--token", self.token.is_some()),
            ("--max-rate", self.max_rate.is_some()),
            ("--max-connections", self.max_connections.is_some()),
        ];
        let (option, message) = match own_options.into_iter().find(|(_, is_given)| *is_given) {
            Some((option, _)) if self.listen_address().is_none() => {
                (option, &*format!("{option} is only for a listen:// input"))
            }
            _ if self.listen_address().is_none() => return Ok(()),
            _ if self.listen_address().is_some_and(|address| address.contains(['@', '/', '?'])) => (
                "--input",
                &*format!("write only listen://HOST:PORT, with no path. A token goes in {TOKEN_VARIABLE}"),
            ),
            _ if self.inputs.len() > 1 => {
                ("--input", "listen:// can't go with other inputs: make it a source of its own in a job file")
            }
            _ if spec.until.is_some() => {
                ("--input", "--until is for an input that ends, so it can't go with listen://")
            }
            _ if spec.peers().is_some() => {
                ("--input", "listen:// is for a job of one process: give a cluster its records through Kafka")
            }
            _ if self.encoding.is_some() => {
                ("--encoding", "--encoding is not for listen://, whose requests are in UTF-8")
            }
            _ => return Ok(()),
        };
        Err(Error::usage(message).about("", &self.name).at(option))
    }
}
