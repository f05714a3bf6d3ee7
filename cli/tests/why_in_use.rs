//! `why` and `verify` on a cluster in real use: pulled images, rollouts, Jobs, debug sessions, other people's loads.
//!
//! Each case runs the printed fix and sees the pod start. The registry is a mock in the lab's network namespace.

mod mock_http;
mod mock_registry;
mod own_cluster;
mod scripted;
mod unchanged;

use std::{fs, time::Instant};

use anyhow::{Context, Result, ensure};
use futures::{FutureExt, StreamExt, stream};
use loadproof_model::cell::Architecture;
use mock_registry::{MockRegistry, PASSWORD, USER};
use own_cluster::{
    Cluster, HostImages, all_went_well, file, gateway, in_lab, lines_of, loadproof,
    objects::{self, workload},
    on_node, route_pulls, run,
};
use scripted::{Script, apply, expect, fix, kubectl, script, until_printed, until_shown};
use serde_json::{Value, json};
use unchanged::Everything;

const CASES_AT_ONCE: usize = 6;

#[test]
#[ignore = "needs a live cluster: run cargo xtask test"]
fn every_answer_is_right_and_every_fix_is_safe() {
    in_lab(&["docker"], "every_answer_is_right_and_every_fix_is_safe", async {
        let (started, _images) = (Instant::now(), HostImages);
        let (cluster, ()) = tokio::try_join!(Cluster::kind(1, &[]), scripted::fetch_a_shell())?;
        let site = Site::open(&cluster).await?;
        let before = Everything::now(&cluster.name).await?;
        println!("{:.0?}: the cluster is up", started.elapsed());

        // Every name that a case makes holds the case's own.
        let cases = [
            ("user", site.user().boxed_local()),
            ("cron", site.cron().boxed_local()),
            ("debug", site.debug().boxed_local()),
            ("stateful", site.stateful().boxed_local()),
            ("rollout", site.rollout().boxed_local()),
            ("private", site.private().boxed_local()),
            ("renamed", site.renamed().boxed_local()),
            ("pulled", site.pulled().boxed_local()),
            ("copied", site.copied().boxed_local()),
            ("theirs", site.theirs().boxed_local()),
            ("migrate", site.migrate().boxed_local()),
            ("guarded", site.guarded().boxed_local()),
            ("slip", site.slip().boxed_local()),
            ("namespace", site.namespace().boxed_local()),
            ("emulated", site.emulated().boxed_local()),
            ("unbuilt", site.unbuilt().boxed_local()),
        ];
        let own = Vec::from_iter(cases.iter().map(|(name, _)| name.to_string()));
        let timed = stream::iter(cases).map(async |(name, case)| {
            let outcome = case.await.context(name);
            println!("{:.0?}: {name}: {outcome:?}", started.elapsed());
            outcome
        });
        let mut outcomes: Vec<Result<()>> = timed.buffer_unordered(CASES_AT_ONCE).collect().await;
        outcomes.push(before.is_as_it_was(&cluster.name, &own).await);
        outcomes.push(site.waiting().await.context("waiting"));
        outcomes.push(site.leftovers(&cluster).await.context("leftovers"));
        all_went_well(outcomes)
    });
}

struct Site {
    control_plane: String,
    /// The node of every pod.
    worker: String,
    registry: MockRegistry,
}

impl Site {
    async fn open(cluster: &Cluster) -> Result<Self> {
        let (control_plane, worker) = (cluster.node("control-plane"), cluster.node("worker"));
        let site = Self { control_plane, worker, registry: MockRegistry::default() };
        let server = site.registry.over_http(&gateway(&site.worker).await?).to_string();
        for node in [&site.control_plane, &site.worker] {
            route_pulls(node, "registry.test", &server).await?;
        }
        // It is on by default from Kubernetes 1.35.
        let gate = "echo 'featureGates: {KubeletEnsureSecretPulledImages: true}' >>/var/lib/kubelet/config.yaml";
        site.on_worker(&format!("{gate} && systemctl restart kubelet")).await?;
        kubectl(&["wait", "--for=condition=Ready", "--timeout=200s", "nodes", "--all"]).await?;

        fs::create_dir(file("context"))?;
        fs::copy(file("sh"), file("context/sh"))?;
        let program = r#"["/sh", "-c", "echo rebuilt; exec /sleep 9999"]"#;
        let dockerfile = format!("FROM scratch\nCOPY sh /sh\nCOPY sh /sleep\nUSER 1000\nENTRYPOINT {program}\n");
        fs::write(file("context/Dockerfile"), dockerfile)?;

        let bystander = script("bystander", "bystander");
        bystander.build().await?;
        bystander.load(&[]).await?;
        apply(workload("Deployment", site.pod("bystander", &bystander, "Never"))).await?;
        until_printed("bystander", "bystander").await.map(|()| site)
    }

