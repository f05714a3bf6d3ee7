//! What `why` answers.

use serde::Serialize;
use strum::Display;

/// Why a pod does not get its image. Scripts depend on these names: add, never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub(super) enum Cause {
    NeverLoaded,
    OtherNodesOnly,
    OtherCluster,
    NearName,
    PullAlways,
    Stale,
    PodOutdated,
    Merged,
    Collected,
    WrongPlatform,
    MissingContent,
    DigestNotKept,
    Proxy,
    InvalidName,
    /// The node cannot get the image that every pod's sandbox is made from.
    PauseImage,
    /// The image is there now, and the kubelet has not looked again.
    NotRetried,
    /// The store looks right, but no container runs from the image.
    Unrunnable,
    /// The kubelet cannot get the image, and the API alone does not say why.
    Unavailable,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Diagnosis {
    pub cause: Cause,
    pub pods: Vec<String>,
    pub container: String,
    pub image: String,
    pub node: String,
    pub message: String,
    pub evidence: Vec<String>,
    /// What to do, where no command can be given or one is not enough.
    pub advice: Option<String>,
    /// Shell lines, to be run in order.
    pub mend: Vec<String>,
}

#[derive(Debug, Default, Serialize)]
pub(super) struct Report {
    pub causes: Vec<Diagnosis>,
    /// The state of each container whose image is not at fault.
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    pub doubts: Vec<String>,
}

impl Diagnosis {
    pub(super) fn because(mut self, evidence: impl IntoIterator<Item = impl ToString>) -> Self {
        self.evidence.extend(evidence.into_iter().map(|line| line.to_string()));
        self
    }

    pub(super) fn advise(self, advice: impl Into<String>) -> Self {
        Self { advice: Some(advice.into()), ..self }
    }

    pub(super) fn mend(mut self, lines: impl IntoIterator<Item = String>) -> Self {
        self.mend.extend(lines);
        self
    }
}

impl Report {
    /// Says once what holds for several pods of one node.
    pub(super) fn tidy(&mut self) {
        let mut merged: Vec<Diagnosis> = Vec::new();
        for next in self.causes.drain(..) {
            let is_same = |known: &&mut Diagnosis| {
                (&known.message, &known.container, &known.node) == (&next.message, &next.container, &next.node)
            };
            match merged.iter_mut().find(is_same) {
                Some(known) => {
                    known.pods.extend(next.pods);
                    let new: Vec<String> = next.mend.into_iter().filter(|line| !known.mend.contains(line)).collect();
                    known.mend.extend(new);
                }
                None => merged.push(next),
            }
        }
        self.causes = merged;
        for lines in [&mut self.warnings, &mut self.doubts] {
            lines.sort();
            lines.dedup();
        }
    }
}
