//! What a check can learn of a cluster's own images, and do to its kubelet's collection of images.

use std::{fs, time::Duration};

use anyhow::Context;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::PostParams};
use loadproof_cluster::{
    command::Command,
    node::Node,
    provider::{Capability, manifests::references_in},
    store::{self, cri::crictl},
    wait,
    witness::{pod::Probe, system},
};
use loadproof_model::{judge::lookup_name, witness::Use};
use serde_json::{Value, json};

use super::{Nodes, Outcome};
use crate::{
    booted::{UNREACHABLE_FREE_SPACE, air_gap_image},
    saboteur::Saboteur,
};

const ADMISSION_LIMIT: Duration = Duration::from_secs(60);

impl Nodes<'_> {
    /// Waits until a proxied cluster has started, or cannot for lack of an image, and gives every image that it needs.
    pub async fn await_system_images(&self) -> Outcome<Vec<Use>> {
        let node = self.cluster().worker();
        let mut uses = Vec::new();
        if self.cluster().tool().has(Capability::AirGapFolder) {
            self.start_air_gap_pod(&node).await?;
        }
        for folder in self.cluster().tool().facts().manifest_folders {
            let manifests = node.output(Command::of(["grep", "-rh", "", folder])).await?;
            let used = |reference| Use { reference, user: format!("a manifest in {folder}"), failure: None };
            uses.extend(references_in(&manifests).into_iter().map(used));
        }
        uses.extend(self.timed("system pods", system::await_pods(&self.cluster().client)).await?);

        let victim = lookup_name(&uses.last().context("the cluster names no image")?.reference);
        match self.saboteur() {
            Some(Saboteur::DropPreloaded) => drop(node.output(store::of(&node).untag(&victim)).await?),
            Some(Saboteur::PullPreloaded) => {
                // Only through a proxy that is known to stop it.
                self.registries().proxy().await?;
                node.run(crictl().args(["pull", &victim])).await?;
            }
            _ => {}
        }
        Ok(uses)
    }

    /// Puts the kubelets of a collecting cluster under disk pressure, unless they were started so.
    pub async fn start_collection(&self) -> Outcome {
        self.cluster().retire();
        let Some(path) = self.cluster().tool().facts().kubelet_config else { return Ok(()) };
        for node in self.cluster().nodes() {
            let mut config: Value = serde_saphyr::from_str(&node.output(Command::of(["cat", path])).await?)?;
            config["evictionHard"] = json!({"imagefs.available": UNREACHABLE_FREE_SPACE});
            // Zero would mean the default, two minutes.
            config["imageMinimumGCAge"] = "1s".into();
            let file = self.host().folder().join(format!("{}.kubelet.json", node.name));
            fs::write(&file, config.to_string())?;
            self.run(&node, Command::of(["tee", path]).stdin(file)).await?;
        }
        self.restart_service("kubelet").await
    }

    /// Makes the image in the air-gap folder that of a system pod, unless another check has.
    async fn start_air_gap_pod(&self, node: &Node) -> Outcome {
        let probe = Probe::new("air-gap", &node.name, [air_gap_image(self.cluster().name()).name]);
        let probe = probe.with("imagePullPolicy", "IfNotPresent".into()).with("args", json!(["stay"]));
        let pod: Pod = serde_json::from_value(probe.manifest())?;
        let pods = Api::<Pod>::namespaced(self.cluster().client.clone(), "kube-system");
        // The namespace's service account may not be there yet.
        let created = wait::until("kube-system to admit a pod", ADMISSION_LIMIT, || async {
            match pods.create(&PostParams::default(), &pod).await {
                Err(kube::Error::Api(status)) if status.code == 409 => Ok(()),
                other => Ok(other.map(drop)?),
            }
        });
        Ok(created.await?)
    }
}