    /// The node pulled a newer build than the host has, and the program fails for its own reason.
    async fn pulled(&self) -> Result<()> {
        let newer = Script { text: "echo FATAL: no password; exit 3".into(), ..script("pulled", "") };
        self.registry.push(&newer.layout()?)?;
        script("pulled", "older").build().await?;
        apply(self.pod("pulled", &newer, "IfNotPresent")).await?;
        until_shown("pulled", "CrashLoopBackOff").await?;
        let notes = expect(&["why", "pulled"], 0, &[]).await?["notes"].to_string();
        ensure!(notes.contains("exited 3") && notes.contains("FATAL: no password"), notes);

        let verified = expect(&["verify", &newer.name], 1, &["missing"]).await?;
        ensure!(verified["images"][0]["nodes"][1]["state"] == "pulled", "{verified:#}");
        fix(&verified).await?;
        let verified = expect(&["verify", &newer.name], 3, &[]).await?;
        ensure!(own_cluster::each(&verified["images"][0]["nodes"], "id") == [newer.id()?, newer.id()?], "{verified:#}");
        Ok(())
    }

    /// Only the control plane has it, and has dropped its layer's blob, as kind's nodes do after a pull.
    async fn copied(&self) -> Result<()> {
        let image = script("copied", "copied");
        self.registry.push(&image.layout()?)?;
        let pull = r#"crictl pull "$0" && ctr -n k8s.io leases create --id now && ctr -n k8s.io leases rm --sync now"#;
        on_node(&self.control_plane, &["sh", "-c", pull, &image.name]).await?;
        self.stuck(self.pod("copied", &image, "Never")).await?;
        let answer = expect(&["why", "copied"], 1, &["other-nodes-only"]).await?;
        ensure!(lines_of(&answer).concat().contains(" pull "), "{answer:#}");
        fix(&answer).await?;
        until_printed("copied", "copied").await
    }

    /// Somebody else has loaded a later build of the tag.
    async fn theirs(&self) -> Result<()> {
        let theirs = Script { created: "2026-02-02T00:00:00Z", ..script("theirs", "theirs") };
        script("theirs", "mine").build().await?;
        theirs.load(&[]).await?;
        apply(self.pod("theirs", &theirs, "Never")).await?;
        until_printed("theirs", "theirs").await?;
        let answer = expect(&["why", "theirs"], 1, &["stale"]).await?;
        ensure!(answer["causes"][0]["destroys"].as_array().map(Vec::len) == Some(2), "{answer:#}");
        let printed = fix(&answer).await?;
        until_printed("theirs", "mine").await?;

        let copy = printed.lines().find_map(|line| line.strip_prefix("a copy is in ")).context("no copy")?;
        ensure!(fs::read_to_string(format!("{copy}/log"))? == "theirs\n");
        kubectl(&["create", "--dry-run=client", "-f", &format!("{copy}/manifest.json")]).await?;
        let kept = theirs.name.replace(":v1", &format!(":replaced-{}", &theirs.id()?[7..19]));
        ensure!(self.on_worker(&format!("crictl inspecti {kept}")).await?.contains(&theirs.id()?));
        Ok(())
    }

    async fn debug(&self) -> Result<()> {
        let (main, tools) = (script("debug-main", "main"), script("debug-tools", "tools"));
        let tools = tools.named(&tools.name.replace(":v1", ":latest"));
        tokio::try_join!(main.load(&[]), tools.load(&[]))?;
        apply(self.pod("debug", &main, "Never")).await?;
        until_printed("debug", "main").await?;
        let uid = async || kubectl(&["get", "pod", "debug", "-o", "jsonpath={.metadata.uid}"]).await;
        let before = uid().await?;
        kubectl(&["debug", "debug", "--image", &tools.name]).await?;
        until_shown("debug", "Pull").await?;
        fix(&expect(&["why", "debug"], 1, &["pull-always"]).await?).await?;
        until_printed("debug", "tools").await?;
        scripted::until("debug", "running", &["get", "pods", "-o", "jsonpath={..ephemeralContainerStatuses}"]).await?;
        expect(&["why", "debug"], 0, &[]).await?;

        script("debug-main", "newer").build().await?;
        fix(&expect(&["why", "debug"], 1, &["stale"]).await?).await?;
        ensure!(uid().await? == before, "the pod was replaced");
        Ok(())
    }

