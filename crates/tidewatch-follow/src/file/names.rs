//! What a file's name says about rotation. Names only suggest candidates; content decides what is read.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const SUPPORTED_COMPRESSIONS: [&str; 2] = ["gz", "zst"];
const UNSUPPORTED_COMPRESSIONS: [&str; 6] = ["xz", "bz2", "lz4", "lzma", "Z", "zip"];

/// The files that `path` may be a rotation of: `app.log`, given `app.log.1`, `app.log.2.gz` or `app.log-20260301`.
pub(crate) fn rotated_from(path: &Path) -> impl Iterator<Item = PathBuf> {
    let name = unpacked_name(path);
    let suffix = name.iter().rev().take_while(|byte| byte.is_ascii_digit() || b".-_".contains(byte)).count();
    let ends = ((name.len() - suffix).max(1)..name.len())
        .filter(|&at| matches!(name[at..], [b'.' | b'-', b'0'..=b'9', ..]));
    ends.map(|end| path.with_file_name(OsStr::from_bytes(&name[..end])))
}

/// Whether `path` is named like a rotation of `live`, in whichever folder.
pub(crate) fn is_rotation_of(path: &Path, live: &Path) -> bool {
    rotated_from(path).any(|it| it.file_name() == live.file_name())
}

/// Returns `app.log.1` for `app.log.1.xz`, and likewise for any other compression that can't be read.
pub(crate) fn strip_unsupported_compression(path: &Path) -> Option<PathBuf> {
    has_extension(path, &UNSUPPORTED_COMPRESSIONS).then(|| path.with_extension(""))
}

pub(crate) fn is_compressed(path: &Path) -> bool {
    has_extension(path, &SUPPORTED_COMPRESSIONS)
}

/// Whether two names differ only in their numbers and their compression, as `app-9.log.gz` and `app-10.log` do.
pub(crate) fn differ_in_numbers(a: &Path, b: &Path) -> bool {
    let shape = |path| {
        let runs = unpacked_name(path).chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        runs.map(|run| Some(run).filter(|run| !run[0].is_ascii_digit()))
    };
    shape(a).eq(shape(b))
}

/// Whether `path` is named like `x.json.gz` or `x.json.done`, given `x.json`.
pub(crate) fn extends_name_of(path: &Path, other: &Path) -> bool {
    name(path).strip_prefix(name(other)).is_some_and(|rest| matches!(rest, [b'.' | b'-', ..]))
}

/// Returns `app.log` for `app.log.1`, if both exist. A date is no such suffix: some programs write to dated files.
pub(crate) fn live_file_of(path: &Path) -> Option<PathBuf> {
    let number = path.extension()?.as_encoded_bytes();
    let is_numbered = (1..=3).contains(&number.len()) && number.iter().all(u8::is_ascii_digit);
    is_numbered.then(|| path.with_extension("")).filter(|live| live.is_file())
}

/// Whether a file or a subfolder is skipped when its folder is read, going by its name.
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

/// All the paths in `path`'s folder, with the folder spelt as it is in `path`.
pub(crate) fn beside(path: &Path) -> Vec<PathBuf> {
    let entries = folder_of(path).read_dir().into_iter().flatten().flatten();
    entries.map(|entry| path.with_file_name(entry.file_name())).collect()
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|it| own == *it))
}

fn unpacked_name(path: &Path) -> &[u8] {
    path.file_stem().filter(|_| is_compressed(path)).map_or(name(path), OsStr::as_encoded_bytes)
}

fn name(path: &Path) -> &[u8] {
    path.file_name().unwrap_or_default().as_encoded_bytes()
}
