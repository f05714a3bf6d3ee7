//! The story through a real system-upgrade-controller and a Plan.

use std::{slice, time::Duration};

use anyhow::anyhow;
use k8s_openapi::api::{
    core::v1::{Namespace, Pod},
    rbac::v1::ClusterRoleBinding,
};
use kube::{
    Api,
    api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, PostParams},
};
use loadproof_cluster::{
    api,
    node::Node,
    wait,
    witness::{
        job::Follower,
        pod::{self, Probe},
        store,
    },
};
use loadproof_model::witness::ContainerFate;
use serde_json::{from_value, json};

use super::{follow, like_the_reported, load};
use crate::prelude::*;

const START_LIMIT: Duration = Duration::from_secs(120);

pub(super) async fn check(trial: Trial) -> Outcome {
    let Some(controller) = trial.host().upgrade_controller() else {
        return Err(Stop::SkipAs(
            SkipKind::NoUpgradeController,
            "it needs the controller's image: give --upgrade-controller REF".to_owned(),
        ));
    };
    let image = like_the_reported(&trial);
    load(&trial, slice::from_ref(&image)).await?;
    trial.witnesses().beyond_the_reproducer("installs system-upgrade-controller");

    // The name of the namespace, the role binding, the controller and the Plan.
    let (name, client) = (trial.fixtures().object_name(), &trial.cluster().client);
    let outcome = async {
        install(&trial, &name, controller).await?;
        let follower = Follower::begin(client, &name, &format!("upgrade.cattle.io/plan={name}")).await?;
        create_plan(&trial, &name, &image).await?;
        follow::judge(&trial, slice::from_ref(&image), follower.end().await?).await
    };
    let outcome = outcome.await;
    // They may never have been made, and go with the cluster in any case.
    let _ = Api::<Namespace>::all(client.clone()).delete(&name, &DeleteParams::default()).await;
    let _ = Api::<ClusterRoleBinding>::all(client.clone()).delete(&name, &DeleteParams::default()).await;
    outcome
}

async fn install(trial: &Trial, name: &str, controller: &str) -> Outcome {
    let (client, node) = (&trial.cluster().client, trial.cluster().nodes().remove(0));
    let image = bring(trial, &node, controller).await?;
    let namespace = json!({"metadata": {"name": name, "labels": {"pod-security.kubernetes.io/enforce": "privileged"}}});
    Api::<Namespace>::all(client.clone()).create(&PostParams::default(), &from_value(namespace)?).await?;
    // What it needs differs between its releases, and the cluster is ours.
    let binding = json!({
        "metadata": {"name": name},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "name": "default", "namespace": name}],
    });
    Api::<ClusterRoleBinding>::all(client.clone()).create(&PostParams::default(), &from_value(binding)?).await?;

    let variables = [
        ("SYSTEM_UPGRADE_CONTROLLER_NAME", name),
        ("SYSTEM_UPGRADE_CONTROLLER_NAMESPACE", name),
        ("SYSTEM_UPGRADE_JOB_IMAGE_PULL_POLICY", "Never"),
        ("SYSTEM_UPGRADE_JOB_PRIVILEGED", "false"),
        // It shares the control plane's network, and so needs no Service.
        ("KUBERNETES_SERVICE_HOST", "127.0.0.1"),
        ("KUBERNETES_SERVICE_PORT", "6443"),
    ];
    let variables = variables.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
    let mut manifest = Probe::new(name, &node.name, [&image]).with("env", variables).manifest();
    manifest["spec"]["automountServiceAccountToken"] = true.into();
    let (pods, pod) = (Api::<Pod>::namespaced(client.clone(), name), from_value(manifest)?);
    wait::until("the new namespace to admit a pod", START_LIMIT, || async {
        Ok(pods.create(&PostParams::default(), &pod).await?)
    })
    .await?;
    match pod::outcomes(&pods, &pod).await?.remove(&image) {
        Some(ContainerFate::Printed(_)) => Ok(()),
        other => Err(anyhow!("{controller} did not start: {other:?}").into()),
    }
}

/// The host pulls the image, as it has the logins, and no loader under test is trusted with it.
async fn bring(trial: &Trial, node: &Node, controller: &str) -> Outcome<String> {
    let (runtime, given) = (&trial.cluster().plan.runtime, lookup_name(controller));
    if api::runtime(runtime)?.inspect_image(&given).await.is_err() {
        trial.host().run(runtime.cli().args(["pull", &given]).deadline(Duration::from_secs(600))).await?;
    }
    // An archive cannot name an image by its digest.
    let (own, file) = (format!("localhost/{}:given", trial.fixtures().path("controller")), "controller.tar");
    trial.host().run(runtime.cli().args(["tag", &given, &own])).await?;
    trial.host().run(runtime.save_to(file).arg(&own)).await?;
    trial
        .nodes()
        .run(node, loadproof_cluster::store::of(node).import().stdin(trial.host().folder().join(file)))
        .await?;
    store::observe(node, slice::from_ref(&own)).await?;
    Ok(own)
}

async fn create_plan(trial: &Trial, name: &str, image: &Image) -> Outcome {
    // The controller joins the two again, as it did for the reporter.
    let (repository, version) = image.name.rsplit_once(':').context("the image has no tag")?;
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("upgrade.cattle.io", "v1", "Plan"));
    let plan = DynamicObject::new(name, &resource).data(json!({"spec": {
        "concurrency": 1,
        "version": version,
        "nodeSelector": {"matchLabels": {"kubernetes.io/hostname": trial.cluster().worker().name}},
        "tolerations": [{"operator": "Exists"}],
        "serviceAccountName": "default",
        "upgrade": {"image": repository},
    }}));
    let plans = Api::<DynamicObject>::namespaced_with(trial.cluster().client.clone(), name, &resource);
    let created = wait::until("the controller to define Plans", START_LIMIT, || async {
        Ok(plans.create(&PostParams::default(), &plan).await?)
    });
    Ok(created.await.map(drop)?)
}
