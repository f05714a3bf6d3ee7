//! Makes each failure of a pull or of a program's start happen on a live node, has `why` name it, runs its mend, and
//! sees the pod start. The registries are mocks in the lab's network namespace, which has no route out.

mod faulty;
mod mock_http;
mod mock_registry;
mod own_cluster;
mod unchanged;
mod workload;

use std::{fs, time::Instant};

use anyhow::Result;
use faulty::{Entry, corrected, faulty, only_for_another_processor};
use futures::future::{join_all, try_join_all};
use loadproof_harness::fixture::{Archive, Fixture, Image, Shape};
use loadproof_model::cell::Architecture;
use mock_registry::{MockRegistry, PASSWORD, USER};
use own_cluster::{
    Cluster, HostImages, all_went_well, answer, file, gateway, image, in_lab, objects::apply, on_node, put_on_host,
    route_pulls, run, unique, write,
};
use serde_json::json;
use tar::EntryType;
use unchanged::Everything;
use workload::{Kind, Site, Workload};

#[test]
#[ignore = "needs a live cluster: run cargo xtask test"]
fn every_failed_pull_and_start_is_named_and_mended() {
    in_lab(&["podman"], "every_failed_pull_and_start_is_named_and_mended", async {
        let (started, _images) = (Instant::now(), HostImages);
        let kind = Cluster::kind(0, &[]).await?;
        let site = Site::kind(&kind, "control-plane").await?;
        add_the_native_snapshotter(&site).await?;
        let registries = Registries::start(&site).await?;
        let workloads = Vec::from_iter([starts(&kind).await?, pulls(&registries).await?].into_iter().flatten());
        let start = async |(turn, workload): (usize, &Workload)| {
            // The kubelet turns down more than five pulls a second.
            tokio::time::sleep(std::time::Duration::from_millis(300 * turn as u64)).await;
            site.start(workload).await
        };
        try_join_all(workloads.iter().enumerate().map(start)).await?;
        let before = Everything::now(&kind.name).await?;
        println!("{:.0?}: the causes are set up", started.elapsed());

        let mut outcomes = join_all(workloads.iter().map(async |workload| site.mend(workload).await.map(drop))).await;
        let own = Vec::from_iter(workloads.iter().flat_map(Workload::own_names).chain(["forgotten".to_owned()]));
        outcomes.push(before.is_as_it_was(&kind.name, &own).await);
        println!("{:.0?}: only the full disk is left", started.elapsed());
        outcomes.push(answer(&["why", "-l", "app"], 0).await.map(drop));
        outcomes.push(full_disk(&kind, &site, &registries).await);
        all_went_well(outcomes)
    });
}

/// One mock's addresses.
struct Registries {
    mock: MockRegistry,
    /// Plain HTTP, which the node is told of.
    usual: String,
    plain: String,
    tls: String,
    localhost: String,
    /// Only the host gets an answer from these two.
    unknown: String,
    closed: String,
}

impl Registries {
    async fn start(site: &Site) -> Result<Self> {
        let (mock, gateway) = (MockRegistry::default(), &*gateway(&site.node).await?);
        let (usual, own) = (mock.over_http(gateway).to_string(), mock.over_http("127.0.0.1"));
        let closed = std::net::TcpListener::bind((gateway, 0))?.local_addr()?.to_string();
        let unknown = "registry.invalid".to_owned();

        let route =
            |name: &String| format!("[[registry]]\nprefix = \"{name}\"\nlocation = \"{own}\"\ninsecure = true\n");
        fs::write(file("registries.conf"), [&usual, &closed, &unknown].map(route).concat())?;
        route_pulls(&site.node, &usual, &usual).await?;
        // By default one pull that hangs holds up every other case.
        let at_once = "echo 'serializeImagePulls: false' >>/var/lib/kubelet/config.yaml && systemctl restart kubelet";
        site.shell(at_once).await?;
        // No question leaves the node, and none waits for a time-out.
        site.shell("echo nameserver 127.0.0.1 >/etc/resolv.conf").await?;
        let (plain, tls) = (mock.over_http(gateway).to_string(), mock.over_tls(gateway, &file("")).await?.to_string());
        Ok(Self { mock, usual, plain, tls, localhost: format!("localhost:{}", own.port()), unknown, closed })
    }

    /// A workload of a sound image that the mock has.
    fn pushed(&self, registry: &str, name: &str, cause: &'static str) -> Result<Workload> {
        let image = at(registry, name);
        self.mock.push(&write(Archive::oci(std::slice::from_ref(&image)))?)?;
        Ok(pulled(&image, cause))
    }
}

/// The tag marks it as this run's, for the host's clean-up.
fn at(registry: &str, name: &str) -> Image {
    image(name, name).named(format!("{registry}/{name}:{}", unique("v1")))
}

fn pulled(image: &Image, cause: &'static str) -> Workload {
    Workload::of(image, &[cause])
        .with(json!({"imagePullPolicy": "IfNotPresent"}))
        .mended_with("CONTAINERS_REGISTRIES_CONF", file("registries.conf").display())
}

