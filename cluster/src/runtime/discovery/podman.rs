//! Finds podman: the client on `PATH`, and an API service with the same storage as the client.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use loadproof_model::cell::RuntimeKind;
use serde_json::Value;

use super::{
    Discovery, Obstacle,
    engine::{self, NoAnswer, PODMAN_SETTINGS},
    obstacles::{KIND_CONTROLLERS, lacks_delegation},
    on_path, refuses, socket_of,
};
use crate::{command::Command, runtime::Runtime, setting};

const ROOTS_SOCKET: &str = "/run/podman/podman.sock";
const ROOTS_STORAGE: &str = "/var/lib/containers/storage";

pub(super) async fn find() -> Discovery {
    let Some(program) = on_path("podman").filter(|_| may_be_the_labs()) else { return find_installed().await };
    // The client alone would use its own empty storage, so it is sent to the service that the user named.
    if let Some(socket) = setting("DOCKER_HOST").and_then(|address| socket_of(&address))
        && let Ok(engine) = engine::ask(&socket).await
        && engine.kind == RuntimeKind::Podman
    {
        let mut runtime = engine.into_runtime(&program, &socket);
        runtime.env.insert("CONTAINER_HOST".to_owned(), Some(format!("unix://{}", socket.display())));
        return Discovery::Found(runtime);
    }
    let program = program.display();
    Discovery::Absent(format!("{program} has no service, settings or images (`--runtime-from user` takes it anyway)"))
}

/// A client that does the work itself, with the user's own service if one runs. It starts no program.
pub(super) async fn local_for_reading() -> Option<Runtime> {
    let is_sent_elsewhere = ["CONTAINER_HOST", "CONTAINER_CONNECTION"].iter().any(|name| setting(name).is_some());
    let program =
        on_path("podman").filter(|_| cfg!(target_os = "linux") && !is_sent_elsewhere && !may_be_the_labs())?;
    let mut runtime = Runtime { rootless: !is_root(), ..Runtime::of_client(RuntimeKind::Podman, program) };
    // The usual service has not seen the settings that give this client another storage.
    let usual = PODMAN_SETTINGS.iter().all(|name| setting(name).is_none()).then(usual_socket);
    for socket in setting("DOCKER_HOST").and_then(|address| socket_of(&address)).into_iter().chain(usual) {
        if engine::owner_of_podman(&socket).await == Some(rustix::process::geteuid().as_raw()) {
            runtime.env = engine::environment(RuntimeKind::Podman, &socket, &socket);
            (runtime.engine_socket, runtime.socket) = (socket.clone(), socket);
            break;
        }
    }
    Some(runtime)
}

pub(super) async fn find_installed() -> Discovery {
    let Some(program) = on_path("podman") else { return Discovery::Absent("there is no `podman` on PATH".to_owned()) };
    if let Some(address) = setting("CONTAINER_HOST") {
        return at_address(&program, &address).await;
    }
    if !cfg!(target_os = "linux") || setting("CONTAINER_CONNECTION").is_some() {
        return through_connection(&program).await;
    }
    if !is_root() && lacks_delegation(&KIND_CONTROLLERS) {
        return Discovery::Refuses(Obstacle::no_delegation(RuntimeKind::Podman));
    }
    match info(Command::new(&program)).await {
        Ok(info) if info["host"]["serviceIsRemote"] == true => through_connection(&program).await,
        Ok(info) => local(program, Path::new(info["store"]["graphRoot"].as_str().unwrap_or_default())).await,
        Err(error) => refuses(format!("{error:#}"), "make `podman info` work"),
    }
}

/// A client that works on `storage` itself. A service with other storage is another engine.
async fn local(program: PathBuf, storage: &Path) -> Discovery {
    let named = setting("DOCKER_HOST").and_then(|address| socket_of(&address));
    for socket in named.into_iter().chain([usual_socket()]) {
        if let Ok(engine) = engine::ask(&socket).await
            && engine.kind == RuntimeKind::Podman
            && engine.storage.as_deref() == Some(storage)
            && (!engine.rootless || service_has_controllers(&program, &socket).await)
        {
            return Discovery::Found(engine.into_runtime(&program, &socket));
        }
    }
    Discovery::PodmanWithoutService { program }
}

