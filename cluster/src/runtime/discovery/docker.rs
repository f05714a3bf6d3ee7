//! Finds Docker: the client on `PATH`, and the engine that the client would talk to.

use std::{fs, path::Path};

use loadproof_model::cell::RuntimeKind;

use super::{
    Discovery, Obstacle,
    engine::{self, DOCKERS_SOCKET, Engine, NoAnswer},
    on_path, refuses, socket_of,
};
use crate::{command::Command, setting};

const LARGEST_SHIM: u64 = 4096;

pub(super) async fn find() -> Discovery {
    let Some(program) = on_path("docker") else { return without_client("there is no `docker` on PATH").await };
    if is_podman_shim(&program) {
        return without_client(&format!("{} is a shim for podman", program.display())).await;
    }
    let address = match address(&program).await {
        Ok(address) => address,
        Err(obstacle) => return Discovery::Refuses(obstacle),
    };
    let Some(socket) = socket_of(&address) else {
        return Discovery::Refuses(Obstacle::remote(RuntimeKind::Docker, &address));
    };
    let is_expected = socket != Path::new(DOCKERS_SOCKET) || is_engine_installed();
    judge(engine::ask_docker(&socket).await, &program, &socket, is_expected)
}

/// `is_expected`: the user named this socket or installed an engine, so silence means stopped, not absent.
fn judge(answer: Result<Option<Engine>, NoAnswer>, program: &Path, socket: &Path, is_expected: bool) -> Discovery {
    match answer {
        Ok(None) => Discovery::Absent(format!("the engine on {} is podman", socket.display())),
        Ok(Some(engine)) if engine.rootless && !engine.has_controllers => {
            Discovery::Refuses(Obstacle::no_delegation(RuntimeKind::Docker))
        }
        Ok(Some(engine)) => Discovery::Found(engine.into_runtime(program, socket)),
        Err(silence @ NoAnswer::NoSocket(_)) if !is_expected => {
            Discovery::Absent(format!("{} is a client with no engine: {silence}", program.display()))
        }
        Err(silence @ NoAnswer::Denied(_)) => {
            refuses(silence.to_string(), "join the socket's group (`sudo usermod -aG docker $USER`), then log in again")
        }
        Err(silence) => refuses(
            silence.to_string(),
            "start Docker (`sudo systemctl start docker`, or Docker Desktop), or correct DOCKER_HOST or the context",
        ),
    }
}

/// The client applies `DOCKER_HOST` and `DOCKER_CONTEXT` in an order that has changed, and has contexts of its own: ask it.
async fn address(program: &Path) -> Result<String, Obstacle> {
    if let (Some(address), None) = (setting("DOCKER_HOST").filter(|it| it.contains("://")), setting("DOCKER_CONTEXT")) {
        return Ok(address);
    }
    let inspect = Command::new(program).args(["context", "inspect", "--format", "{{.Endpoints.docker.Host}}"]);
    match inspect.output().await {
        Ok(address) => Ok(address.trim().to_owned()),
        Err(error) => setting("DOCKER_HOST").ok_or_else(|| Obstacle {
            why: format!("{error:#}"),
            mend: "choose a context that exists (`docker context use default`), or set DOCKER_HOST".to_owned(),
        }),
    }
}

async fn without_client(why: &str) -> Discovery {
    let socket = setting("DOCKER_HOST").map_or(Some(DOCKERS_SOCKET.into()), |address| socket_of(&address));
    if let Some(socket) = socket
        && let Ok(Some(_)) = engine::ask_docker(&socket).await
    {
        let why = format!("Docker answers on {}, but {why}", socket.display());
        return refuses(why, "put Docker's own client first on PATH");
    }
    Discovery::Absent(why.to_owned())
}

/// Read, not run: to run podman is to create its storage.
fn is_podman_shim(program: &Path) -> bool {
    let Ok(file) = program.canonicalize() else { return false };
    let is_link = file.file_name().is_some_and(|name| name.to_string_lossy().starts_with("podman"));
    let is_small = file.metadata().is_ok_and(|metadata| metadata.len() <= LARGEST_SHIM);
    let calls_podman = |script: String| script.lines().any(|line| !line.starts_with('#') && line.contains("podman"));
    is_link || is_small && fs::read_to_string(&file).is_ok_and(calls_podman)
}

fn is_engine_installed() -> bool {
    on_path("dockerd").is_some()
        || ["/usr/sbin/dockerd", "/Applications/Docker.app"].iter().any(|path| Path::new(path).exists())
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::bare_client(NoAnswer::NoSocket("s".into()), false, None)]
    #[case::stopped(NoAnswer::NoSocket("s".into()), true, Some("start Docker"))]
    #[case::crashed(NoAnswer::Dead("s".into(), "refused".into()), false, Some("start Docker"))]
    #[case::not_in_the_group(NoAnswer::Denied("s".into()), false, Some("usermod"))]
    fn only_a_bare_client_is_absent(#[case] silence: NoAnswer, #[case] is_expected: bool, #[case] hint: Option<&str>) {
        match (judge(Err(silence), Path::new("docker"), Path::new("s"), is_expected), hint) {
            (Discovery::Absent(_), None) => {}
            (Discovery::Refuses(Obstacle { mend, .. }), Some(hint)) => assert!(mend.contains(hint), "{mend}"),
            other => panic!("{other:?}"),
        }
    }

    #[rstest]
    #[case("#!/bin/sh\nexec /usr/bin/podman \"$@\"\n", true)]
    #[case("#!/bin/sh\n# not podman\nexec /opt/docker \"$@\"\n", false)]
    fn a_shim_is_known_by_what_it_calls(#[case] script: &str, #[case] is_shim: bool) {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, script).unwrap();
        assert_eq!(is_podman_shim(file.path()), is_shim);
    }
}
