//! One case of `why`: a workload that meets its cause, is diagnosed, is mended and starts.

#![allow(dead_code, reason = "each test program uses a part")]

use std::{env, fs, time::Duration};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::{
    apps::v1::Deployment,
    batch::v1::Job,
    core::v1::{ContainerStatus, Node, Pod, ServiceAccount},
};
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, LogParams, PostParams},
    config::Kubeconfig,
};
use loadproof_cluster::{
    api,
    command::{Command, Environment},
    wait,
};
use loadproof_harness::fixture::Image;
use serde_json::{Value, from_value, json};
use tokio::sync::{Mutex, Semaphore};

use crate::own_cluster::{Cluster, answer, each, file, lines_of, objects, on_node, run};

pub const PATIENCE: Duration = Duration::from_secs(180);

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Pod,
    Deployment,
    Job,
}

pub struct Workload {
    pub image: Image,
    pub kind: Kind,
    /// Fields of its container.
    pub fields: Value,
    /// Fields of its pod's spec.
    pub pod_fields: Value,
    /// What the user sets before they run the mend.
    pub variables: Environment,
    /// Whether its container has met the cause.
    pub has_been_tried: fn(&ContainerStatus) -> bool,
    /// A command that completes the cause, once the pod runs.
    pub once_started: Option<Vec<String>>,
    pub causes: Vec<&'static str>,
    pub has_mend: bool,
}

/// The node on which workloads run.
pub struct Site {
    cluster: String,
    pub node: String,
    client: Client,
    /// The kubeconfig that the mends are run with.
    kubeconfig: String,
}

/// Whether a container has ended, or waits for anything but its turn.
pub fn has_failed(status: &ContainerStatus) -> bool {
    let state = status.state.clone().unwrap_or_default();
    let reason = state.waiting.and_then(|waiting| waiting.reason);
    state.terminated.is_some() || reason.is_some_and(|reason| reason != "ContainerCreating")
}

impl Workload {
    /// A pod that may not pull, and must print the image's marker in the end.
    pub fn of(image: &Image, causes: &[&'static str]) -> Self {
        Self {
            image: image.clone(),
            kind: Kind::Pod,
            fields: json!({}),
            pod_fields: json!({}),
            variables: Environment::new(),
            has_been_tried: |status| has_failed(status) || status.container_id.is_some(),
            once_started: None,
            causes: causes.to_vec(),
            has_mend: true,
        }
    }

    pub fn a(self, kind: Kind) -> Self {
        Self { kind, ..self }
    }

    pub fn with(self, fields: Value) -> Self {
        Self { fields, ..self }
    }

    pub fn mended_with(mut self, variable: &str, value: impl ToString) -> Self {
        self.variables.insert(variable.to_owned(), Some(value.to_string()));
        self
    }

    pub fn without_mend(self) -> Self {
        Self { has_mend: false, ..self }
    }

    /// What the names of all that its fix may change hold.
    pub fn own_names(&self) -> Vec<String> {
        let tagged = self.image.name.split('@').next().unwrap_or_default();
        let repository = tagged.rsplit_once(':').map_or(tagged, |(start, _)| start);
        if self.has_mend { vec![self.name(), repository.to_owned()] } else { Vec::new() }
    }

    fn target(&self) -> String {
        format!("{}/{}", self.kind, self.name())
    }

    fn name(&self) -> String {
        format!("{}-{}", self.image.fixture.marker(), self.kind)
    }
}

impl Site {
    pub async fn kind(cluster: &Cluster, role: &str) -> Result<Self> {
        Self::ready(cluster, cluster.node(role), env::var("KUBECONFIG")?).await
    }

    /// `why` gets no kubeconfig for it, and has to find its own way in.
    pub async fn k3d(cluster: &Cluster) -> Result<Self> {
        let path = file("k3d-kubeconfig");
        fs::write(&path, run(&["k3d", "kubeconfig", "get", &cluster.name]).await?)?;
        Self::ready(cluster, format!("k3d-{}-server-0", cluster.name), path.display().to_string()).await
    }

    /// Runs a line of shell on the node.
    pub async fn shell(&self, line: &str) -> Result<String> {
        on_node(&self.node, &["sh", "-c", line]).await
    }

    /// Creates the workload, and waits until it has met its cause.
    pub async fn start(&self, workload: &Workload) -> Result<()> {
        self.create(workload).await?;
        let tried = wait::until("the kubelet to try the image", PATIENCE, || self.has_been_tried(workload));
        tried.await.with_context(|| workload.name())
    }

    /// Gives what `why` answered before the mend, and has it clear the image afterwards.
    pub async fn check(&self, workload: &Workload) -> Result<Value> {
        let answer = self.mend(workload).await?;
        if workload.has_mend {
            self.why(workload, 0).await.with_context(|| workload.name())?;
        }
        Ok(answer)
    }

    /// Gives what `why` answered before the mend, once the pod runs.
    pub async fn mend(&self, workload: &Workload) -> Result<Value> {
        let outcome = self.try_to_mend(workload).await.with_context(|| workload.name());
        match &outcome {
            Ok(_) => println!("ok: {}", workload.name()),
            Err(error) => println!("FAILED: {error:#}"),
        }
        outcome
    }

