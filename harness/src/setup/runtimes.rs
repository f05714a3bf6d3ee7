//! Decides whose runtime each cell uses, and starts what is not running.

use std::path::PathBuf;

use anyhow::Result;
use futures::future::join_all;
use loadproof_cluster::{
    cache::Cache,
    command::Command,
    runtime::{
        self, Runtime,
        discovery::{self, Discovery, Obstacle},
    },
};
use loadproof_lab::{Lab, RunningService, podman_service};
use loadproof_model::{
    cell::{ImageStore, RuntimeKind},
    reference::Reference,
};
use rustix::process::geteuid;
use strum::VariantArray;

use super::{Choices, RuntimeFrom};

/// Where a runtime comes from, or why it is not used.
#[derive(Clone, Debug)]
pub(crate) enum RuntimeSource {
    /// The user's, running.
    User(Box<Runtime>),
    /// The user's podman, with an API service that we start.
    UserWithOurService(PathBuf),
    /// The lab's, for this reason.
    Lab(String),
    /// The run needs it and cannot have it.
    Blocked(Obstacle),
    /// Nobody asked for it, and another one works.
    PassedOver(Obstacle),
    /// Nobody asked for it, and there is none.
    Absent(String),
}

/// Keeps the runtimes and services that we started running.
#[derive(Default)]
#[must_use]
pub struct Guards(Vec<RunningService>);

/// Looks at the machine and decides. Starts nothing.
pub(super) async fn choose(choices: &Choices) -> Vec<(RuntimeKind, RuntimeSource)> {
    let wanted =
        RuntimeKind::VARIANTS.iter().filter(|kind| choices.runtimes.is_empty() || choices.runtimes.contains(kind));
    let found = join_all(wanted.map(|&kind| async move {
        let discovery = match choices.whose_runtime() {
            Some(RuntimeFrom::Lab) => {
                Discovery::Absent("asked for with --runtime-from or LOADPROOF_RUNTIME_FROM".to_owned())
            }
            Some(RuntimeFrom::User) => discovery::find_installed(kind).await,
            None => discovery::find(kind).await,
        };
        (kind, discovery)
    }));
    decide(choices, found.await)
}

impl RuntimeSource {
    /// Whether cells run on it.
    pub(crate) fn is_used(&self) -> bool {
        matches!(self, Self::User(_) | Self::UserWithOurService(_) | Self::Lab(_))
    }

    /// The user's own client, which works before anything is started.
    pub(crate) fn client(&self) -> Option<Command> {
        match self {
            Self::User(runtime) => Some(runtime.cli()),
            Self::UserWithOurService(program) => Some(Command::new(program)),
            _ => None,
        }
    }

    /// What can be known of it before anything is started. `None` if it is not used.
    pub(crate) async fn foreseen(&self, kind: RuntimeKind, store: Option<ImageStore>) -> Option<Runtime> {
        match self {
            Self::User(runtime) => Some((**runtime).clone()),
            Self::UserWithOurService(program) => {
                let said = Command::new(program).arg("--version").output().await.unwrap_or_default();
                let version = said.split_whitespace().last().unwrap_or_default().to_owned();
                Some(Runtime { version, rootless: !geteuid().is_root(), ..Runtime::of_client(kind, program) })
            }
            Self::Lab(reason) => Some(Runtime {
                image_store: store_for(kind, store).unwrap_or(ImageStore::Classic),
                lab_reason: Some(reason.clone()),
                ..Runtime::of_client(kind, PathBuf::new())
            }),
            Self::Blocked(_) | Self::PassedOver(_) | Self::Absent(_) => None,
        }
    }

    /// Whether the user's runtime has this image.
    pub(crate) async fn holds(&self, image: &str) -> bool {
        let Some(client) = self.client() else { return false };
        let name = image.parse::<Reference>().map_or(image.to_owned(), |reference| reference.lookup_name());
        client.args(["image", "inspect", "--format", "{{.Id}}", &name]).output().await.is_ok()
    }

    /// The running runtime, or `None` if it is not used.
    pub(super) async fn start(
        &self,
        kind: RuntimeKind,
        store: Option<ImageStore>,
        lab: &Lab,
        cache: &Cache,
    ) -> Result<Option<(Runtime, Guards)>> {
        Ok(match self {
            Self::User(runtime) => Some(((**runtime).clone(), Guards::default())),
            Self::UserWithOurService(program) => {
                let service = podman_service(cache, program).await?;
                Some((discovery::at_socket(program, &service.socket()).await?, Guards(vec![service])))
            }
            Self::Lab(reason) => {
                let running = lab.runtime(kind, store_for(kind, store).unwrap_or(ImageStore::Classic), reason).await?;
                Some((running.runtime, Guards(vec![running.service])))
            }
            Self::Blocked(obstacle) => return Err(obstacle.clone().into()),
            Self::PassedOver(_) | Self::Absent(_) => None,
        })
    }
}

