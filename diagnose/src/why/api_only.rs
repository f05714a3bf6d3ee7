//! What can be said of a container whose node cannot be entered.

use loadproof_model::{reference::Reference, witness::ContainerFate};

use super::{Cause, Diagnosis, placed::Placed};

impl Placed<'_> {
    pub(super) fn by_api(&self, reference: &Reference) -> Vec<Diagnosis> {
        let Some(stuck) = self.container.stuck.as_ref().filter(|_| self.container.failure.is_none()) else {
            return self.failed_start().into_iter().collect();
        };
        let (image, node) = (self.image, self.node);
        let is_listed = self.facts.is_listed(node, &reference.lookup_name());
        let is_always = self.container.pull_policy == "Always" && matches!(stuck, ContainerFate::PullFailed(_));
        let is_absent = is_listed != Some(true) && !matches!(stuck, ContainerFate::Unrunnable(_));
        let is_loadable = is_absent && self.nodes.desktop.is_some();

        let needless = match is_listed {
            Some(true) if is_always => Some(self.pull_always(reference)),
            _ => (is_loadable && !self.nodes.load(image).is_empty()).then(|| self.never_loaded()),
        };
        let mut causes = self.with_the_pull(reference, needless);
        if causes.is_empty() && is_loadable {
            causes.push(self.never_loaded());
        }
        // The node may have it, for all that we could read.
        let may_be_ignored = is_listed.is_none() && causes.iter().all(|found| found.fix.is_empty());
        if is_always && (may_be_ignored || causes.iter().any(|found| found.fix.only_supplies())) {
            self.add_pull_always(reference, &mut causes);
        }
        if causes.is_empty() {
            let listed = is_listed.map(|is_listed| if is_listed { "lists" } else { "does not list" });
            let found = self.told(Cause::Unavailable, format!("{node} cannot use {image}"));
            causes.push(found.because(listed.map(|listed| format!("the node's status {listed} it"))));
        }
        causes
    }
}
