//! A pull that the registry denied, and what the pod's pull secrets have to do with it.

use loadproof_model::reference::Reference;

use super::{
    placed::Placed,
    pull_secret::PullSecret,
    report::{Cause, Diagnosis},
};

impl Placed<'_> {
    pub(super) fn denied(&self, reference: &Reference) -> Diagnosis {
        let (subject, registry) = (self.subject, &reference.registry);
        let namespace = &subject.namespace;
        let secret = |name: &String| self.facts.secrets.get(&(namespace.clone(), name.clone()));
        let evidence = subject.pull_secrets.iter().filter_map(|name| {
            Some(match secret(name)? {
                PullSecret::Absent => format!("there is no secret {name} in namespace {namespace}"),
                PullSecret::Unread(why) => format!("cannot read the secret {name}: {why}"),
                PullSecret::Unusable => format!("the secret {name} is no docker-registry secret, so it is ignored"),
                PullSecret::For(hosts) if hosts.is_empty() => format!("the secret {name} holds no login"),
                PullSecret::For(hosts) => format!("the secret {name} has a login for {}", hosts.join(", ")),
            })
        });
        let absent = subject.pull_secrets.iter().find(|name| secret(name) == Some(&PullSecret::Absent));
        let (cause, lack) = match absent {
            Some(_) => (Cause::NoPullSecret, "a pull secret that the pod names does not exist"),
            None if subject.pull_secrets.is_empty() => (Cause::NoPullSecret, "the pod has no pull secret"),
            None => (Cause::WrongPullSecret, "takes none of the pod's pull secrets"),
        };
        self.told(self.cause(cause, format!("{registry} denies {}, and {lack}", self.container.image)))
            .because(evidence)
            .because(["a registry may answer the same for a repository that does not exist, so check the name too"])
            .advise("set REGISTRY_USER and REGISTRY_PASSWORD to a login that may pull it")
            .fix(self.pods.log_in(registry, absent.map(String::as_str)))
    }
}