impl Guards {
    /// Lets go. Each runtime or service stops when nothing else needs it.
    pub async fn release(self) {
        join_all(self.0.into_iter().map(RunningService::release)).await;
    }

    pub(super) fn absorb(&mut self, other: Self) {
        self.0.extend(other.0);
    }
}

/// The image store that was asked for, if this runtime has a choice.
fn store_for(kind: RuntimeKind, asked: Option<ImageStore>) -> Option<ImageStore> {
    asked.filter(|_| runtime::of(kind).has_a_containerd_store)
}

fn decide(choices: &Choices, found: Vec<(RuntimeKind, Discovery)>) -> Vec<(RuntimeKind, RuntimeSource)> {
    let is_named = !choices.runtimes.is_empty();
    let one_works =
        found.iter().any(|(_, it)| matches!(it, Discovery::Found(_) | Discovery::PodmanWithoutService { .. }));
    let has_none = found.iter().all(|(_, it)| matches!(it, Discovery::Absent(_)));
    let is_implied = |kind| store_for(kind, choices.image_store) == Some(ImageStore::Containerd);
    let source = |kind: RuntimeKind, discovery: Discovery| match discovery {
        Discovery::Found(runtime) => match store_for(kind, choices.image_store) {
            Some(store) if store != runtime.image_store => RuntimeSource::Blocked(Obstacle {
                why: format!("your Docker uses the {} image store, not the {store} one", runtime.image_store),
                mend: "drop --image-store, or add `--runtime-from lab`".to_owned(),
            }),
            _ => RuntimeSource::User(Box::new(runtime)),
        },
        Discovery::PodmanWithoutService { program } => RuntimeSource::UserWithOurService(program),
        Discovery::Refuses(obstacle) if is_named || !one_works => RuntimeSource::Blocked(obstacle),
        Discovery::Refuses(obstacle) => RuntimeSource::PassedOver(obstacle),
        Discovery::Absent(why) if !(is_named || has_none || is_implied(kind)) => RuntimeSource::Absent(why),
        Discovery::Absent(why) if choices.whose_runtime() == Some(RuntimeFrom::User) => {
            RuntimeSource::Blocked(Obstacle { why, mend: format!("install {kind}, or drop `--runtime-from user`") })
        }
        Discovery::Absent(why) => RuntimeSource::Lab(why),
    };
    found.into_iter().map(|(kind, discovery)| (kind, source(kind, discovery))).collect()
}

impl Choices {
    /// The same choices for the first cell that they call for.
    pub(crate) async fn of_the_first_cell(mut self) -> Self {
        let mut used = choose(&self).await.into_iter().filter(|(_, source)| source.is_used());
        if let Some((runtime, _)) = used.next() {
            self.runtimes = vec![runtime];
        }
        self.providers = self.chosen_providers()[..1].to_vec();
        self
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn works() -> Discovery {
        Discovery::PodmanWithoutService { program: "podman".into() }
    }

    fn absent() -> Discovery {
        Discovery::Absent("none".to_owned())
    }

    fn refuses() -> Discovery {
        Discovery::Refuses(Obstacle { why: "denied".to_owned(), mend: "join".to_owned() })
    }

    #[rstest]
    #[case::nothing_at_all("", absent(), absent(), ["Lab", "Lab"])]
    #[case::only_what_is_found("", absent(), works(), ["Absent", "UserWithOurService"])]
    #[case::named_and_absent("--runtime docker,podman", absent(), works(), ["Lab", "UserWithOurService"])]
    #[case::a_refusal_is_never_hidden("", refuses(), absent(), ["Blocked", "Absent"])]
    #[case::named_and_refusing("--runtime docker,podman", refuses(), works(), ["Blocked", "UserWithOurService"])]
    #[case::another_works("", refuses(), works(), ["PassedOver", "UserWithOurService"])]
    #[case::no_fall_back("--runtime-from user", absent(), absent(), ["Blocked", "Blocked"])]
    #[case::a_store_needs_docker("--image-store containerd", absent(), works(), ["Lab", "UserWithOurService"])]
    fn the_lab_stands_in_only_for_what_is_absent(
        #[case] flags: &str,
        #[case] docker: Discovery,
        #[case] podman: Discovery,
        #[case] expected: [&str; 2],
    ) {
        let found = vec![(RuntimeKind::Docker, docker), (RuntimeKind::Podman, podman)];
        let decided = decide(&Choices::parse(flags).unwrap(), found);
        let name = |source: &RuntimeSource| format!("{source:?}").split('(').next().unwrap().to_owned();
        assert_eq!(decided.iter().map(|(_, source)| name(source)).collect::<Vec<_>>(), expected);
    }
}
