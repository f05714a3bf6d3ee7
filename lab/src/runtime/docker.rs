//! The lab's Docker: Debian's, with a containerd of its own.

use std::path::Path;

use anyhow::Result;
use loadproof_cluster::command::{Command, Environment};
use loadproof_model::cell::ImageStore;
use serde_json::json;

use super::{Engine, set, spec::Spec};
use crate::{
    RuntimeVersion, host,
    parts::{DOCKER, NEWEST_DOCKER, Part, Rehomed},
};

/// What dockerd and containerd look for on `PATH`, and where the packages have it.
const HELPERS: [(&str, &str); 3] = [
    ("containerd-shim-runc-v2", "usr/bin/containerd-shim-runc-v2"),
    ("docker-init", "usr/bin/catatonit"),
    ("docker-proxy", "usr/sbin/docker-proxy"),
];

/// The part that has its programs. Those of Debian 13 need nothing that Debian 12 lacks.
pub(super) fn programs(version: RuntimeVersion) -> Part {
    match version {
        RuntimeVersion::Stable => Part::DebianFiles(DOCKER),
        RuntimeVersion::Newest => Part::Programs(Rehomed {
            packages: NEWEST_DOCKER,
            linked: &[
                "usr/bin/containerd",
                "usr/bin/containerd-shim-runc-v2",
                "usr/bin/docker",
                "usr/sbin/docker-proxy",
                "usr/sbin/dockerd",
                "usr/sbin/runc",
            ],
            unchanged: &["usr/bin/catatonit"],
        }),
    }
}

/// Writes the configuration, and adds to `env` what clients need. `files` holds its [`programs`].
pub(super) fn configure(
    spec: &Spec,
    files: &Path,
    version: RuntimeVersion,
    image_store: ImageStore,
    env: &mut Environment,
) -> Result<Engine> {
    let path_with = |folder: &str| format!("{}:{}", spec.home.join(folder).display(), host::search_path());
    let client = spec.link("bin/docker", &files.join("usr/bin/docker"))?;
    set(env, "PATH", path_with("bin"));
    let own_runc = (version == RuntimeVersion::Newest).then_some(("runc", "usr/sbin/runc"));
    for (name, source) in HELPERS.into_iter().chain(own_runc) {
        spec.link(&format!("helpers/{name}"), &files.join(source))?;
    }

    // Left to itself, dockerd would use the host's containerd if there is one.
    let containerd_socket = spec.run.join("containerd.sock");
    let containerd_config = format!(
        "version = 2\nroot = {}\nstate = {}\ndisabled_plugins = {}\n[grpc]\naddress = {}\n",
        json!(spec.home.join("containerd")),
        json!(spec.run.join("containerd")),
        json!(["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]),
        json!(containerd_socket),
    );
    let docker_config = json!({
        "containerd": containerd_socket,
        "data-root": spec.home.join("data"),
        "exec-root": spec.run.join("docker"),
        "pidfile": spec.run.join("docker.pid"),
        "hosts": [spec.address()],
        "group": "root",
        "features": {"containerd-snapshotter": image_store == ImageStore::Containerd},
    });
    let daemon = |program: &str| Command::new(files.join(program)).envs(env).env("PATH", path_with("helpers"));
    let daemons = vec![
        daemon("usr/bin/containerd").arg("--config").arg(spec.write("containerd.toml", &containerd_config)?),
        daemon("usr/sbin/dockerd").arg("--config-file").arg(spec.write("daemon.json", &docker_config.to_string())?),
    ];
    Ok(Engine { daemons, client })
}
