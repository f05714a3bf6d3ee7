//! Why a check failed, as a typed value with a stable id.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use strum::{Display, EnumString, VariantArray, VariantNames};

use crate::word;

word! {
    /// The kind of a finding. Scripts and known-fault files depend on these names: add, never change.
    #[non_exhaustive]
    pub enum FindingId {
        /// The node holds no image of that name.
        Missing,
        /// Two names that should differ lead to one image's content.
        Merged,
        /// A name leads to the content of another image, whose own name does not.
        Swapped,
        /// A name still leads to its earlier content.
        Stale,
        /// A name leads to content that nobody asked for.
        WrongContent,
        /// The image is not for the node's platform.
        WrongPlatform,
        /// The image is listed, but a layer has neither its blob nor its snapshot.
        Incomplete,
        /// The content is on the node under a near name, which a pod with the wanted name cannot use.
        Misnamed,
        /// The name was cut short.
        Truncated,
        /// The store looks right, but no container can be made from the image.
        Unrunnable,
        /// The image is on a node that it was not meant for.
        Unexpected,
        /// The image was on the node, and something other than the kubelet removed it.
        Removed,
        /// The kubelet collected the image.
        GarbageCollected,
        /// The node tried to pull an image that it already held.
        PulledAnyway,
        /// The node holds the image, but its kubelet once pulled that ID another way, and insists on a pull.
        PullRequired,
        /// A pull went another way than the node was told: past a mirror, or through a proxy.
        PullMisrouted,
        /// An image that ships with the node does not resolve under the reference that its manifests use.
        PreloadedUnresolvable,
        /// A Job was deleted and made again before it completed.
        Recreated,
        /// A listed name does not parse as a reference.
        MalformedName,
        /// `node.status.images` disagrees with the store, within its caps.
        StatusMismatch,
        /// The loader exited 0, but an image did not arrive.
        FalseSuccess,
        /// The loader exited non-zero, but everything arrived.
        FalseFailure,
        /// The loader refused input that it promises to take.
        LoadFailed,
        /// The loader did not end.
        Hung,
        /// The nodes' listing differs from its snapshot.
        ListingChanged,
        /// A kind that a later release added. The message begins with its name.
        Other,
    }
}

word! {
    /// One independent source of truth about an image on a node.
    #[non_exhaustive]
    pub enum Witness {
        /// The node's CRI image list, with containerd's own behind it.
        Store,
        /// A pod bound to the node.
        Pod,
        /// `node.status.images`.
        Status,
    }
}

/// One thing that is wrong.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Finding {
    /// Its kind.
    pub id: FindingId,
    /// The node that it is about, if it is about one.
    pub node: Option<String>,
    /// The image that it is about, if it is about one.
    pub image: Option<String>,
    /// What is wrong, in one line that is the same on every node.
    #[serde(default)]
    pub message: String,
    /// What was seen on this node.
    #[serde(default)]
    pub evidence: Vec<String>,
    /// The witnesses that saw it.
    #[serde(default)]
    pub witnesses: Vec<Witness>,
    /// Set if it is from an attempt that a known race struck.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub strike: Option<Strike>,
}

/// An attempt at a check in which a known race left its evidence, and did harm.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Strike {
    /// The id of the known fault.
    pub race: String,
    /// The round of `--repeat`, counted from 1.
    pub round: usize,
    /// The attempt in that round, counted from 1.
    pub attempt: usize,
    /// What gave the race away.
    pub evidence: Vec<String>,
}

impl Finding {
    /// A finding about no node or image in particular.
    pub fn new(id: FindingId, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { id, node: None, image: None, message, evidence: Vec::new(), witnesses: Vec::new(), strike: None }
    }

    /// Names the node.
    #[must_use]
    pub fn on(mut self, node: &str) -> Self {
        self.node = Some(node.to_owned());
        self
    }

    /// Names the image.
    #[must_use]
    pub fn about(mut self, image: &str) -> Self {
        self.image = Some(image.to_owned());
        self
    }

    /// Adds a piece of evidence.
    #[must_use]
    pub fn because(mut self, evidence: impl Into<String>) -> Self {
        self.evidence.push(evidence.into());
        self
    }

    /// Adds a witness.
    #[must_use]
    pub fn seen_by(mut self, witness: Witness) -> Self {
        if !self.witnesses.contains(&witness) {
            self.witnesses.push(witness);
        }
        self
    }
}

/// Later releases add kinds of findings and witnesses, and their reports must open here too.
impl<'de> Deserialize<'de> for Finding {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Stored {
            id: String,
            node: Option<String>,
            image: Option<String>,
            #[serde(default)]
            message: String,
            #[serde(default)]
            evidence: Vec<String>,
            #[serde(default)]
            witnesses: Vec<String>,
            strike: Option<Strike>,
        }
        let Stored { id, node, image, message, evidence, witnesses, strike } = Stored::deserialize(deserializer)?;
        let (id, message) = match id.parse() {
            Ok(id) => (id, message),
            Err(_) => (FindingId::Other, format!("{id}: {message}")),
        };
        let witnesses = witnesses.iter().filter_map(|witness| witness.parse().ok()).collect();
        Ok(Self { id, node, image, message, evidence, witnesses, strike })
    }
}
