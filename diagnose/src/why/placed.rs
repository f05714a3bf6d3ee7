//! One container on its node, and the parts that every diagnosis of it is made from.

use loadproof_model::{reference::Reference, text, witness::ContainerFate};

use super::{Cause, Diagnosis, facts::Facts};
use crate::{
    fix::{Fix, nodes::Nodes, pods::Pods},
    survey::Survey,
    workload::{Container, Subject},
};

pub(super) struct Placed<'a> {
    pub facts: &'a Facts,
    pub survey: &'a Survey,
    pub subject: &'a Subject,
    pub container: &'a Container,
    pub image: &'a str,
    /// Empty for a pod that is on no node.
    pub node: &'a str,
    pub nodes: Nodes<'a>,
    pub pods: Pods<'a>,
}

impl Placed<'_> {
    pub(super) fn platform(&self) -> Option<String> {
        let info = self.facts.node_info(self.node).filter(|info| !info.architecture.is_empty());
        let by_api = info.map(|info| format!("{}/{}", info.operating_system, info.architecture));
        self.survey.evidence.first().map(|evidence| evidence.platform.clone()).or(by_api)
    }

    /// No load helps a pod that pulls anyway, and the new policy replaces the pod too.
    pub(super) fn add_pull_always(&self, reference: &Reference, causes: &mut Vec<Diagnosis>) {
        causes.iter_mut().for_each(|cause| cause.fix.keep_the_pod());
        causes.push(self.pull_always(reference));
    }

    /// After a fix that gives the node a new image: has the container start from it.
    pub(super) fn then_use_it(&self, fix: Fix) -> Fix {
        match self.container.pull_policy.as_str() {
            "Always" => fix.then(self.pods.use_loaded(None)),
            _ => self.then_restart(fix),
        }
    }

    /// The kubelet finds an image that has come by itself, but does not replace a container that it has made.
    pub(super) fn then_restart(&self, fix: Fix) -> Fix {
        if self.container.may_have_started() { fix.then(self.pods.restart()) } else { fix }
    }

    pub(super) fn pull_always(&self, reference: &Reference) -> Diagnosis {
        let image = self.image;
        let message = format!("the pull policy is Always, so the kubelet pulls {image} and ignores a loaded one");
        self.told(Cause::PullAlways, message)
            .because(reference.defaults_to_always().then_some("Always is the default for `latest` and for no tag"))
            .advise("set `imagePullPolicy: IfNotPresent` in the manifest too")
            .fix(self.pods.use_loaded(None))
    }

    /// Gets an image to every node that lacks it, from wherever it is.
    pub(super) fn supply(&self, name: &str) -> Fix {
        self.nodes.supply(name, &self.nodes.lacking(name))
    }

    pub(super) fn kubelets_words(&self) -> Option<String> {
        let said = match self.container.stuck.as_ref()? {
            ContainerFate::PullFailed(said) | ContainerFate::Unrunnable(said) => said,
            ContainerFate::NeverPull => "ErrImageNeverPull",
            _ => return None,
        };
        Some(format!("the kubelet says: {}", text::without_secrets(said)))
    }

    /// A cause, with what the kubelet said as its first evidence.
    pub(super) fn told(&self, cause: Cause, message: impl Into<String>) -> Diagnosis {
        self.cause(cause, message).because(self.kubelets_words())
    }

    pub(super) fn cause(&self, cause: Cause, message: impl Into<String>) -> Diagnosis {
        Diagnosis {
            cause,
            pods: vec![self.subject.label.clone()],
            container: self.container.name.clone(),
            image: self.image.to_owned(),
            node: self.node.to_owned(),
            containers: vec![self.container.name.clone()],
            nodes: self.subject.node.iter().cloned().collect(),
            message: message.into(),
            evidence: Vec::new(),
            advice: None,
            fix: Fix::default(),
        }
    }
}
