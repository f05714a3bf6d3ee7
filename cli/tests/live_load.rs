//! The promises of `loadproof load`, `images` and `unload`, on a cluster made as a user makes it.

mod load_promises;
mod own_cluster;

use std::{env, time::Instant};

use anyhow::{Result, ensure};
use load_promises::{Site, endings, pins, sending, turns, unloading};
use own_cluster::{HostImages, in_lab};

const DOCKER: &[&str] = &["docker"];
const CONTAINERD_STORE: &[&str] = &["docker", "--image-store", "containerd"];
const PODMAN: &[&str] = &["podman"];

/// CI runs the tests whose names hold this one's.
#[test]
#[ignore = "needs a live cluster: run cargo xtask test"]
fn on_docker() {
    in_lab(DOCKER, "on_docker", promises(Site::kind()));
}

macro_rules! long_tests {
    ($($name:ident: $lab:expr, $body:expr;)*) => {$(
        #[test]
        #[ignore = "needs a live cluster: run cargo xtask test --long"]
        fn $name() {
            in_lab($lab, stringify!($name), $body);
        }
    )*};
}

long_tests! {
    kind_with_the_containerd_image_store: CONTAINERD_STORE, promises(Site::kind());
    kind_with_podman: PODMAN, promises(Site::kind());
    kind_with_an_older_containerd: &["podman", "--containerd", "1.7"], promises(Site::kind());
    k3d_with_docker: DOCKER, promises(Site::k3d());
    k3d_with_the_containerd_image_store: CONTAINERD_STORE, promises(Site::k3d());
    k3d_with_podman: PODMAN, promises(Site::k3d());
    many_rounds_of_one_tag: DOCKER, many_rounds();
    a_hundred_builds: DOCKER, async { unloading::many_builds_leave_nothing(&Site::k3d().await?, 100).await };
}

/// `LOADPROOF_TEST_ROUNDS` shortens it.
async fn many_rounds() -> Result<()> {
    let rounds = env::var("LOADPROOF_TEST_ROUNDS").map_or(Ok(200), |rounds| rounds.parse())?;
    turns::the_nodes_agree_on_one_tag(&Site::k3d().await?, rounds).await
}

/// Each is tried whatever became of the one before, as a cluster takes long to make.
async fn promises(site: impl Future<Output = Result<Site>>) -> Result<()> {
    let (_images, site, mut broken) = (HostImages, site.await?, String::new());
    macro_rules! try_each {
        ($($promise:expr,)*) => {$(
            let (started, outcome) = (Instant::now(), $promise.await);
            println!("{}: {:.0?}", stringify!($promise), started.elapsed());
            broken.extend(outcome.err().map(|error| format!("\n{}: {error:#}", stringify!($promise))));
        )*};
    }
    try_each! {
        sending::only_what_changed_is_sent(&site),
        sending::a_lost_layer_is_sent_again(&site),
        sending::only_older_builds_are_restarted(&site),
        endings::a_failed_stopped_or_killed_load_changes_no_name(&site),
        endings::a_load_that_is_interrupted_takes_back_what_it_unpacked(&site),
        endings::a_load_that_falls_silent_loses_the_lock(&site),
        endings::a_stopped_push_leaves_no_name_on_the_host(),
        endings::a_base_that_is_removed_meanwhile_is_kept(&site),
        turns::loads_at_the_same_moment_all_arrive(),
        turns::the_nodes_agree_on_one_tag(&site, 2),
        turns::a_load_waits_for_the_nodes_that_it_needs(&site),
        turns::no_lock_means_no_import(&site),
        pins::only_the_newest_and_the_used_stay_pinned(&site),
        unloading::a_name_goes_unless_it_is_in_use(&site),
        unloading::only_what_nothing_needs_goes(&site),
        pins::the_kubelet_takes_only_what_is_not_pinned(&site),
        turns::the_first_node_may_be_stopped(&site),
    }
    ensure!(broken.is_empty(), broken);
    Ok(())
}
