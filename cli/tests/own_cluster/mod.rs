//! Clusters made as a user makes them, with the bare tools of `loadproof lab exec`.

#![allow(dead_code, reason = "each test program uses a part")]

pub mod objects;

use std::{
    env, fs,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use loadproof_cluster::{
    archive::write::{Compression, Files},
    command::{Command, Record},
};
use loadproof_harness::fixture::{Architecture, Archive, Fixture, Image, Shape};
use serde_json::{Value, json};

pub const LOADPROOF: &str = env!("CARGO_BIN_EXE_loadproof");
const INSIDE: &str = "LOADPROOF_TEST_FOLDER";

/// Runs the calling test again under `lab exec`, with a folder and a kubeconfig of its own, and `body` in there.
pub fn in_lab(lab: &[&str], test: &str, body: impl Future<Output = Result<()>>) {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    if env::var_os(INSIDE).is_some() {
        tokio::runtime::Runtime::new().unwrap().block_on(body).unwrap();
        return fs::write(file("passed"), "").unwrap();
    }
    let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    let folder = tempfile::tempdir().unwrap();
    let again = Command::of([LOADPROOF, "lab", "exec"])
        .args(lab)
        .arg("--")
        .arg(env::current_exe().unwrap())
        .args([test, "--exact", "--ignored", "--nocapture"])
        .env(INSIDE, folder.path())
        .env("KUBECONFIG", folder.path().join("kubeconfig"));
    assert!(again.to_process().status().unwrap().success());
    assert!(folder.path().join("passed").exists(), "there is no test named {test}");
}

/// A path in the test's own folder.
pub fn file(name: &str) -> PathBuf {
    Path::new(&env::var_os(INSIDE).unwrap()).join(name)
}

/// `docker` or `podman`.
pub fn runtime() -> String {
    env::var("KIND_EXPERIMENTAL_PROVIDER").unwrap()
}

/// A name that no other run has.
pub fn unique(name: &str) -> String {
    format!("lp{}-{name}", std::process::id())
}

/// A fixture that prints `marker`, named for `name`.
pub fn image(name: &str, marker: &str) -> Image {
    Fixture::new(marker, Shape::OneLayer, Architecture::HOST).named(format!("example.test/{}:v1", unique(name)))
}

pub fn write(archive: Archive) -> Result<String> {
    let (_, path) = tempfile::Builder::new().suffix(".tar").tempfile_in(file(""))?.keep()?;
    archive.write(&path)?;
    Ok(path.display().to_string())
}

pub async fn run(words: &[&str]) -> Result<String> {
    Ok(Command::of(words).deadline(Duration::from_secs(300)).output().await?)
}

pub async fn on_node(node: &str, words: &[&str]) -> Result<String> {
    run(&[&[runtime().as_str(), "exec", node], words].concat()).await
}

/// The address at which a node reaches a server of ours.
pub async fn gateway(node: &str) -> Result<String> {
    let format = "{{range .NetworkSettings.Networks}}{{.Gateway}}{{end}}";
    Ok(run(&[&runtime(), "inspect", "-f", format, node]).await?.trim().to_owned())
}

/// Has a kind node pull a registry's images from this server, over plain HTTP.
pub async fn route_pulls(node: &str, registry: &str, server: &str) -> Result<()> {
    let (folder, setting) = (format!("/etc/containerd/certs.d/{registry}"), format!("server = 'http://{server}'"));
    on_node(node, &["sh", "-c", r#"mkdir -p "$0" && echo "$1" >"$0/hosts.toml""#, &folder, &setting]).await.map(drop)
}

pub async fn put_on_host(images: &[Image]) -> Result<()> {
    run(&[&runtime(), "load", "-i", &write(Archive::docker(images))?]).await.map(drop)
}

pub async fn loadproof(words: &[&str]) -> Result<Record> {
    Ok(Command::new(LOADPROOF).args(words).deadline(Duration::from_secs(300)).run().await?)
}

/// The JSON that a command prints, if it exits as expected.
pub async fn answer(words: &[&str], exit: i32) -> Result<Value> {
    let record = loadproof(&[words, &["--json"]].concat()).await?;
    let (command, ending) = (&record.command, record.ending());
    ensure!(record.status == Some(exit), "`{command}` {ending}, not {exit}\n{}", record.last_words(200));
    serde_json::from_str(&record.stdout).context("not JSON")
}

/// One field of each item of a list.
pub fn each<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array().into_iter().flatten().filter_map(|item| item[field].as_str()).collect()
}

/// Fails with the errors of all cases, which are each tried, as a cluster takes long to make.
pub fn all_went_well<T>(outcomes: impl IntoIterator<Item = Result<T>>) -> Result<()> {
    let failures = Vec::from_iter(outcomes.into_iter().filter_map(Result::err).map(|error| format!("{error:#}")));
    ensure!(failures.is_empty(), "{}", failures.join("\n\n"));
    Ok(())
}

/// The lines of every fix in an answer of `why` or `verify`.
pub fn lines_of(answer: &Value) -> Vec<&str> {
    let faults = ["causes", "mends"].into_iter().flat_map(|key| answer[key].as_array()).flatten();
    faults.flat_map(|fault| fault["mend"].as_array()).flatten().filter_map(Value::as_str).collect()
}

/// Removes this run's image names from the host when it is dropped.
pub struct HostImages;

impl Drop for HostImages {
    fn drop(&mut self) {
        let list = Command::of([&runtime(), "images", "--format", "{{.Repository}}:{{.Tag}}"]).to_process().output();
        let names = list.map(|list| String::from_utf8_lossy(&list.stdout).into_owned()).unwrap_or_default();
        let own = names.lines().filter(|name| name.contains(&unique("")));
        drop(Command::of([&runtime(), "rmi", "--force"]).args(own).to_process().output());
    }
}

/// A cluster that is deleted when this is dropped, also in a panic.
pub struct Cluster {
    pub name: String,
    cleanup: Vec<Command>,
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.cleanup.iter().for_each(|command| drop(command.to_process().output()));
    }
}

impl Cluster {
    /// Plain `kind create cluster`, run with these variables.
    pub async fn kind(workers: usize, variables: &[(&str, &str)]) -> Result<Self> {
        let name = unique("kind");
        let cleanup = vec![Command::of(["kind", "delete", "cluster", "--name", &name])];
        let cluster = Self { name: name.clone(), cleanup };
        let nodes = [vec![json!({"role": "control-plane"})], vec![json!({"role": "worker"}); workers]].concat();
        let config = json!({"kind": "Cluster", "apiVersion": "kind.x-k8s.io/v1alpha4", "nodes": nodes});
        fs::write(file("kind.yaml"), config.to_string())?;
        let create = Command::of(["kind", "create", "cluster", "--name", &name, "--config"]).arg(file("kind.yaml"));
        let create = create.args(["--image", &env::var("LOADPROOF_KIND_NODE")?]).deadline(Duration::from_secs(400));
        variables.iter().fold(create, |create, (name, value)| create.env(name, value)).output().await?;
        Ok(cluster)
    }

    /// `minikube start` with two nodes, and only the flags that the lab's nodes need.
    pub async fn minikube() -> Result<Self> {
        let name = unique("minikube");
        let cluster = Self { name: name.clone(), cleanup: vec![Command::of(["minikube", "-p", &name, "delete"])] };
        let start = ["minikube", "-p", &name, "start", "--nodes=2", "--driver", &runtime(), "--cache-images=false"];
        let nodes = ["--container-runtime=containerd", "--base-image", &env::var("LOADPROOF_MINIKUBE_NODE")?];
        run(&[&start[..], &nodes].concat()).await?;
        run(&["kubectl", "wait", "--for=create", "serviceaccount/default", "--timeout=120s"]).await?;
        Ok(cluster)
    }

    /// A stand-in for a minikube node with Docker: its labels and files, and the socket of a Docker outside it.
    pub async fn with_docker_in_its_node() -> Result<Self> {
        let name = unique("minikube");
        let cluster = Self { name: name.clone(), cleanup: vec![Command::of(["podman", "rm", "-fvt0", &name])] };
        fs::write(file("crictl.yaml"), "runtime-endpoint: unix:///var/run/cri-dockerd.sock\n")?;
        Command::of(["podman", "run", "--detach", "--name", &name, "--network=none", "--entrypoint=sleep"])
            .args(["--tmpfs=/run/loadproof:exec", "--label=role.minikube.sigs.k8s.io="])
            .arg(format!("--label=name.minikube.sigs.k8s.io={name}"))
            .arg(format!("--volume={}:/etc/crictl.yaml:ro", file("crictl.yaml").display()))
            .arg(format!("--volume={}:/usr/bin/docker:ro", env::var("NODES_DOCKER")?))
            .arg(format!("--volume={}:/run/docker.sock", env::var("NODES_SOCKET")?))
            .args([&env::var("LOADPROOF_KIND_NODE")?, "600"])
            .output()
            .await?;
        Ok(cluster)
    }

    /// One k3d server with k3d's own threshold for collection, and no context.
    pub async fn k3d() -> Result<Self> {
        Self::k3d_with(&[]).await
    }

    /// The same with one agent, and with a context.
    pub async fn k3d_with_an_agent() -> Result<Self> {
        let cluster = Self::k3d_with(&["--agents", "1"]).await?;
        fs::write(file("kubeconfig"), run(&["k3d", "kubeconfig", "get", &cluster.name]).await?)?;
        Ok(cluster)
    }

    async fn k3d_with(flags: &[&str]) -> Result<Self> {
        let name = unique("k3d");
        let delete = Command::of(["k3d", "cluster", "delete", &name]).env("KUBECONFIG", file("unused"));
        let cleanup = vec![delete, Command::of([&runtime(), "network", "rm", &name])];
        let cluster = Self { name: name.clone(), cleanup };
        // podman's default network has no DNS.
        run(&[&runtime(), "network", "create", &name]).await?;
        let address = std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
        Command::of(["k3d", "cluster", "create", &name, "--image", &env::var("LOADPROOF_K3D_NODE")?, "--no-lb"])
            .args(["--network", &name, "--api-port", &address])
            .args(["--timeout", "240s", "--kubeconfig-update-default=false"])
            // A full disk on this machine must not take the test's images, nor have the node refuse its pods.
            .args(["--k3s-arg", "--kubelet-arg=eviction-hard=nodefs.available<1Mi@server:*;agent:*"])
            .args(["--k3s-arg", "--kubelet-arg=minimum-image-ttl-duration=1h@server:*;agent:*"])
            .args(flags)
            .deadline(Duration::from_secs(300))
            .output()
            .await?;
        Ok(cluster)
    }

    /// The name of a kind node.
    pub fn node(&self, role: &str) -> String {
        format!("{}-{role}", self.name)
    }

    /// `kind load`, with the words that follow it.
    pub async fn load(&self, words: &[&str]) -> Result<()> {
        run(&[&["kind", "load"], words, &["--name", &self.name]].concat()).await.map(drop)
    }

    /// The load of kind#3306. Docker does not merge, so there the archive that podman would write is loaded.
    pub async fn load_merged(&self, first: &Image, second: &Image) -> Result<()> {
        if runtime() == "podman" {
            return self.load(&["docker-image", &first.name, &second.name]).await;
        }
        self.load(&["image-archive", &write(Archive::docker(&[first.clone(), first.named(&second.name)]))?]).await
    }
}

pub fn written(files: &Files) -> Result<String> {
    let path = file(&format!("{}.tar", fastrand::u64(..)));
    files.write(&path, Compression::None)?;
    Ok(path.display().to_string())
}