async fn through_connection(program: &Path) -> Discovery {
    let list = Command::new(program).args(["system", "connection", "list", "--format", "json"]);
    let connections = json(list).await.unwrap_or_default();
    match chosen_address(&connections, setting("CONTAINER_CONNECTION").as_deref()) {
        Some(address) => at_address(program, address).await,
        None => refuses(
            "podman has no connection to an engine".to_owned(),
            "run `podman machine init --now`, or choose one from `podman system connection list`",
        ),
    }
}

async fn at_address(program: &Path, address: &str) -> Discovery {
    let forwarded = match socket_of(address) {
        Some(_) => None,
        None => machine_socket(&machines(program).await.unwrap_or_default(), address),
    };
    let Some(socket) = socket_of(address).or(forwarded) else {
        return Discovery::Refuses(Obstacle::remote(RuntimeKind::Podman, address));
    };
    match engine::ask(&socket).await {
        Ok(engine) if engine.kind != RuntimeKind::Podman => {
            refuses(format!("the engine on {} is Docker", socket.display()), "correct CONTAINER_HOST")
        }
        Ok(engine) if engine.rootless && !service_has_controllers(program, &socket).await => {
            Discovery::Refuses(Obstacle::no_delegation(RuntimeKind::Podman))
        }
        Ok(engine) => {
            let engine_socket = path_behind_ssh(address).map_or(socket.clone(), PathBuf::from);
            let mut runtime = engine.into_runtime_seeing(program, &socket, &engine_socket);
            // `remote = true` in its settings has the same effect, and would leave no sign of it.
            if socket == engine_socket && !runtime.env.contains_key("CONTAINER_CONNECTION") {
                runtime.env.insert("CONTAINER_HOST".to_owned(), Some(address.to_owned()));
            }
            Discovery::Found(runtime)
        }
        Err(silence @ NoAnswer::Denied(_)) => {
            refuses(silence.to_string(), "run as the socket's owner, or unset CONTAINER_HOST to use your own podman")
        }
        Err(silence) => refuses(
            silence.to_string(),
            "start it (`podman machine start`, or `systemctl --user start podman.socket`), or correct CONTAINER_HOST",
        ),
    }
}

/// With no names, `machine inspect` describes the default machine alone.
async fn machines(program: &Path) -> Result<Value> {
    let listed = json(Command::new(program).args(["machine", "list", "--format", "json"])).await?;
    json(Command::new(program).args(["machine", "inspect"]).args(machine_names(&listed))).await
}

/// podman 4 marks the default one with a star.
fn machine_names(listed: &Value) -> Vec<&str> {
    let machines = listed.as_array().into_iter().flatten();
    machines.filter_map(|one| Some(one["Name"].as_str()?.trim_end_matches('*'))).collect()
}

fn chosen_address<'a>(connections: &'a Value, name: Option<&str>) -> Option<&'a str> {
    let is_chosen = |entry: &&Value| name.map_or(entry["Default"] == true, |name| entry["Name"] == name);
    connections.as_array()?.iter().find(is_chosen)?["URI"].as_str()
}

/// The host's end of the API of the podman machine whose SSH port is in `address`.
fn machine_socket(machines: &Value, address: &str) -> Option<PathBuf> {
    let is_at = |machine: &&Value, host| address.contains(&format!("@{host}:{}/", machine["SSHConfig"]["Port"]));
    let machine =
        machines.as_array()?.iter().find(|machine| is_at(machine, "127.0.0.1") || is_at(machine, "localhost"))?;
    machine["ConnectionInfo"]["PodmanSocket"]["Path"].as_str().map(PathBuf::from)
}

fn path_behind_ssh(address: &str) -> Option<&str> {
    let rest = address.strip_prefix("ssh://")?;
    rest[rest.find('/')?..].split('?').next()
}

