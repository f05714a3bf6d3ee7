//! What the lab needs from the machine itself: system packages, and its kind of kernel.

use std::{
    collections::BTreeMap,
    env,
    fs::{self, File},
    path::PathBuf,
    process::Stdio,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use loadproof_cluster::{cache, command::Command, progress};
use loadproof_model::text;

use crate::Lab;

const APT_LOCK: &str = "lab/apt.lock";

/// Where distributions put programs that may not be on a user's `PATH`.
const SYSTEM_FOLDERS: &str = "/usr/sbin:/usr/bin:/sbin:/bin:/usr/lib/podman:/usr/libexec/podman";

/// A program, and the Debian package that holds it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Need {
    pub program: &'static str,
    pub package: &'static str,
}

impl Need {
    /// A program whose package has the same name.
    pub(crate) const fn named(program: &'static str) -> Self {
        Self { program, package: program }
    }
}

impl Lab {
    /// Installs the packages of the programs that are missing, if we are root, and else says how to.
    pub(crate) async fn require(&self, needs: &[Need]) -> Result<()> {
        if missing(needs).is_empty() {
            return Ok(());
        }
        self.may_set_up(&format!("the system packages {}", missing(needs).join(", ")))?;
        ensure!(can_install(), "the lab needs system packages; {}", install_line(&missing(needs)));
        let _turn = turn(APT_LOCK).lock_owned().await;
        let _lock = cache::lock(&self.cache.root().join(APT_LOCK), "finish installing packages").await?;
        let packages = missing(needs);
        if packages.is_empty() {
            return Ok(());
        }
        progress::note(&format!("installing system packages, as we are root: {}", packages.join(" ")));
        let _step = progress::step("waiting for apt-get");
        // One broken source of the user's fails the update, and need not fail the install.
        let updated = self.apt_get(&["update"]).await;
        let installed = self.apt_get(&[&["install", "--yes", "--no-install-recommends"], &packages[..]].concat()).await;
        installed.map_err(|error| match updated {
            Ok(()) => error,
            Err(earlier) => error.context(earlier),
        })
    }

    /// Never kills it, even when we are stopped: an interrupted dpkg needs mending by hand.
    async fn apt_get(&self, arguments: &[&str]) -> Result<()> {
        let command = Command::of(["apt-get", "-q", "-o", "DPkg::Lock::Timeout=600"])
            .args(arguments)
            .env("DEBIAN_FRONTEND", "noninteractive")
            .env("PATH", search_path());
        let log_path = self.cache.root().join("lab/apt.log");
        let log = File::create(&log_path)?;
        let status = detached(&command).stdout(log.try_clone()?).stderr(log).status();
        let status = tokio::time::timeout(Duration::from_mins(30), status);
        let status = status.await.with_context(|| format!("`{command}` did not end within 30 minutes"))??;
        ensure!(status.success(), "`{command}` failed\n{}", text::tail(&fs::read_to_string(log_path)?, 20));
        Ok(())
    }
}

/// Lets this process's own tasks queue for an entry in silence; the cache's lock announces a wait for another run.
pub(crate) fn turn(key: &str) -> Arc<tokio::sync::Mutex<()>> {
    static TURNS: Mutex<BTreeMap<String, Arc<tokio::sync::Mutex<()>>>> = Mutex::new(BTreeMap::new());
    TURNS.lock().expect("no holder panics").entry(key.to_owned()).or_default().clone()
}

/// The packages to install.
pub(crate) fn missing(needs: &[Need]) -> Vec<&'static str> {
    let mut packages: Vec<_> = needs.iter().filter(|need| find(need.program).is_err()).map(|n| n.package).collect();
    packages.dedup();
    packages
}

pub(crate) fn can_install() -> bool {
    is_root() && find("apt-get").is_ok()
}

pub(crate) fn install_line(packages: &[&str]) -> String {
    match find("apt-get") {
        Ok(_) => format!("run as root: apt-get install --no-install-recommends {}", packages.join(" ")),
        Err(_) => format!("install what Debian calls {}", packages.join(", ")),
    }
}

/// A program on `PATH` or in the system's own folders.
pub(crate) fn find(program: &str) -> Result<PathBuf> {
    which::which_in(program, Some(search_path()), "/").with_context(|| format!("cannot find `{program}`"))
}

/// The caller's `PATH`, then the system's own folders.
pub(crate) fn search_path() -> String {
    env::var("PATH").map_or_else(|_| SYSTEM_FOLDERS.to_owned(), |path| format!("{path}:{SYSTEM_FOLDERS}"))
}

pub(crate) fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

pub(crate) fn require_linux_amd64() -> Result<()> {
    ensure!(
        (env::consts::OS, env::consts::ARCH) == ("linux", "x86_64"),
        "the lab's nodes and runtimes need Linux on amd64; use --nodes upstream with a runtime of your own"
    );
    Ok(())
}

/// A process in a group of its own, where Ctrl-C does not reach it, and with no input.
pub(crate) fn detached(command: &Command) -> tokio::process::Command {
    let mut process = tokio::process::Command::from(command.to_process());
    process.process_group(0).stdin(Stdio::null());
    process
}

/// A long build that dies with us even on SIGKILL, so that it cannot write into the next run's folder.
pub(crate) fn build_command(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let tether = find("setpriv").map(|setpriv| Command::new(setpriv).args(["--pdeathsig", "KILL"]));
    let words = tether.map(|command| command.words).unwrap_or_default();
    Command::of(words).arg(program).deadline(Duration::from_mins(45))
}

#[cfg(test)]
mod tests {
    use loadproof_cluster::cache::Cache;

    use super::*;
    use crate::Setup;

    #[tokio::test]
    async fn only_missing_programs_are_asked_for() {
        let folder = tempfile::tempdir().unwrap();
        let lab = Lab::new(Cache::at(folder.path()), Setup::Forbidden);
        lab.require(&[Need::named("sh")]).await.unwrap();
        let needs = [Need::named("sh"), Need { program: "no-such-program", package: "its-package" }];
        let error = lab.require(&needs).await.unwrap_err().to_string();
        assert!(error.contains("system packages its-package,"), "{error}");
    }
}
