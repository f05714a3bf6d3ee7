//! Which checks leave the shared cluster for a second one like it.

use std::collections::BTreeSet;

use loadproof_cluster::runtime::room::Room;

use crate::{booted::Spec, catalogue::Case};

/// With fewer, the second boot takes longer than it saves.
const FEWEST_CHECKS: usize = 30;

/// Every other one of the checks that could, by the order of their ids, so that `--shuffle` moves none.
pub(super) fn half_of(cases: &[&Case], room: Option<Room>) -> BTreeSet<String> {
    let able = cases.iter().filter(|case| case.check.is_quick());
    let able: BTreeSet<String> = able.map(|case| case.id()).collect();
    // One more node, for a check that needs a cluster of its own.
    let fits = room.is_none_or(|room| room.nodes > Spec::SHARED.nodes + Spec::TWIN.nodes);
    if fits && able.len() >= FEWEST_CHECKS { able.into_iter().step_by(2).collect() } else { BTreeSet::new() }
}

#[cfg(test)]
mod tests {
    use loadproof_cluster::runtime::room::Scarce;
    use loadproof_model::cell::{ProviderKind, RuntimeKind};
    use rstest::rstest;

    use super::*;
    use crate::catalogue::{Check, Scenario};

    #[rstest]
    #[case::many(40, 5, 20)]
    #[case::few(29, 5, 0)]
    #[case::small_machine(40, 4, 0)]
    fn only_many_checks_with_room_are_spread(#[case] count: usize, #[case] nodes: usize, #[case] moved: usize) {
        let check = |name: String| Check::new(name.leak(), "", async |_| Ok(()));
        let checks = (0..count).map(|number| check(number.to_string())).chain([check("!".into()).alone()]).collect();
        let scenario = Scenario { name: "s", story: "", cause: "", advice: "", links: &[], is_seed: false, checks };
        let cases = scenario.cases(ProviderKind::K3d, RuntimeKind::Docker);
        let half = half_of(&Vec::from_iter(&cases), Some(Room { nodes, scarce: Scarce::Memory }));
        assert_eq!((half.len(), half.contains("s/!")), (moved, false));
    }
}
