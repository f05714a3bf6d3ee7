//! Loading a tag again, with new content or the same.

use loadproof_cluster::command::Command;
use serde_json::json;

use crate::prelude::*;

pub(crate) fn scenario() -> Scenario {
    Scenario {
        name: "reload",
        story: "An image is rebuilt under the same tag and loaded again, and pods still run last week's code.",
        cause: "A loader skips a name or an ID that the node already has, or cannot move a tag that is in use.",
        advice: "Give each build a tag of its own. After a reload, make new pods: running ones keep the old content.",
        links: &[
            "https://github.com/kubernetes-sigs/kind/issues/680",
            "https://github.com/kubernetes-sigs/kind/issues/4236",
            "https://github.com/kubernetes/minikube/issues/13511",
        ],
        is_seed: false,
        checks: vec![
            Check::new("new-content", "a tag that is loaded again has the new content", new_content)
                .through(Loaders::Every)
                .catching(Saboteur::KeepOld),
            Check::new("back-again", "a tag goes back to content that the node still holds", back_again)
                .catching(Saboteur::KeepOld),
            Check::new(
                "while-running",
                "a tag moves while a pod runs its old content, and that pod goes on",
                while_running,
            )
            .catching(Saboteur::KeepOld),
            Check::new(
                "same-size-and-date",
                "a rebuilt archive loads although its name, size and date are the same",
                same_size_and_date,
            )
            .of_archives()
            .catching(Saboteur::KeepOld),
            Check::new("same-twice", "loading an image a second time succeeds and leaves it whole", same_twice)
                .catching(Saboteur::LieWithExit1),
        ],
    }
}

fn two_builds(trial: &Trial) -> ([Image; 1], [Image; 1]) {
    let old = trial.image("app");
    let new = trial.image("rebuilt").named(&old.name);
    ([old], [new])
}

async fn new_content(trial: Trial) -> Outcome {
    let (old, new) = two_builds(&trial);
    trial.prepare(&old).await?;
    trial.load(&new).await
}

async fn back_again(trial: Trial) -> Outcome {
    let (old, new) = two_builds(&trial);
    trial.prepare(&old).await?;
    trial.prepare(&new).await?;
    trial.load(&old).await
}

async fn while_running(trial: Trial) -> Outcome {
    let ((old, new), pods) = (two_builds(&trial), trial.cluster().pods());
    trial.prepare(&old).await?;
    let running = trial.witnesses().probe(&trial.cluster().worker(), &old).with("args", json!(["stay"]));
    let outcome = async {
        trial.witnesses().judge_pod(&running, &old, running.start(&pods).await?).await?;
        trial.load(&new).await?;
        let phase = pods.get(&running.name).await?.status.and_then(|status| status.phase).unwrap_or_default();
        let stopped =
            Finding::new(FindingId::Unrunnable, format!("the pod with the old content is {phase} after the load"));
        trial.conclude((phase != "Running").then(|| stopped.on(&running.node).seen_by(Witness::Pod)))
    };
    let outcome = outcome.await;
    running.remove(&pods).await?;
    outcome
}

async fn same_size_and_date(trial: Trial) -> Outcome {
    let (old, new) = two_builds(&trial);
    // Its own name, so that no other check's archive takes its place on a node in between.
    let name = trial.fixtures().path("app.tar").replace('/', "-");
    for (folder, build, load) in [("old", &old, trial.prepare(&old)), ("new", &new, trial.load(&new))] {
        let file = trial.host().write(&format!("{folder}/{name}"), Archive::docker(build)).await?;
        // Through a command, so that the reproducer does it too.
        trial.host().run(Command::of(["touch", "-t", "200001010000", &file])).await?;
        load.from([&file]).await?;
    }
    Ok(())
}

async fn same_twice(trial: Trial) -> Outcome {
    let images = [trial.image("app")];
    trial.prepare(&images).await?;
    trial.load(&images).await
}

#[cfg(test)]
crate::live::rstest_cases!(new_content, back_again, while_running, same_size_and_date, same_twice);
