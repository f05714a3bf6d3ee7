//! What must hold of the catalogue, the known faults and the snapshots together.

use std::collections::{BTreeMap, BTreeSet};

use loadproof_harness::{
    catalogue::{Case, selection},
    report::{Profile, Shard},
    saboteur::Saboteur,
};
use loadproof_model::cell::{ProviderKind, RuntimeKind};
use rstest::rstest;
use strum::VariantArray;

use crate::{SNAPSHOTS, catalogue, expectations, snapshot, suite};

#[test]
fn no_two_checks_share_a_name_or_a_claim() {
    let ids = suite().check_ids();
    assert_eq!(BTreeSet::from_iter(&ids).len(), ids.len());
    let claims: Vec<&str> = catalogue().iter().flat_map(|scenario| &scenario.checks).map(|check| check.claim).collect();
    assert_eq!(BTreeSet::from_iter(&claims).len(), claims.len());
}

#[test]
fn every_check_names_what_makes_it_fail() {
    for Case { check, name, .. } in suite().cases_of_every_cell() {
        let has_a_saboteur = check.saboteurs.iter().any(|saboteur| *saboteur != Saboteur::DoNothing);
        assert!(has_a_saboteur != check.is_provoked(), "{name} needs either a saboteur or a provoked cause");
    }
}

#[test]
fn every_saboteur_is_set_on_some_check() {
    let used: BTreeSet<Saboteur> =
        suite().cases_of_every_cell().into_iter().flat_map(|case| case.check.saboteurs).collect();
    assert_eq!(used, Saboteur::VARIANTS.iter().copied().collect());
}

/// A check that waited for room for two clusters of its own could wait for ever.
#[test]
fn a_second_cluster_stands_beside_the_shared_one_and_a_name_means_one_size() {
    let mut sizes = BTreeMap::new();
    for Case { check, name, .. } in suite().cases_of_every_cell() {
        assert!(check.second_cluster.is_none() || check.cluster.name == "shared", "{name}");
        if let Some(cluster) = check.own_cluster() {
            assert_eq!(*sizes.entry(cluster.name).or_insert(cluster.nodes), cluster.nodes, "{name}");
        }
    }
}

#[rstest]
fn shards_hold_each_check_once_and_are_balanced(
    #[values(ProviderKind::Kind, ProviderKind::K3d)] provider: ProviderKind,
    #[values(2, 3, 4, 6)] count: usize,
) {
    let all = suite().cases(provider, RuntimeKind::Docker);
    assert!(all.len() >= 60 && all.iter().filter(|case| selection::is_in_profile(case, Profile::Quick)).count() >= 40);
    let shards: Vec<Vec<Case>> =
        (1..=count).map(|index| selection::shard(all.clone(), Shard { index, count })).collect();
    let sorted = |cases: Vec<Case>| {
        let mut ids: Vec<String> = cases.iter().map(Case::id).collect();
        ids.sort();
        ids
    };
    assert_eq!(sorted(shards.concat()), sorted(all));
    let costs: Vec<usize> = shards.iter().map(selection::cost).collect();
    assert!(costs.iter().max().unwrap() * 4 <= costs.iter().min().unwrap() * 5, "{costs:?}");
}

#[test]
fn the_two_longest_checks_go_to_different_shards() {
    let first = selection::shard(suite().cases(ProviderKind::Kind, RuntimeKind::Docker), Shard { index: 1, count: 2 });
    assert_eq!(first.iter().filter(|case| ["large-layer", "sixty-images"].contains(&&*case.name)).count(), 1);
}

#[rstest]
fn the_longest_checks_start_first_and_those_that_disturb_last(#[values(None, Some(1))] shuffle: Option<u64>) {
    let mut all = suite().cases(ProviderKind::Kind, RuntimeKind::Docker);
    selection::order(&mut all, shuffle);
    assert_eq!(BTreeSet::from([&*all[0].name, &*all[1].name]), ["large-layer", "sixty-images"].into());
    assert!(all.is_sorted_by_key(|case| case.check.is_alone));
}

#[test]
fn every_known_fault_has_a_reproducer_a_way_out_and_a_control_that_it_does_not_fail() {
    for fault in expectations().unwrap().known_faults.iter() {
        assert!(fault.reproducer.is_some() && !fault.avoid.is_empty(), "{}", fault.id);
        // The control of a race that can strike anywhere is the check's own next attempt.
        assert_eq!(fault.control.is_none(), fault.strikes_anywhere(), "{}", fault.id);
    }
}

#[test]
fn every_snapshot_opens_and_belongs_to_a_check_or_to_one_of_its_known_faults() {
    let mut names = suite().check_ids();
    for fault in expectations().unwrap().known_faults.iter() {
        names.extend(fault.checks.iter().map(|check| format!("{check}.{}", fault.id.replace('#', "-"))));
    }
    let paths = SNAPSHOTS.dirs().flat_map(|folder| folder.files()).map(|file| file.path().to_str().unwrap());
    let stems: Vec<&str> = paths.filter_map(|path| path.strip_suffix(".snap")).collect();
    assert!(!stems.is_empty());
    for stem in stems {
        assert!(names.iter().any(|name| name == stem), "{stem}");
        let (scenario, name) = stem.split_once('/').unwrap();
        let body = snapshot(scenario, name).expect(stem);
        assert!(body.starts_with("store, on ") && !body.contains("lp-"), "{stem}");
    }
}

/// Also a check that passes in no cell yet: an upstream fix must not end in an error for lack of a snapshot.
#[test]
fn every_check_with_a_listing_has_a_healthy_snapshot() {
    let mut without = suite().cases_of_every_cell();
    without.retain(|case| snapshot(case.scenario, &case.name).is_none());
    let with_no_image_of_their_own = [
        "preloaded-under-proxy/images-resolve",
        "preloaded-under-proxy/starts-without-pulls",
        "preloaded-under-proxy/misnamed",
        "malformed-status-names/cri-o-names",
        "registry-and-proxy/name-not-in-no-proxy",
    ];
    assert_eq!(Vec::from_iter(without.iter().map(Case::id)), with_no_image_of_their_own);
}
