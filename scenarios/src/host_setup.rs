//! A loader must work on the host as it is, without the help that the other scenarios give it.

use std::fs;

use crate::prelude::*;

pub(crate) fn scenario() -> Scenario {
    Scenario {
        name: "host-setup",
        story: "The usual load fails on a host that is set up as the provider's own guide says.",
        cause: "k3d mounts the runtime's socket into its helper without telling it the path. kind calls a program named \
                `docker` whatever the runtime, and saves into `TMPDIR`.",
        advice: "With k3d, use `--mode direct` or import an archive. With kind on podman, use `podman save` and \
                 `kind load image-archive`.",
        links: &["https://github.com/k3d-io/k3d/issues/1272", "https://github.com/kubernetes-sigs/kind/issues/2760"],
        is_seed: true,
        checks: vec![
            Check::new(
                "socket-elsewhere",
                "the default import works with a socket that is not at Docker's default path",
                socket_elsewhere,
            )
            .only_for(ProviderKind::K3d)
            .catching(Saboteur::LieWithExit1),
            Check::new(
                "no-docker-program",
                "the usual load works on a host that has podman and no `docker`",
                no_docker_program,
            )
            .only_for(ProviderKind::Kind)
            .only_on(RuntimeKind::Podman)
            .catching(Saboteur::LieWithExit1),
            Check::new("tmpdir-elsewhere", "a load works with `TMPDIR` in another folder", tmpdir_elsewhere)
                .catching(Saboteur::FirstNodeOnly)
                .catching(Saboteur::DoNothing)
                .catching(Saboteur::Hang),
        ],
    }
}

async fn socket_elsewhere(trial: Trial) -> Outcome {
    if trial.cluster().plan.runtime.has_dockers_default_socket() {
        return Err(Stop::SkipAs(
            SkipKind::NothingToCheck,
            "this runtime's socket is at Docker's default path".to_owned(),
        ));
    }
    trial.load(&[trial.image("app")]).bare().await
}

async fn no_docker_program(trial: Trial) -> Outcome {
    trial.load(&[trial.image("app")]).bare().env("PATH", trial.host().shim("podman")?).await
}

async fn tmpdir_elsewhere(trial: Trial) -> Outcome {
    let folder = trial.host().folder().join("temporary files");
    fs::create_dir(&folder)?;
    trial.load(&[trial.image("app")]).env("TMPDIR", folder).await
}

#[cfg(test)]
crate::live::rstest_cases!(socket_elsewhere, no_docker_program, tmpdir_elsewhere);
