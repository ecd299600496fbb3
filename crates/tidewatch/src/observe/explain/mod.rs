//! Why a key's timers have not fired. `gather` collects the `evidence`, and `diagnose` turns it into an answer, from
//! what is wrong with the job (`problems`) and what each timer waits for (`waits`).

mod answer;
mod diagnose;
mod evidence;
mod gather;
mod problems;
mod text;
mod waits;

use std::path::Path;

pub use answer::{Explanation, Finding, Reason, Wait, Why};

use super::Observer;
use crate::error::{Error, Result};
use crate::metrics::view::Glossary;

/// Like [`Observer::explain`], for the job whose checkpoints are in a folder. It may be running or not, and is not disturbed.
///
/// The key's state is that of the last checkpoint. `&()` serves as a glossary for any job.
///
/// # Errors
/// If the folder has no job's state, or that can't be read.
pub fn explain(folder: impl AsRef<Path>, key: &str, glossary: &dyn Glossary) -> Result<Explanation, Error> {
    Ok(diagnose::explanation(key, gather::from_folder(folder.as_ref(), key)?, glossary))
}

pub(super) fn ask_workers(observer: &Observer, key: &str) -> Result<Explanation> {
    Ok(diagnose::explanation(key, gather::from_workers(observer, key)?, &*observer.glossary))
}
