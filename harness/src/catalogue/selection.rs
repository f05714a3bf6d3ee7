//! Chooses and orders the checks of a cell: profiles, shards and shuffling.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use loadproof_model::verdict::Rules;

use crate::{
    catalogue::Case,
    report::{Profile, Shard},
};

// Rough seconds that each adds to a run on two cores, for balancing shards.
const OWN_CLUSTER: usize = 40;
const ALONE_CHECK: usize = 10;
const SHORT_CHECK: usize = 3;

/// Whether a profile takes this check.
pub fn is_in_profile(case: &Case, profile: Profile) -> bool {
    match profile {
        Profile::Seeds => case.is_seed,
        Profile::Quick => case.check.is_quick(),
        Profile::Full => true,
    }
}

/// One shard's checks, in their given order. Checks that share a cluster of their own stay together.
pub fn shard(cases: Vec<Case>, shard: Shard) -> Vec<Case> {
    let group = |case: &Case| case.check.own_cluster().map_or_else(|| case.id(), |cluster| cluster.name.to_owned());
    let mut groups: BTreeMap<String, Vec<&Case>> = BTreeMap::new();
    cases.iter().for_each(|case| groups.entry(group(case)).or_default().push(case));
    let mut groups: Vec<(String, usize)> = groups.into_iter().map(|(name, cases)| (name, cost(cases))).collect();
    groups.sort_by_key(|(_, cost)| Reverse(*cost));

    let mut loads = vec![0; shard.count];
    groups.retain(|(_, cost)| {
        let lightest = (0..shard.count).min_by_key(|index| loads[*index]).unwrap_or(0);
        loads[lightest] += cost;
        lightest + 1 == shard.index
    });
    cases.into_iter().filter(|case| groups.iter().any(|(name, _)| *name == group(case))).collect()
}

/// Rough seconds that these checks take, without booting the shared cluster.
pub fn cost<'a>(cases: impl IntoIterator<Item = &'a Case>) -> usize {
    let mut booted = Vec::new();
    let cost = |case: &Case| {
        let own = case.check.own_cluster().map(|cluster| cluster.name).filter(|name| !booted.contains(name));
        booted.extend(own);
        let usual = if case.check.is_alone { ALONE_CHECK } else { SHORT_CHECK };
        own.map_or(0, |_| OWN_CLUSTER) + case.check.slow_s.unwrap_or(usual)
    };
    cases.into_iter().map(cost).sum()
}

/// The order in which to start checks. Slow ones come first, so that the others fill the time beside them. Those that
/// disturb a cluster wait for all before them, so they come last.
pub fn order(cases: &mut [Case], shuffle: Option<u64>) {
    if let Some(seed) = shuffle {
        fastrand::Rng::with_seed(seed).shuffle(cases);
    }
    cases.sort_by_key(|Case { check, .. }| {
        // A shorter one would hold up the first verdicts, and fits into the last wait for a node's status.
        let slow_s = check.slow_s.filter(|seconds| *seconds > 30);
        (check.is_alone, Reverse(slow_s), check.second_cluster.is_none())
    });
}

/// The chosen checks and the controls of their known faults, in the order of `all`.
pub(crate) fn with_controls(chosen: &[Case], all: Vec<Case>, rules: &Rules) -> Vec<Case> {
    let mut ids: BTreeSet<String> = chosen.iter().map(Case::id).collect();
    ids.extend(chosen.iter().flat_map(|case| rules.controls(&case.id())).map(str::to_owned));
    all.into_iter().filter(|case| ids.contains(&case.id())).collect()
}