/// A rootless service reports its own cgroup, and kind goes by that. podman 3 reports none, and kind accepts it.
async fn service_has_controllers(program: &Path, socket: &Path) -> bool {
    let client = Command::new(program).args(["--remote", "--url", &format!("unix://{}", socket.display())]);
    info(client).await.is_ok_and(|info| {
        let controllers = info["host"]["cgroupControllers"].as_array();
        controllers.is_none_or(|has| KIND_CONTROLLERS.iter().all(|name| has.iter().any(|held| held == name)))
    })
}

/// The lab installs podman with apt, as root, and then uses it only with private settings and storage.
///
/// Decided from files alone, because even `podman info` creates storage.
fn may_be_the_labs() -> bool {
    let folders = [Some(PathBuf::from("/etc")), dirs::config_dir()];
    let names = ["containers.conf", "containers.conf.d", "storage.conf"];
    let is_set = |name| setting(name).is_some();
    let has_a_file = |folder: &PathBuf| names.iter().any(|name| folder.join("containers").join(name).exists());
    let has_settings = PODMAN_SETTINGS.into_iter().any(is_set) || folders.iter().flatten().any(has_a_file);
    is_root()
        && Path::new("/etc/debian_version").exists()
        && !has_settings
        && !Path::new(ROOTS_SOCKET).exists()
        && !holds_images(Path::new(ROOTS_STORAGE))
}

/// Each storage driver lists its images in `<driver>-images/images.json`.
fn holds_images(storage: &Path) -> bool {
    let lists = fs::read_dir(storage).into_iter().flatten().flatten().map(|entry| entry.path().join("images.json"));
    lists.filter_map(|list| fs::read_to_string(list).ok()).any(|list| list.contains('{'))
}

fn usual_socket() -> PathBuf {
    if is_root() {
        return ROOTS_SOCKET.into();
    }
    let by_uid = || format!("/run/user/{}", rustix::process::geteuid().as_raw());
    Path::new(&setting("XDG_RUNTIME_DIR").unwrap_or_else(by_uid)).join("podman/podman.sock")
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

async fn info(client: Command) -> Result<Value> {
    json(client.args(["info", "--format", "json"])).await
}

async fn json(command: Command) -> Result<Value> {
    Ok(serde_json::from_str(&command.output().await?)?)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const MACHINE: &str = "ssh://core@127.0.0.1:50123/run/user/501/podman/podman.sock";

    #[test]
    fn a_machine_is_reached_through_its_forwarded_socket() {
        let machines =
            json!([{"SSHConfig": {"Port": 50123}, "ConnectionInfo": {"PodmanSocket": {"Path": "/tmp/api.sock"}}}]);
        assert_eq!(machine_socket(&machines, MACHINE), Some("/tmp/api.sock".into()));
        assert_eq!(path_behind_ssh(MACHINE), Some("/run/user/501/podman/podman.sock"));
        assert_eq!(machine_socket(&machines, "ssh://core@build.example.test:50123/run/podman/podman.sock"), None);
    }

    #[test]
    fn every_machine_is_asked_about() {
        let listed = json!([{"Name": "podman-machine-default*"}, {"Name": "work"}]);
        assert_eq!(machine_names(&listed), ["podman-machine-default", "work"]);
    }

    #[test]
    fn a_named_connection_wins_over_the_default() {
        let connections = json!([{"Name": "a", "URI": MACHINE, "Default": true}, {"Name": "b", "URI": "unix:///b"}]);
        assert_eq!(chosen_address(&connections, None), Some(MACHINE));
        assert_eq!(chosen_address(&connections, Some("b")), Some("unix:///b"));
        assert_eq!(chosen_address(&connections, Some("c")), None);
    }

    #[test]
    fn storage_that_only_podman_info_made_is_unused() {
        let storage = tempfile::tempdir().unwrap();
        let list = storage.path().join("overlay-images/images.json");
        fs::create_dir(list.parent().unwrap()).unwrap();
        assert!(!holds_images(storage.path()));
        fs::write(&list, "[]").unwrap();
        assert!(!holds_images(storage.path()));
        fs::write(&list, r#"[{"id": "abc"}]"#).unwrap();
        assert!(holds_images(storage.path()));
    }
}