    async fn migrate(&self) -> Result<()> {
        let [first, second] =
            ["one", "two"].map(|words| Script { text: format!("echo {words}"), ..script("migrate", "") });
        first.load(&[]).await?;
        apply(workload("Job", self.pod("migrate", &first, "Never"))).await?;
        kubectl(&["wait", "--for=condition=Complete", "--timeout=180s", "job/migrate"]).await?;
        second.build().await?;
        expect(&["why", "job/migrate"], 0, &[]).await.map(drop)
    }

    /// A policy that came after the pod would refuse a new one.
    async fn guarded(&self) -> Result<()> {
        let image = script("guarded", "guarded");
        image.load(&[]).await?;
        kubectl(&["create", "namespace", "guarded"]).await?;
        // Its controller may have made it first.
        let _ = kubectl(&["create", "serviceaccount", "default", "-n", "guarded"]).await;
        let mut pod = self.pod("guarded", &image, "Always");
        pod["metadata"]["namespace"] = "guarded".into();
        apply(pod).await?;
        kubectl(&["label", "namespace", "guarded", "pod-security.kubernetes.io/enforce=restricted"]).await?;
        let pulled = "--for=jsonpath={.status.containerStatuses[0].state.waiting.reason}=ImagePullBackOff";
        kubectl(&["wait", pulled, "--timeout=180s", "-n", "guarded", "pod/guarded"]).await?;
        let answer = expect(&["why", "guarded", "-n", "guarded"], 1, &["pull-always"]).await?;
        let withheld = answer["causes"][0]["withheld"].to_string();
        ensure!(lines_of(&answer).is_empty() && withheld.contains("PodSecurity"), "{answer:#}");
        Ok(())
    }

    async fn slip(&self) -> Result<()> {
        let name = format!("{}:v1.2.3", own_cluster::unique("slip"));
        let image = script("slip", "slip").named(&name);
        image.build().await?;
        let mistyped = image.named(&name.replace(".3", ".4"));
        let verified = expect(&["verify", &mistyped.name], 1, &["missing"]).await?;
        ensure!(lines_of(&verified).is_empty() && verified["mends"].to_string().contains(&name), "{verified:#}");
        self.stuck(self.pod("slip", &mistyped, "IfNotPresent")).await?;
        let answer = expect(&["why", "slip"], 1, &["never-loaded", "dns"]).await?;
        ensure!(!lines_of(&answer).concat().contains(" pull "), "{answer:#}");
        fix(&answer).await?;
        until_printed("slip", "slip").await
    }

    async fn rollout(&self) -> Result<()> {
        let old = script("rollout", "old");
        old.load(&[]).await?;
        let mut deployment = workload("Deployment", self.pod("rollout", &old, "Never"));
        deployment["spec"]["minReadySeconds"] = 5.into();
        apply(deployment).await?;
        kubectl(&["rollout", "status", "--timeout=180s", "deploy/rollout"]).await?;
        Script { text: "echo panic: DATABASE_URL is not set; exit 2".into(), ..old }.load(&[]).await?;
        kubectl(&["rollout", "restart", "deploy/rollout"]).await?;
        until_shown("rollout", "CrashLoopBackOff").await?;
        let answer = expect(&["why", "deploy/rollout"], 1, &["new-build-crashes"]).await?;
        let evidence = answer["causes"][0]["evidence"].to_string();
        ensure!(lines_of(&answer).is_empty(), "{answer:#}");
        ensure!(evidence.contains("exited 2") && evidence.contains("DATABASE_URL"), "{answer:#}");
        println!("{}", loadproof(&["why", "deploy/rollout"]).await?.stdout);
        Ok(())
    }

