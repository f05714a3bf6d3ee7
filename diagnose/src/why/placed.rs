//! One container on its node, and the parts that every diagnosis of it is made from.

use loadproof_model::{reference::Reference, text, witness::ContainerFate};

use super::{
    facts::Facts,
    report::{Cause, Diagnosis},
};
use crate::{
    fix::{Action, Fix, nodes::Nodes, pods::Pods},
    workload::{Container, Subject},
};

pub(super) struct Placed<'a> {
    pub facts: &'a Facts,
    pub subject: &'a Subject,
    pub container: &'a Container,
    /// Empty for a pod that is on no node.
    pub node: &'a str,
    pub nodes: Nodes<'a>,
    pub pods: Pods<'a>,
}

impl Placed<'_> {
    pub(super) fn platform(&self) -> Option<&str> {
        let by_api = || self.facts.objects.get(self.node)?.as_ref().ok()?.platform.as_deref();
        self.facts.survey.evidence.first().map(|evidence| evidence.platform.as_str()).or_else(by_api)
    }

    /// Whether a fix among these gives the node an image that the pod would go on to ignore.
    pub(super) fn is_supplied_in_vain(&self, causes: &[Diagnosis]) -> bool {
        causes.iter().any(|found| found.fix.supplies_an_image() && !found.fix.does(Action::StopPulling))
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
        let message = format!(
            "the pull policy is Always, so the kubelet pulls {} and ignores a loaded one",
            self.container.image
        );
        self.told(self.cause(Cause::PullAlways, message))
            .because(reference.defaults_to_always().then_some("Always is the default for `latest` and for no tag"))
            .advise("set `imagePullPolicy: IfNotPresent` in the manifest too")
            .fix(self.pods.use_loaded(None))
    }

    /// Gets an image to every node that lacks it, from wherever it is.
    pub(super) fn supply(&self, name: &str) -> Fix {
        self.nodes.supply(name, &self.nodes.lacking(name))
    }

    /// Adds what the kubelet said.
    pub(super) fn told(&self, diagnosis: Diagnosis) -> Diagnosis {
        diagnosis.because(match &self.container.stuck {
            Some(ContainerFate::PullFailed(said) | ContainerFate::Unrunnable(said)) => {
                Some(format!("the kubelet says: {}", text::without_secrets(said)))
            }
            Some(ContainerFate::NeverPull) => Some("the kubelet says: ErrImageNeverPull".to_owned()),
            _ => None,
        })
    }

    pub(super) fn cause(&self, cause: Cause, message: impl Into<String>) -> Diagnosis {
        Diagnosis {
            cause,
            pods: vec![self.subject.label.clone()],
            container: self.container.name.clone(),
            image: self.container.image.clone(),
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
