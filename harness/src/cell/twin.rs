//! Which checks leave the shared cluster for another one like it.

use std::collections::{BTreeMap, BTreeSet};

use loadproof_cluster::runtime::room::Room;

use crate::{booted::Spec, catalogue::Case};

/// With fewer, another boot takes longer than it saves.
const FEWEST_CHECKS: usize = 30;

/// One check loads while the other starts its pods.
pub(super) const JOBS: usize = 2;

/// The quick checks alternate between two clusters, by the order of their ids, so that `--shuffle` moves none. Those
/// that hold up a cluster keep the shared one to themselves, if there is room for a third.
pub(super) fn spread(cases: &[&Case], room: Option<Room>) -> BTreeMap<String, Spec> {
    let quick = BTreeSet::from_iter(cases.iter().filter(|case| case.check.is_quick()).map(|case| case.id()));
    let holds_up = |case: &&Case| case.check.own_cluster().is_none() && !case.check.is_quick();
    // One more node, for a check that needs a cluster of its own.
    let fits = |clusters: usize| room.is_none_or(|room| room.nodes > clusters * Spec::SHARED.nodes);
    let clusters = match quick.len() >= FEWEST_CHECKS {
        true if fits(3) && cases.iter().any(holds_up) => Spec::TWINS,
        true if fits(2) => [Spec::TWINS[0], Spec::SHARED],
        _ => return BTreeMap::new(),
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
    #[case::many(40, 1, 7, [20, 20])]
    #[case::all_are_quick(40, 0, 7, [20, 0])]
    #[case::room_for_two(40, 1, 6, [20, 0])]
    #[case::few(29, 1, 7, [0, 0])]
    #[case::small_machine(40, 1, 4, [0, 0])]
    fn only_many_quick_checks_with_room_are_spread(
        #[case] quick: usize,
        #[case] alone: usize,
        #[case] nodes: usize,
        #[case] moved: [usize; 2],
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
