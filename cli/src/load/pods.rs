//! What `load` asks, does and says about the pods that use its images.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use console::style;
use loadproof_cluster::{find::Found, progress};
use loadproof_diagnose::why::{self, Pods, Question, Report, Scope};
use loadproof_loader::{
    Loaded,
    pods::{self, Behind, Snapshot, Unserved, Workload},
};
use loadproof_model::{exit::Exit, text};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use crate::answer::{print_caveats, say, say_labelled};

const MOST_NAMED: usize = 5;

#[derive(Default)]
pub(super) struct PodReport {
    /// `None` if they are not known.
    behind: Option<Vec<Behind>>,
    restarted: Vec<Workload>,
    /// What was waited for, if the wait came to a verdict.
    awaited: Option<Vec<Workload>>,
    unserved: Vec<(Unserved, Result<Report>)>,
}

/// Asks for the pods in a task of its own, so that nothing that it waits for can hold the load up.
pub(super) fn begin_listing(found: Arc<Found>) -> oneshot::Receiver<Snapshot> {
    let (sender, receiver) = oneshot::channel();
    tokio::spawn(async move { sender.send(pods::list(&found.client().await.ok()?).await.ok()?).ok() });
    receiver
}

pub(super) fn if_answered(mut listing: oneshot::Receiver<Snapshot>, loaded: &Loaded) -> PodReport {
    PodReport { behind: listing.try_recv().ok().map(|pods| pods::behind(&pods, loaded)), ..PodReport::default() }
}

/// Restarts, and waits if there is a time to wait for. What goes wrong with the API server is a doubt.
pub(super) async fn restart(found: &Found, loaded: &mut Loaded, wait: Option<Duration>) -> PodReport {
    let mut report = PodReport::default();
    let outcome: Result<()> = async {
        let client = found.client().await?;
        let restarted = pods::restart(&client, loaded).await?;
        report.behind = Some(restarted.behind.clone());
        report.restarted.extend(restarted.workloads.iter().cloned());
        let Some(limit) = wait.filter(|_| loaded.doubts.is_empty()) else { return Ok(()) };
        let _step = console::user_attended_stderr().then(|| progress::step("waiting for the new build"));
        for unserved in restarted.wait(&client, loaded, limit).await? {
            let answer = ask_why(found, &unserved.workload).await;
            report.unserved.push((unserved, answer));
        }
        report.awaited = Some(restarted.awaited());
        Ok(())
    }
    .await;
    loaded.doubts.extend(outcome.err().map(|error| format!("the images are loaded, but {error:#}")));
    report
}

async fn ask_why(found: &Found, workload: &Workload) -> Result<Report> {
    let pods = Pods::Of(why::Target::all_in(&[workload.target()])?);
    Ok(why::answer(found, &Question { pods, scope: Scope::Namespace(workload.namespace.clone()) }).await?.1)
}

impl PodReport {
    pub(super) fn has_failed(&self) -> bool {
        !self.unserved.is_empty()
    }

    pub(super) fn as_json(&self) -> Value {
        let unserved = self.unserved.iter().map(|(Unserved { workload, reason, .. }, why)| {
            json!({"workload": workload, "reason": reason, "why": why.as_ref().ok()})
        });
        let unserved = Vec::from_iter(unserved);
        json!({"pods": self.behind, "restarted": self.restarted, "awaited": self.awaited, "unserved": unserved})
    }

    pub(super) fn print_what_was_found(&self) {
        let left = Vec::from_iter(self.behind.iter().flatten().filter(|one| !self.restarted.contains(&one.workload)));
        for alike in left.chunk_by(|a, b| (&a.workload, a.state) == (&b.workload, b.state)) {
            let Behind { workload, state, image, .. } = alike[0];
            let mut names = Vec::from_iter(alike.iter().take(MOST_NAMED).map(|one| one.pod.clone()));
            names.extend((alike.len() > MOST_NAMED).then(|| text::count(alike.len() - MOST_NAMED, "other")));
            let pods = if workload.is_a_pod() { String::new() } else { format!(", in {}", names.join(", ")) };
            say(&format!("  {workload} {state} ({image}){pods}"));
        }
        self.restarted.iter().for_each(|workload| say(&format!("  restarted {workload}")));
    }

    pub(super) fn print_what_came_of_it(&self) {
        for (Unserved { workload, reason, .. }, answer) in &self.unserved {
            say("");
            say_labelled(style("not serving").red().bold(), &format!("{workload}: {reason}"));
            match answer {
                Ok(report) => crate::why::print(report, Exit::Failed),
                Err(error) => print_caveats(&[], &[format!("{error:#}")]),
            }
        }
        let Some(awaited) = self.awaited.as_ref().filter(|_| !self.has_failed()) else { return };
        match &Vec::from_iter(awaited.iter().map(Workload::to_string))[..] {
            [] => say("No workload uses these images, so there was nothing to wait for."),
            all => say(&format!("The new build serves in {}.", all.join(", "))),
        }
    }
}
