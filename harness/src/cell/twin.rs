//! Which checks leave the shared cluster for another one like it.

use std::collections::{BTreeMap, BTreeSet};

use loadproof_cluster::runtime::room::Room;

use crate::{booted::Spec, catalogue::Case};

/// For fewer, another boot takes longer than it saves.
const CHECKS_FOR_A_BOOT: usize = 30;

/// One check loads while the other starts its pods.
pub(super) const JOBS: usize = 2;

/// The quick checks are dealt out by the order of their ids, so that `--shuffle` moves none. Slow checks and those that
/// must be alone hold up their cluster, so they keep the shared one to themselves if there is room.
pub(super) fn spread(cases: &[&Case], room: Option<Room>) -> BTreeMap<String, Spec> {
    let quick = BTreeSet::from_iter(cases.iter().filter(|case| case.check.is_quick()).map(|case| case.id()));
    let is_held_up = cases.iter().any(|case| case.check.own_cluster().is_none() && !case.check.is_quick());
    let wanted = (1 + quick.len() / CHECKS_FOR_A_BOOT).min(Spec::TWINS.len());
    // One node is left for a check that needs a cluster of its own.
    let fitting = room.map_or(1, |room| (room.nodes.saturating_sub(1) / Spec::SHARED.nodes).saturating_sub(1));
    let clusters = match wanted > 1 && is_held_up && fitting >= wanted {
        true => Spec::TWINS[..wanted].to_vec(),
        false => [&Spec::TWINS[..fitting.min(wanted - 1)], &[Spec::SHARED]].concat(),
    };
    quick.into_iter().zip(clusters.into_iter().cycle()).collect()
}

#[cfg(test)]
mod tests {
    use loadproof_cluster::runtime::room::Scarce;
    use loadproof_model::cell::{ProviderKind, RuntimeKind};
    use rstest::rstest;

    use super::*;
    use crate::catalogue::{Check, Scenario};

    #[rstest]
    #[case::many(90, 1, 9, [30, 30, 30])]
    #[case::some(40, 1, 9, [20, 20, 0])]
    #[case::few(29, 1, 9, [0, 0, 0])]
    #[case::all_are_quick(90, 0, 9, [30, 30, 0])]
    #[case::room_for_two_twins(90, 1, 8, [30, 30, 0])]
    #[case::room_for_one(90, 1, 5, [45, 0, 0])]
    #[case::small_machine(90, 1, 4, [0, 0, 0])]
    fn only_many_quick_checks_with_room_are_spread(
        #[case] quick: usize,
        #[case] alone: usize,
        #[case] nodes: usize,
        #[case] moved: [usize; 3],
    ) {
        let check = |name: String| Check::new(name.leak(), "", async |_| Ok(()));
        let alone = (0..alone).map(|_| check("!".into()).alone());
        let checks = (0..quick).map(|number| check(number.to_string())).chain(alone).collect();
        let scenario = Scenario { name: "s", story: "", cause: "", advice: "", links: &[], is_seed: false, checks };
        let cases = scenario.cases(ProviderKind::K3d, RuntimeKind::Docker);
        let places = spread(&Vec::from_iter(&cases), Some(Room { nodes, scarce: Scarce::Memory }));
        assert_eq!(Spec::TWINS.map(|twin| places.values().filter(|spec| spec.name == twin.name).count()), moved);
        assert!(!places.contains_key("s/!"));
    }
}
