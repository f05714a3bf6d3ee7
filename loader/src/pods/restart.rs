//! Restarts the workloads whose pods are behind a load.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, Preconditions},
};
use loadproof_cluster::{api::in_words, witness::pod::is_ready};
use serde_json::{Value, json};

use super::{
    Behind, Standing, Workload, behind, list,
    standing::is_reached,
    workload::{self, Kind},
};
use crate::Loaded;

/// What a restart found and did.
#[derive(Debug, Default)]
pub struct Restarted {
    /// The pods that were behind the load.
    pub behind: Vec<Behind>,
    /// The workloads that were restarted.
    pub workloads: BTreeSet<Workload>,
    /// The pods that used the images before that.
    pub(super) earlier: Vec<Pod>,
    /// The UIDs of all other pods of that moment, whose troubles say nothing of the new build.
    pub(super) bystanders: BTreeSet<Option<String>>,
}

/// A pod with an older build that nothing will replace gets a warning, and a restart that is refused a doubt.
pub async fn restart(client: &Client, loaded: &mut Loaded) -> Result<Restarted> {
    let (earlier, others): (Vec<Pod>, Vec<Pod>) =
        list(client).await?.into_iter().partition(|pod| is_reached(pod, loaded));
    let (behind, mut workloads) = (behind(&earlier, loaded), BTreeSet::new());
    for of_one in behind.chunk_by(|a, b| a.workload == b.workload) {
        let workload = &of_one[0].workload;
        match roll(client, workload, &earlier).await.with_context(|| format!("cannot restart {workload}")) {
            Ok(None) => drop(workloads.insert(workload.clone())),
            Ok(Some(obstacle)) => {
                let warning =
                    |one: &Behind| format!("the pod {}/{} {}, and {obstacle}", workload.namespace, one.pod, one.state);
                loaded.warnings.extend(of_one.iter().filter(|one| one.state == Standing::OlderBuild).map(warning));
            }
            Err(error) => loaded.doubts.push(format!("the images are loaded, but {error:#}")),
        }
    }
    Ok(Restarted { behind, workloads, earlier, bystanders: others.iter().map(Pod::uid).collect() })
}

/// Gives what stands in the way, if anything does, as the end of a sentence about a pod.
async fn roll(client: &Client, workload: &Workload, pods: &[Pod]) -> Result<Option<&'static str>> {
    let Some(api) = workload.api(client) else {
        return Ok(Some(match workload.kind {
            Kind::Job => "is left to finish, as a Job is never run again",
            _ => "is of no Deployment, StatefulSet or DaemonSet: make it again",
        }));
    };
    let object = api.get_opt(&workload.name).await.map_err(in_words)?.map_or(Value::Null, |object| object.data);
    if let Some(obstacle) = workload::obstacle(&object) {
        return Ok(Some(obstacle));
    }
    let stamp = json!({"kubectl.kubernetes.io/restartedAt": jiff::Timestamp::now().to_string()});
    let patch = Patch::Merge(json!({"spec": {"template": {"metadata": {"annotations": stamp}}}}));
    api.patch(&workload.name, &PatchParams::default(), &patch).await.map_err(in_words)?;
    // A StatefulSet replaces no pod while one is not ready, so those would hold up their own cure.
    let is_in_the_way =
        |pod: &&Pod| workload.kind == Kind::StatefulSet && Workload::of(pod) == *workload && !is_ready(pod);
    let api = Api::<Pod>::namespaced(client.clone(), &workload.namespace);
    for pod in pods.iter().filter(is_in_the_way) {
        let only_this_one = Preconditions { uid: pod.uid(), resource_version: None };
        match api.delete(&pod.name_any(), &DeleteParams::default().preconditions(only_this_one)).await {
            Err(kube::Error::Api(status)) if [404, 409].contains(&status.code) => {}
            deleted => drop(deleted.map_err(in_words)?),
        }
    }
    Ok(None)
}
