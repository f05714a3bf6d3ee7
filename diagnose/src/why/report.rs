//! What `why` answers.

use loadproof_model::exit::Exit;
use serde::Serialize;
use strum::Display;

use crate::fix::Fix;

/// Why a pod does not get its image. Scripts depend on these names: add, never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[allow(missing_docs, reason = "docs/your-cluster.md describes each")]
pub enum Cause {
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
    NoPullSecret,
    WrongPullSecret,
    NoSuchTag,
    RateLimit,
    Dns,
    RegistryUnreachable,
    UntrustedCertificate,
    PlainHttp,
    LocalhostRegistry,
    NoBuildForPlatform,
    DiskFull,
    UnpackFailed,
    NoCommand,
    AbsoluteLink,
    ProgramMissing,
    NotExecutable,
    InterpreterMissing,
    UnreadableScript,
    UserNotNumeric,
    UserIsRoot,
    UserMissing,
    WrongNamespace,
    /// The node has it, and its kubelet once pulled that ID another way.
    PullRequired,
    TemplateDiffers,
    NewBuildCrashes,
}

/// One cause, with every pod that has it. `container`, `node` and the words are those of the first.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs, reason = "these are the keys of `why --json`")]
pub struct Diagnosis {
    pub cause: Cause,
    pub pods: Vec<String>,
    pub(crate) container: String,
    pub(crate) image: String,
    pub(crate) node: String,
    pub containers: Vec<String>,
    pub nodes: Vec<String>,
    pub message: String,
    pub evidence: Vec<String>,
    /// What to do, where no command can be given or one is not enough.
    pub advice: Option<String>,
    #[serde(flatten)]
    pub fix: Fix,
}

/// All that `why` has to say.
#[derive(Debug, Default, Serialize)]
#[allow(missing_docs, reason = "these are the keys of `why --json`")]
pub struct Report {
    /// Every pod that was looked at.
    pub pods: Vec<String>,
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

    pub(super) fn fix(self, fix: Fix) -> Self {
        Self { fix, ..self }
    }

    /// The advice stands in for a fix that has no step.
    pub(super) fn fix_or_advise(self, fix: Fix, advice: impl Into<String>) -> Self {
        if fix.is_empty() { self.advise(advice).fix(fix) } else { self.fix(fix) }
    }

    /// What it says, whichever node it is on.
    fn gist(&self) -> (Cause, &str, Vec<&str>) {
        let words = self.message.split([' ', ',']).filter(|word| *word != self.node);
        (self.cause, if self.cause == Cause::DiskFull { "" } else { &self.image }, words.collect())
    }

    fn absorb(&mut self, other: Self) {
        for (known, new) in
            [(&mut self.pods, other.pods), (&mut self.containers, other.containers), (&mut self.nodes, other.nodes)]
        {
            let new: Vec<String> = new.into_iter().filter(|name| !known.contains(name)).collect();
            known.extend(new);
        }
        self.fix.absorb(other.fix);
    }
}

impl Report {
    /// Success only with no cause and no doubt.
    pub fn exit(&self) -> Exit {
        crate::answer::exit(&self.causes, &self.doubts)
    }

    /// Says once what holds for several pods.
    pub(super) fn tidy(&mut self) {
        let mut merged: Vec<Diagnosis> = Vec::new();
        for next in self.causes.drain(..) {
            match merged.iter_mut().find(|known| known.gist() == next.gist()) {
                Some(known) => known.absorb(next),
                None => merged.push(next),
            }
        }
        // One new pod serves all of its containers.
        for mut found in merged.into_iter().rev() {
            self.causes.iter().for_each(|later| found.fix.leave_replacing_to(&later.fix));
            self.causes.insert(0, found);
        }
        for lines in [&mut self.warnings, &mut self.doubts] {
            lines.sort();
            lines.dedup();
        }
    }
}
