//! Judges one name on one node, by the store and by the pod.

use super::{
    Content, Evidence, Expectation, Judgement, Wanted,
    names::{last_word, near_names},
};
use crate::{
    finding::{Finding, FindingId, Witness},
    text::short_id,
    witness::{
        ContainerFate,
        store::{Details, Store},
    },
};

pub(super) fn judge(wanted: &Wanted, all: &[Wanted], evidence: &Evidence, judgement: &mut Judgement) {
    let case = Sighting { wanted, all, evidence };
    let outcome = evidence.pods.get(&wanted.name);
    if let Some(ContainerFate::Unsure(why)) = outcome {
        judgement.doubts.push(format!("on {}: {why}", evidence.node));
    }
    if evidence.store.is_none() && outcome.is_none() {
        judgement.doubts.push(format!("no witness saw {} on {}", wanted.name, evidence.node));
    }
    let by_store = evidence.store.as_ref().and_then(|store| case.by_store(store));
    let finding = match (by_store, outcome.and_then(|outcome| case.by_pod(outcome))) {
        // The store names the cause, and the pod shows its effect.
        (Some(mut cause), Some(effect)) => {
            cause.evidence.extend(effect.evidence);
            cause.seen_by(Witness::Store).seen_by(Witness::Pod)
        }
        (Some(cause), None) => cause.seen_by(Witness::Store),
        (None, Some(effect)) => effect.seen_by(Witness::Pod),
        (None, None) => return,
    };
    judgement.findings.push(finding.on(&evidence.node).about(&wanted.name));
}

pub(super) fn is_foreign(details: &Details, platform: &str) -> bool {
    !details.platforms.is_empty() && !is_for(details, platform)
}

/// Any variant counts: `linux/arm/v7` is for `linux/arm`, and `linux/arm64` is not.
fn is_for(details: &Details, platform: &str) -> bool {
    let mut rests = details.platforms.iter().filter_map(|own| own.strip_prefix(platform));
    rests.any(|rest| platform.is_empty() || rest.is_empty() || rest.starts_with('/'))
}

struct Sighting<'a> {
    wanted: &'a Wanted,
    all: &'a [Wanted],
    evidence: &'a Evidence,
}