async fn pulls(registries: &Registries) -> Result<Vec<Workload>> {
    let Registries { mock, usual, plain, tls, localhost, unknown, closed } = registries;
    let private = |name, cause, secrets| {
        let workload = registries.pushed(usual, name, cause)?.mended_with("REGISTRY_USER", USER);
        let workload = workload.mended_with("REGISTRY_PASSWORD", PASSWORD);
        anyhow::Ok(Workload { pod_fields: json!({"imagePullSecrets": secrets}), ..workload })
    };
    let login = ["--docker-server", usual, "--docker-username", USER, "--docker-password", "wrong"];
    run(&[&["kubectl", "create", "secret", "docker-registry", "outdated"][..], &login].concat()).await?;

    let (near, foreign, broken) = (at(usual, "near"), at(usual, "foreign"), at(usual, "broken"));
    put_on_host(&[near.named(format!("{}.0", near.name))]).await?;
    mock.push(&only_for_another_processor(&foreign)?)?;
    mock.push(&faulty(&broken, Some("/probe"), &[("link", EntryType::Link, 0o644, "absent")])?)?;
    Ok(vec![
        private("private-none", "no-pull-secret", json!([]))?.a(Kind::Deployment),
        private("private-absent", "no-pull-secret", json!([{"name": "forgotten"}]))?,
        private("private-wrong", "wrong-pull-secret", json!([{"name": "outdated"}]))?,
        pulled(&near, "no-such-tag").a(Kind::Deployment),
        registries.pushed(usual, "limited", "rate-limit")?.with(json!({"imagePullPolicy": "Always"})).a(Kind::Job),
        registries.pushed(unknown, "unknown", "dns")?,
        registries.pushed(closed, "closed", "registry-unreachable")?,
        registries.pushed(tls, "tls", "untrusted-certificate")?.mended_with("REGISTRY_CA", file("ca.crt").display()),
        registries.pushed(plain, "plain", "plain-http")?,
        registries.pushed(localhost, "own", "localhost-registry")?,
        corrected(pulled(&foreign, "no-build-for-platform"))?,
        corrected(pulled(&broken, "unpack-failed"))?,
    ])
}

/// containerd 2.3 follows an absolute link through overlayfs, and refuses it as 2.2 does only on other snapshotters.
async fn add_the_native_snapshotter(site: &Site) -> Result<()> {
    let runtime = r#"[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.native]
runtime_type = "io.containerd.runc.v2"
snapshotter = "native"
options = { SystemdCgroup = true }"#;
    let add = r#"printf '\n%s\n' "$1" >>/etc/containerd/config.toml && systemctl restart containerd"#;
    on_node(&site.node, &["sh", "-c", add, "-", runtime]).await?;
    let class = json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "native"}, "handler": "native"});
    apply(&[class]).await
}

async fn starts(kind: &Cluster) -> Result<Vec<Workload>> {
    let linked = [
        ("system/etc/passwd", EntryType::Regular, 0o644, "root:x:0:0::/:/probe\n"),
        ("etc", EntryType::Symlink, 0o777, "/system/etc"),
    ];
    let cases: [(&'static str, Option<&str>, &[Entry]); 5] = [
        ("no-command", None, &[]),
        ("absolute-link", Some("/probe"), &linked),
        ("program-missing", Some("/absent"), &[]),
        ("not-executable", Some("/script"), &[("script", EntryType::Regular, 0o644, "#!/probe\n")]),
        ("interpreter-missing", Some("/script"), &[("script", EntryType::Regular, 0o755, "#!/bin/absent\n")]),
    ];
    let mut workloads = Vec::new();
    for (cause, program, entries) in cases {
        let image = image(cause, cause);
        kind.load(&["image-archive", &faulty(&image, program, entries)?]).await?;
        let workload = corrected(Workload::of(&image, &[cause]).with(json!({"args": null})))?;
        let pod_fields = json!({"runtimeClassName": (cause == "absolute-link").then_some("native")});
        workloads.push(Workload { has_been_tried: workload::has_failed, pod_fields, ..workload });
    }
    Ok(workloads)
}

/// Comes last, as its fix removes idle images. The node's blobs move to a small tmpfs, where one big image fits.
async fn full_disk(kind: &Cluster, site: &Site, registries: &Registries) -> Result<()> {
    let shrink = "cd $1 && find blobs -type f -size -200k | tar -cf /tmp/small.tar -T - && \
        mount -t tmpfs -o size=24m tmpfs $1 && mkdir $1/ingest && tar -C $1 -xf /tmp/small.tar";
    on_node(&site.node, &["sh", "-c", shrink, "-", "/var/lib/containerd/io.containerd.content.v1.content"]).await?;
    let [idle, wanted] = ["idle", "wanted"].map(|name| {
        [Fixture::new(name, Shape::Mebibytes(14), Architecture::HOST).named(at(&registries.usual, name).name)]
    });
    kind.load(&["image-archive", &write(Archive::oci(&idle))?]).await?;
    put_on_host(&idle).await?;
    registries.mock.push(&write(Archive::oci(&wanted))?)?;
    let (only_copy, workload) = (image("only-copy", "only-copy"), pulled(&wanted[0], "disk-full"));
    kind.load(&["image-archive", &write(Archive::oci(std::slice::from_ref(&only_copy)))?]).await?;
    site.start(&workload).await?;
    site.mend(&workload).await?;
    on_node(&site.node, &["crictl", "inspecti", &only_copy.name]).await.map(drop)
}
