//! How many clusters of their own the checks of a cell may have up beside the shared one.

use loadproof_cluster::runtime::room::Room;

use crate::booted::Spec;

/// More would only wait for the processors.
pub(super) const USUAL: usize = 2;

/// How many while checks wait for a job, and how many from then on.
pub(super) fn wanted(boots_pause_checks: bool, processors: u64) -> [usize; 2] {
    match processors {
        // Such a boot must first wait for the slowest check, so all of them go first.
        _ if boots_pause_checks => [8, 8],
        // The checks fill these. Boots that are put off fill the end, where the checks mostly wait.
        1 | 2 => [1, USUAL],
        _ => [USUAL, USUAL],
    }
}

/// Each has one node. Never none: a check that cannot fit is tried, and its error says what ran out.
pub(super) fn fitting(room: Option<Room>, twins: usize) -> usize {
    room.map_or(USUAL, |room| room.nodes.saturating_sub((1 + twins) * Spec::SHARED.nodes).max(1))
}

#[cfg(test)]
mod tests {
    use loadproof_cluster::runtime::room::Scarce;

    use super::*;

    #[test]
    fn a_small_machine_boots_fewer_at_once() {
        let beside = |(nodes, twins)| fitting(Some(Room { nodes, scarce: Scarce::Memory }), twins);
        assert_eq!([(0, 0), (3, 0), (4, 0), (7, 2), (40, 2)].map(beside), [1, 1, 2, 1, 34]);
    }

    #[test]
    fn at_most_two_are_wanted_unless_boots_pause_checks() {
        assert_eq!([0, 2, 64].map(|processors| wanted(false, processors)), [[2, 2], [1, 2], [2, 2]]);
        assert_eq!(wanted(true, 2), [8, 8]);
    }
}
