//! What can be said of a container whose node cannot be entered.

use loadproof_model::{reference::Reference, witness::ContainerFate};

use super::{
    placed::Placed,
    report::{Cause, Diagnosis},
};

impl Placed<'_> {
    pub(super) fn by_api(&self, reference: &Reference) -> Vec<Diagnosis> {
        let Some(stuck) = self.container.stuck.as_ref().filter(|_| self.container.failure.is_none()) else {
            return self.failed_start().into_iter().collect();
        };
        let (image, node) = (&self.container.image, self.node);
        let object = self.facts.objects.get(node).and_then(|object| object.as_ref().ok());
        let is_listed = object.map(|object| object.status.find(&reference.lookup_name()).is_some());
        let is_always = self.container.pull_policy == "Always" && matches!(stuck, ContainerFate::PullFailed(_));
        let is_absent = is_listed != Some(true) && !matches!(stuck, ContainerFate::Unrunnable(_));
        let is_loadable = is_absent && self.nodes.desktop.is_some();

        let mut causes = match is_listed {
            Some(true) if is_always => self.with_the_pull(reference, Some(self.pull_always(reference))),
            _ if is_loadable && !self.nodes.load(image).is_empty() => {
                self.with_the_pull(reference, Some(self.never_loaded()))
            }
            _ => self.with_the_pull(reference, None),
        };
        if causes.is_empty() && is_loadable {
            causes.push(self.never_loaded());
        }
        // The node may have it, for all that we could read.
        let may_be_ignored = is_listed.is_none() && causes.iter().all(|found| found.fix.is_empty());
        if is_always && (may_be_ignored || self.is_supplied_in_vain(&causes)) {
            self.add_pull_always(reference, &mut causes);
        }
        if causes.is_empty() {
            let listed = is_listed.map(|is_listed| if is_listed { "lists" } else { "does not list" });
            let found = self.told(self.cause(Cause::Unavailable, format!("{node} cannot use {image}")));
            causes.push(found.because(listed.map(|listed| format!("the node's status {listed} it"))));
        }
        causes
    }
}
