//! `verify` on clusters made by plain `kind create cluster`, on podman and on both of Docker's image stores.

mod own_cluster;

use std::{fs, time::Duration};

use anyhow::{Context, Result, ensure};
use loadproof_cluster::{command::Command, wait};
use loadproof_harness::fixture::{Archive, Compression, Index};
use own_cluster::{
    Cluster, HostImages, LOADPROOF, answer, each, file, image, in_lab, lines_of, loadproof, objects, put_on_host, run,
    runtime, unique, write,
};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

#[test]
#[ignore = "needs a live cluster: run cargo xtask test"]
fn on_podman() {
    in_lab(&["podman"], "on_podman", async {
        let _images = HostImages;
        let cluster = Cluster::kind(1, &[]).await?;
        a_merge_is_found_and_mended(&cluster).await?;
        a_built_image_is_followed(&cluster).await?;
        archives_and_manifests_name_the_images(&cluster).await?;
        a_kustomization_is_checked_without_what_nodes_pull().await?;
        what_cannot_be_seen_is_never_a_success(&cluster).await
    });
}

#[test]
#[ignore = "needs a live cluster: run cargo xtask test --long"]
fn on_dockers_classic_store() {
    in_lab(&["docker"], "on_dockers_classic_store", on_docker());
}

#[test]
#[ignore = "needs a live cluster: run cargo xtask test --long"]
fn on_dockers_containerd_store() {
    in_lab(&["docker", "--image-store", "containerd"], "on_dockers_containerd_store", on_docker());
}

async fn on_docker() -> Result<()> {
    let _images = HostImages;
    let cluster = Cluster::kind(0, &[]).await?;
    a_merge_is_found_and_mended(&cluster).await?;
    a_built_image_is_followed(&cluster).await
}

/// Runs `verify`, and requires its exit code and the kinds of its findings.
async fn check(words: &[&str], exit: i32, findings: &[&str]) -> Result<Value> {
    let answer = answer(&[&["verify"], words].concat(), exit).await?;
    let mut found = each(&answer["findings"], "id");
    found.dedup();
    ensure!(found == findings, "verify {words:?} should find {findings:?}: {answer:#}");
    Ok(answer)
}

/// Runs each mend of an answer as it is printed.
async fn mend(answer: &Value) -> Result<()> {
    let lines = lines_of(answer);
    ensure!(!lines.is_empty(), "there is no fix: {answer:#}");
    for line in lines {
        run(&["sh", "-c", line]).await?;
    }
    Ok(())
}

async fn a_merge_is_found_and_mended(cluster: &Cluster) -> Result<()> {
    let (a, b) = (image("app-a", "a"), image("app-b", "b"));
    let both = [a.name.as_str(), b.name.as_str()];
    put_on_host(&[a.clone(), b.clone()]).await?;
    check(&both, 1, &["missing"]).await?;

    cluster.load_merged(&a, &b).await?;
    let merged = check(&both, 1, &["merged"]).await?;
    ensure!(each(&merged["images"], "expected_id") == [a.fixture.id(), b.fixture.id()], "{merged:#}");
    ensure!(each(&merged["findings"], "image").iter().all(|name| *name == b.name), "{merged:#}");
    check(&[&b.name], 1, &["merged"]).await?;
    println!("{}", loadproof(&[&["verify"], &both[..]].concat()).await?.stdout);

    mend(&merged).await?;
    let mended = check(&both, 0, &[]).await?;
    ensure!(each(&mended["images"], "expected_id") == [a.fixture.id(), b.fixture.id()], "{mended:#}");
    Ok(())
}

async fn a_built_image_is_followed(cluster: &Cluster) -> Result<()> {
    let (name, context) = (format!("example.test/{}:v1", unique("built")), file("context"));
    fs::create_dir(&context)?;
    let dockerfile = "FROM scratch\nCOPY base /a\nCOPY base /b\nCOPY code /code\nCMD [\"/code\"]\n";
    fs::write(context.join("Dockerfile"), dockerfile)?;
    fs::write(context.join("base"), vec![7; 1 << 20])?;
    let build = async |code: &str| {
        fs::write(context.join("code"), code)?;
        run(&[&runtime(), "build", "-t", &name, &context.to_string_lossy()]).await
    };

    build("first").await?;
    cluster.load(&["docker-image", &name]).await?;
    check(&[&name], 0, &[]).await?;
    // Under a name of this run's, the first build is removed with the others.
    run(&[&runtime(), "tag", &name, &name.replace(":v1", ":first")]).await?;
    build("second").await?;
    mend(&check(&[&name], 1, &["stale"]).await?).await?;
    check(&[&name, "--run"], 0, &[]).await?;
    let left = probes().await?;
    ensure!(left.is_empty(), "--run left {left}");
    Ok(())
}

