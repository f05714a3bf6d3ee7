//! The cause of a container that does not start from an image that its node has, and its fix.

use std::path::Path;

use loadproof_model::text;

use super::{
    placed::Placed,
    report::{Cause, Diagnosis},
};
use crate::{fix::Fix, workload::StartError};

/// How the kubelet and the scheduler say that a node's disk is too full for a pod.
const PRESSURE: [&str; 3] = ["DiskPressure", "disk-pressure", "low on resource: ephemeral-storage"];

impl Placed<'_> {
    pub(super) fn failed_start(&self) -> Option<Diagnosis> {
        let (error, said) = self.container.failure.as_ref()?;
        let image = &self.container.image;
        let found = |cause, message: String| self.cause(cause, message);
        let mut diagnosis = match error {
            StartError::DiskFull => self.disk_full(),
            StartError::Unpack => self.unpack_failed(),
            StartError::NoCommand => self.rebuilt(
                found(Cause::NoCommand, format!("neither {image} nor the pod has an entry point or a command"))
                    .because(["`docker import` drops both; an archive from `docker save` needs `docker load`"]),
                "give the container a `command`, or the image an ENTRYPOINT",
            ),
            StartError::AbsoluteLink => self.rebuilt(
                found(Cause::AbsoluteLink, format!("/etc/passwd, /etc/group or /etc is an absolute link in {image}"))
                    .because(["containerd 2.2 refuses that; 2.2.3 takes the two files again, but not the folder \
                               (containerd#12683, containerd#13382)"]),
                "make the link relative",
            ),
            StartError::NoProgram(program) => self.of_the_program(
                found(Cause::ProgramMissing, format!("{image} has no program `{program}`")),
                program,
                "copy it into the image, or correct the ENTRYPOINT or CMD",
            ),
            StartError::NotExecutable(program) => self.of_the_program(
                found(Cause::NotExecutable, format!("`{program}` in {image} is not a file that its user may execute")),
                program,
                "make it executable, as with `COPY --chmod=755`",
            ),
            StartError::NoInterpreter => self.rebuilt(
                found(
                    Cause::InterpreterMissing,
                    format!("{image} has its program, but not that program's interpreter"),
                )
                .because(["a script's `#!` line names what is not there, or ends in CRLF; or a binary needs a C \
                               library's loader, as one built for glibc does on Alpine or scratch"]),
                "add the interpreter, save the script with LF, or link the binary statically",
            ),
            StartError::NoLibrary(library) => self.rebuilt(
                found(Cause::InterpreterMissing, format!("{image} lacks {library}, which its program is linked to")),
                "add the library, or link the binary statically",
            ),
            StartError::ForeignProgram => self.rebuilt(
                found(Cause::WrongPlatform, format!("the program of {image} is not for the node's processor")),
                "build the program for the node's processor; a script needs a `#!` line",
            ),
            StartError::Unreadable(script) => self.of_the_program(
                found(Cause::UnreadableScript, format!("the user of {image} may not read its script `{script}`")),
                script,
                "make it readable for that user, as with `COPY --chmod=755`",
            ),
            StartError::UserIsAName(user) => self.rebuilt(
                found(
                    Cause::UserNotNumeric,
                    format!("{image} names its user `{user}`, and `runAsNonRoot` needs a number"),
                ),
                "give the pod that user's number as `runAsUser`, or the image a numeric USER",
            ),
            StartError::UserIsRoot => self.rebuilt(
                found(Cause::UserIsRoot, format!("{image} runs as root, which the pod's `runAsNonRoot` forbids")),
                "give the pod a `runAsUser` that the program can work as, or the image a numeric USER",
            ),
            StartError::NoSuchUser => self.rebuilt(
                found(
                    Cause::UserMissing,
                    format!("the USER of {image} is a name that its /etc/passwd or /etc/group lacks"),
                ),
                "give the pod a `runAsUser`, or the image that user or a numeric USER",
            ),
        };
        // A crash's last lines are shown anyway.
        if self.container.crash.is_none() {
            diagnosis.evidence.insert(0, text::without_secrets(said));
        }
        Some(diagnosis)
    }

    /// A pod that was evicted, turned away or left unscheduled for want of disk space.
    pub(super) fn disk_pressure(&self) -> Option<Diagnosis> {
        let state = &self.subject.state;
        let is_full = PRESSURE.iter().chain(&["no space left on device"]).any(|words| state.contains(words));
        is_full.then(|| self.disk_full().because([state]))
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
        let message = format!("{} refuses to unpack a layer of {}", self.node, self.container.image);
        self.rebuilt(self.cause(Cause::UnpackFailed, message), advice)
    }

    /// A new build is no help when the pod itself names or hides the program.
    fn of_the_program(&self, found: Diagnosis, program: &str, advice: &str) -> Diagnosis {
        match self.container.mounts().find(|mount| Path::new(program).starts_with(mount)) {
            Some(mount) => {
                Diagnosis { message: format!("`{program}` cannot be run from the volume at {mount}"), ..found }
                    .because(["a volume hides what the image has at its path"])
                    .advise("mount the volume elsewhere, or put an executable file into it")
            }
            None if self.container.program() == Some(program) => found
                .because(
                    program.contains(' ').then_some("`command` is a list, and its first item is the program alone"),
                )
                .advise("the pod's `command` names it: correct that, or the image"),
            None => self.rebuilt(found, advice),
        }
    }

    /// The fix of a fault in the image itself, which only its author can correct.
    pub(super) fn rebuilt(&self, found: Diagnosis, advice: &str) -> Diagnosis {
        found.advise(advice).fix(self.then_use_it(self.nodes.build(&self.container.image, self.platform())))
    }
}
