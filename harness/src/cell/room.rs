//! How many clusters of their own the checks of a cell may have up beside the shared one.

use loadproof_cluster::runtime::room::Room;

use crate::booted::Spec;

/// More would only wait for the processors.
pub(super) const MOST_OWN_CLUSTERS: usize = 2;

/// Each has one node. Never none: a check that cannot fit is tried, and its error says what ran out.
pub(super) fn own_clusters(room: Option<Room>) -> usize {
    room.map_or(MOST_OWN_CLUSTERS, |room| room.nodes.saturating_sub(Spec::SHARED.nodes).clamp(1, MOST_OWN_CLUSTERS))
}

#[cfg(test)]
mod tests {
    use loadproof_cluster::runtime::room::Scarce;

    use super::*;

    #[test]
    fn a_small_machine_boots_fewer_at_once() {
        let beside = |nodes| own_clusters(Some(Room { nodes, scarce: Scarce::Memory }));
        assert_eq!([0, 3, 4, 40].map(beside), [1, 1, 2, 2]);
    }
}