async fn archives_and_manifests_name_the_images(cluster: &Cluster) -> Result<()> {
    let images = [image("archived", "archived")];
    let name = images[0].name.as_str();
    let archive = write(Archive::oci_with(&images, Compression::Gzip, Index::Full))?;
    cluster.load(&["image-archive", &archive, "--nodes", &cluster.node("worker")]).await?;
    let partial = check(&["--archive", &archive], 1, &["missing"]).await?;
    ensure!(each(&partial["images"][0]["nodes"], "state") == ["missing", "ok"], "{partial:#}");
    mend(&partial).await?;
    check(&["--archive", &archive], 0, &[]).await?;
    check(&[name], 3, &[]).await?;

    let manifest = objects::manifest(&[objects::pod("web", name, json!({"imagePullPolicy": "Always"}))])?;
    let warned = check(&["-f", &manifest, "--any-content"], 0, &[]).await?;
    ensure!(warned["warnings"].to_string().contains("pull policy is Always"), "{warned:#}");
    let printed = loadproof(&["verify", "-f", &manifest, "--any-content"]).await?.stdout;
    ensure!(printed.trim_end().ends_with(" above."), "the last line hides the warning: {printed}");

    let pinned = image("pinned", "pinned");
    let pinned = pinned.named(pinned.name.replace(":v1", &format!("@{}", pinned.fixture.manifest_digest())));
    cluster.load(&["image-archive", &write(Archive::oci(std::slice::from_ref(&pinned)))?]).await?;
    check(&[&pinned.name], 3, &[]).await?;
    mend(&check(&[&pinned.name, "--run"], 1, &["unrunnable"]).await?).await?;
    check(&[&pinned.name, "--run"], 0, &[]).await?;

    let listed = check(&[], 0, &[]).await?;
    ensure!(each(&listed["images"], "name").contains(&name), "{listed:#}");
    let unqualified = image("bare", "bare").named("bare:v1");
    cluster.load(&["image-archive", &write(Archive::oci(&[unqualified]))?]).await?;
    let misnamed = check(&[], 1, &["misnamed"]).await?;
    println!("{}", loadproof(&["verify"]).await?.stdout);
    mend(&misnamed).await?;
    check(&[], 0, &[]).await.map(drop)
}

async fn a_kustomization_is_checked_without_what_nodes_pull() -> Result<()> {
    let (own, folder) = (image("app-a", "a").name, file("deploy"));
    fs::create_dir(&folder)?;
    let images = format!("[{{name: app, newName: {}, newTag: v1}}]", own.trim_end_matches(":v1"));
    fs::write(folder.join("kustomization.yaml"), format!("resources: [pod.yaml]\nimages: {images}\n"))?;
    let pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: web}\n\
        spec: {containers: [{name: a, image: 'app:v0'}, {name: b, image: 'example.test/database:17'}]}\n";
    fs::write(folder.join("pod.yaml"), pod)?;
    let folder = &*folder.to_string_lossy();
    let whole = check(&["-f", folder], 1, &["missing"]).await?;
    ensure!(each(&whole["images"], "name") == [&own, "example.test/database:17"], "{whole:#}");
    check(&["-k", folder, "--local-only"], 0, &[]).await?;
    check(&["-k", folder, "--ignore", "*/database"], 0, &[]).await.map(drop)
}

async fn what_cannot_be_seen_is_never_a_success(cluster: &Cluster) -> Result<()> {
    let name = image("app-a", "a").name;
    let through_the_client =
        Command::of([LOADPROOF, "verify", &name]).without_env("DOCKER_HOST").without_env("CONTAINER_HOST");
    through_the_client.output().await.context("with no API service")?;

    // With no runtime to be found, the cluster is one whose nodes cannot be entered.
    let without_runtime = |words: &[&str]| {
        let absent = format!("unix://{}", file("absent.sock").display());
        Command::new(LOADPROOF).args(words).env("PATH", file("nothing")).env("DOCKER_HOST", absent)
    };
    let by_api = without_runtime(&["verify", &name]).run().await?;
    ensure!(by_api.status == Some(3) && by_api.stdout.contains("only the API was asked"), "{by_api:#?}");
    let by_pod = without_runtime(&["verify", "example.test/absent:v1", "--run"]).run().await?;
    ensure!(by_pod.status == Some(1) && by_pod.stdout.contains("ErrImageNeverPull"), "{by_pod:#?}");

    run(&[&runtime(), "kill", &cluster.node("worker")]).await?;
    let stopped = check(&[&name], 3, &[]).await?;
    ensure!(stopped["doubts"].to_string().contains("-worker"), "{stopped:#}");

    // The pod on the dead node never starts, so this run is sure to be interrupted.
    let mut waiting = tokio::process::Command::from(without_runtime(&["verify", &name, "--run"]).to_process())
        .kill_on_drop(true)
        .spawn()?;
    wait::until("both pods", Duration::from_secs(60), || async {
        (probes().await?.lines().count() == 2).then_some(()).context("fewer")
    })
    .await?;
    kill_process(waiting.id().and_then(|id| Pid::from_raw(id.cast_signed())).context("it has ended")?, Signal::INT)?;
    ensure!(waiting.wait().await?.code() == Some(130) && probes().await?.is_empty(), "Ctrl-C left a pod");
    Ok(())
}

async fn probes() -> Result<String> {
    run(&["kubectl", "get", "pods", "-A", "-l", "app.kubernetes.io/managed-by=loadproof", "-o", "name"]).await
}
