//! Waits until the new build serves.

use std::{collections::BTreeMap, mem::discriminant, time::Duration};

use anyhow::{Context, Result};
use futures::future::try_join_all;
use kube::Client;
use loadproof_cluster::{api::in_words, patience};
use tokio::time::{Instant, sleep, timeout};

use super::{
    Restarted, Workload, list,
    rollout::{Progress, progress},
    workload::Kind,
};
use crate::{Loaded, LoadedImage};

const INTERVAL: Duration = Duration::from_millis(500);

/// A container with no probe is ready as soon as it runs, also if it crashes a moment later.
const STEADY_FOR: Duration = Duration::from_secs(3);

const STUCK_FOR: Duration = Duration::from_secs(10);

/// A workload that does not serve the new build.
#[derive(Clone, Debug)]
pub struct Unserved {
    /// Which.
    pub workload: Workload,
    /// What was seen of it.
    pub reason: String,
}

/// What each workload was last seen to do, and since when.
type Seen = BTreeMap<Workload, (Progress, Instant)>;

impl Restarted {
    /// Each workload that uses the images, restarted or not, and each lone pod that was behind. Never a Job.
    pub fn awaited(&self) -> Vec<Workload> {
        let was_behind = |workload: &Workload| self.behind.iter().any(|one| one.workload == *workload);
        let mut all = Vec::from_iter(self.earlier.iter().map(Workload::of));
        all.retain(|workload| workload.kind != Kind::Job && (workload.kind != Kind::Pod || was_behind(workload)));
        all.sort();
        all.dedup();
        all
    }

    /// Ends when all of those serve, when one has failed, or after `limit`. An API server that fails is asked again.
    pub async fn wait(&self, client: &Client, loaded: &Loaded, limit: Duration) -> Result<Vec<Unserved>> {
        let (awaited, mut seen) = (self.awaited(), Seen::new());
        let mut last_look = Err(anyhow::anyhow!("the API server did not answer"));
        let watching = async {
            loop {
                last_look = self.look(client, &awaited, &loaded.images, &mut seen).await;
                match verdict(&seen).filter(|_| last_look.is_ok()) {
                    Some(unserved) => return unserved,
                    None => sleep(INTERVAL).await,
                }
            }
        };
        if let Ok(unserved) = timeout(limit, watching).await {
            return Ok(unserved);
        }
        last_look.context("could not check whether the new build serves")?;
        Ok(unserved(&seen, |progress, _| match progress {
            Progress::Serving => None,
            Progress::Underway(words) | Progress::Stuck(words) | Progress::Failed(words) => {
                Some(format!("after {limit:?}, {words}"))
            }
        }))
    }

    async fn look(&self, client: &Client, awaited: &[Workload], images: &[LoadedImage], seen: &mut Seen) -> Result<()> {
        let get = async |workload: &Workload| match workload.api(client) {
            Some(api) => api.get_opt(&workload.name).await.map_err(in_words),
            None => Ok(None),
        };
        let (objects, pods) = (try_join_all(awaited.iter().map(get)).await?, list(client).await?);
        for (workload, object) in awaited.iter().zip(objects) {
            let now = progress(workload, object.as_ref(), &pods, self, images);
            let unchanged = seen.get(workload).filter(|(before, _)| discriminant(before) == discriminant(&now));
            seen.insert(workload.clone(), (now, unchanged.map_or_else(Instant::now, |(_, since)| *since)));
        }
        Ok(())
    }
}

/// `None` while it is too early to say.
fn verdict(seen: &Seen) -> Option<Vec<Unserved>> {
    let failed = unserved(seen, |progress, lasted| match progress {
        Progress::Failed(words) => Some(words.clone()),
        Progress::Stuck(words) if lasted >= patience::stretch(STUCK_FOR) => Some(words.clone()),
        _ => None,
    });
    let is_steady = |(progress, since): &(Progress, Instant)| {
        *progress == Progress::Serving && since.elapsed() >= patience::stretch(STEADY_FOR)
    };
    (!failed.is_empty() || seen.values().all(is_steady)).then_some(failed)
}

fn unserved(seen: &Seen, reason: impl Fn(&Progress, Duration) -> Option<String>) -> Vec<Unserved> {
    let of_one = |(workload, (progress, since)): (&Workload, &(Progress, Instant))| {
        Some(Unserved { workload: workload.clone(), reason: reason(progress, since.elapsed())? })
    };
    seen.iter().filter_map(of_one).collect()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::just_ready(Progress::Serving, 1, None)]
    #[case::steady(Progress::Serving, 4, Some(0))]
    #[case::slow(Progress::Underway(String::new()), 60, None)]
    #[case::stuck_for_a_moment(Progress::Stuck(String::new()), 4, None)]
    #[case::stuck(Progress::Stuck(String::new()), 11, Some(1))]
    #[case::crashed(Progress::Failed(String::new()), 0, Some(1))]
    fn only_a_crash_counts_at_once(#[case] progress: Progress, #[case] seconds: u64, #[case] unserved: Option<usize>) {
        let workload = Workload { namespace: "shop".to_owned(), kind: Kind::Deployment, name: "web".to_owned() };
        let since = Instant::now() - patience::stretch(Duration::from_secs(seconds));
        assert_eq!(verdict(&[(workload, (progress, since))].into()).map(|failed| failed.len()), unserved);
    }
}
