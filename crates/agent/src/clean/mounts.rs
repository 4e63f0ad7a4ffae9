//! Unmounting and deleting without harm to the data behind a mount.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Dir, Mode, OFlags, open, openat, unlinkat};
use rustix::io::Errno;
use rustix::mount::{UnmountFlags, unmount};

use crate::failure::{Failure, FileContext, Result};
use crate::system::files;

const MOUNT_TABLE: &str = "/proc/self/mountinfo";
/// Pods choose how deep their directories go. Each level holds a descriptor, of which a process may have 1,024.
const DEPTH_LIMIT: usize = 500;
const DIRECTORY: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

/// Unmounts all that `is_wanted`, never lazily or by force: either would report success while data is in use.
pub fn unmount_all(is_wanted: impl Fn(&Path) -> bool) -> Result<()> {
    let wanted = || -> Result<Vec<PathBuf>> {
        let table = fs::read(MOUNT_TABLE).cannot("read", MOUNT_TABLE)?;
        Ok(mount_points(&table).filter(|point| is_wanted(point)).collect())
    };
    // One unmount may take its peers with it, or uncover others, so the table is the judge and not the errors.
    let mut points = wanted()?;
    loop {
        let attempts = points.iter().rev().map(|point| (point, unmount(point, UnmountFlags::NOFOLLOW)));
        let refusals: Vec<_> = attempts.filter_map(|(point, outcome)| Some((point, outcome.err()?))).collect();
        let left = wanted()?;
        let Some(first) = left.first() else { return Ok(()) };
        if left.len() >= points.len() {
            let (point, error) = refusals.into_iter().find(|(it, _)| left.contains(it)).unwrap_or((first, Errno::BUSY));
            return Err(busy(point, &format!("cannot be unmounted ({error})")));
        }
        points = left;
    }
}

/// Deletes what is in `directory`, and then the directory unless it is a mount point. Fails at any mount below it.
pub fn remove_tree(directory: &Path) -> Result<()> {
    let opened = files::optional(open(directory, DIRECTORY, Mode::empty()).map_err(io::Error::from));
    let Some(descriptor) = opened.cannot("open", directory)? else { return Ok(()) };
    empty(descriptor.as_fd(), directory, &mount_id(descriptor.as_fd(), directory)?, 0)?;
    if directory.is_symlink() { Ok(()) } else { files::remove_if_empty(directory) }
}

/// Works on descriptors, so that neither a link nor a mount that appears meanwhile can lead elsewhere.
fn empty(directory: BorrowedFd, path: &Path, mount: &str, depth: usize) -> Result<()> {
    if depth > DEPTH_LIMIT {
        return Err(io::Error::other("it is nested too deeply; remove it by hand")).cannot("remove", path);
    }
    let entries =
        Dir::read_from(directory).and_then(Iterator::collect::<rustix::io::Result<Vec<_>>>).cannot("list", path)?;
    let names = entries.iter().map(|entry| OsStr::from_bytes(entry.file_name().to_bytes()));
    for name in names.filter(|name| *name != "." && *name != "..") {
        let path = path.join(name);
        match unlinkat(directory, name, AtFlags::empty()) {
            Ok(()) | Err(Errno::NOENT) => continue,
            Err(Errno::ISDIR) => {}
            Err(Errno::BUSY) => return Err(busy(&path, "is still mounted")),
            Err(error) => return Err(error).cannot("remove", &path),
        }
        let child = openat(directory, name, DIRECTORY | OFlags::NOFOLLOW, Mode::empty()).cannot("open", &path)?;
        if mount_id(child.as_fd(), &path)? != mount {
            return Err(busy(&path, "is still mounted"));
        }
        empty(child.as_fd(), &path, mount, depth + 1)?;
        unlinkat(directory, name, AtFlags::REMOVEDIR).cannot("remove", &path)?;
    }
    Ok(())
}

/// Unlike a device number, this tells a bind mount from its surroundings. statx has it only from Linux 5.8.
fn mount_id(descriptor: BorrowedFd, path: &Path) -> Result<String> {
    let information = fs::read_to_string(format!("/proc/self/fdinfo/{}", descriptor.as_raw_fd()));
    let id = information.and_then(|text| {
        let id = text.lines().find_map(|line| line.strip_prefix("mnt_id:"));
        id.map(String::from).ok_or_else(|| io::ErrorKind::Unsupported.into())
    });
    id.cannot("find the mount of", path)
}

fn busy(point: &Path, fault: &str) -> Failure {
    let cure = "nothing in it was deleted. Stop what uses it (see fuser -vm) and clean again";
    Failure::new("MountBusy", format!("{} {fault}; {cure}", point.display()))
}

fn mount_points(table: &[u8]) -> impl Iterator<Item = PathBuf> {
    let fields = table.split(|byte| *byte == b'\n').filter_map(|line| line.split(|byte| *byte == b' ').nth(4));
    fields.map(|field| OsString::from_vec(unescape(field)).into())
}

/// The kernel writes a space, tab, newline or backslash as a backslash and three octal digits.
fn unescape(mut field: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    loop {
        let (byte, rest) = match field {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', rest @ ..] => {
                ((a - b'0') * 64 + (b - b'0') * 8 + (c - b'0'), rest)
            }
            [byte, rest @ ..] => (*byte, rest),
            [] => return bytes,
        };
        bytes.push(byte);
        field = rest;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_mount_point_is_read_back(name in prop::collection::vec(prop::sample::select(&b"a/ \t\n\\0417\xff"[..]), 1..20)) {
            let escape = |byte: &u8| if b" \t\n\\".contains(byte) { format!("\\{byte:03o}").into() } else { vec![*byte] };
            let escaped: Vec<u8> = name.iter().flat_map(escape).collect();
            let table = [b"36 35 98:0 /source ", &escaped[..], b" rw shared:1 - ext4 /dev/sda rw\n"].concat();
            let points: Vec<_> = mount_points(&table).map(|point| point.into_os_string().into_vec()).collect();
            prop_assert_eq!(points, [name]);
        }
    }

    #[test]
    fn deleting_follows_no_link() {
        let scratch = tempfile::tempdir().unwrap();
        let (pods, data) = (scratch.path().join("pods"), scratch.path().join("data"));
        fs::create_dir_all(pods.join("a/volumes")).unwrap();
        fs::create_dir(&data).unwrap();
        fs::write(data.join("precious"), "").unwrap();
        std::os::unix::fs::symlink(&data, pods.join("a/volumes/link")).unwrap();
        remove_tree(&pods).unwrap();
        assert!(!pods.exists() && data.join("precious").exists());
        remove_tree(&pods).unwrap();
    }
}
