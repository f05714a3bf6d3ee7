//! A loader's exit status must tell the truth, and a load that fails must harm nothing.

use std::fs;

use loadproof_harness::fixture::Mislabelled;

use crate::prelude::*;

pub(crate) fn scenario() -> Scenario {
    let each_mode = Loaders::EachMode(Input::Archives);
    let refusals = [
        Check::new("junk", "a file that is no archive is refused", junk).through(each_mode),
        Check::new("empty", "an empty file is refused", empty).of_archives(),
        Check::new("cut-off", "an archive that ends in the middle of a layer is refused", cut_off).of_archives(),
        Check::new("corrupt-layer", "a layer that does not match its config is refused", corrupt_layer).of_archives(),
        Check::new("unknown-layer-type", "an image whose layers no node can unpack is refused", |trial| {
            mislabelled(trial, Mislabelled::Layers)
        })
        .of_archives(),
        Check::new("no-manifest", "an index whose entry is not listed as a manifest is refused", |trial| {
            mislabelled(trial, Mislabelled::Manifest)
        })
        .of_archives(),
        Check::new(
            "missing-beside-good",
            "an image that does not exist fails the load, even beside one that does",
            missing_beside_good,
        ),
        Check::new(
            "gone-from-host",
            "a name that the host no longer has is refused, and stays on the nodes",
            gone_from_host,
        ),
        Check::new("invalid-name", "a name that no image can have is refused", invalid_name),
        Check::new("stopped-node", "a load that cannot reach a node fails", stopped_node).alone(),
        Check::new("full-disk", "a load onto a node whose disk is full fails", full_disk).alone(),
    ];
    let others = [
        Check::new(
            "standard-input",
            "an archive on standard input is loaded or refused, and the status says which",
            standard_input,
        )
        .of_archives()
        .catching(Saboteur::LieWithExit0)
        .catching(Saboteur::LieWithExit1),
        Check::new(
            "earlier-image-kept",
            "a failed load of a tag leaves the image that had the tag as it was",
            earlier_image_kept,
        )
        .of_archives()
        .catching(Saboteur::RemoveBystander),
    ];
    Scenario {
        name: "exit-status",
        story: "The loader exits 0 and the image is not there, or exits 1 and it is.",
        cause: "k3d's default import logs what fails on a node and goes on to report success. containerd 2 \
                imports some images that it cannot unpack, and exits 0.",
        advice: "Follow a load with `loadproof verify`. With k3d, `--mode direct` reports a node's failure.",
        links: &["https://github.com/k3d-io/k3d/issues/1484", "https://github.com/k3d-io/k3d/issues/1072"],
        is_seed: false,
        checks: refusals.map(|check| check.catching(Saboteur::LieWithExit0)).into_iter().chain(others).collect(),
    }
}

async fn junk(trial: Trial) -> Outcome {
    refuses(&trial, "This is a text file.\n".repeat(100).as_bytes()).await
}

async fn empty(trial: Trial) -> Outcome {
    refuses(&trial, &[]).await
}

async fn cut_off(trial: Trial) -> Outcome {
    let (bytes, marker) = archive_and_marker(&trial, trial.image("app")).await?;
    refuses(&trial, &bytes[..marker]).await
}

async fn corrupt_layer(trial: Trial) -> Outcome {
    refuses(&trial, &corrupted(&trial, trial.image("app")).await?).await
}

async fn mislabelled(trial: Trial, part: Mislabelled) -> Outcome {
    load_an_earlier_image(&trial).await?;
    let file = trial.host().write("bad.tar", Archive::mislabelled(&[trial.image("app")], part)).await?;
    trial.load(&[]).from([file]).must_refuse().await
}

async fn missing_beside_good(trial: Trial) -> Outcome {
    load_an_earlier_image(&trial).await?;
    let (good, missing) = (trial.image("good"), trial.image("missing"));
    trial.host().stage(std::slice::from_ref(&good)).await?;
    trial.load(&[]).from([good.name, missing.name]).must_refuse().await
}

async fn gone_from_host(trial: Trial) -> Outcome {
    load_an_earlier_image(&trial).await?;
    let earlier = trial.image("earlier");
    trial.host().remove(&earlier).await?;
    trial.load(&[]).from([earlier.name]).must_refuse().await
}

async fn invalid_name(trial: Trial) -> Outcome {
    load_an_earlier_image(&trial).await?;
    trial.load(&[]).from([format!("example.test/{}:v1", trial.fixtures().path("CAPITALS"))]).must_refuse().await
}

async fn stopped_node(trial: Trial) -> Outcome {
    let worker = trial.nodes().a_worker()?;
    load_an_earlier_image(&trial).await?;
    trial.nodes().stop(&[worker]).await?;
    trial.load(&[trial.image("app")]).must_refuse().await
}

async fn full_disk(trial: Trial) -> Outcome {
    load_an_earlier_image(&trial).await?;
    let image = trial.image("app");
    trial.host().stage(std::slice::from_ref(&image)).await?;
    trial.nodes().with_a_full_disk(&trial.cluster().worker(), trial.load(&[]).from([image.name]).must_refuse()).await
}

async fn standard_input(trial: Trial) -> Outcome {
    let images = [trial.image("app")];
    let file = trial.host().write("app.tar", Archive::docker(&images)).await?;
    load_an_earlier_image(&trial).await?;
    trial.load(&images).from(["-"]).stdin(&file).may_refuse().unlisted().await
}

async fn earlier_image_kept(trial: Trial) -> Outcome {
    let broken = corrupted(&trial, trial.image("next").named(trial.image("earlier").name)).await?;
    refuses(&trial, &broken).await
}

/// It shows that the loader does not refuse everything, and it must come through the failed load unharmed.
async fn load_an_earlier_image(trial: &Trial) -> Outcome {
    trial.prepare(&[trial.image("earlier")]).await
}

async fn refuses(trial: &Trial, bytes: &[u8]) -> Outcome {
    load_an_earlier_image(trial).await?;
    fs::write(trial.host().folder().join("bad.tar"), bytes)?;
    trial.load(&[]).from(["bad.tar"]).must_refuse().await
}

async fn corrupted(trial: &Trial, image: Image) -> Outcome<Vec<u8>> {
    let (mut bytes, marker) = archive_and_marker(trial, image).await?;
    bytes[marker] = b'?';
    Ok(bytes)
}

/// A good archive, and where in its layer the marker first stands. The config's copy has no newline after it.
async fn archive_and_marker(trial: &Trial, image: Image) -> Outcome<(Vec<u8>, usize)> {
    let line = format!("{}\n", image.fixture.marker());
    let bytes = fs::read(trial.host().folder().join(trial.host().write("good.tar", Archive::docker(&[image])).await?))?;
    let marker =
        bytes.windows(line.len()).position(|window| window == line.as_bytes()).context("no marker in the archive")?;
    Ok((bytes, marker))
}

#[cfg(test)]
crate::live::rstest_cases!(
    junk,
    empty,
    cut_off,
    corrupt_layer,
    unknown_layer_type,
    no_manifest,
    missing_beside_good,
    gone_from_host,
    invalid_name,
    stopped_node,
    full_disk,
    standard_input,
    earlier_image_kept
);
