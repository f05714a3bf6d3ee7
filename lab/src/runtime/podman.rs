//! podman's API service: for the lab, with storage and networks of its own, or for the user's own podman.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use loadproof_cluster::command::{Command, Environment, quote};
use rustix::process::{Resource, getrlimit};
use serde_json::json;

use super::{Engine, set, spec::Spec};
use crate::{
    RuntimeVersion, host,
    parts::{NEWEST_PODMAN, Part, Rehomed},
};

/// Names a file that podman 4.5 and later read after all their other settings.
const OVERRIDE: &str = "CONTAINERS_CONF_OVERRIDE";

const NEWEST: Rehomed = Rehomed {
    packages: NEWEST_PODMAN,
    linked: &[
        "usr/bin/conmon",
        "usr/bin/podman",
        "usr/lib/podman/aardvark-dns",
        "usr/lib/podman/netavark",
        "usr/sbin/runc",
    ],
    unchanged: &["usr/bin/catatonit"],
};

/// The part that has its programs, unless they are this machine's.
pub(super) fn programs(version: RuntimeVersion) -> Option<Part> {
    (version == RuntimeVersion::Newest).then_some(Part::Programs(NEWEST))
}

/// Writes the lab's configuration, and adds to `env` what clients need. `files` holds its [`programs`].
pub(super) fn configure(spec: &Spec, files: Option<&Path>, env: &mut Environment) -> Result<Engine> {
    // kind mounts it, and podman does not create it.
    fs::create_dir_all("/lib/modules").context("cannot create /lib/modules, which kind's nodes mount")?;
    write_helpers(spec, files)?;

    // podman's own limits may be above what this process may grant.
    let open_files = getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX).min(1 << 20);
    let processes = getrlimit(Resource::Nproc).maximum.unwrap_or(u64::MAX).min(32768);
    let containers = format!(
        r#"[containers]
default_ulimits = ["nofile={open_files}:{open_files}", "nproc={processes}:{processes}"]
log_driver = "k8s-file"
init_path = {init}
[engine]
runtime = "runc"
conmon_path = [{conmon}]
cgroup_manager = "cgroupfs"
events_logger = "file"
lock_type = "file" # the default is shared by every podman on the machine
helper_binaries_dir = [{helpers}]
tmp_dir = {tmp}
[engine.runtimes]
runc = [{runc}]
[network]
network_backend = "netavark"
network_config_dir = {networks}
"#,
        init = json!(find(files, "catatonit")?),
        runc = json!(find(files, "runc")?),
        conmon = json!(find(files, "conmon")?),
        helpers = json!(spec.home.join("helpers")),
        tmp = json!(spec.run.join("tmp")),
        networks = json!(spec.home.join("networks")),
    );
    let storage = format!(
        "[storage]\ndriver = \"overlay\"\ngraphroot = {}\nrunroot = {}\n",
        json!(spec.home.join("data")),
        json!(spec.run.join("storage")),
    );
    set(env, "CONTAINERS_CONF", spec.write("containers.conf", &containers)?.display());
    set(env, "CONTAINERS_STORAGE_CONF", spec.write("storage.conf", &storage)?.display());
    let client = find(files, "podman")?;
    if files.is_some() {
        // kind calls whichever podman is on PATH.
        spec.link("bin/podman", &client)?;
        set(env, "PATH", format!("{}:{}", spec.home.join("bin").display(), host::search_path()));
        // Its netavark would take nftables, whose program this machine need not have.
        set(env, "NETAVARK_FW", "iptables");
    }
    Ok(Engine { daemons: vec![service(Command::new(&client), spec).envs(env)], client })
}

/// The service for a podman that the user installed, with their own storage and settings.
pub(super) async fn users_service(program: &Path, spec: &Spec) -> Result<Command> {
    // A rootless service reports its own cgroup, and kind and k3s refuse one without delegated controllers.
    let scope = Command::of(["systemd-run", "--user", "--scope", "--quiet", "--property", "Delegate=yes"]);
    let probe = scope.clone().arg("true").deadline(Duration::from_secs(10));
    let podman = match !host::is_root() && probe.output().await.is_ok() {
        true => scope.arg(program).arg("--cgroup-manager=systemd"),
        false => Command::new(program),
    };
    // Providers follow a node's log to see it start, and podman cannot always follow one that is in the journal.
    let settings = spec.write("logs.conf", "[containers]\nlog_driver = \"k8s-file\"\n")?;
    let settings = std::env::var_os(OVERRIDE).unwrap_or(settings.into());
    Ok(service(podman.env(OVERRIDE, settings), spec))
}

fn find(files: Option<&Path>, name: &str) -> Result<PathBuf> {
    let own = NEWEST.linked.iter().chain(NEWEST.unchanged).find(|path| Path::new(path).ends_with(name));
    files.zip(own).map_or_else(|| host::find(name), |(files, path)| Ok(files.join(path)))
}

fn service(podman: Command, spec: &Spec) -> Command {
    // Every k3d command asks for podman's info, which searches all of dpkg's lists only to name its helpers' packages.
    podman.env("DPKG_ADMINDIR", "/nonexistent").args(["system", "service", "--time", "0", &spec.address()])
}

/// Every rootful podman gives netavark the same folder, and so would share one DNS server across network
/// namespaces, with the user's podman too. No setting changes that, so a wrapper replaces the argument.
fn write_helpers(spec: &Spec, files: Option<&Path>) -> Result<()> {
    let netavark = quote(&find(files, "netavark")?.to_string_lossy());
    let folder = quote(&spec.run.join("networks").to_string_lossy());
    let wrapper = format!(
        "#!/bin/sh\n[ \"$1\" != --config ] || shift 2\nmkdir -p {folder}\nexec {netavark} --config {folder} \"$@\"\n"
    );
    spec.write("helpers/netavark", &wrapper)?;
    for program in ["aardvark-dns", "catatonit"] {
        spec.link(&format!("helpers/{program}"), &find(files, program)?)?;
    }
    Ok(())
}
