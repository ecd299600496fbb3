//! Finds the files that log rotation may have made of an output file.

use std::cmp::Reverse;
use std::fs::{self, DirEntry, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use flate2::read::MultiGzDecoder;

use crate::state::disk::parent;
use crate::util::retry::reread;

/// A file is recognised by its length and this many of its last bytes.
pub(crate) const ENDING_BYTES: usize = 256;
/// Limits the search, since each compressed copy has to be read to its end.
const MAX_COPIES: usize = 8;
/// logrotate may rename, compress or remove a file between our listing and our reading.
const TRIES: usize = 5;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// The length and the last bytes of a file's content, after decompression.
pub(crate) struct FileEnd {
    pub(crate) length: u64,
    pub(crate) ending: Vec<u8>,
}

impl FileEnd {
    pub(crate) fn of(path: &Path) -> io::Result<Self> {
        let mut file = File::open(path)?;
        if is_gzip(&file) {
            return Self::read_from(0, MultiGzDecoder::new(file));
        }
        let from = file.metadata()?.len().saturating_sub(ENDING_BYTES as u64);
        Self::read_from(file.seek(SeekFrom::Start(from))?, file)
    }

    fn read_from(offset: u64, mut rest: impl Read) -> io::Result<Self> {
        let mut end = Self { length: offset, ending: Vec::new() };
        while let bytes @ 1.. = rest.by_ref().take(1 << 20).read_to_end(&mut end.ending)? {
            end.length += bytes as u64;
            end.ending.drain(..end.ending.len().saturating_sub(ENDING_BYTES));
        }
        Ok(end)
    }
}

fn is_gzip(file: &File) -> bool {
    let mut magic = [0; 2];
    file.read_exact_at(&mut magic, 0).is_ok() && magic == GZIP_MAGIC
}

/// A file's content from `offset` on, after decompression.
pub(crate) fn read_from(path: &Path, offset: u64) -> io::Result<Box<dyn Read>> {
    let mut file = File::open(path)?;
    if !is_gzip(&file) {
        file.seek(SeekFrom::Start(offset))?;
        return Ok(Box::new(file));
    }
    let mut content = MultiGzDecoder::new(file);
    io::copy(&mut content.by_ref().take(offset), &mut io::sink())?;
    Ok(Box::new(content))
}

/// The newest file named after `path` that was changed `since`, and that has these bytes at `offset`. A compressed file
/// is passed over while its original is beside it, since it may be unfinished.
pub(crate) fn copy_with(path: &Path, since: SystemTime, offset: u64, bytes: &[u8]) -> Option<PathBuf> {
    let has_them = |copy: &Path| {
        let mut found = vec![0; bytes.len()];
        read_from(copy, offset).and_then(|mut rest| rest.read_exact(&mut found)).is_ok() && found == bytes
    };
    let find = || {
        let copies = candidates(path, since);
        let has_original = |copy: &Path| {
            copy.extension() == Some("gz".as_ref()) && copies.contains(&copy.with_extension(""))
        };
        copies.iter().filter(|copy| !has_original(copy)).take(MAX_COPIES).find(|copy| has_them(copy)).cloned()
    };
    reread(TRIES, find, Option::is_some)
}

/// The files named after `path` that were changed `since`, newest first, up to the first that `is_wanted`.
///
/// They are looked for in its folder and in the folders directly inside that, where logrotate's `olddir` often is.
pub(crate) fn copies_of(
    path: &Path,
    since: SystemTime,
    mut is_wanted: impl FnMut(&FileEnd) -> bool,
) -> Vec<FileEnd> {
    let scan = || {
        let (mut copies, mut has_any_gone) = (Vec::new(), false);
        for candidate in candidates(path, since).iter().take(MAX_COPIES) {
            match FileEnd::of(candidate) {
                Ok(copy) => copies.push(copy),
                // Any other error is passed over: a file that is still being compressed has its original beside it.
                Err(error) => has_any_gone |= error.kind() == io::ErrorKind::NotFound,
            }
            if copies.last().is_some_and(&mut is_wanted) {
                return (copies, false);
            }
        }
        (copies, has_any_gone)
    };
    reread(TRIES, scan, |(_, has_any_gone)| !has_any_gone).0
}

fn candidates(path: &Path, since: SystemTime) -> Vec<PathBuf> {
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    let (folders, mut files): (Vec<_>, Vec<_>) =
        entries(parent(path)).partition(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    files.retain(|entry| Some(&*entry.file_name()) != path.file_name());
    let stem = path.file_stem().unwrap_or_default().as_encoded_bytes();
    let is_named_after = |entry: &DirEntry| {
        let name = entry.file_name();
        let rest = name.as_encoded_bytes().strip_prefix(stem);
        rest.is_some_and(|rest| !rest.first().is_some_and(u8::is_ascii_alphabetic))
    };
    let changed = |entry: DirEntry| {
        let at = entry.metadata().ok().filter(fs::Metadata::is_file)?.modified().ok()?;
        (at >= since).then(|| (Reverse(at), entry.path()))
    };
    let inner = folders.iter().flat_map(|folder| entries(&folder.path()));
    let mut found = Vec::from_iter(files.into_iter().chain(inner).filter(is_named_after).filter_map(changed));
    found.sort();
    found.into_iter().map(|(_, path)| path).collect()
}
