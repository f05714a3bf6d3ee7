//! From what is known of a workload's pods to their causes. Pure.

use loadproof_cluster::command::Command;
use loadproof_model::{reference::Reference, text};

use super::{Cause, Diagnosis, Report, facts::Facts, placed::Placed};
use crate::{
    fix::{nodes::Nodes, pods::Pods},
    workload::{Container, Revision, Subject},
};

pub(super) fn diagnose(subjects: &[Subject], facts: &Facts, nodes: Nodes, kubectl: &Command, report: &mut Report) {
    let of_one = |subject: &Subject, report: &mut Report| {
        report.warnings.extend(subject.unread.iter().cloned());
        let node = subject.node.as_deref().unwrap_or_default();
        let nodes = Nodes { desktop: facts.desktops.get(node).map(|desktop| (desktop, node)), ..nodes };
        for container in &subject.containers {
            let (survey, image, pods) = (&facts.survey, &container.image, Pods { kubectl, subject, container });
            Placed { facts, survey, subject, container, image, node, nodes, pods }.judge(report);
        }
    };
    let (kept, present): (Vec<&Subject>, Vec<&Subject>) = subjects.iter().partition(|subject| is_rightly_kept(subject));
    present.into_iter().for_each(|subject| of_one(subject, report));
    for subject in kept {
        let mut alone = Report::default();
        of_one(subject, &mut alone);
        let (pod, owner) = (&subject.label, &subject.owner.target);
        let is_a_sibling = |other: &&Subject| other.namespace == subject.namespace && other.owner.target == *owner;
        let is_of_its_owner = |pod: &String| subjects.iter().filter(is_a_sibling).any(|other| other.label == *pod);
        let line = format!("{pod} is of an earlier revision of {owner}, and is kept until the new pods are ready");
        match report.causes.iter().flat_map(|found| &found.pods).any(is_of_its_owner) || alone.causes.is_empty() {
            true => report.notes.push(line),
            false => report.doubts.push(format!("{line}; `loadproof why {owner}` looks at those too")),
        }
    }
}

/// Whether a rollout will replace it by itself. One that is stuck may hold the rollout up instead.
fn is_rightly_kept(subject: &Subject) -> bool {
    let holds_it_up =
        subject.owner.waits_for_deletion && subject.containers.iter().any(|one| !one.is_running && one.stuck.is_some());
    matches!(&subject.owner.revision, Revision::Earlier(successors) if !successors.is_empty()) && !holds_it_up
}

impl Placed<'_> {
    fn judge(&self, report: &mut Report) {
        let (Subject { label: pod, owner, state, .. }, node) = (self.subject, self.node);
        if self.subject.has_finished {
            let (Container { name, state, .. }, what) = (self.container, &owner.target);
            report.notes.push(format!("{pod}, container {name}: {state}; {what} has finished, and needs no image"));
            return self.note_a_crash(report);
        }
        let (reference, store) = (self.image.parse::<Reference>(), self.survey.store(node));
        let mut causes = match (reference, self.unlike_its_template(report), self.disk_pressure(), store) {
            (_, Some(found), ..) | (Ok(_), _, Some(found), _) => vec![found],
            (Err(malformed), ..) => {
                vec![self.cause(Cause::InvalidName, malformed.to_string()).advise("correct it in the manifest")]
            }
            _ if node.is_empty() => {
                report.doubts.push(format!("{pod} is on no node yet, so no image has been looked for: {state}"));
                return;
            }
            (Ok(reference), .., Some(store)) => self.by_store(&reference, store, report),
            (Ok(reference), .., None) => {
                report.doubts.extend(self.nodes.cluster.map(|_| format!("the store of {node} could not be read")));
                self.by_api(&reference)
            }
        };
        if causes.is_empty() {
            causes.extend(self.pause_image().or_else(|| self.new_build_crashes()));
        }
        match causes.first_mut() {
            Some(first) => first.evidence.extend(self.crash_evidence()),
            None => self.note(report),
        }
        report.causes.extend(causes);
    }

    /// Says what is known of a container for which no cause was found.
    fn note(&self, report: &mut Report) {
        let Self { survey, node, image, .. } = *self;
        let (Container { name, state, mystery, has_started, .. }, pod) = (self.container, &self.subject.label);
        if let Some(mystery) = mystery.as_deref().map(text::without_secrets) {
            report.doubts.push(format!("{image} may be why container {name} of {pod} fails: {mystery}"));
        } else if !has_started {
            report.doubts.push(format!("container {name} of {pod} has not started, so {image} is untried: {state}"));
        }
        let on_host = match survey.host_image(image).map(|on_host| on_host.host.kind) {
            Some(host) if survey.nodes_that_pulled_another(image).contains(&node) => {
                report.warnings.push(format!(
                    "{node} pulled {image}, and {host} has another build of it; if you mean that one, load it and set \
                     `imagePullPolicy: IfNotPresent`"
                ));
                "which pulled it".to_owned()
            }
            Some(host) => format!("the same build as {host} has"),
            None => "and the host has none to compare with".to_owned(),
        };
        let id = survey.image_on(node, image).map(|stored| text::short_id(&stored.id));
        let held = id.map(|id| format!("; {image} is {id} on {node}, {on_host}")).unwrap_or_default();
        report.notes.push(format!("{pod} ({}), container {name}: {state}{held}", self.subject.state));
        self.note_a_crash(report);
    }

    fn note_a_crash(&self, report: &mut Report) {
        report.notes.extend(self.crash_evidence().into_iter().map(|line| format!("  {line}")));
    }

    fn crash_evidence(&self) -> Vec<String> {
        self.container.crash.iter().flat_map(|crash| crash.evidence()).collect()
    }

    fn pause_image(&self) -> Option<Diagnosis> {
        let state = &self.subject.state;
        (!self.container.has_started && state.contains("sandbox image")).then(|| {
            self.cause(Cause::PauseImage, format!("{} cannot get the pause image, which every pod needs", self.node))
                .because([state])
                .advise("pull that image on the host, and load it")
        })
    }
}
