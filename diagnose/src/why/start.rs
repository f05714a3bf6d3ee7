//! The cause of a container that does not start from an image that its node has, and its fix.

use std::path::Path;

use loadproof_model::text;

use super::{Cause, Diagnosis, placed::Placed};
use crate::{fix::Fix, workload::StartError::*};

/// How the kubelet and the scheduler say that a node's disk is too full for a pod.
const PRESSURE: [&str; 4] =
    ["DiskPressure", "disk-pressure", "low on resource: ephemeral-storage", "no space left on device"];

impl Placed<'_> {
    pub(super) fn failed_start(&self) -> Option<Diagnosis> {
        let (error, said) = self.container.failure.as_ref()?;
        let image = self.image;
        let fault = |cause, message: String| self.cause(cause, message).fix(self.rebuild());
        let mut diagnosis = match error {
            DiskFull => self.disk_full(),
            Unpack => self.unpack_failed(),
            NoCommand => {
                fault(Cause::NoCommand, format!("neither {image} nor the pod has an entry point or a command"))
                    .because(["`docker import` drops both; an archive from `docker save` needs `docker load`"])
                    .advise("give the container a `command`, or the image an ENTRYPOINT")
            }
            AbsoluteLink => {
                fault(Cause::AbsoluteLink, format!("/etc/passwd, /etc/group or /etc is an absolute link in {image}"))
                    .because(["containerd 2.2 refuses that; 2.2.3 takes the two files again, but not the folder \
                               (containerd#12683, containerd#13382)"])
                    .advise("make the link relative")
            }
            NoProgram(program) => fault(Cause::ProgramMissing, format!("{image} has no program `{program}`"))
                .advise("copy it into the image, or correct the ENTRYPOINT or CMD"),
            NotExecutable(program) => {
                fault(Cause::NotExecutable, format!("`{program}` in {image} is not a file that its user may execute"))
                    .advise("make it executable, as with `COPY --chmod=755`")
            }
            NoInterpreter => {
                fault(Cause::InterpreterMissing, format!("{image} has its program, but not that program's interpreter"))
                    .because(["a script's `#!` line names what is not there, or ends in CRLF; or a binary needs a C \
                               library's loader, as one built for glibc does on Alpine or scratch"])
                    .advise("add the interpreter, save the script with LF, or link the binary statically")
            }
            NoLibrary(library) => {
                fault(Cause::InterpreterMissing, format!("{image} lacks {library}, which its program is linked to"))
                    .advise("add the library, or link the binary statically")
            }
            ForeignProgram => {
                fault(Cause::WrongPlatform, format!("the program of {image} is not for the node's processor"))
                    .advise("build the program for the node's processor; a script needs a `#!` line")
            }
            Unreadable(script) => {
                fault(Cause::UnreadableScript, format!("the user of {image} may not read its script `{script}`"))
                    .advise("make it readable for that user, as with `COPY --chmod=755`")
            }
            UserIsAName(user) => fault(
                Cause::UserNotNumeric,
                format!("{image} names its user `{user}`, and `runAsNonRoot` needs a number"),
            )
            .advise("give the pod that user's number as `runAsUser`, or the image a numeric USER"),
            UserIsRoot => {
                fault(Cause::UserIsRoot, format!("{image} runs as root, which the pod's `runAsNonRoot` forbids"))
                    .advise("give the pod a `runAsUser` that the program can work as, or the image a numeric USER")
            }
            NoSuchUser => fault(
                Cause::UserMissing,
                format!("the USER of {image} is a name that its /etc/passwd or /etc/group lacks"),
            )
            .advise("give the pod a `runAsUser`, or the image that user or a numeric USER"),
        };
        if let NoProgram(program) | NotExecutable(program) | Unreadable(program) = error {
            diagnosis = self.unless_the_pod_is_to_blame(diagnosis, program);
        }
        // A crash's last lines are shown anyway.
        if self.container.crash.is_none() {
            diagnosis.evidence.insert(0, text::without_secrets(said));
        }
        Some(diagnosis)
    }

    /// A pod that was evicted, turned away or left unscheduled for want of disk space.
    pub(super) fn disk_pressure(&self) -> Option<Diagnosis> {
        let state = &self.subject.state;
        PRESSURE.iter().any(|words| state.contains(words)).then(|| self.disk_full().because([state]))
    }

    pub(super) fn disk_full(&self) -> Diagnosis {
        let node = if self.node.is_empty() { "a node" } else { self.node };
        let next = match self.container.pull_error() {
            Some(_) => self.pods.pull_again(),
            // Anything else is started again by the kubelet, or made again by its owner.
            None if self.subject.owner.is_bare() && self.subject.state.starts_with("Failed") => self.pods.restart(),
            None => Fix::default(),
        };
        let hosts = self.nodes.cluster.map(|cluster| {
            format!("a node's disk is the host's, or its virtual machine's: see `{} system df`", cluster.runtime.kind)
        });
        self.cause(Cause::DiskFull, format!("the disk of {node} is full"))
            .because(hosts)
            .advise("free some space, on the host or by removing images from the node")
            .fix(self.nodes.free_the_disk(self.subject.node.as_deref()).then(next))
    }

    pub(super) fn unpack_failed(&self) -> Diagnosis {
        let said = self.container.pull_error().unwrap_or(&self.container.state).to_lowercase();
        let advice = match said {
            _ if said.contains("lchown") => "give its files owners below 65536, which is all that a rootless node has",
            _ if said.contains("xattr") => "leave out the extended attributes that the node's file system refuses",
            _ => "correct the layer; `loadproof inspect` checks a saved copy",
        };
        let message = format!("{} refuses to unpack a layer of {}", self.node, self.image);
        self.cause(Cause::UnpackFailed, message).advise(advice).fix(self.rebuild())
    }

    /// A new build is no help when the pod itself names or hides the program.
    fn unless_the_pod_is_to_blame(&self, found: Diagnosis, program: &str) -> Diagnosis {
        if let Some(mount) = self.container.mounts().find(|mount| Path::new(program).starts_with(mount)) {
            self.cause(found.cause, format!("`{program}` cannot be run from the volume at {mount}"))
                .because(["a volume hides what the image has at its path"])
                .advise("mount the volume elsewhere, or put an executable file into it")
        } else if self.container.spec["command"][0] == program {
            let hint = "`command` is a list, and its first item is the program alone";
            self.cause(found.cause, found.message)
                .because(program.contains(' ').then_some(hint))
                .advise("the pod's `command` names it: correct that, or the image")
        } else {
            found
        }
    }

    /// The fix of a fault in the image itself, which only its author can correct.
    pub(super) fn rebuild(&self) -> Fix {
        self.then_use_it(self.nodes.build(self.image, self.platform().as_deref()))
    }
}