impl Sighting<'_> {
    fn by_store(&self, store: &Store) -> Option<Finding> {
        let name = self.wanted.lookup_name();
        if self.wanted.expectation == Expectation::Absent {
            return store.names.contains(&name).then(|| self.unexpected().because("the store lists it"));
        }
        if !store.names.contains(&name) {
            return Some(self.not_in_store(store));
        }
        let details = store.details.get(&name).cloned().unwrap_or_default();
        let image = store.resolve(&name);
        let platform = &self.evidence.platform;
        let has_emulator = self.evidence.emulated.iter().any(|emulated| is_for(&details, emulated));
        // The CRI takes a lone manifest of any platform, but of an index only the node's own.
        if is_foreign(&details, platform) && !(has_emulator && image.is_some()) {
            let mut finding = self
                .finding(FindingId::WrongPlatform, "is not for the node's platform")
                .because(format!("it is for {}, and the node is {platform}", details.platforms.join(", ")));
            let unused = "the node has an emulator for it, but takes only its own platform from an index";
            finding.evidence.extend(has_emulator.then(|| unused.to_owned()));
            return Some(finding);
        }
        if let Some((image, expected)) = image.zip(self.wanted.content.as_ref())
            && image.id != expected.id
        {
            let finding = self.other_content(|content| content.id == image.id);
            return Some(finding.because(format!("ID {}, expected {}", short_id(&image.id), short_id(&expected.id))));
        }
        let unlisted = image.is_none().then(|| "containerd has the name, but the CRI list has not".to_owned());
        let lacks = details.lacks.or(unlisted)?;
        Some(self.finding(FindingId::Incomplete, "is listed, but its content is not all there").because(lacks))
    }

    fn by_pod(&self, outcome: &ContainerFate) -> Option<Finding> {
        let marker = self.wanted.content.as_ref().and_then(|content| content.marker.as_ref());
        let unrunnable =
            |message: &str| self.finding(FindingId::Unrunnable, "is listed, but a pod cannot run it").because(message);
        let must_be_absent = self.wanted.expectation == Expectation::Absent;
        match outcome {
            ContainerFate::Unsure(_) => None,
            ContainerFate::NeverPull | ContainerFate::PullFailed(_) if must_be_absent => None,
            _ if must_be_absent => Some(self.unexpected().because("the kubelet found it")),
            ContainerFate::Printed(line) => marker.filter(|marker| *marker != line).map(|_| {
                self.other_content(|content| content.marker.as_ref() == Some(line))
                    .because(format!("the pod printed {line:?}"))
            }),
            ContainerFate::NeverPull => Some(self.gone().because("the pod got ErrImageNeverPull")),
            ContainerFate::PullFailed(message) if self.is_listed() => Some(
                self.finding(FindingId::PulledAnyway, "is on the node, but the kubelet tried to pull it")
                    .because(message),
            ),
            ContainerFate::PullFailed(message) => Some(self.gone().because(message)),
            ContainerFate::Unrunnable(message) => Some(unrunnable(message)),
            // Only a fixture is known to hold the command that it was started with.
            ContainerFate::NoSuchCommand(message) => marker.map(|_| unrunnable(message)),
        }
    }

    fn not_in_store(&self, store: &Store) -> Finding {
        let gone = self.gone();
        // Parsing every wanted name for each one that is missing would take the square of their number.
        let is_asked_for = |stored: &str| {
            self.all.iter().any(|other| stored.contains(last_word(&other.name)) && other.lookup_name() == stored)
        };
        let id = self.wanted.content.as_ref().map(|content| content.id.as_str());
        let near: Vec<String> =
            near_names(&self.wanted.name, id, store).into_iter().filter(|name| !is_asked_for(name)).collect();
        if gone.id != FindingId::Missing || near.is_empty() {
            return gone.because("the store does not list it");
        }
        let whole = self.wanted.lookup_name();
        let is_cut = |name: &&String| whole.starts_with(name.trim_end_matches(":latest")) && !whole.contains('@');
        match near.iter().find(is_cut) {
            Some(cut) if id.is_some_and(|id| store.image(id).is_some_and(|image| image.has_name(cut))) => {
                let length = cut.trim_end_matches(":latest").len();
                self.finding(FindingId::Truncated, &format!("was cut at {length} characters in the node's store"))
                    .because(format!("stored as {cut}"))
            }
            _ => self
                .finding(FindingId::Misnamed, "is stored under a name that a pod cannot use for it")
                .because(format!("stored as {}", near.join(", "))),
        }
    }

    fn gone(&self) -> Finding {
        if let Some((collection, content)) = self.evidence.collection.as_ref().zip(self.wanted.content.as_ref())
            && let Some(line) = collection.removal_of(&content.id)
        {
            let collected = "was collected by this node's own kubelet; no other cluster is to blame";
            self.finding(FindingId::GarbageCollected, collected)
                .because(format!("the kubelet logged: {line}"))
                .because(format!("its thresholds: {}", collection.thresholds))
        } else if self.wanted.expectation == Expectation::Stays {
            self.finding(FindingId::Removed, "was on the node, and is gone")
        } else {
            self.finding(FindingId::Missing, "is not on the node")
        }
    }

    /// The name leads to the content that `is_seen` recognises, and that is not its own.
    fn other_content(&self, is_seen: impl Fn(&Content) -> bool) -> Finding {
        if self.wanted.earlier.iter().any(&is_seen) {
            return self.finding(FindingId::Stale, "still has its earlier content");
        }
        let Some(owner) = self.all.iter().find(|other| other.content.as_ref().is_some_and(&is_seen)) else {
            return self.finding(FindingId::WrongContent, "has other content than was loaded");
        };
        let id = if self.has_lost_its_content(owner) { FindingId::Swapped } else { FindingId::Merged };
        self.finding(id, &format!("runs the content of {}", owner.name))
    }

    fn has_lost_its_content(&self, owner: &Wanted) -> bool {
        let Some(content) = &owner.content else { return false };
        match (&self.evidence.store, self.evidence.pods.get(&owner.name)) {
            (Some(store), _) => store.resolve(&owner.lookup_name()).is_some_and(|image| image.id != content.id),
            (None, Some(ContainerFate::Printed(line))) => content.marker.as_ref() != Some(line),
            (None, _) => false,
        }
    }

    fn is_listed(&self) -> bool {
        self.evidence.store.as_ref().is_some_and(|store| store.names.contains(&self.wanted.lookup_name()))
    }

    fn unexpected(&self) -> Finding {
        self.finding(FindingId::Unexpected, "is on a node that should not have it")
    }

    fn finding(&self, id: FindingId, predicate: &str) -> Finding {
        Finding::new(id, format!("{} {predicate}", self.wanted.name))
    }
}
