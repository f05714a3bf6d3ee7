//! An image must be found under the name that a pod writes, however that is spelt.

use crate::prelude::*;

pub(crate) fn scenario() -> Scenario {
    Scenario {
        name: "names",
        story: "The image is on the node, and the pod gets `ErrImageNeverPull` or pulls.",
        cause: "The kubelet completes a short name to `docker.io/library/…`, and containerd finds only that exact \
                spelling. `crictl images` tidies names, so it can show one that no pod can use.",
        advice: "Name images in full, with registry and tag, and check with `ctr -n k8s.io images ls` or `loadproof verify`.",
        links: &[
            "https://github.com/kubernetes-sigs/kind/issues/2960",
            "https://github.com/podman-container-tools/podman/issues/24993",
        ],
        is_seed: false,
        checks: vec![
            Check::new("short-name", "a name with no registry and no path runs as it is written", short_name)
                .catching(Saboteur::Rename),
            Check::new(
                "library-prefix",
                "an image loaded as `docker.io/library/x` runs as `library/x`",
                library_prefix,
            )
            .catching(Saboteur::Rename),
            Check::new("localhost", "a name under `localhost/` is kept", |trial| named(trial, "localhost/{}:v1"))
                .catching(Saboteur::Rename),
            Check::new("no-tag", "a name with no tag arrives as `:latest`", |trial| named(trial, "example.test/{}"))
                .catching(Saboteur::CutName),
            Check::new("registry-port", "a registry's port is not taken for a tag", |trial| {
                named(trial, "example.test:5000/{}:v1")
            })
            .catching(Saboteur::CutName),
            Check::new("second-tag", "a second short name for an image that is already loaded runs too", second_tag)
                .catching(Saboteur::Rename),
            Check::new("tag-prefix", "a tag that is a prefix of a loaded one gets its own content", tag_prefix)
                .catching(Saboteur::Merge),
            Check::new("colon-or-underscore", "`a:b_c` and `a_b:c` in one load are two images", colon_or_underscore)
                .catching(Saboteur::SwapNames),
            Check::new(
                "short-name-in-oci",
                "an OCI archive whose name has no registry runs under that name",
                short_name_in_oci,
            )
            .of_archives()
            .catching(Saboteur::Rename),
        ],
    }
}

async fn named(trial: Trial, pattern: &str) -> Outcome {
    trial.load(&[trial.image("app").named(pattern.replace("{}", &trial.fixtures().path("app")))]).await
}

async fn short_name(trial: Trial) -> Outcome {
    let image = trial.image("app").named(short(&trial, "v1"));
    trial.load(std::slice::from_ref(&image)).from([staged(&trial, &image).await?]).await
}

async fn library_prefix(trial: Trial) -> Outcome {
    let images = [trial.image("app").named(format!("library/{}", short(&trial, "v1")))];
    trial.host().stage(&images).await?;
    trial.load(&images).from([lookup_name(&images[0].name)]).await
}

async fn second_tag(trial: Trial) -> Outcome {
    let [first, second] = ["v1", "stable"].map(|tag| trial.image("app").named(short(&trial, tag)));
    trial.prepare(std::slice::from_ref(&first)).from([staged(&trial, &first).await?]).await?;
    trial.load(std::slice::from_ref(&second)).from([staged(&trial, &second).await?]).await
}

async fn tag_prefix(trial: Trial) -> Outcome {
    let short_tag = trial.image("app");
    trial.prepare(&[trial.image("patched").named(format!("{}.1", short_tag.name))]).await?;
    trial.load(&[short_tag]).await
}

async fn colon_or_underscore(trial: Trial) -> Outcome {
    let repository = format!("example.test/{}", trial.fixtures().path("a"));
    let [one, other] =
        [("one", ":b_c"), ("other", "_b:c")].map(|(role, end)| trial.image(role).named(repository.clone() + end));
    trial.load(&[trial.image("plain"), one, other]).await
}

async fn short_name_in_oci(trial: Trial) -> Outcome {
    let images = [trial.image("app").named(short(&trial, "v1"))];
    trial.load(&images).from([trial.host().write("app.tar", Archive::oci(&images)).await?]).await
}

fn short(trial: &Trial, tag: &str) -> String {
    format!("{}:{tag}", trial.fixtures().path("app").replace('/', "-"))
}

/// Stages the image, and gives its name as the runtime lists it.
async fn staged(trial: &Trial, image: &Image) -> Outcome<String> {
    trial.host().stage(std::slice::from_ref(image)).await?;
    Ok(match trial.cluster().plan.runtime.kind {
        RuntimeKind::Docker => image.name.clone(),
        RuntimeKind::Podman => lookup_name(&image.name),
    })
}

#[cfg(test)]
crate::live::rstest_cases!(
    short_name,
    library_prefix,
    localhost,
    no_tag,
    registry_port,
    second_tag,
    tag_prefix,
    colon_or_underscore,
    short_name_in_oci
);
