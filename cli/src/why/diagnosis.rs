//! From the judge's findings and a pod's state to a cause and its mend. Pure.

use loadproof_harness::{
    finding::{Finding, FindingId},
    judge::lookup_name,
    reference::{Reference, is_image_id},
    text::{self, short_id},
    witness::{pod::Outcome, store::Store},
};

use super::{
    facts::Facts,
    mend::Mender,
    report::{Cause, Diagnosis, Report},
    subject::Container,
};

/// One container on its node.
pub(super) struct Case<'a> {
    pub mender: &'a Mender<'a>,
    pub facts: &'a Facts,
    pub container: &'a Container,
    pub node: &'a str,
}

pub(super) fn diagnose(mender: &Mender, facts: &Facts, report: &mut Report) {
    let subject = mender.subject;
    let Some(node) = &subject.node else {
        return report
            .notes
            .push(format!("{} is on no node yet, so no image has been looked for: {}", subject.name, subject.state));
    };
    for container in &subject.containers {
        let case = Case { mender, facts, container, node };
        let causes = match (container.image.parse::<Reference>(), facts.store(node)) {
            (Err(malformed), _) => {
                vec![case.cause(Cause::InvalidName, malformed.to_string()).advise("correct it in the manifest")]
            }
            (Ok(reference), Some(store)) => case.by_store(&reference, store, report),
            (Ok(reference), None) => {
                if mender.cluster.is_some() {
                    report.doubts.push(format!("the store of {node} could not be read"));
                }
                case.by_api(&reference).into_iter().collect()
            }
        };
        let causes = if causes.is_empty() { case.pause_image().into_iter().collect() } else { causes };
        if causes.is_empty() {
            let Container { name, image, state, .. } = container;
            let id = facts
                .store(node)
                .and_then(|store| store.resolve(&lookup_name(image)))
                .map(|stored| short_id(&stored.id));
            let held = match (id, facts.survey.on_host.get(image)) {
                (Some(id), Some(on_host)) => format!("; {image} is {id} on {node}, as in {}", on_host.host.kind),
                (Some(id), None) => format!("; {image} is {id} on {node}, and the host has none to compare with"),
                (None, _) => String::new(),
            };
            report.notes.push(format!("{} ({}), container {name}: {state}{held}", subject.name, subject.state));
        }
        report.causes.extend(causes);
    }
}

