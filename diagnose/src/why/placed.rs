//! One container on its node, and the parts that every diagnosis of it is made from.

use loadproof_cluster::command::Command;
use loadproof_model::{reference::Reference, text, witness::ContainerFate};

use super::{
    container::Container,
    facts::Facts,
    mend::Mender,
    report::{Cause, Diagnosis},
};

pub(super) struct Placed<'a> {
    pub mender: &'a Mender<'a>,
    pub facts: &'a Facts,
    pub container: &'a Container,
    /// Empty for a pod that is on no node.
    pub node: &'a str,
}

impl Placed<'_> {
    pub(super) fn platform(&self) -> Option<&str> {
        let by_api = || self.facts.objects.get(self.node)?.as_ref().ok()?.platform.as_deref();
        self.facts.survey.evidence.first().map(|evidence| evidence.platform.as_str()).or_else(by_api)
    }

    /// Whether one of these causes is that the node lacks an image which it can be given.
    pub(super) fn is_mended_by_a_load(&self, causes: &[Diagnosis]) -> bool {
        let is_local = |cause| {
            use Cause::*;
            matches!(
                cause,
                NeverLoaded
                    | OtherNodesOnly
                    | OtherCluster
                    | NearName
                    | Stale
                    | Merged
                    | Collected
                    | MissingContent
                    | DigestNotKept
            )
        };
        let sets_the_policy = |line: &String| line.contains("imagePullPolicy");
        causes
            .iter()
            .any(|found| is_local(found.cause) && !found.mend.is_empty() && !found.mend.iter().any(sets_the_policy))
    }

    /// No load helps a pod that pulls anyway, and the new policy replaces the pod too.
    pub(super) fn add_pull_always(&self, reference: &Reference, causes: &mut Vec<Diagnosis>) {
        causes.iter_mut().for_each(|cause| cause.mend.retain(|line| *line != self.mender.restart()));
        causes.push(self.pull_always(reference));
    }

    /// After a mend that loads a new image: has a new pod start from it.
    pub(super) fn then_use_it(&self, mut mend: Vec<String>) -> Vec<String> {
        match self.container.pull_policy.as_str() {
            _ if mend.is_empty() => {}
            "Always" => mend.extend(self.mender.set(self.container, [("imagePullPolicy", "IfNotPresent")])),
            _ => mend.push(self.mender.restart()),
        }
        mend
    }

    pub(super) fn pull_always(&self, reference: &Reference) -> Diagnosis {
        let message = format!(
            "the pull policy is Always, so the kubelet pulls {} and ignores a loaded one",
            self.container.image
        );
        self.told(self.cause(Cause::PullAlways, message))
            .because(reference.defaults_to_always().then_some("Always is the default for `latest` and for no tag"))
            .advise("set `imagePullPolicy: IfNotPresent` in the manifest too")
            .mend(self.mender.set(self.container, [("imagePullPolicy", "IfNotPresent")]))
    }

    /// Loads the host's image, if it has one and a load keeps its name.
    pub(super) fn load(&self) -> Vec<String> {
        let image = &self.container.image;
        let on_host = self.facts.on_host(image).filter(|_| !image.contains('@'));
        on_host.map(|on_host| self.mender.load(on_host.host.kind, &on_host.name.to_string(), image)).unwrap_or_default()
    }

    /// The kubelet soon looks for an image again by itself, but waits up to five minutes after a failed pull.
    pub(super) fn then_restart(&self, mut mend: Vec<String>) -> Vec<String> {
        let is_backing_off = matches!(self.container.stuck, Some(ContainerFate::PullFailed(_)));
        mend.extend((!mend.is_empty() && is_backing_off).then(|| self.mender.restart()));
        mend
    }

    /// After a mend that changes the content, of which a container may already have been made.
    pub(super) fn then_replace_the_pod(&self, mend: Vec<String>) -> Vec<String> {
        if mend.is_empty() || !self.container.has_started {
            return self.then_restart(mend);
        }
        [mend, vec![self.mender.restart()]].concat()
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

    fn our_load(&self, cause: Cause) -> Option<String> {
        let (image, cluster) = (&self.container.image, self.mender.cluster?);
        let is_mended = matches!(
            cause,
            Cause::NeverLoaded | Cause::Merged | Cause::Stale | Cause::MissingContent | Cause::Collected
        );
        let load = Command::of(["loadproof", "load", "--restart", "--cluster", &cluster.name, image]);
        (is_mended && cluster.has_containerd() && self.facts.on_host(image).is_some()).then(|| load.to_string())
    }

    pub(super) fn cause(&self, cause: Cause, message: impl Into<String>) -> Diagnosis {
        Diagnosis {
            load: self.our_load(cause),
            cause,
            pods: vec![self.mender.subject.label.clone()],
            container: self.container.name.clone(),
            image: self.container.image.clone(),
            node: self.node.to_owned(),
            containers: vec![self.container.name.clone()],
            nodes: self.mender.subject.node.iter().cloned().collect(),
            message: message.into(),
            evidence: Vec::new(),
            advice: None,
            mend: Vec::new(),
        }
    }
}
