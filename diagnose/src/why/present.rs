//! The causes that a node's store shows, by the judge's findings and the container's state.

use loadproof_model::{
    finding::{Finding, FindingId},
    reference::{Reference, is_image_id},
    text::short_id,
    witness::{ContainerFate, pulls::Refusal, store::Store},
};

use super::{Cause, Diagnosis, Report, placed::Placed};
use crate::{fix::Fix, workload::Container};

impl Placed<'_> {
    pub(super) fn by_store(&self, reference: &Reference, store: &Store, report: &mut Report) -> Vec<Diagnosis> {
        let Container { image, stuck, has_started, pull_policy, failure, .. } = self.container;
        let is_always = pull_policy == "Always";
        let mut causes = match self.facts.finding(self.node, image) {
            None if is_always && self.container.pull_error().is_some() => {
                self.with_the_pull(reference, Some(self.pull_always(reference)))
            }
            None if let Some(refused) = self.pull_required() => self.with_the_pull(reference, Some(refused)),
            None => return self.sound(reference, store, report).into_iter().collect(),
            Some(finding) if store.names.contains(&reference.lookup_name()) => vec![self.faulty(finding)],
            Some(_) if failure.is_some() => self.failed_start().into_iter().collect(),
            Some(_) if stuck.is_none() && *has_started => {
                let node = self.node;
                report.warnings.push(format!("{image} is no longer on {node}; a new container will need it again"));
                Vec::new()
            }
            // The kubelet may be pulling it.
            Some(_) if stuck.is_none() && pull_policy != "Never" => Vec::new(),
            Some(finding) => self.absent(reference, store, finding),
        };
        if is_always && causes.iter().any(|found| found.fix.only_supplies()) {
            self.add_pull_always(reference, &mut causes);
        } else if self.container.pull_error().is_some() {
            // After a failed pull, the kubelet would not look for a minute or more.
            for found in causes.iter_mut().filter(|found| found.fix.ends_with_a_supply()) {
                found.fix = found.fix.clone().and(self.pods.look_again());
            }
        }
        causes
    }

    /// The node has the name, and the judge finds fault with what it leads to.
    fn faulty(&self, finding: &Finding) -> Diagnosis {
        let (image, platform) = (self.image, self.platform().unwrap_or_default());
        let found = |cause| self.cause(cause, &finding.message).because(&finding.evidence);
        match finding.id {
            FindingId::Merged | FindingId::Swapped => {
                let restart =
                    if self.container.may_have_started() { self.pods.restart_from_scratch() } else { Fix::default() };
                found(Cause::Merged)
                    .because(["`kind load docker-image A B` does this when `docker` is podman (kind#3306)"])
                    .fix(self.nodes.load(image).then(restart))
            }
            FindingId::WrongPlatform => found(Cause::WrongPlatform)
                .because(self.kubelets_words())
                .advise(format!("build or pull it with --platform {platform}, and load it again")),
            FindingId::Incomplete => self.reloaded(found(Cause::MissingContent).because(self.kubelets_words())),
            _ => self
                .cause(Cause::Stale, format!("{image} on {} is not the build that the host has now", self.node))
                .because(&finding.evidence)
                .fix(self.then_restart(self.nodes.load(image))),
        }
    }

    /// The kubelet acts as if the node lacked an image that it has (KEP-2535).
    fn pull_required(&self) -> Option<Diagnosis> {
        let (Container { image, stuck, .. }, subject) = (self.container, self.subject);
        let is_refused = matches!(stuck, Some(ContainerFate::NeverPull | ContainerFate::PullFailed(_)));
        let (id, refusal) = self.survey.refusal(self.node, image).filter(|_| is_refused)?;
        let secrets = if let Refusal::NeedsCredentials(secrets) = &refusal { &secrets[..] } else { &[] };
        let mut within_reach = secrets.iter().filter(|secret| secret.namespace == subject.namespace);
        if within_reach.clone().any(|secret| subject.pull_secrets.contains(&secret.name)) {
            return None;
        }
        let add_secret = within_reach.find(|secret| self.facts.has_login(&secret.namespace, &secret.name));
        let add_secret = add_secret.map(|secret| self.pods.add_secret(&secret.name)).unwrap_or_default();
        let message = format!("{} has {image}, but its kubelet does not let this pod use it without a pull", self.node);
        Some(
            self.told(Cause::PullRequired, message)
                .because([format!("{refusal}, and from Kubernetes 1.35 a kubelet holds an ID to that (KEP-2535)")])
                .advise(
                    "use the name and the secret of that pull, or create the cluster with the kubelet's setting \
                     `imagePullCredentialsVerificationPolicy: NeverVerify`",
                )
                .fix(add_secret.or(|| self.nodes.give_a_new_id(image, id))),
        )
    }

    /// The node's image is whole, and the host's unless the node pulled its own.
    fn sound(&self, reference: &Reference, store: &Store, report: &mut Report) -> Option<Diagnosis> {
        let (Container { image, stuck, failure, .. }, node) = (self.container, self.node);
        match stuck {
            _ if failure.is_some() => self.outdated(reference, store, report).or_else(|| self.failed_start()),
            Some(ContainerFate::Unrunnable(_)) if reference.digest.is_some() => {
                Some(self.digest_not_kept(reference, store))
            }
            Some(ContainerFate::Unrunnable(_)) => {
                let message = format!("{image} is on {node}, but no container can be made from it");
                Some(self.reloaded(self.told(Cause::Unrunnable, message)))
            }
            Some(_) => {
                let message = format!("{image} is on {node} now, and the kubelet has not looked again");
                Some(self.told(Cause::NotRetried, message).fix(self.pods.look_again()))
            }
            None => self.outdated(reference, store, report),
        }
    }

    fn outdated(&self, reference: &Reference, store: &Store, report: &mut Report) -> Option<Diagnosis> {
        let (Container { image, ran, pull_policy, .. }, node) = (self.container, self.node);
        let (ran, current) = ran.as_ref().zip(store.resolve(&reference.lookup_name()))?;
        if *ran == current.id || current.has_name(ran) {
            return None;
        }
        let older = store.images.iter().find(|other| other.has_name(ran)).map(|other| &other.id);
        let Some(older) = older.or(Some(ran).filter(|ran| is_image_id(ran))) else {
            report.doubts.push(format!("the container was made from {ran}, which {node} no longer lists"));
            return None;
        };
        let ids =
            format!("the container was made from {}, and the node now has {}", short_id(older), short_id(&current.id));
        // A new pod would pull over the build that was loaded.
        if pull_policy == "Always" && self.survey.expected_id(image) == Some(&current.id) {
            return Some(self.pull_always(reference).because([ids]));
        }
        let message = format!("{node} has a newer {image}, but the pod was started with the older content");
        Some(self.cause(Cause::PodOutdated, message).because([ids]).fix(self.pods.restart()))
    }

    fn reloaded(&self, diagnosis: Diagnosis) -> Diagnosis {
        let fix = self.nodes.replace_broken(self.image, &[self.node], self.nodes.supply(self.image, &[self.node]));
        diagnosis.fix_or_advise(self.then_restart(fix), "build or pull it on the host, and load it again")
    }
}
