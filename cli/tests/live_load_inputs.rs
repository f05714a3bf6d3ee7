//! What `loadproof load` makes of a user's manifests, archives, images and pods, on one cluster.

mod mock_http;
mod mock_registry;
mod own_cluster;

use std::{
    env, fs,
    net::TcpListener,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use loadproof_cluster::{
    archive::{
        Blob,
        write::{Compression, Content, Files},
    },
    command::Command,
    wait,
};
use loadproof_harness::fixture::{Archive, Fixture, Index, Shape};
use loadproof_model::cell::Architecture;
use mock_registry::{MockRegistry, files_of};
use own_cluster::{
    Cluster, HostImages, LOADPROOF, all_went_well, answer, each, file, image, in_lab, loadproof,
    objects::{self, apply, manifest},
    put_on_host, run, runtime, unique, write, written,
};
use serde_json::{Value, json};

const PATIENCE: Duration = Duration::from_secs(120);
const STAYS: &[&str] = &["/probe", "stay"];

/// A recorded answer of a node with emulators for amd64, arm and arm64.
const RECORDED_EMULATORS: &str = include_str!("../../cluster/src/witness/recorded/binfmt_misc.txt");

/// Docker 26 refuses to push an index that lacks a platform's content.
#[test]
#[ignore = "needs a live cluster: run cargo xtask test"]
fn on_the_newest_docker() {
    let lab = ["docker", "--runtime-version", "newest", "--image-store", "containerd"];
    in_lab(&lab, "on_the_newest_docker", inputs());
}

async fn inputs() -> Result<()> {
    let (_images, cluster) = (HostImages, Cluster::kind(1, &[]).await?);
    let nodes = ["control-plane", "worker"].map(|role| format!("{}-{role}", cluster.name));
    all_went_well([
        no_image_is_left_to_a_node_that_will_not_pull_it().await.context("manifests"),
        a_slip_is_refused_with_what_is_there(&cluster.name).await.context("refusals"),
        one_pushed_manifest_stands_for_its_index().await.context("pulled index"),
        an_export_of_one_node_loads_onto_another(&nodes).await.context("export"),
        run(&["kubectl", "wait", "--for=condition=Ready", "--timeout=120s", "node", &nodes[1]]).await.map(drop),
        a_foreign_image_is_loaded_only_where_it_can_run(&nodes).await.context("emulation"),
        an_api_server_that_hangs_costs_a_load_nothing().await.context("hanging API server"),
        a_restart_ends_when_the_new_build_serves_or_says_why().await.context("restart"),
    ])
}

async fn no_image_is_left_to_a_node_that_will_not_pull_it() -> Result<()> {
    let [own, third] = ["own", "third"].map(|name| image(name, name));
    put_on_host(std::slice::from_ref(&own)).await?;
    let (own, never) = (pod("own", &own.name), pod("third", &third.name));
    let pullable =
        |name: &str| json!({"kind": "Pod", "apiVersion": "v1", "spec": {"containers": [{"name": "c", "image": name}]}});

    let all = manifest(&[own.clone(), never.clone(), pullable("localhost/absent:v1"), pullable("postgres:16")])?;
    let loaded = answer(&["load", "-f", &all], 1).await?;
    let mut faulted = each(&loaded["findings"], "image");
    faulted.dedup();
    ensure!(faulted == [&third.name, "localhost/absent:v1"] && loaded["nodes"][1]["sent_layers"] == 1, "{loaded:#}");
    refused(&["load", "-f", &manifest(&[pullable("postgres:16")])?], "nothing was loaded").await?;
    refused(&["load", "-f", &manifest(&[])?], "name no image").await?;

    let (both, archive) = (manifest(&[own, never])?, write(Archive::docker(&[third]))?);
    let loaded = answer(&["load", "-f", &both, "--archive", &archive], 0).await?;
    ensure!(loaded["not_on_host"] == json!([]), "{loaded:#}");
    answer(&["load", "-f", &both], 0).await.context("once the nodes have it").map(drop)
}

async fn a_slip_is_refused_with_what_is_there(cluster: &str) -> Result<()> {
    let name = format!("example.test/{}", unique("api"));
    put_on_host(&[image("api", "api").named(format!("{name}:v1.2.3"))]).await?;
    refused(&["load", &format!("{name}:v1.2.4")], &format!("the host has {name}:v1.2.3")).await?;

    let mut files = Files::default();
    let content = content("lost", &Architecture::HOST.to_string(), STAYS)?;
    let manifest = files.add_image(&content, Compression::None, &Compression::None.media_type())?;
    files.name(vec![(&image("lost", "").name, manifest)]);
    let folder = file("layout");
    tar::Archive::new(fs::File::open(written(&files)?)?).unpack(&folder)?;
    fs::remove_file(folder.join("blobs/sha256").join(content.layers[0].digest().digest()))?;
    refused(&["load", "--archive", &folder.display().to_string()], "layout: it lacks the layer").await?;

    for (value, flags, exit) in [(cluster, &[][..], 0), ("other", &[], 2), ("other", &["--cluster", cluster], 0)] {
        for command in ["load", "verify"] {
            let asked = Command::of([LOADPROOF, command, &format!("{name}:v1.2.3")]).args(flags);
            let record = asked.env("KIND_CLUSTER_NAME", value).run().await?;
            let is_named = record.stderr.contains("KIND_CLUSTER_NAME");
            ensure!(record.status == Some(exit) && is_named == (exit == 2), "{}", record.last_words(20));
        }
    }
    Ok(())
}

async fn one_pushed_manifest_stands_for_its_index() -> Result<()> {
    let (registry, fixture) =
        (MockRegistry::default(), Fixture::new("multi", Shape::Mebibytes(33), Architecture::HOST));
    let name = format!("{}/{}:v1", registry.over_http("127.0.0.1"), unique("multi"));
    registry.push(&write(Archive::oci_with(&[fixture.named(&name)], Compression::None, Index::Full))?)?;
    run(&[&runtime(), "pull", &name]).await?;
    let index = run(&[&runtime(), "image", "inspect", "--format", "{{.Id}}", &name]).await?;
    let by_digest = format!("{}@{}", name.trim_end_matches(":v1"), index.trim());
    for (name, read_by) in [(&name, "push"), (&name, "not-read"), (&by_digest, "not-read")] {
        let loaded = answer(&["load", name], 0).await?;
        let image = &loaded["images"][0];
        ensure!(image["read_by"] == read_by && image["id"] == fixture.id(), "{loaded:#}");
        ensure!(loaded["warnings"] == json!([]), "{loaded:#}");
    }
    answer(&["verify", &name], 0).await.map(drop)
}

async fn an_export_of_one_node_loads_onto_another([from, to]: &[String; 2]) -> Result<()> {
    for (index, marker) in [(Index::None, "plain"), (Index::Sparse, "sparse"), (Index::Attested, "attested")] {
        let image = image(marker, marker);
        let archive = write(Archive::oci_with(std::slice::from_ref(&image), Compression::Gzip, index))?;
        answer(&["load", "--archive", &archive, "--nodes", from], 0).await?;
        let export = Command::of([&runtime(), "exec", from, "ctr", "-n", "k8s.io", "images", "export", "--local"]);
        let export = export.args(["-", &image.name]);
        let load = Command::of([LOADPROOF, "load", "--archive", "-", "--nodes", to]);
        run(&["bash", "-o", "pipefail", "-c", &format!("{export} | {load}")]).await?;
        answer(&["verify", "--archive", &archive], 0).await.context(marker)?;
    }
    Ok(())
}

/// The program is the nodes' own and only its config is foreign, so it runs with no emulator.
async fn a_foreign_image_is_loaded_only_where_it_can_run(nodes: &[String; 2]) -> Result<()> {
    let foreign = if cfg!(target_arch = "aarch64") { "amd64" } else { "arm64" };
    let [alone, indexed] = ["alone", "indexed"].map(|marker| image(marker, marker).name);
    build(&alone, "alone", foreign, STAYS).await?;
    let archive = indexed_archive(&indexed, &[("indexed", foreign)])?;
    let pulled = pull_for(foreign).await?;

    // What this machine's kernel really has is the user's affair, so only the reading of it is checked.
    let real = loadproof(&["load", &alone]).await?;
    ensure!(real.succeeded() || real.stderr.contains("with no emulator"), "{}", real.last_words(20));
    ensure!(!run(&[&runtime(), "exec", &nodes[1], "cat", "/proc/mounts"]).await?.contains("loadproof-binfmt"));

    stand_in(&nodes[0], RECORDED_EMULATORS).await?;
    stand_in(&nodes[1], &RECORDED_EMULATORS.replace("status:enabled", "status:disabled")).await?;
    refused(&["load", "--archive", &archive], "with no emulator").await?;
    refused(&["load", &pulled], "with no emulator").await?;
    stand_in(&nodes[1], RECORDED_EMULATORS).await?;
    let loaded = answer(&["load", &alone, &pulled, "--archive", &archive], 0).await?;
    ensure!(loaded["warnings"].to_string().contains("by emulation"), "{loaded:#}");
    answer(&["verify", &alone, &pulled, "--archive", &archive], 0).await?;
    apply(&[pod("alone", &alone), pod("indexed", &indexed), pod("pulled", &pulled)]).await?;
    for marker in ["alone", "indexed", "pulled"] {
        wait::until(marker, PATIENCE, || prints(marker, marker)).await?;
    }
    Ok(())
}

/// Pulls one foreign platform of an index that has the nodes' own too. Gives its name.
async fn pull_for(foreign: &str) -> Result<String> {
    let (registry, own) = (MockRegistry::default(), Architecture::HOST.to_string());
    let name = format!("{}/{}:v1", registry.over_http("127.0.0.1"), unique("pulled"));
    registry.push(&indexed_archive(&name, &[("not-pulled", &own), ("pulled", foreign)])?)?;
    run(&[&runtime(), "pull", &format!("--platform=linux/{foreign}"), &name]).await?;
    Ok(name)
}

/// An OCI archive of one index, with a build for each marker and processor.
fn indexed_archive(name: &str, builds: &[(&str, &str)]) -> Result<String> {
    let (mut files, mut manifests, gzip) = (Files::default(), Vec::new(), Compression::Gzip);
    for (marker, processor) in builds {
        manifests.push(files.add_image(&content(marker, processor, STAYS)?, gzip, &gzip.media_type())?);
    }
    let index = files.add_index(manifests);
    files.name(vec![(name, index)]);
    written(&files)
}

/// Plain files, mounted where the node's table of emulators would be. Nothing is registered with the kernel.
async fn stand_in(node: &str, recorded: &str) -> Result<()> {
    let folder = file(&format!("table-{}", fastrand::u32(..)));
    fs::create_dir(&folder)?;
    for (path, line) in recorded.lines().filter_map(|line| line.split_once(':')) {
        let path = folder.join(path.rsplit('/').next().unwrap_or(path));
        fs::write(&path, format!("{}{line}\n", fs::read_to_string(&path).unwrap_or_default()))?;
    }
    let copy = format!("/var/table-{}", fastrand::u32(..));
    run(&[&runtime(), "cp", &folder.display().to_string(), &format!("{node}:{copy}")]).await?;
    run(&[&runtime(), "exec", node, "mount", "--bind", &copy, "/proc/sys/fs/binfmt_misc"]).await.map(drop)
}

async fn an_api_server_that_hangs_costs_a_load_nothing() -> Result<()> {
    let (silent, path) = (TcpListener::bind("127.0.0.1:0")?, file("hanging").display().to_string());
    fs::copy(env::var("KUBECONFIG")?, &path)?;
    let (entry, proxy) = (format!("kind-{}", unique("kind")), format!("--proxy-url=http://{}", silent.local_addr()?));
    run(&["kubectl", "--kubeconfig", &path, "config", "set-cluster", &entry, &proxy]).await?;
    let (archive, started) = (write(Archive::docker(&[image("unasked", "unasked")]))?, Instant::now());
    let loaded = answer(&["load", "--archive", &archive, "--kubeconfig", &path], 0).await?;
    println!("a load beside a hanging API server took {:.1?}", started.elapsed());
    // A request is given up after 15 s.
    ensure!(started.elapsed() < Duration::from_secs(15) && loaded["pods"].is_null(), "{loaded:#}");
    silent.set_nonblocking(true)?;
    silent.accept().context("the API server was not asked").map(drop)
}

async fn a_restart_ends_when_the_new_build_serves_or_says_why() -> Result<()> {
    let (own, [web, late]) = (Architecture::HOST.to_string(), ["web", "late"].map(|name| image(name, "").name));
    build(&web, "old", &own, STAYS).await?;
    answer(&["load", &web], 0).await?;
    let workloads = [
        ("Deployment", "web", &web),
        ("Job", "job", &web),
        ("StatefulSet", "db", &late),
        ("DaemonSet", "agent", &late),
    ];
    apply(&workloads.map(|(kind, name, image)| objects::workload(kind, pod(name, image)))).await?;
    for name in ["web", "job"] {
        wait::until(name, PATIENCE, || prints(name, "old")).await?;
    }

    build(&web, "new", &own, STAYS).await?;
    // The answer may come too late for one load.
    wait::until("a load to name the pods", PATIENCE, || async {
        let loaded = answer(&["load", &web], 0).await?;
        ensure!(each(&loaded["pods"], "workload") == ["default/deployment/web", "default/job/job"], "{loaded:#}");
        ensure!(each(&loaded["pods"], "state") == ["older-build"; 2], "{loaded:#}");
        Ok(())
    })
    .await?;
    println!("{}", loadproof(&["load", &web]).await?.into_stdout()?);

    // A build that ends at once, for two workloads that had no image so far.
    build(&late, "ends", &own, &["/probe"]).await?;
    let crashed = answer(&["load", "--restart", "--wait", &late], 1).await?;
    ensure!(each(&crashed["pods"], "state") == ["waits-for-image"; 2], "{crashed:#}");
    ensure!(crashed["unserved"][0]["reason"].to_string().contains("has crashed"), "{crashed:#}");
    for name in ["db", "agent"] {
        wait::until(name, PATIENCE, || prints(name, "ends")).await?;
    }

    build(&late, "cured", &own, STAYS).await?;
    let served = answer(&["load", "--restart", "--wait", &web, &late], 0).await?;
    let restarted = json!(["default/deployment/web", "default/statefulset/db", "default/daemonset/agent"]);
    ensure!(served["restarted"] == restarted && served["awaited"] == restarted, "{served:#}");
    for (name, marker) in [("web", "new"), ("db", "cured"), ("agent", "cured"), ("job", "old")] {
        prints(name, marker).await?;
    }

    build(&web, "broken", &own, &["/absent"]).await?;
    let late = answer(&["load", "--restart", "--wait", "--timeout", "300ms", &web], 1).await?;
    ensure!(late["unserved"][0]["reason"].to_string().contains("after 300ms"), "{late:#}");
    let failed = loadproof(&["load", "--restart", "--wait", &web]).await?;
    println!("{}[{:.1?}]", failed.stdout, failed.elapsed);
    ensure!(failed.status == Some(1) && failed.stdout.contains("\nprogram-missing: "), "{}", failed.last_words(40));
    ensure!(failed.elapsed < PATIENCE, "it waited for its time-out");
    Ok(())
}

async fn refused(words: &[&str], cause: &str) -> Result<()> {
    let record = loadproof(words).await?;
    let is_refused = record.status == Some(2) && record.stderr.contains(cause);
    ensure!(is_refused, "{words:?} {}: {}", record.ending(), record.last_words(20));
    Ok(())
}

/// A fixture's files, with a config that names this processor and command.
fn content(marker: &str, processor: &str, command: &[&str]) -> Result<Content> {
    let files = files_of(&write(Archive::docker(&[image(marker, marker)]))?)?;
    let layers = files.into_iter().filter(|(path, _)| path.ends_with(".tar")).map(|(_, bytes)| Blob::of(bytes));
    let mut settings = Content::settings_for(processor);
    settings.set_config(serde_json::from_value(json!({"Entrypoint": command}))?);
    Ok(Content::new(settings, layers.collect()))
}

async fn build(name: &str, marker: &str, processor: &str, command: &[&str]) -> Result<()> {
    let archive = written(&Files::docker([(name, &content(marker, processor, command)?)]))?;
    Command::of([&runtime(), "rmi", name]).run().await?;
    run(&[&runtime(), "load", "-i", &archive]).await.map(drop)
}

fn pod(name: &str, image: &str) -> Value {
    objects::pod(name, image, json!({"imagePullPolicy": "Never"}))
}

/// Whether there is one pod of this name, and it has printed this line.
async fn prints(name: &str, marker: &str) -> Result<()> {
    let printed = run(&["kubectl", "logs", "-l", &format!("app={name}")]).await?;
    ensure!(printed.trim() == marker, "{name} printed {printed:?}");
    Ok(())
}
