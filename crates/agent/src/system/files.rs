//! Files that are either old or new after a power cut, never half written.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::failure::{FileContext, Result};

pub const PRIVATE: u32 = 0o600;
pub const PUBLIC: u32 = 0o644;
pub const EXECUTABLE: u32 = 0o755;

/// Makes "there is no such file" a value.
pub fn optional<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

pub fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    optional(fs::read(path)).cannot("read", path)
}

/// A dangling link exists too.
pub fn exists(path: &Path) -> Result<bool> {
    Ok(optional(fs::symlink_metadata(path)).cannot("examine", path)?.is_some())
}

/// Follows links in as much of the path as exists.
pub fn resolve(path: &Path) -> Option<PathBuf> {
    path.ancestors().find_map(|known| Some(known.canonicalize().ok()?.join(path.strip_prefix(known).ok()?)))
}

/// The entries of a directory, in order; none if it is missing.
pub fn list(directory: &Path) -> Result<Vec<PathBuf>> {
    let entries = optional(fs::read_dir(directory)).cannot("list", directory)?.into_iter().flatten();
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>().cannot("list", directory)?;
    paths.sort();
    Ok(paths)
}

/// The inode and the time of its last change, which no program can set back.
pub type Stamp = (u64, i64, i64);

pub fn stamp(path: &Path) -> Option<Stamp> {
    fs::symlink_metadata(path).ok().map(|it| (it.ino(), it.ctime(), it.ctime_nsec()))
}

/// Text as any editor saves it: with or without a byte order mark, in UTF-8 or UTF-16, with any line ends.
pub fn decode_text(bytes: &[u8]) -> String {
    let wide = |read: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&Vec::from_iter(bytes.as_chunks().0.iter().copied().map(read)))
    };
    let text = match bytes {
        [0xff, 0xfe, ..] => wide(u16::from_le_bytes),
        [0xfe, 0xff, ..] => wide(u16::from_be_bytes),
        _ => String::from_utf8_lossy(bytes).into_owned(),
    };
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}

pub fn has_mode(path: &Path, mode: u32) -> bool {
    fs::symlink_metadata(path).is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o7777 == mode)
}

pub fn holds(path: &Path, content: &[u8], mode: u32) -> bool {
    has_mode(path, mode) && fs::read(path).is_ok_and(|current| current == content)
}

pub fn replace(path: &Path, content: &[u8], mode: u32) -> Result<()> {
    stage(path, mode, |file| file.write_all(content).cannot("write", path))?;
    commit(path)
}

/// Writes the next version of `path` beside it.
pub fn stage(path: &Path, mode: u32, fill: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let staged = staged(path);
    remove(&staged)?;
    let mut file = File::options().write(true).create_new(true).mode(PRIVATE).open(&staged).cannot("write", path)?;
    let written = fill(&mut file).and_then(|()| {
        file.set_permissions(Permissions::from_mode(mode)).and_then(|()| file.sync_all()).cannot("write", path)
    });
    // Half a file must not keep a full disk full.
    written.or_else(|failure| remove(&staged).and(Err(failure)))
}

/// Puts what [`stage`] wrote in place.
pub fn commit(path: &Path) -> Result<()> {
    rename(&staged(path), path)
}

pub fn rename(from: &Path, to: &Path) -> Result<()> {
    fs::rename(from, to).cannot("replace", to)?;
    sync_parent(to)
}

pub fn remove(path: &Path) -> Result<()> {
    match optional(fs::remove_file(path)).cannot("remove", path)? {
        Some(()) => sync_parent(path),
        None => Ok(()),
    }
}

/// Leaves a directory that someone else has put files in, or mounted something on.
pub fn remove_if_empty(directory: &Path) -> Result<()> {
    match optional(fs::remove_dir(directory)) {
        Err(error) if matches!(error.kind(), ErrorKind::DirectoryNotEmpty | ErrorKind::ResourceBusy) => Ok(()),
        outcome => outcome.map(drop).cannot("remove", directory),
    }
}

/// A fixed name, so that clean-up finds what a killed run left.
pub fn staged(path: &Path) -> PathBuf {
    sibling(path, "drover-new")
}

/// A hidden name beside `path`, which programs that read `*.conf` pass over.
pub fn sibling(path: &Path, suffix: &str) -> PathBuf {
    let mut name = OsString::from(".");
    name.extend([path.file_name().unwrap_or_default(), ".".as_ref(), suffix.as_ref()]);
    path.with_file_name(name)
}

fn sync_parent(path: &Path) -> Result<()> {
    let parent = path.parent().unwrap_or(path);
    File::open(parent).and_then(|directory| directory.sync_all()).cannot("flush", parent)
}
