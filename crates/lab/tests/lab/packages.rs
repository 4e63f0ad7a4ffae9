//! drover as users get it, used outside the checkout. Each test needs a release build, so neither runs by default:
//! `./dev test packages:: --ignored`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use drover_lab::Lab;

use crate::in_cluster::{output_of, test_without_drover};
use crate::support::{join_workers, start_drover};

fn checkout() -> Result<PathBuf> {
    Ok(Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize()?)
}

/// A build tool that uses this test's build folder, so that the two tests compile the dependencies once.
fn builder(program: impl AsRef<Path>) -> Result<Command> {
    let mut command = Command::new(program.as_ref());
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().context("the tests have no build folder")?;
    command.env("CARGO_TARGET_DIR", target).env_remove("RUSTC_WORKSPACE_WRAPPER");
    Ok(command)
}

/// It builds the last commit, and not the work tree.
#[test]
#[ignore = "makes a release build"]
fn cargo_install_gives_programs_that_join_a_host() -> Result<()> {
    let (root, url) = (tempfile::tempdir()?, format!("file://{}", checkout()?.display()));
    let mut install = builder("cargo")?;
    output_of(install.args(["install", "--locked", "--git", &url, "drover", "--root", "."]).current_dir(&root))?;
    test_without_drover(1, |lab| install_and_join(lab, &root.path().join("bin")))
}

#[test]
#[ignore = "makes a release build"]
fn the_release_archive_gives_a_kubectl_plugin_and_programs_that_join_a_host() -> Result<()> {
    let listing = output_of(builder(checkout()?.join("dev"))?.arg("dist"))?;
    let downloads = tempfile::tempdir()?;
    for file in listing.lines().map(Path::new) {
        fs::copy(file, downloads.path().join(file.file_name().context("a listed file has no name")?))?;
    }
    let unpack = "sha256sum --check --quiet SHA256SUMS && tar --extract --strip-components=1 --file drover-*.tar.gz";
    output_of(Command::new("sh").args(["-c", unpack]).current_dir(&downloads))?;

    test_without_drover(1, |lab| {
        // A second link, far from the agent, as a plug-in manager makes.
        fs::create_dir(lab.path("plugins"))?;
        symlink(downloads.path().join("kubectl-drover"), lab.path("plugins/kubectl-drover"))?;
        let path = format!("{}:{}", lab.path("plugins").display(), std::env::var("PATH")?);
        let mut kubectl = lab.kubectl().command()?;
        kubectl.env("PATH", path).current_dir(lab.path("")).args(["drover", "install", "--skip-controller"]);
        let output = kubectl.output()?;
        let progress = String::from_utf8(output.stderr)?;
        assert!(output.status.success() && progress.contains("ConfigMap drover-hosts/agent created"), "{progress}");
        assert!(!progress.contains("dynamically linked"), "{progress}");
        install_and_join(lab, downloads.path())
    })
}

fn install_and_join(lab: &Lab, programs: &Path) -> Result<()> {
    lab.use_installed_drover(&programs.join("drover"))?;
    start_drover(lab)?;
    join_workers(lab, 1)?;
    let packaged = output_of(Command::new("sha256sum").arg(programs.join("drover-agent")))?;
    let running = lab.host(1).run("sha256sum /proc/$(systemctl show --value --property MainPID drover-agent)/exe")?;
    assert_eq!(running[..64], packaged[..64]);
    Ok(())
}