    /// A StatefulSet does not replace a stuck pod when its template is corrected.
    async fn stateful(&self) -> Result<()> {
        let (wrong, right) = (script("stateful-absent", ""), script("stateful", "stateful"));
        right.build().await?;
        self.stuck(workload("StatefulSet", self.pod("stateful", &wrong, "Never"))).await?;
        kubectl(&["set", "image", "sts/stateful", &format!("main={}", right.name)]).await?;
        fix(&expect(&["why", "sts/stateful"], 1, &["template-differs"]).await?).await?;
        until_printed("stateful", "stateful").await
    }

    /// `Never` on an image that only a registry has, and then `Always` on one that only the nodes have.
    async fn cron(&self) -> Result<()> {
        let (third, own) = (Script { text: "true".into(), ..script("cron-third-party", "") }, script("cron", "cron"));
        self.registry.push(&third.layout()?)?;
        own.load(&[]).await?;
        let mut pod = self.pod("cron", &own, "Always");
        pod["spec"]["initContainers"] = json!([{"name": "init", "image": third.name, "imagePullPolicy": "Never"}]);
        let spec = json!({"schedule": "0 0 30 2 *", "jobTemplate": {"spec": workload("Job", pod)["spec"]}});
        apply(json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "cron"}, "spec": spec})).await?;
        kubectl(&["create", "job", "cron-now", "--from=cronjob/cron"]).await?;
        until_shown("cron", "ErrImageNeverPull").await?;
        fix(&expect(&["why", "cronjob/cron"], 1, &["never-loaded"]).await?).await?;
        until_shown("cron", "ImagePullBackOff").await?;
        fix(&expect(&["why", "cronjob/cron"], 1, &["pull-always"]).await?).await?;
        until_printed("cron", "cron").await?;
        ensure!(!kubectl(&["get", "cronjob/cron", "-o", "jsonpath={..imagePullPolicy}"]).await?.contains("Always"));
        Ok(())
    }

    async fn user(&self) -> Result<()> {
        let cases = [
            ("user-name", "app", 0o755, "user-not-numeric"),
            ("user-root", "", 0o755, "user-is-root"),
            ("user-ghost", "ghost", 0o755, "user-missing"),
            ("user-script", "1000", 0o701, "unreadable-script"),
        ];
        for (name, user, mode, _) in cases {
            let image = Script { user, mode, ..script(name, name) };
            image.load(&[]).await?;
            let mut pod = self.pod(name, &image, "Never");
            pod["spec"]["securityContext"] = json!({"runAsNonRoot": user != "ghost"});
            apply(pod).await?;
        }
        for (name, .., cause) in cases {
            until_shown(name, "Error").await?;
            fix(&expect(&["why", name], 1, &[cause]).await?).await?;
        }
        for (name, ..) in cases {
            until_printed(name, "rebuilt").await?;
        }
        Ok(())
    }

    async fn namespace(&self) -> Result<()> {
        let image = script("namespace", "namespace");
        run(&["sh", "-c", r#"docker exec -i "$0" ctr images import - <"$1""#, &self.worker, &image.archive()?]).await?;
        self.stuck(self.pod("namespace", &image, "Never")).await?;
        fix(&expect(&["why", "namespace"], 1, &["wrong-namespace"]).await?).await?;
        until_printed("namespace", "namespace").await
    }

    /// A stand-in for emulation: the config names another processor, and the program is for this one.
    async fn emulated(&self) -> Result<()> {
        let image = Script { architecture: Architecture::HOST.other().to_string(), ..script("emulated", "emulated") };
        let import = r#"docker exec -i "$0" ctr -n k8s.io images import --all-platforms --digests - <"$1""#;
        run(&["sh", "-c", import, &self.worker, &image.archive()?]).await?;
        apply(self.pod("emulated", &image, "Never")).await?;
        until_printed("emulated", "emulated").await?;
        expect(&["why", "emulated"], 0, &[]).await.map(drop)
    }

    /// The kubelet pulled this very image under another repository (KEP-2535).
    async fn renamed(&self) -> Result<()> {
        let public = script("renamed-public", "renamed");
        self.registry.push(&public.layout()?)?;
        apply(self.pod("renamed-first", &public, "IfNotPresent")).await?;
        until_printed("renamed-first", "renamed").await?;
        let own = public.named(&script("renamed", "").name);
        own.build().await?;
        let loaded = own_cluster::answer(&["load", &own.name], 0).await?;
        ensure!(loaded["warnings"].to_string().contains("once pulled this image ID"), "{loaded:#}");
        self.stuck(self.pod("renamed", &own, "Never")).await?;
        let verified = expect(&["verify", &own.name, "--run"], 1, &["pull-required"]).await?;
        let answer = expect(&["why", "renamed"], 1, &["pull-required"]).await?;
        ensure!(lines_of(&verified) == lines_of(&answer));
        fix(&answer).await?;
        until_printed("renamed", "renamed").await
    }

    /// The kubelet pulled it with a secret, which this pod lacks (KEP-2535).
    async fn private(&self) -> Result<()> {
        let image = script("private", "private");
        self.registry.push(&image.layout()?)?;
        let login = ["--docker-server=registry.test", "--docker-username", USER, "--docker-password", PASSWORD];
        kubectl(&[&["create", "secret", "docker-registry", "private"][..], &login].concat()).await?;
        let mut first = self.pod("private-first", &image, "IfNotPresent");
        first["spec"]["imagePullSecrets"] = json!([{"name": "private"}]);
        apply(first).await?;
        until_printed("private-first", "private").await?;
        self.stuck(workload("Deployment", self.pod("private", &image, "Never"))).await?;
        fix(&expect(&["why", "deploy/private"], 1, &["pull-required"]).await?).await?;
        until_printed("private", "private").await
    }

    async fn unbuilt(&self) -> Result<()> {
        let image = script("unbuilt", "");
        let (pod, path) = (self.pod("unbuilt", &image, "Never"), file("unbuilt.json").display().to_string());
        fs::write(&path, pod.to_string())?;
        fix(&expect(&["verify", "-f", &path], 1, &["missing"]).await?).await?;
        apply(pod).await?;
        until_printed("unbuilt", "rebuilt").await
    }

    /// Runs alone, as it holds the kubelet still, which would soon look again by itself.
    async fn waiting(&self) -> Result<()> {
        let image = script("waiting", "waiting");
        self.stuck(self.pod("waiting", &image, "Never")).await?;
        self.on_worker("systemctl kill --signal=STOP kubelet").await?;
        let answer = async { image.load(&[]).await.and(expect(&["why", "waiting"], 1, &["not-retried"]).await) }.await;
        self.on_worker("systemctl kill --signal=CONT kubelet").await?;
        fix(&answer?).await?;
        until_printed("waiting", "waiting").await
    }

    /// Runs alone, as a listing is about every name.
    async fn leftovers(&self, cluster: &Cluster) -> Result<()> {
        let [old, new] = ["piled", "on top"].map(|words| script("pile", words));
        for image in [&old, &new] {
            cluster.load(&["image-archive", &image.archive()?]).await?;
        }
        let before = Everything::now(&cluster.name).await?;
        let tag = format!("ctr -n k8s.io images tag --local --skip-reference-check {} 'pile:<none>'", new.name);
        self.on_worker(&tag).await?;
        let listed = expect(&["verify"], 1, &["malformed-name"]).await?;
        fix(&listed).await?;
        let mut warnings = listed["warnings"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let line = warnings.find(|one| one.contains("old build")).and_then(|warning| warning.split('`').nth(1));
        run(&["sh", "-c", line.context("no word of old builds")?]).await?;
        ensure!(!self.on_worker("crictl images -q").await?.contains(&old.id()?), "the old build stays");
        // Our own loads name their old builds by digest.
        before.is_as_it_was(&cluster.name, &["@sha256:".to_owned()]).await
    }

    fn pod(&self, case: &str, image: &Script, policy: &str) -> Value {
        let mut pod = objects::pod(case, &image.name, json!({"imagePullPolicy": policy}));
        objects::set(&mut pod["spec"], &json!({"nodeName": self.worker, "hostNetwork": true}));
        pod
    }

    /// Creates it, and waits until the kubelet has failed to get its image.
    async fn stuck(&self, object: Value) -> Result<()> {
        apply(object.clone()).await?;
        until_shown(object["metadata"]["name"].as_str().unwrap_or_default(), "Pull").await
    }

    async fn on_worker(&self, line: &str) -> Result<String> {
        on_node(&self.worker, &["sh", "-c", line]).await
    }
}
