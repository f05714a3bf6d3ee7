//! How much CPU time our pods ask for.
//!
//! A pod that asks for none gets 0.2 % of a busy control-plane node. On cgroup v1, runc then gives up on freezing
//! its starved container, and it never starts. Pods that ask for more than the node has are refused.

use k8s_openapi::api::core::v1::Node;

/// A little more than kind's control plane, CoreDNS and kindnetd ask for.
const TAKEN_BY_THE_SYSTEM: usize = 1000;

/// As much as etcd asks for.
const ENOUGH: usize = 100;

/// A check has one pod on a node as its witness, and may keep another running.
const PODS_OF_A_CHECK: usize = 2;

/// The millicores that fit on every node for each pod, when this many checks work at once.
pub(super) fn millicores_of_a_pod(nodes: &[Node], jobs: usize) -> usize {
    let smallest = nodes.iter().map(|node| allocatable_millicores(node).unwrap_or(0)).min().unwrap_or(0);
    (smallest.saturating_sub(TAKEN_BY_THE_SYSTEM) / (PODS_OF_A_CHECK * jobs)).min(ENOUGH)
}

fn allocatable_millicores(node: &Node) -> Option<usize> {
    let quantity = &node.status.as_ref()?.allocatable.as_ref()?.get("cpu")?.0;
    match quantity.strip_suffix('m') {
        Some(millicores) => millicores.parse().ok(),
        None => quantity.parse::<usize>().ok().map(|cores| cores * 1000),
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    #[rstest]
    #[case::two_cores(&["2", "2"], 4, 100)]
    #[case::many_jobs(&["2", "2"], 20, 25)]
    #[case::one_small_node(&["64", "1400m"], 4, 50)]
    #[case::one_core(&["1"], 4, 0)]
    #[case::unreadable(&["2", "1k"], 4, 0)]
    fn all_pods_together_fit_on_the_smallest_node(#[case] cpus: &[&str], #[case] jobs: usize, #[case] expected: usize) {
        let node = |cpu| serde_json::from_value(json!({"status": {"allocatable": {"cpu": cpu}}})).unwrap();
        assert_eq!(millicores_of_a_pod(&Vec::from_iter(cpus.iter().map(node)), jobs), expected);
    }
}
