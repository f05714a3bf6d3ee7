//! Every row of the table in `docs/writing-scenarios.md`, from outside loadproof.

use loadproof::testing::prelude::*;

const SECOND: Spec = Spec { name: "second", nodes: 1, prepare: None };

fn tour() -> Scenario {
    Scenario {
        name: "tour",
        story: "We try all that a check can do.",
        cause: "",
        advice: "",
        links: &[],
        is_seed: false,
        checks: vec![
            Check::new("own-file", "an archive of ours loads", own_file).through(Loaders::EachMode(Input::Archives)),
            Check::new("junk", "a file that is no archive is refused", junk).of_archives(),
            Check::new("literal", "an image with a short name loads, and no other", literal),
            Check::new("pull", "every node pulls from a registry", pull).needs(Sidecar::Registry),
            Check::new("restart", "an image outlasts a restart of containerd", restart)
                .requiring(Capability::Services)
                .alone(),
            Check::new("both", "an image is in each cluster that it was loaded into", both).beside(SECOND),
            Check::new("one-node", "an image loads into a cluster of one node", one_node).on(SECOND),
        ],
    }
}

async fn own_file(trial: Trial) -> Outcome {
    let images = [trial.fixtures().shaped_image("app", Shape::Layers(3))];
    let file = trial.host().write("app.tar", Archive::oci(&images)).await?;
    trial.load(&images).from([file]).may_refuse().await
}

async fn junk(trial: Trial) -> Outcome {
    trial.prepare(&[trial.image("earlier")]).await?;
    std::fs::write(trial.host().folder().join("junk.tar"), "This is a text file.\n".repeat(100))?;
    trial.load(&[]).from(["junk.tar"]).must_refuse().await
}

async fn literal(trial: Trial) -> Outcome {
    trial.host().reserve("loadproof-tour:v1").await?;
    trial.load(&[trial.image("app").named(lookup_name("loadproof-tour:v1"))]).await?;
    let other = Wanted::from(&trial.image("other"));
    trial.witnesses().expect(vec![Wanted { expectation: Expectation::Absent, ..other }]).await
}

async fn pull(trial: Trial) -> Outcome {
    let registry = trial.registries().own().await?;
    trial.registries().set_mirror(&registry.address(), &registry.address()).await?;
    let image = trial.image("app").named(format!("{}/{}:v1", registry.address(), trial.fixtures().path("app")));
    trial.registries().pull(&registry, &image).await
}

async fn restart(trial: Trial) -> Outcome {
    trial.load(&[trial.image("app")]).await?;
    trial.nodes().restart_service("containerd").await?;
    trial.confirm().await
}

async fn both(trial: Trial) -> Outcome {
    let app = [trial.image("app")];
    trial.load(&app).await?;
    trial.second()?.load(&app).await
}

async fn one_node(trial: Trial) -> Outcome {
    let (image, node) = (trial.image("app"), trial.cluster().worker());
    trial.load(std::slice::from_ref(&image)).await?;
    let listed = trial.nodes().run(&node, Command::of(["crictl", "images", "--no-trunc", "--quiet"])).await?;
    let missing = Finding::new(FindingId::Missing, "crictl does not list its ID").on(&node.name).about(&image.name);
    trial.conclude((!listed.contains(image.fixture.id())).then_some(missing))
}

#[test]
fn every_check_of_the_tour_passes() {
    let report = loadproof::suite().with(tour()).test("--provider kind --scenario tour");
    assert!(report.cells.iter().all(|cell| cell.checks.iter().filter(|check| check.tested_the_tools()).count() == 7));
}
