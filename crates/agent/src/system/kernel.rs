//! Modules and sysctls of the running kernel.

use std::fs;
use std::path::Path;

use super::command::{self, Program};
use super::files;
use crate::failure::{Failure, FileContext, Result};

pub fn load_module(name: &str) -> Result<()> {
    let release = rustix::system::uname().release().to_string_lossy().into_owned();
    // A container, or a kernel built without modules, has what it has. modprobe itself accepts a built-in one.
    let can_load = command::is_installed("modprobe") && Path::new("/lib/modules").join(release).is_dir();
    if can_load && !Path::new("/sys/module").join(name).exists() {
        Program::new("modprobe", &[name]).run("ModuleFailed")?;
    }
    Ok(())
}

/// Writes only a key that exists and differs, since /proc/sys may be read-only.
pub fn set_sysctl(key: &str, value: &str) -> Result<()> {
    let path = Path::new("/proc/sys").join(key.replace('.', "/"));
    match files::read(&path)? {
        Some(current) if current.trim_ascii() != value.as_bytes() => fs::write(&path, value).map_err(|error| {
            Failure::new("SysctlFailed", format!("cannot set {key} to {value}: {error}; set it from outside this host"))
        }),
        _ => Ok(()),
    }
}

pub fn boot_id() -> Result<String> {
    let path = "/proc/sys/kernel/random/boot_id";
    Ok(fs::read_to_string(path).cannot("read", path)?.trim().into())
}
