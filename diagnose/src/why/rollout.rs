//! The causes that show only beside a pod's template, or beside its owner's other pods.

use loadproof_model::{judge::lookup_name, text::short_id};

use super::{Cause, Diagnosis, Report, placed::Placed};
use crate::workload::{Container, Kind, Revision, Subject};

impl Placed<'_> {
    /// A pod whose image or pull policy is not the one that its owner's template has.
    pub(super) fn unlike_its_template(&self, report: &mut Report) -> Option<Diagnosis> {
        let (container, Subject { label: pod, owner, refusal, .. }) = (self.container, self.subject);
        let (image, policy) = container.unlike_its_template()?;
        let maker = owner.cron_job.as_ref().unwrap_or(&owner.target);
        let (own, planned) = match lookup_name(image) == lookup_name(&container.image) {
            true => (format!("the pull policy {}", container.pull_policy), policy),
            false => (container.image.clone(), image),
        };
        let message = format!("the pod has {own}, but the template of {maker} says {planned}");
        let found = self.told(Cause::TemplateDiffers, &message);
        if container.is_rewritten {
            // Many clusters send every pull through a mirror, which is wrong only for an image of this machine.
            if self.survey.host_image(image).is_none() {
                report.warnings.push(format!("{pod}: {message}, as an admission controller changes it"));
                return None;
            }
            let found = found.because(["an admission controller changes it in every new pod, as a dry run shows"]);
            return Some(found.advise("exempt this image or this namespace from that webhook or policy"));
        }
        Some(match (&owner.complaint, &owner.revision, refusal) {
            _ if owner.is_paused => found.advise(format!("{} is paused; resume it when it is to change", owner.target)),
            (Some(why), ..) | (.., Some(why)) => found.because([format!("no new pod can be made: {why}")]),
            (_, Revision::Earlier(_), _) if owner.target.kind == Kind::Deployment => {
                found.because(["its rollout has not made a new pod yet"])
            }
            _ => {
                let is_there = !self.nodes.all().is_empty() && self.nodes.lacking(image).is_empty();
                let is_pulled = self.survey.is_served(image) && policy != "Never";
                let (supply, renew) = (self.supply(image), self.pods.renew(image, policy));
                let found =
                    found.because(["the pod was edited, or it is older than the template and was not replaced"]);
                if is_there || is_pulled {
                    return Some(found.fix(renew));
                }
                found.fix_or_advise(supply.then(renew), format!("build or pull {image}, load it, and ask again"))
            }
        })
    }

    /// Kubernetes keeps the old pods of a rollout that does not get ready, so the old build goes on serving.
    pub(super) fn new_build_crashes(&self) -> Option<Diagnosis> {
        let Container { image, crash, ran, .. } = self.container;
        let Revision::Current(earlier) = &self.subject.owner.revision else { return None };
        let ran = ran.as_ref().filter(|_| crash.is_some())?;
        // With the same build, it is the new settings that crash.
        if earlier.keys().any(|other| self.facts.id_of(other) == self.facts.id_of(ran)) {
            return None;
        }
        let kept = earlier.values().next()?;
        let id = short_id(self.facts.id_of(ran).rsplit('@').next()?);
        let found = self.cause(Cause::NewBuildCrashes, format!("the new build of {image} ({id}) starts, and crashes"));
        let found = found.because([format!("{kept} keeps the earlier build until a new pod is ready")]);
        Some(found.advise("correct the program or its settings; a restart would only crash again"))
    }
}
