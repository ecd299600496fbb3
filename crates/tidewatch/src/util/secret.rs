//! A password or a key, kept out of messages.

use std::fmt;

use crate::error::Result;

/// Text that `Debug` doesn't show and that can't be serialized, so that it reaches no log and no checkpoint by accident.
#[derive(Clone)]
pub struct Secret(String);

impl Secret {
    /// Wraps the text.
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// Fills in each `${env:NAME}` and `${file:PATH}` of the text. A file's last line ending is left out.
    ///
    /// # Errors
    /// If a variable is not set, or a file can't be read.
    pub fn resolve(text: &str) -> Result<Self> {
        let mut pieces = text.split("${");
        let mut resolved = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (reference, rest) = piece.split_once('}').unwrap_or_default();
            let content = match reference.split_once(':') {
                Some(("env", name)) => {
                    std::env::var(name).map_err(|_| format!("the environment variable {name} is not set"))?
                }
                Some(("file", path)) => {
                    std::fs::read_to_string(path).map_err(|error| format!("{path}: {error}"))?
                }
                _ => {
                    resolved.extend(["${", piece]);
                    continue;
                }
            };
            resolved.extend([content.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']), rest]);
        }
        Ok(Self(resolved))
    }

    /// The secret's text. Call this only where it has to be sent.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}
