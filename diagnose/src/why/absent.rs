//! Where an image went that a pod's node does not have.

use loadproof_model::{
    finding::{Finding, FindingId},
    judge::{lookup_name, near_names},
    reference::Reference,
    witness::store::Store,
};

use super::{Cause, Diagnosis, facts::siblings, placed::Placed};
use crate::survey::Kinship;

impl Placed<'_> {
    /// Something may stop a pull that the pod should never have needed, and then both are told.
    pub(super) fn absent(&self, reference: &Reference, store: &Store, finding: &Finding) -> Vec<Diagnosis> {
        let is_repository_here = !siblings(reference, store).is_empty();
        let cause = match finding.id {
            FindingId::GarbageCollected => Some(self.collected(finding)),
            _ if reference.digest.is_some() && (is_repository_here || finding.id != FindingId::Missing) => {
                Some(self.digest_not_kept(reference, store))
            }
            _ => self.near_name(store).or_else(|| self.elsewhere()),
        };
        let is_local = self.survey.host_image(self.image).is_some()
            || self.survey.nearest(self.image).is_some_and(|near| near.kinship == Kinship::BuiltHere);
        let needless = cause.or_else(|| is_local.then(|| self.never_loaded()));
        let causes = self.with_the_pull(reference, needless);
        if causes.is_empty() { vec![self.never_loaded()] } else { causes }
    }

    pub(super) fn digest_not_kept(&self, reference: &Reference, store: &Store) -> Diagnosis {
        let image = self.image;
        let tags: Vec<String> =
            siblings(reference, store).iter().filter(|name| name.digest.is_none()).map(Reference::to_string).collect();
        let is_same_image = |tag: &&String| {
            store.details.get(*tag).is_some_and(|details| Some(&details.target) == reference.digest.as_ref())
                || store.resolve(tag).is_some_and(|stored| Some(&*stored.id) == self.survey.expected_id(image))
        };
        let by_tag = tags.iter().find(is_same_image).map(|tag| self.pods.use_loaded(Some(tag)));
        let message = format!("a pod cannot use {image}: the load did not keep that digest as a name");
        self.told(Cause::DigestNotKept, message)
            .because((!tags.is_empty()).then(|| format!("{} has {}", self.node, tags.join(", "))))
            .advise("load it with `loadproof load`, which keeps a digest, or name a loaded image by its tag")
            .fix(by_tag.unwrap_or_default().or(|| self.nodes.load(image)))
    }

    fn collected(&self, finding: &Finding) -> Diagnosis {
        let message = format!("the kubelet of {} collected {} while no container used it", self.node, self.image);
        self.cause(Cause::Collected, message)
            .because(&finding.evidence)
            .advise("`loadproof load` pins it; any other load loses it again, unless the disk is freed")
            .fix(self.supply(self.image))
    }

    fn near_name(&self, store: &Store) -> Option<Diagnosis> {
        let (survey, image) = (self.survey, self.image);
        let with_the_content = survey.stored_as(self.node, image);
        let stored =
            with_the_content.clone().or(near_names(image, survey.expected_id(image), store).into_iter().next())?;
        let mut nodes = self.nodes.lacking(image);
        nodes.retain(|node| with_the_content.is_some() && survey.stored_as(node, image).is_some());
        let message = format!("{} has {stored}, but looks for {}", self.node, lookup_name(image));
        let is_podmans = stored.starts_with("localhost/");
        Some(
            self.told(Cause::NearName, message)
                .because(is_podmans.then_some("podman puts `localhost/` before a name with no registry"))
                .advise("for a lasting fix, build the image under the whole name that the node looks for")
                .fix(self.nodes.add_name(image, &nodes).or(|| self.nodes.load(image))),
        )
    }

    /// On another node, in another of containerd's namespaces, or in another cluster.
    fn elsewhere(&self) -> Option<Diagnosis> {
        let (image, node) = (self.image, self.node);
        let sources = self.survey.sources(image);
        let is_on_this_node = sources.iter().find(|source| source.cluster.is_none() && source.node == node);
        let source = is_on_this_node.or(sources.first())?;
        let found = match (&source.cluster, &source.copy.other_namespace) {
            (Some(other), _) => {
                self.told(Cause::OtherCluster, format!("{image} is not in this cluster, but in the {other}"))
            }
            (None, Some(namespace)) => {
                let holder = &source.node;
                let message =
                    format!("{holder} has {image} in containerd's namespace `{namespace}`, where no kubelet looks");
                self.told(Cause::WrongNamespace, message).advise("an import with `ctr` needs `-n k8s.io`")
            }
            (None, None) => {
                let lacking = self.nodes.lacking(image);
                let holders = Vec::from_iter(self.nodes.all().into_iter().filter(|node| !lacking.contains(node)));
                let message = format!("{image} is on {}, but not on the pod's node, {node}", holders.join(", "));
                self.told(Cause::OtherNodesOnly, message)
            }
        };
        Some(found.fix_or_advise(self.supply(image), "build or pull it on the host, and load it"))
    }

    pub(super) fn never_loaded(&self) -> Diagnosis {
        let (image, fix) = (self.image, self.supply(self.image));
        let found = match self.nodes.cluster {
            Some(_) => self.told(Cause::NeverLoaded, format!("{image} is on no node of the cluster")),
            None => self.told(Cause::NeverLoaded, format!("{image} is not on {}", self.node)),
        };
        if self.survey.is_served(image) {
            found
                .because(["its registry has an image of that name, and the policy Never forbids a pull"])
                .advise("if that is the image that you mean, set `imagePullPolicy: IfNotPresent` in the manifest too")
                .fix(fix)
        } else if !fix.is_empty() || self.survey.host_image(image).is_some() {
            found.fix(fix)
        } else {
            self.or_the_nearest(found.advise("the host lacks it too: check the name, or build or pull it, and load it"))
        }
    }
}
