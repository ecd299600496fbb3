//! What a file's name says about rotation. Names only say where to look; content decides what is read.

use std::path::{Path, PathBuf};

/// Whether `path` is named like `app.log.1`, `app.log.2.gz` or `app.log-20260301`, given `app.log`.
pub(crate) fn is_rotation_of(path: &Path, live: &Path) -> bool {
    let Some(suffix) = name(path).strip_prefix(name(live)) else { return false };
    let suffix = suffix.strip_suffix(b".gz").or(suffix.strip_suffix(b".zst")).unwrap_or(suffix);
    matches!(suffix, [b'.' | b'-', b'0'..=b'9', ..])
        && suffix.iter().all(|byte| byte.is_ascii_digit() || b".-_".contains(byte))
}

/// Whether `path` is named like `app-1.log` or `app.log.bak`, given `app.log`. Another program's log may be too.
pub(crate) fn has_stem_of(path: &Path, live: &Path) -> bool {
    live.file_stem().is_some_and(|stem| name(path).starts_with(stem.as_encoded_bytes()))
}

/// `app.log`, given `app.log.1`, if both exist. A name with a date is not enough: some programs write to those.
pub(crate) fn live_file_of(path: &Path) -> Option<PathBuf> {
    let number = path.extension()?.as_encoded_bytes();
    let is_numbered = (1..=3).contains(&number.len()) && number.iter().all(u8::is_ascii_digit);
    is_numbered.then(|| path.with_extension("")).filter(|live| live.is_file())
}

/// Whether a folder's entry is passed over, by its name.
///
/// Names that start with `.` belong to editors and operating systems, with `~$` to Excel, and with `_` to Spark and
/// Hadoop, which keep uncommitted output there. A partition's folder such as `_day=2026-03-01` is not hidden.
pub fn is_hidden(path: &Path) -> bool {
    match name(path) {
        [b'.', ..] | [b'~', b'$', ..] => true,
        [b'_', rest @ ..] => !rest.contains(&b'='),
        _ => false,
    }
}

pub(crate) fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.to_owned())
}

/// The paths in the same folder, spelt as `path` is.
pub(crate) fn beside(path: &Path) -> Vec<PathBuf> {
    let entries = folder_of(path).read_dir().into_iter().flatten().flatten();
    entries.map(|entry| path.with_file_name(entry.file_name())).collect()
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn name(path: &Path) -> &[u8] {
    path.file_name().unwrap_or_default().as_encoded_bytes()
}
