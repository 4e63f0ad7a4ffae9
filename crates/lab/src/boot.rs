//! A host's firmware: boots it as a container, and again whenever it reboots.
//!
//! Hosts share the machine's kernel, so what is global there is out of their reach: the clock and modules by
//! capability, swap by seccomp, block devices by cgroup, and sysctls by `host-init.sh`. That guards against accidents.
//! It is no sandbox for hostile code, which could undo a mount.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{Host, Power, assets, network};

const MEMORY_KIB: u64 = 2 * 1024 * 1024;

/// The kernel reports `reboot(2)` in a PID namespace as a signal to its first process, and runc as 128 + that signal.
const EXIT_REBOOT: i32 = 129;
const EXIT_POWER_OFF: i32 = 130;

/// Bits of the kernel's capability sets, in order.
const CAPABILITIES: &str = "CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID SETPCAP LINUX_IMMUTABLE
    NET_BIND_SERVICE NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK IPC_OWNER SYS_MODULE SYS_RAWIO SYS_CHROOT SYS_PTRACE
    SYS_PACCT SYS_ADMIN SYS_BOOT SYS_NICE SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG MKNOD LEASE AUDIT_WRITE AUDIT_CONTROL
    SETFCAP MAC_OVERRIDE MAC_ADMIN SYSLOG WAKE_ALARM BLOCK_SUSPEND AUDIT_READ PERFMON BPF";
/// SYS_RESOURCE is here because some machines lack it, and hosts should behave alike on all.
const WITHHELD_CAPABILITIES: &str =
    "SYS_MODULE SYS_RAWIO SYS_PACCT SYS_RESOURCE SYS_TIME AUDIT_CONTROL MAC_OVERRIDE MAC_ADMIN SYSLOG WAKE_ALARM";
const REFUSED_SYSTEM_CALLS: [&str; 4] = ["swapon", "swapoff", "kexec_load", "kexec_file_load"];

/// Runs in a mount namespace of its own, so the overlay goes when the host does. `volatile` skips every disk flush.
const MOUNT_AND_RUN: &str = r#"mount -t overlay -o volatile,lowerdir=lower,upperdir=upper,workdir=work overlay root &&
    exec runc --root "$1" run "$2""#;

impl Host {
    /// Keeps the host running until it powers itself off. This is the body of its background process.
    pub fn supply_power(&self) -> Result<()> {
        let disk = self.path("disk");
        fs::write(disk.join("config.json"), container_config(self)?.to_string())?;
        self.note_power(Power::On)?;
        loop {
            self.remove_container()?;
            network::plug(self)?;
            // A volatile overlay refuses a used work folder.
            assets::remove_tree(&disk.join("work"))?;
            fs::create_dir(disk.join("work"))?;
            let mut boot = Command::new("unshare");
            boot.args(["--mount", "sh", "-c", MOUNT_AND_RUN, "sh"]).arg(self.lab.path("runc")).arg(self.container());
            let status = boot.current_dir(&disk).status()?;
            let reboots = status.code() == Some(EXIT_REBOOT);
            self.note_power(if reboots { Power::Reboot } else { Power::Off })?;
            if !reboots {
                self.remove_container()?;
                ensure!(status.code() == Some(EXIT_POWER_OFF), "{} stopped with {status}", self.name());
                return Ok(());
            }
        }
    }
}

fn container_config(host: &Host) -> Result<Value> {
    let capabilities = capabilities()?;
    let filesystem = |kind: &str, destination: &str, options: &str| {
        let options: Vec<_> = options.split(',').collect();
        json!({"type": kind, "source": kind, "destination": destination, "options": options})
    };
    Ok(json!({
        "ociVersion": "1.0.2",
        "root": {"path": "root"},
        "hostname": host.hostname()?,
        "process": {
            "args": ["bash", "-c", include_str!("../scripts/host-init.sh"), "init", MEMORY_KIB.to_string()],
            "env": ["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "container=oci"],
            "cwd": "/",
            "user": {"uid": 0, "gid": 0},
            "capabilities": {"bounding": capabilities, "effective": capabilities, "permitted": capabilities},
        },
        "mounts": [
            filesystem("proc", "/proc", "nosuid,nodev,noexec"),
            filesystem("tmpfs", "/dev", "nosuid,mode=755"),
            filesystem("devpts", "/dev/pts", "newinstance,ptmxmode=0666,mode=0620,gid=5"),
            filesystem("tmpfs", "/dev/shm", "nosuid,nodev,mode=1777"),
            filesystem("mqueue", "/dev/mqueue", "nosuid,nodev,noexec"),
            filesystem("sysfs", "/sys", "ro,nosuid,nodev,noexec"),
            filesystem("cgroup", "/sys/fs/cgroup", "rw,nosuid,nodev,noexec"),
            filesystem("tmpfs", "/run", "nosuid,nodev,mode=755"),
            {"type": "bind", "source": "var-lib", "destination": "/var/lib", "options": ["bind"]},
        ],
        "linux": {
            "namespaces": [
                {"type": "pid"}, {"type": "ipc"}, {"type": "uts"}, {"type": "mount"}, {"type": "cgroup"},
                {"type": "network", "path": network::namespace_path(&host.container())},
            ],
            "cgroupsPath": host.container(),
            // runc adds the few character devices that every container has.
            "resources": {"memory": {"limit": MEMORY_KIB * 1024}, "devices": [{"allow": false, "access": "rwm"}]},
            "readonlyPaths": ["/proc/sysrq-trigger", "/proc/irq", "/proc/bus", "/proc/fs"],
            "seccomp": {
                "defaultAction": "SCMP_ACT_ALLOW",
                "syscalls": [{"names": REFUSED_SYSTEM_CALLS, "action": "SCMP_ACT_ERRNO"}],
            },
        },
    }))
}

/// What this process may pass on, less what is withheld.
fn capabilities() -> Result<Vec<String>> {
    let status = fs::read_to_string("/proc/self/status")?;
    let bounding = status.lines().find_map(|line| line.strip_prefix("CapBnd:")).context("no capability set")?;
    let bounding = u64::from_str_radix(bounding.trim(), 16)?;
    let withheld: Vec<_> = WITHHELD_CAPABILITIES.split_whitespace().collect();
    let all = CAPABILITIES.split_whitespace().enumerate();
    let granted = all.filter(|(bit, name)| bounding & (1 << bit) != 0 && !withheld.contains(name));
    Ok(granted.map(|(_, name)| format!("CAP_{name}")).collect())
}
