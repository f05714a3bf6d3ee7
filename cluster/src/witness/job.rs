//! Follows a Job and its pod from before they exist until they end.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{Container, Pod},
};
use kube::{
    Api, ResourceExt,
    runtime::{WatchStreamExt, watcher},
};
use loadproof_model::judge::hops::Hop;

use super::pod::stuck;
use crate::patience;

const LIMIT: Duration = Duration::from_secs(180);

/// A Job that is made again for ever would never end, and this many UIDs show the loop.
const ENOUGH_UIDS: usize = 3;

/// A watch on the Jobs and pods with one label.
pub struct Follower(BoxStream<'static, watcher::Result<Change>>);

/// What became of a Job.
#[derive(Clone, Debug, Default)]
pub struct Course {
    /// Each UID that it had, in order.
    pub uids: Vec<String>,
    /// The last Job.
    pub(crate) job: Option<Job>,
    /// The last pod.
    pub pod: Option<Pod>,
}

enum Change {
    Job(Box<Job>),
    Pod(Box<Pod>),
}

impl Follower {
    /// Begins to watch. No Job that is created after this returns can come and go unseen.
    pub async fn begin(client: &kube::Client, namespace: &str, selector: &str) -> Result<Self> {
        let config = watcher::Config::default().labels(selector);
        let mut jobs =
            watcher(Api::<Job>::namespaced(client.clone(), namespace), config.clone()).default_backoff().boxed();
        let listed = async { while !matches!(jobs.next().await, Some(Ok(watcher::Event::InitDone)) | None) {} };
        patience::timeout(LIMIT, listed).await.context("cannot list Jobs")?;
        let pods = watcher(Api::<Pod>::namespaced(client.clone(), namespace), config).default_backoff();
        let jobs = jobs.touched_objects().map_ok(|job| Change::Job(job.into()));
        let pods = pods.applied_objects().map_ok(|pod| Change::Pod(pod.into()));
        Ok(Self(futures::stream::select(jobs, pods).boxed()))
    }

    /// Waits until the Job has ended, its pod is stuck, or it keeps being made again.
    pub async fn end(mut self) -> Result<Course> {
        let mut course = Course::default();
        let watching = async {
            // The watch mends its own errors.
            while let Some(change) = self.0.next().await {
                match change {
                    Ok(Change::Job(job)) => {
                        course.uids.extend(job.uid().filter(|uid| !course.uids.contains(uid)));
                        course.job = Some(*job);
                    }
                    Ok(Change::Pod(pod)) => course.pod = Some(*pod),
                    Err(_) => {}
                }
                if course.has_ended() {
                    return;
                }
            }
        };
        if patience::timeout(LIMIT, watching).await.is_err() && course.uids.len() < 2 {
            let phase = course.pod.and_then(|pod| pod.status?.phase);
            let last_seen = if course.job.is_some() { phase.as_deref().unwrap_or("no pod") } else { "no Job" };
            bail!("waited {} s for a Job to complete; last seen: {last_seen}", patience::stretch(LIMIT).as_secs());
        }
        Ok(course)
    }
}

impl Course {
    /// The image of the Job's container with this index, at each place that it reached.
    pub fn hops(&self, index: usize) -> Vec<Hop> {
        let hop = |place, container: &Container| Hop { place, names: Vec::from_iter(container.image.clone()) };
        let in_job = self.job.as_ref().and_then(|job| job.spec.as_ref()?.template.spec.as_ref()?.containers.get(index));
        let in_pod = self.pod.as_ref().and_then(|pod| pod.spec.as_ref()?.containers.get(index));
        let in_status = in_pod.zip(self.pod.as_ref()).and_then(|(container, pod)| {
            let statuses = pod.status.as_ref()?.container_statuses.as_ref()?;
            let status = statuses.iter().find(|status| status.name == container.name)?;
            Some(Hop { place: "the container's status", names: vec![status.image.clone()] })
        });
        let in_specs = [in_job.map(|it| hop("the Job's spec", it)), in_pod.map(|it| hop("the pod's spec", it))];
        in_specs.into_iter().chain([in_status]).flatten().collect()
    }

    fn has_ended(&self) -> bool {
        let of_pod = self.pod.as_ref().and_then(|pod| pod.status.clone()).unwrap_or_default();
        let of_job = self.job.as_ref().and_then(|job| job.status.clone()).unwrap_or_default();
        let is_stuck = of_pod.container_statuses.iter().flatten().any(|container| stuck(container).is_some());
        let is_complete = of_job.conditions.iter().flatten().any(|it| it.type_ == "Complete" && it.status == "True");
        self.uids.len() >= ENOUGH_UIDS
            || (self.job.is_some() && (is_stuck || of_pod.phase.as_deref() == Some("Failed")))
            || (is_complete && of_pod.phase.as_deref() == Some("Succeeded"))
    }
}
