//! The blocks of `docs/recipes.md`, run as they stand there with the real programs, on one cluster.

mod mock_http;
mod mock_registry;
mod own_cluster;

use std::{
    env, fs,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use loadproof_cluster::{cache::Cache, command::Command, wait};
use loadproof_harness::fixture::{Archive, Compression, Index};
use loadproof_lab::{Lab, Setup};
use mock_registry::MockRegistry;
use own_cluster::{
    Cluster, HostImages, LOADPROOF, all_went_well, file, image, in_lab, objects, put_on_host, run, unique, write,
};
use serde_json::json;

const PAGE: &str = include_str!("../../docs/recipes.md");
const PATIENCE: Duration = Duration::from_secs(180);

#[test]
#[ignore = "needs a live cluster: run cargo xtask test"]
fn every_recipe_puts_its_build_in_a_pod() {
    // The lab's namespace has no route out, so the run in there finds what this one has fetched.
    let lab = Lab::new(Cache::locate().unwrap(), Setup::Allowed);
    let tools = tokio::runtime::Runtime::new().unwrap().block_on(lab.build_tools()).unwrap();
    in_lab(&["docker"], "every_recipe_puts_its_build_in_a_pod", recipes(tools));
}

async fn recipes(tools: Vec<PathBuf>) -> Result<()> {
    let (_images, _cluster) = (HostImages, Cluster::kind(0, &[]).await?);
    put_on_host(&[image("base", "base")]).await?;
    wait::until("the default service account", PATIENCE, || run(&["kubectl", "get", "sa", "default"])).await?;
    let project = |heading| Project::new(heading, &tools);
    let outcomes = [
        ("Helm and make", helm_and_make(&project("Helm")?).await),
        ("Tilt", tilt(&project("Tilt")?).await),
        ("ko", ko(&project("ko")?).await),
    ];
    let tilts = run(&["docker", "images", "--format", "{{.Repository}}:{{.Tag}}", "app:tilt-build-*"]).await?;
    Command::of(["docker", "rmi", "app:dev"]).args(tilts.lines()).run().await?;
    all_went_well(outcomes.map(|(name, outcome)| outcome.context(name)))
}

/// They share the name `app:dev`, so make gets the Deployment that Helm installed.
async fn helm_and_make(project: &Project) -> Result<()> {
    project.write("chart/Chart.yaml", "{apiVersion: v2, name: app, version: 0.1.0}")?;
    project.write("chart/values.yaml", "tag: dev")?;
    project.write("chart/templates/app.yaml", &deployment("helm", "app:{{ .Values.tag }}"))?;
    for build in ["installed", "upgraded"] {
        project.set_build(build)?;
        project.shell(blocks("Helm")[0]).await?;
        wait::until(build, PATIENCE, || prints("app=helm", build)).await?;
    }
    project.set_build("made")?;
    project.write("Makefile", blocks("make")[0])?;
    project.shell("make deploy").await?;
    prints("app=helm", "made").await
}

async fn tilt(project: &Project) -> Result<()> {
    project.set_build("tilted")?;
    project.write("deploy.yaml", &deployment("tilt", "app"))?;
    project.write("Tiltfile", blocks("Tilt")[0])?;
    project.shell("tilt ci --port 0").await?;
    prints("app=tilt", "tilted").await
}

async fn ko(project: &Project) -> Result<()> {
    let (registry, base) = (MockRegistry::default(), image("base", "base").named("mock/base:v1"));
    registry.push(&write(Archive::oci_with(&[base], Compression::Gzip, Index::Full))?)?;
    project.write(".ko.yaml", &format!("defaultBaseImage: {}/base:v1", registry.over_http("127.0.0.1")))?;
    project.write("go.mod", "module example.test/app\ngo 1.21\n")?;
    project.write("deploy.yaml", &deployment("ko", "ko://example.test/app"))?;
    let [resolve, layout, tarball] = blocks("ko")[..] else { anyhow::bail!("the page has a block that is not run") };
    let runs = [(resolve, "app=ko"), (resolve, "app=ko"), (layout, "run=from-layout"), (tarball, "run=from-tarball")];
    for (number, (block, pods)) in runs.into_iter().enumerate() {
        let build = format!("build-{number}");
        let main =
            format!(r#"package main; import "time"; func main() {{ println("{build}"); time.Sleep(time.Hour) }}"#);
        project.write("main.go", &main)?;
        project.shell(block).await?;
        wait::until(&build, PATIENCE, || prints(pods, &build)).await?;
        let asked = run(&["kubectl", "get", "pods", "-l", pods, "-o", "jsonpath={..spec.containers[0].image}"]).await?;
        ensure!(asked.contains("@sha256:"), asked);
    }
    Ok(())
}

/// The code blocks under a heading of the page.
fn blocks(heading: &str) -> Vec<&'static str> {
    let section = PAGE.split("\n## ").find(|section| section.lines().next() == Some(heading)).unwrap();
    section.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap().1).collect()
}

/// A user's folder, with the tools on `PATH`.
struct Project {
    folder: PathBuf,
    search_path: std::ffi::OsString,
}

impl Project {
    fn new(name: &str, tools: &[PathBuf]) -> Result<Self> {
        let own = Path::new(LOADPROOF).parent().map(Path::to_owned).into_iter().chain(tools.to_vec());
        let search_path = env::join_paths(own.chain(env::split_paths(&env::var("PATH")?)))?;
        Ok(Self { folder: file(name), search_path })
    }

    fn write(&self, name: &str, text: &str) -> Result<()> {
        let path = self.folder.join(name);
        fs::create_dir_all(path.parent().context("no folder")?)?;
        Ok(fs::write(path, text)?)
    }

    /// With an argument, a fixture stays running.
    fn set_build(&self, marker: &str) -> Result<()> {
        self.write("marker", &format!("{marker}\n"))?;
        self.write("Dockerfile", &format!("FROM example.test/{}:v1\nCOPY marker /\nCMD [\"stay\"]\n", unique("base")))
    }

    async fn shell(&self, lines: &str) -> Result<()> {
        let mut command = Command::of(["bash", "-euo", "pipefail", "-c", lines]).dir(&self.folder).deadline(PATIENCE);
        for name in ["XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "TILT_DEV_DIR", "HELM_CACHE_HOME"] {
            command = command.env(name, file("settings"));
        }
        let offline = command.env("TILT_DISABLE_ANALYTICS", "1").env("GOPROXY", "off").env("GOTOOLCHAIN", "local");
        let started = Instant::now();
        let printed = offline.env("PATH", &self.search_path).output().await?;
        println!("$ {}\n{printed}[{:.0?}]", lines.trim(), started.elapsed());
        Ok(())
    }
}

/// Whether every pod with the label that is not being deleted has printed this line.
async fn prints(label: &str, marker: &str) -> Result<()> {
    let alive = "go-template={{range .items}}{{if not .metadata.deletionTimestamp}}{{.metadata.name}} {{end}}{{end}}";
    let pods = run(&["kubectl", "get", "pods", "-l", label, "-o", alive]).await?;
    ensure!(!pods.is_empty(), "no pod has {label}");
    for pod in pods.split_whitespace() {
        let printed = run(&["kubectl", "logs", pod]).await?;
        ensure!(printed.trim() == marker, "{pod} printed {printed:?}");
    }
    Ok(())
}

fn deployment(name: &str, image: &str) -> String {
    // On one line, JSON's own braces would be Helm's.
    format!("{:#}", objects::workload("Deployment", objects::pod(name, image, json!({}))))
}
