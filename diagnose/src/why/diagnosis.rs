//! From what is known of a workload's pods to their causes. Pure.

use loadproof_cluster::command::Command;
use loadproof_model::{
    judge::lookup_name,
    reference::Reference,
    text::{self, short_id},
};

use super::{
    facts::Facts,
    placed::Placed,
    report::{Cause, Diagnosis, Report},
};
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
            Placed { facts, subject, container, node, nodes, pods: Pods { kubectl, subject, container } }.judge(report);
        }
    };
    let (kept, present): (Vec<&Subject>, Vec<&Subject>) = subjects.iter().partition(|subject| is_rightly_kept(subject));
    present.into_iter().for_each(|subject| of_one(subject, report));
    for subject in kept {
        let mut alone = Report::default();
        of_one(subject, &mut alone);
        let (pod, owner) = (&subject.label, &subject.owner.target);
        let is_of_its_owner = |pod: &String| {
            subjects.iter().any(|other| {
                other.label == *pod && other.namespace == subject.namespace && other.owner.target == *owner
            })
        };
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
        let (subject, node) = (self.subject, self.node);
        if subject.has_finished {
            let Container { name, state, .. } = self.container;
            let what = &subject.owner.target;
            report
                .notes
                .push(format!("{}, container {name}: {state}; {what} has finished, and needs no image", subject.label));
            return report.notes.extend(self.crash_evidence().into_iter().map(|line| format!("  {line}")));
        }
        let reference = self.container.image.parse::<Reference>();
        let mut causes =
            match (reference, self.unlike_its_template(report), self.disk_pressure(), self.facts.survey.store(node)) {
                (_, Some(found), ..) | (Ok(_), _, Some(found), _) => vec![found],
                (Err(malformed), ..) => {
                    vec![self.cause(Cause::InvalidName, malformed.to_string()).advise("correct it in the manifest")]
                }
                _ if node.is_empty() => {
                    let (name, state) = (&subject.label, &subject.state);
                    return report
                        .doubts
                        .push(format!("{name} is on no node yet, so no image has been looked for: {state}"));
                }
                (Ok(reference), .., Some(store)) => self.by_store(&reference, store, report),
                (Ok(reference), .., None) => {
                    if self.nodes.cluster.is_some() {
                        report.doubts.push(format!("the store of {node} could not be read"));
                    }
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
        let (Container { name, image, state, mystery, has_started, .. }, node) = (self.container, self.node);
        let (pod, survey) = (&self.subject.label, &self.facts.survey);
        match mystery {
            Some(mystery) => {
                let mystery = text::without_secrets(mystery);
                report.doubts.push(format!("{image} may be why container {name} of {pod} fails: {mystery}"));
            }
            None if !has_started => {
                report
                    .doubts
                    .push(format!("container {name} of {pod} has not started, so {image} is untried: {state}"));
            }
            None => {}
        }
        let stored = survey.store(node).and_then(|store| store.resolve(&lookup_name(image)));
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
        let held = stored.map(|stored| format!("; {image} is {} on {node}, {on_host}", short_id(&stored.id)));
        report.notes.push(format!(
            "{pod} ({}), container {name}: {state}{}",
            self.subject.state,
            held.unwrap_or_default()
        ));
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