impl Case<'_> {
    fn by_store(&self, reference: &Reference, store: &Store, report: &mut Report) -> Vec<Diagnosis> {
        let Container { image, stuck, has_started, pull_policy, .. } = self.container;
        let finding = self.facts.finding(self.node, image);
        let mut causes = match finding {
            None => self.sound(reference, store, report).into_iter().collect(),
            Some(finding) if store.names.contains(&reference.lookup_name()) => vec![self.faulty(finding)],
            Some(_) if stuck.is_none() && *has_started => {
                report
                    .warnings
                    .push(format!("{image} is no longer on {}; a new container will need it again", self.node));
                Vec::new()
            }
            Some(_) if stuck.is_none() && pull_policy != "Never" => {
                report.doubts.push(format!("{image} is not on {}, but no pull of it has failed yet", self.node));
                Vec::new()
            }
            Some(finding) => self.absent(reference, store, finding),
        };
        // No load helps a pod that pulls anyway.
        let is_loadable = finding.is_none() || causes.iter().any(|cause| !cause.mend.is_empty());
        let is_pull_in_the_way = finding.is_some() || matches!(stuck, Some(Outcome::PullFailed(_)));
        if pull_policy == "Always" && is_loadable && is_pull_in_the_way {
            causes.iter_mut().for_each(|cause| cause.mend.retain(|line| *line != self.mender.restart()));
            causes.push(self.pull_always(reference));
        }
        causes
    }

    /// The node has the name, and the judge finds fault with what it leads to.
    fn faulty(&self, finding: &Finding) -> Diagnosis {
        let image = &self.container.image;
        let found = |cause, message: &str| self.cause(cause, message).because(&finding.evidence);
        match finding.id {
            FindingId::Merged | FindingId::Swapped => found(Cause::Merged, &finding.message)
                .because(["`kind load docker-image A B` does this when `docker` is podman (kind#3306)"])
                .mend(self.then_restart(self.load(), true)),
            FindingId::WrongPlatform => self.told(found(Cause::WrongPlatform, &finding.message)).advise(format!(
                "build or pull it with --platform {}, and load it again",
                self.facts.survey.evidence.first().map_or("", |evidence| &evidence.platform)
            )),
            FindingId::Incomplete => self.reloaded(self.told(found(Cause::MissingContent, &finding.message))),
            _ => found(Cause::Stale, &format!("{image} on {} is not the build that the host has now", self.node))
                .mend(self.then_restart(self.load(), true)),
        }
    }

    /// The node's image is whole, and the host's if the host has one.
    fn sound(&self, reference: &Reference, store: &Store, report: &mut Report) -> Option<Diagnosis> {
        let Container { image, stuck, ran, pull_policy, .. } = self.container;
        let node = self.node;
        match stuck {
            Some(Outcome::PullFailed(_)) if pull_policy == "Always" => None,
            Some(Outcome::Unrunnable(said)) if said.contains("exec format error") => Some(
                self.told(self.cause(
                    Cause::WrongPlatform,
                    format!("{image} claims the node's platform, but its program is not for it"),
                ))
                .advise("build the program for the node's processor; a script needs a `#!` line"),
            ),
            Some(Outcome::Unrunnable(_)) if reference.digest.is_some() => Some(self.digest_not_kept(reference, store)),
            Some(Outcome::Unrunnable(_)) => Some(self.reloaded(self.told(
                self.cause(Cause::Unrunnable, format!("{image} is on {node}, but no container can be made from it")),
            ))),
            Some(_) => Some(
                self.told(self.cause(
                    Cause::NotRetried,
                    format!("{image} is on {node} now, and the kubelet has not looked again"),
                ))
                .mend([self.mender.restart()]),
            ),
            None => {
                let (ran, current) = ran.as_ref().zip(store.resolve(&reference.lookup_name()))?;
                if *ran == current.id || current.has_name(ran) {
                    return None;
                }
                let older = store.images.iter().find(|other| other.has_name(ran)).map(|other| &other.id);
                let Some(older) = older.or(Some(ran).filter(|ran| is_image_id(ran))) else {
                    report.doubts.push(format!("the container was made from {ran}, which {node} no longer lists"));
                    return None;
                };
                let ids = format!(
                    "the container has ID {}, and the name now leads to {}",
                    short_id(older),
                    short_id(&current.id)
                );
                let message = format!("{node} has a newer {image}, but the pod was started with the older content");
                Some(self.cause(Cause::PodOutdated, message).because([ids]).mend([self.mender.restart()]))
            }
        }
    }

    fn pause_image(&self) -> Option<Diagnosis> {
        let state = &self.mender.subject.state;
        (!self.container.has_started && state.contains("sandbox image")).then(|| {
            self.cause(Cause::PauseImage, format!("{} cannot get the pause image, which every pod needs", self.node))
                .because([state])
                .advise("pull that image on the host, and load it")
        })
    }

    fn by_api(&self, reference: &Reference) -> Option<Diagnosis> {
        let Container { image, stuck, pull_policy, .. } = self.container;
        let is_listed =
            self.facts.statuses.get(self.node).is_some_and(|status| status.find(&reference.lookup_name()).is_some());
        if matches!(stuck.as_ref()?, Outcome::PullFailed(_)) && pull_policy == "Always" && is_listed {
            return Some(self.pull_always(reference));
        }
        let listed = format!("the node's status {} it", if is_listed { "lists" } else { "does not list" });
        let unavailable =
            || self.told(self.cause(Cause::Unavailable, format!("{} cannot use {image}", self.node))).because([listed]);
        Some(self.proxy(reference).unwrap_or_else(unavailable))
    }

    fn pull_always(&self, reference: &Reference) -> Diagnosis {
        let message = format!(
            "the pull policy is Always, so the kubelet pulls {} and ignores a loaded one",
            self.container.image
        );
        self.told(self.cause(Cause::PullAlways, message))
            .because(reference.defaults_to_always().then_some("Always is the default for `latest` and for no tag"))
            .advise("set `imagePullPolicy: IfNotPresent` in the manifest too")
            .mend(self.mender.set(self.container, "imagePullPolicy", "IfNotPresent"))
    }

    fn reloaded(&self, diagnosis: Diagnosis) -> Diagnosis {
        match self.load() {
            load if load.is_empty() => diagnosis.advise("remove it from the node with `crictl rmi`, and load it again"),
            load => diagnosis.mend(self.mender.remove(&self.container.image)).mend(self.then_restart(load, false)),
        }
    }

    /// Loads the host's image, if it has one and a load keeps its name.
    pub(super) fn load(&self) -> Vec<String> {
        let image = &self.container.image;
        let on_host = self.facts.survey.on_host.get(image).filter(|_| !image.contains('@'));
        on_host.map(|on_host| self.mender.load(on_host, image)).unwrap_or_default()
    }

    /// The kubelet soon looks for an image again by itself, but waits up to five minutes after a failed pull.
    pub(super) fn then_restart(&self, mut mend: Vec<String>, is_other_content: bool) -> Vec<String> {
        let is_backing_off = matches!(self.container.stuck, Some(Outcome::PullFailed(_)));
        if !mend.is_empty() && (is_backing_off || (is_other_content && self.container.has_started)) {
            mend.push(self.mender.restart());
        }
        mend
    }

    /// Adds what the kubelet said.
    pub(super) fn told(&self, diagnosis: Diagnosis) -> Diagnosis {
        diagnosis.because(match &self.container.stuck {
            Some(Outcome::PullFailed(said) | Outcome::Unrunnable(said)) => {
                Some(format!("the kubelet says: {}", text::without_secrets(said)))
            }
            Some(Outcome::NeverPull) => Some("the kubelet says: ErrImageNeverPull".to_owned()),
            _ => None,
        })
    }

    pub(super) fn cause(&self, cause: Cause, message: impl Into<String>) -> Diagnosis {
        Diagnosis {
            cause,
            pods: vec![self.mender.subject.name.clone()],
            container: self.container.name.clone(),
            image: self.container.image.clone(),
            node: self.node.to_owned(),
            message: message.into(),
            evidence: Vec::new(),
            advice: None,
            mend: Vec::new(),
        }
    }
}
