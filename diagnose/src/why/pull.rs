//! The cause of a failed pull, and its fix.

use loadproof_model::reference::Reference;

use super::{Cause, Diagnosis, placed::Placed, pull_error::PullError, pull_secret::PullSecret};
use crate::{fix::desktop::Desktop, survey::Kinship, workload::Subject};

impl Placed<'_> {
    /// Puts what stopped the pull beside the reason, if there is one, why no pull should have been needed.
    pub(super) fn with_the_pull(&self, reference: &Reference, needless: Option<Diagnosis>) -> Vec<Diagnosis> {
        let pull = self.proxy(reference).or_else(|| self.failed_pull(reference));
        let (needless, mut pull) = match (needless, pull) {
            (Some(needless), Some(pull)) => (needless, pull),
            (None, Some(pull)) if !matches!(pull.cause, Cause::NoSuchTag | Cause::NeverLoaded) => {
                return vec![pull.because(self.survey.nearest(self.image))];
            }
            (one, other) => return one.or(other).into_iter().collect(),
        };
        let is_on_host = self.survey.host_image(self.image).is_some();
        match pull.cause {
            Cause::NoSuchTag if needless.cause == Cause::NeverLoaded && !is_on_host => vec![pull],
            // Nobody meant a registry to have it.
            Cause::NoSuchTag | Cause::NeverLoaded => vec![needless],
            Cause::Proxy if needless.cause == Cause::PullAlways => vec![needless],
            // A load would meet the same, or the pod was plainly meant to pull.
            Cause::DiskFull if needless.cause == Cause::NeverLoaded => vec![pull],
            Cause::UnpackFailed | Cause::WrongPullSecret | Cause::PlainHttp | Cause::UntrustedCertificate
                if needless.cause == Cause::NeverLoaded && !pull.fix.is_empty() =>
            {
                vec![pull]
            }
            _ => {
                if !needless.fix.is_empty() {
                    // Advice on setting a variable means nothing without the line that reads it.
                    let needs_its_fix = !std::mem::take(&mut pull.fix).needs().is_empty();
                    pull.advice.take_if(|_| needs_its_fix);
                }
                vec![needless, pull]
            }
        }
    }

    fn failed_pull(&self, reference: &Reference) -> Option<Diagnosis> {
        let (image, node, registry) = (self.image, self.node, &reference.registry);
        let found = |cause, message: String| self.told(cause, message);
        Some(match PullError::of(self.container.pull_error()?, reference)? {
            PullError::NotThere => self.not_there(reference),
            PullError::Denied => self.denied(reference),
            PullError::DiskFull => self.disk_full().because(self.kubelets_words()),
            PullError::Unpack => self.unpack_failed().because(self.kubelets_words()),
            PullError::RateLimit => self.through_the_host(
                found(Cause::RateLimit, format!("{registry} limits pulls, and {node} has used up its share")),
                "log in to the registry on the host, which raises the limit there; or wait",
            ),
            PullError::Dns => self.through_the_host(
                found(Cause::Dns, format!("{node} cannot look up the address of {registry}")),
                "check the name; if the host finds it, as through a VPN or /etc/hosts, the node's DNS does not",
            ),
            PullError::Unreachable => self.through_the_host(
                found(Cause::RegistryUnreachable, format!("{registry} does not answer {node}, or fails")),
                "check that the registry is up, and that no firewall or VPN keeps containers from it",
            ),
            PullError::Localhost => self.through_the_host(
                found(Cause::LocalhostRegistry, format!("to {node}, {registry} is the node itself, not your machine")),
                "for a lasting fix, put the registry on the cluster's network and make it the nodes' mirror of that name",
            ),
            PullError::PlainHttp => {
                let found = found(Cause::PlainHttp, format!("{registry} speaks plain HTTP, and {node} insists on HTTPS"));
                match self.takes_settings_for(registry) {
                    true => found
                        .advise("on a network that you trust, allow it; a new cluster needs the same setting")
                        .fix(self.nodes.allow_http(registry).then(self.pods.pull_again())),
                    false => self.through_the_host(found, &self.desktop_advice(|one| one.to_allow_http(registry))),
                }
            }
            PullError::UnknownAuthority => {
                let message = format!("{node} does not trust the authority that signed the certificate of {registry}");
                let found = found(Cause::UntrustedCertificate, message);
                match self.takes_settings_for(registry) {
                    true => found
                        .advise("set REGISTRY_CA to the file with that authority's certificate")
                        .fix(self.nodes.trust(registry).then(self.pods.pull_again())),
                    false => self.through_the_host(found, &self.desktop_advice(Desktop::to_trust)),
                }
            }
            PullError::BadCertificate => {
                found(Cause::UntrustedCertificate, format!("the certificate of {registry} is not valid for {node}"))
                    .advise("renew it for that name, or correct the node's clock")
            }
            PullError::NoPlatform => {
                let platform = self.platform().unwrap_or("the node's platform".to_owned());
                found(Cause::NoBuildForPlatform, format!("{registry} has {image}, but no build of it for {platform}"))
                    .advise("choose a tag that has one, or build it yourself")
                    .fix(self.rebuild())
            }
        })
    }

    fn proxy(&self, reference: &Reference) -> Option<Diagnosis> {
        let proxy = self.facts.proxies.get(self.node).cloned().unwrap_or_default();
        let setting = proxy.blamed_for(self.container.pull_error()?, reference)?;
        let is_loopback = ["localhost", "127.0.0.1"].iter().any(|host| setting.contains(host));
        let found = self
            .told(Cause::Proxy, format!("{} pulls {} through a proxy, which fails", self.node, self.image))
            .because([format!("its containerd has {setting}")])
            .because(is_loopback.then_some("inside a node, that address is the node itself"));
        Some(found.advise(format!(
            "pull it on the host and load it; or create the cluster again with {} in NO_PROXY, \
             or with a proxy that nodes can reach",
            reference.registry
        )))
    }

    fn denied(&self, reference: &Reference) -> Diagnosis {
        let (Subject { namespace, pull_secrets, .. }, registry) = (self.subject, &reference.registry);
        let secret = |name: &String| self.facts.secrets.get(&(namespace.clone(), name.clone()));
        let evidence = pull_secrets.iter().filter_map(|name| {
            Some(match secret(name)? {
                PullSecret::Absent => format!("there is no secret {name} in namespace {namespace}"),
                PullSecret::Unread(why) => format!("cannot read the secret {name}: {why}"),
                PullSecret::Unusable => format!("the secret {name} is no docker-registry secret, so it is ignored"),
                PullSecret::For(hosts) if hosts.is_empty() => format!("the secret {name} holds no login"),
                PullSecret::For(hosts) => format!("the secret {name} has a login for {}", hosts.join(", ")),
            })
        });
        let absent = pull_secrets.iter().find(|name| secret(name) == Some(&PullSecret::Absent));
        let (cause, lack) = match absent {
            Some(_) => (Cause::NoPullSecret, "a pull secret that the pod names does not exist"),
            None if pull_secrets.is_empty() => (Cause::NoPullSecret, "the pod has no pull secret"),
            None => (Cause::WrongPullSecret, "takes none of the pod's pull secrets"),
        };
        self.told(cause, format!("{registry} denies {}, and {lack}", self.image))
            .because(evidence)
            .because(["a registry may answer the same for a repository that does not exist, so check the name too"])
            .advise("set REGISTRY_USER and REGISTRY_PASSWORD to a login that may pull it")
            .fix(self.pods.log_in(registry, absent.map(String::as_str)))
    }

    fn not_there(&self, reference: &Reference) -> Diagnosis {
        let (image, registry) = (self.image, &reference.registry);
        let is_local_name =
            registry == "localhost" || self.container.pull_error().is_some_and(|said| said.contains("denied"));
        if is_local_name && self.survey.nearest(image).is_none() {
            return self.never_loaded();
        }
        let found = self.told(Cause::NoSuchTag, format!("{registry} has no {image}"));
        self.or_the_nearest(found.advise("check the name, or push or load an image under it"))
    }

    /// Names what may have been meant. It is offered only where the tag that was asked for is known not to exist.
    pub(super) fn or_the_nearest(&self, found: Diagnosis) -> Diagnosis {
        let Some(near) = self.survey.nearest(self.image) else { return found };
        let (found, name, kinship) = (found.because([&near]), near.name, near.kinship);
        let is_a_slip =
            kinship == Kinship::BuiltHere || (found.cause == Cause::NoSuchTag && kinship != Kinship::SimilarRepository);
        let set = self.pods.use_loaded(Some(&name));
        let fix = match self.facts.is_on(self.node, &name) {
            _ if !is_a_slip || set.is_empty() => return found,
            true => set,
            false => self.supply(&name).then(set),
        };
        if fix.is_empty() { found } else { found.advise("if you meant that one, use it, in the manifest too").fix(fix) }
    }

    /// Has the host pull what the node cannot.
    fn through_the_host(&self, found: Diagnosis, advice: &str) -> Diagnosis {
        found.advise(advice).fix(self.then_use_it(self.nodes.pull_on_the_host(self.image)))
    }

    /// Whether the nodes have no settings for a registry, and would read new ones. containerd 1 and Docker do not.
    fn takes_settings_for(&self, registry: &str) -> bool {
        let runtime = self.facts.node_info(self.node).map(|info| info.container_runtime_version);
        runtime.is_some_and(|runtime| !runtime.starts_with("containerd://1.") && !runtime.starts_with("docker://"))
            && self.facts.registries_without_settings.contains(registry)
    }

    fn desktop_advice(&self, own: impl Fn(&Desktop) -> String) -> String {
        let general = "for a lasting fix, tell the nodes' container runtime of this registry".to_owned();
        self.nodes.desktop.map_or(general, |(desktop, _)| own(desktop))
    }
}