    async fn why(&self, workload: &Workload, exit: i32) -> Result<Value> {
        static FEW_QUESTIONS_AT_A_TIME: Semaphore = Semaphore::const_new(3);
        let _turn = FEW_QUESTIONS_AT_A_TIME.acquire().await?;
        answer(&["why", &workload.target(), "--cluster", &self.cluster], exit).await
    }

    async fn try_to_mend(&self, workload: &Workload) -> Result<Value> {
        // containerd files an import's parts under their paths in the archive, which all archives share.
        static ONE_LOAD_AT_A_TIME: Mutex<()> = Mutex::const_new(());
        if let Some(words) = &workload.once_started {
            let _turn = ONE_LOAD_AT_A_TIME.lock().await;
            Command::of(words).output().await?;
        }
        // With no cause, it has not started for another reason.
        let answer = self.why(workload, if workload.causes.is_empty() { 3 } else { 1 }).await?;
        ensure!(each(&answer["causes"], "cause") == workload.causes, "expected {:?}: {answer:#}", workload.causes);
        let mend = lines_of(&answer);
        ensure!(mend.is_empty() != workload.has_mend, "{answer:#}");
        if !workload.has_mend {
            return Ok(answer);
        }

        let first = &answer["causes"][0];
        println!("{}: {}\n  {}\n  {}", workload.target(), first["message"], first["evidence"], mend.join("\n  "));
        for line in mend {
            let is_no_load =
                ["kubectl", "copy=", "podman pull", "podman build"].iter().any(|start| line.starts_with(start));
            let _turn = if is_no_load { None } else { Some(ONE_LOAD_AT_A_TIME.lock().await) };
            Command::of(["bash", "-o", "pipefail", "-c", line])
                .env("KUBECONFIG", &self.kubeconfig)
                .env("TMPDIR", file(""))
                .envs(&workload.variables)
                .output()
                .await?;
        }
        wait::until("the mended pod to print its marker", PATIENCE, || self.runs_its_image(workload)).await?;
        Ok(answer)
    }

    async fn ready(cluster: &Cluster, node: String, kubeconfig: String) -> Result<Self> {
        let client = api::kubernetes(Kubeconfig::read_from(&kubeconfig)?, None).await?;
        wait::until("the node and the default service account", PATIENCE, || async {
            Api::<ServiceAccount>::default_namespaced(client.clone()).get("default").await?;
            Ok(Api::<Node>::all(client.clone()).get(&node).await?)
        })
        .await?;
        Ok(Self { cluster: cluster.name.clone(), node, client, kubeconfig })
    }

    async fn create(&self, workload: &Workload) -> Result<()> {
        // With an argument, a fixture stays running.
        let fields = json!({"imagePullPolicy": "Never", "args": ["stay"]});
        let mut pod = objects::pod(&workload.name(), &workload.image.name, fields);
        objects::set(&mut pod["spec"]["containers"][0], &workload.fields);
        let placed = json!({"nodeName": self.node, "hostNetwork": true, "automountServiceAccountToken": false});
        objects::set(&mut pod["spec"], &placed);
        objects::set(&mut pod["spec"], &workload.pod_fields);
        let (client, post) = (self.client.clone(), PostParams::default());
        let owner = |kind| objects::workload(kind, pod.clone());
        match workload.kind {
            Kind::Pod => drop(self.pods().create(&post, &from_value(pod)?).await?),
            Kind::Deployment => drop(
                Api::<Deployment>::default_namespaced(client).create(&post, &from_value(owner("Deployment"))?).await?,
            ),
            Kind::Job => drop(Api::<Job>::default_namespaced(client).create(&post, &from_value(owner("Job"))?).await?),
        }
        Ok(())
    }

    async fn has_been_tried(&self, workload: &Workload) -> Result<()> {
        let pod = self.only_pod(workload).await?.status.unwrap_or_default();
        let status = pod.container_statuses.iter().flatten().last();
        let status = status.with_context(|| format!("no container status: {}", json!(pod)))?;
        ensure!((workload.has_been_tried)(status), "{:?}", status.state);
        Ok(())
    }

    async fn runs_its_image(&self, workload: &Workload) -> Result<()> {
        let pod = self.only_pod(workload).await?;
        ensure!(pod.status.as_ref().and_then(|status| status.phase.as_deref()) == Some("Running"), "{:?}", pod.status);
        let log = self.pods().logs(&pod.name_any(), &LogParams::default()).await?;
        ensure!(log.trim() == workload.image.fixture.marker(), "it printed {log:?}");
        Ok(())
    }

    async fn only_pod(&self, workload: &Workload) -> Result<Pod> {
        // Many cases ask at once, and must leave the kubelet some of the processor.
        tokio::time::sleep(Duration::from_millis(1500)).await;
        let mut pods =
            self.pods().list(&ListParams::default().labels(&format!("app={}", workload.name()))).await?.items;
        ensure!(pods.len() == 1, "{} pods", pods.len());
        Ok(pods.remove(0))
    }

    fn pods(&self) -> Api<Pod> {
        Api::default_namespaced(self.client.clone())
    }
}
