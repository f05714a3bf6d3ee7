//! One case of `why`: a workload that meets its cause, is diagnosed, is mended and starts.

use std::{env, fs, time::Duration};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::{
    apps::v1::Deployment,
    batch::v1::Job,
    core::v1::{Node, Pod, ServiceAccount},
};
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, LogParams, PostParams},
    config::Kubeconfig,
};
use loadproof_harness::{api, command::Command, fixture::Image, wait, witness::pod};
use serde_json::{Value, from_value, json};
use tokio::sync::{Mutex, Semaphore};

use crate::own_cluster::{Cluster, answer, each, file, run, runtime};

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
    /// A command that completes the cause, once the pod runs.
    pub once_started: Option<Vec<String>>,
    pub causes: Vec<&'static str>,
    pub has_mend: bool,
}

/// The node on which workloads run.
pub struct Site {
    cluster: String,
    node: String,
    client: Client,
    /// The kubeconfig that the mends are run with.
    kubeconfig: String,
}

impl Workload {
    /// A pod that may not pull, and must print the image's marker in the end.
    pub fn of(image: &Image, causes: &[&'static str]) -> Self {
        Self {
            image: image.clone(),
            kind: Kind::Pod,
            fields: json!({}),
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

    pub fn without_mend(self) -> Self {
        Self { has_mend: false, ..self }
    }

    fn name(&self) -> String {
        format!("{}-{}", self.image.fixture.marker(), self.kind)
    }
}

impl Site {
    pub async fn kind(cluster: &Cluster) -> Result<Self> {
        Self::ready(cluster, format!("{}-worker", cluster.name), env::var("KUBECONFIG")?).await
    }

    /// `why` gets no kubeconfig for it, and has to find its own way in.
    pub async fn k3d(cluster: &Cluster) -> Result<Self> {
        let path = file("k3d-kubeconfig");
        fs::write(&path, run(&["k3d", "kubeconfig", "get", &cluster.name]).await?)?;
        Self::ready(cluster, format!("k3d-{}-server-0", cluster.name), path.display().to_string()).await
    }

    pub async fn on_node(&self, words: &[&str]) -> Result<String> {
        run(&[&[runtime().as_str(), "exec", &self.node], words].concat()).await
    }

    /// Gives what `why` answered before the mend.
    pub async fn check(&self, workload: &Workload) -> Result<Value> {
        self.try_check(workload).await.with_context(|| workload.name())
    }

    async fn try_check(&self, workload: &Workload) -> Result<Value> {
        // containerd files an import's parts under their paths in the archive, which all archives share.
        static ONE_LOAD_AT_A_TIME: Mutex<()> = Mutex::const_new(());
        static FEW_QUESTIONS_AT_A_TIME: Semaphore = Semaphore::const_new(3);
        let target = format!("{}/{}", workload.kind, workload.name());
        let words = ["why", &target, "--cluster", &self.cluster];
        let why = async |exit| {
            let _turn = FEW_QUESTIONS_AT_A_TIME.acquire().await?;
            answer(&words, exit).await
        };

        self.create(workload).await?;
        wait::until("the kubelet to try the image", PATIENCE, || self.has_been_tried(workload)).await?;
        if let Some(words) = &workload.once_started {
            let _turn = ONE_LOAD_AT_A_TIME.lock().await;
            Command::of(words).output().await?;
        }
        let answer = why(i32::from(!workload.causes.is_empty())).await?;
        ensure!(each(&answer["causes"], "cause") == workload.causes, "expected {:?}: {answer:#}", workload.causes);
        let mends = answer["causes"].as_array().into_iter().flatten().flat_map(|cause| cause["mend"].as_array());
        let mend: Vec<&str> = mends.flatten().filter_map(Value::as_str).collect();
        ensure!(mend.is_empty() != workload.has_mend, "{answer:#}");
        if !workload.has_mend {
            return Ok(answer);
        }

        println!("{target}: {}\n  {}", answer["causes"][0]["message"], mend.join("\n  "));
        for line in mend {
            let _turn = if line.starts_with("kubectl") { None } else { Some(ONE_LOAD_AT_A_TIME.lock().await) };
            Command::of(["bash", "-o", "pipefail", "-c", line]).env("KUBECONFIG", &self.kubeconfig).output().await?;
        }
        wait::until("the mended pod to print its marker", PATIENCE, || self.runs_its_image(workload)).await?;
        why(0).await?;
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
        let mut container =
            json!({"name": "main", "image": workload.image.name, "imagePullPolicy": "Never", "args": ["stay"]});
        for (field, value) in workload.fields.as_object().into_iter().flatten() {
            container[field] = value.clone();
        }
        let labels = json!({"case": workload.name()});
        let metadata = json!({"name": workload.name(), "labels": labels});
        let mut pod = json!({"metadata": metadata, "spec": {
            "nodeName": self.node,
            "hostNetwork": true,
            "automountServiceAccountToken": false,
            "terminationGracePeriodSeconds": 0,
            "containers": [container],
        }});
        let (client, post) = (self.client.clone(), PostParams::default());
        match workload.kind {
            Kind::Pod => drop(self.pods().create(&post, &from_value(pod)?).await?),
            Kind::Deployment => {
                let object =
                    json!({"metadata": metadata, "spec": {"selector": {"matchLabels": labels}, "template": pod}});
                Api::<Deployment>::default_namespaced(client).create(&post, &from_value(object)?).await?;
            }
            Kind::Job => {
                pod["spec"]["restartPolicy"] = "Never".into();
                let object = json!({"metadata": metadata, "spec": {"template": pod}});
                Api::<Job>::default_namespaced(client).create(&post, &from_value(object)?).await?;
            }
        }
        Ok(())
    }

    async fn has_been_tried(&self, workload: &Workload) -> Result<()> {
        let status = self.only_pod(workload).await?.status.and_then(|status| status.container_statuses?.pop());
        let status = status.context("no container status")?;
        ensure!(pod::stuck(&status).is_some() || status.container_id.is_some(), "{:?}", status.state);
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
        tokio::time::sleep(Duration::from_millis(800)).await;
        let mut pods =
            self.pods().list(&ListParams::default().labels(&format!("case={}", workload.name()))).await?.items;
        ensure!(pods.len() == 1, "{} pods", pods.len());
        Ok(pods.remove(0))
    }

    fn pods(&self) -> Api<Pod> {
        Api::default_namespaced(self.client.clone())
    }
}
