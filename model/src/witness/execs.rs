//! The commands that a loader ran in containers, as the engine recorded them.

use serde::{Deserialize, Serialize};

/// One of a loader's commands. Times are nanoseconds since 1970.
#[derive(Clone, Debug, PartialEq)]
pub struct Exec {
    /// The node that it ran on, or `None` for a helper whose work every node needs.
    pub node: Option<String>,
    /// Its words.
    pub command: String,
    /// Its place in the loader's order. A command needs those of every earlier step to have ended.
    pub step: usize,
    /// When the loader asked for it.
    pub created_ns: i64,
    /// When it ended, if it has.
    pub ended_ns: Option<i64>,
    /// Whether the engine could not hand over its output, as the loader had closed the connection.
    pub was_abandoned: bool,
}

/// A command that the loader did not wait for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unawaited {
    /// The one node that this can have harmed, or `None` if it can have harmed any.
    pub node: Option<String>,
    /// What the engine recorded, in one line.
    pub(crate) evidence: String,
}

/// The commands that had not ended when the loader hung up on them, went on to a later step, or exited.
pub fn unawaited(execs: &[Exec], loader_ended_ns: i64) -> Vec<Unawaited> {
    let of_one = |exec: &Exec| {
        let next = execs.iter().filter(|other| other.step > exec.step).min_by_key(|other| other.created_ns);
        let (went_on_ns, how) = match next {
            Some(next) => (next.created_ns, format!("went on to `{}`", next.command)),
            None => (loader_ended_ns, "exited".to_owned()),
        };
        // With no end on record, the events may as well have been lost.
        let what = match exec.ended_ns.filter(|ended_ns| *ended_ns > went_on_ns) {
            Some(ended_ns) => format!("{how} {} ms", (ended_ns - went_on_ns) / 1_000_000),
            None if exec.was_abandoned => "hung up".to_owned(),
            None => return None,
        };
        let place = exec.node.as_ref().map(|node| format!(" on {node}")).unwrap_or_default();
        let evidence = format!("the loader {what} before `{}`{place} ended", exec.command);
        Some(Unawaited { node: exec.node.clone(), evidence })
    };
    execs.iter().filter_map(of_one).collect()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn exec(step: usize, node: Option<&str>, created_ms: i64, ended_ms: Option<i64>) -> Exec {
        Exec {
            node: node.map(str::to_owned),
            command: ["save", "import", "rm"][step].to_owned(),
            step,
            created_ns: created_ms * 1_000_000,
            ended_ns: ended_ms.map(|ms| ms * 1_000_000),
            was_abandoned: false,
        }
    }

    #[test]
    fn a_command_that_the_loader_hung_up_on_can_have_harmed_its_own_node() {
        let execs = [exec(1, Some("a"), 0, Some(1)), Exec { was_abandoned: true, ..exec(1, Some("b"), 0, Some(1)) }];
        let evidence = "the loader hung up before `import` on b ended".to_owned();
        assert_eq!(unawaited(&execs, 30_000_000), [Unawaited { node: Some("b".into()), evidence }]);
    }

    #[rstest]
    #[case::all_awaited([Some(9), Some(19), Some(20), Some(29)], &[])]
    #[case::save([Some(13), Some(19), Some(19), Some(29)], &["the loader went on to `import` 3 ms before `save` ended"])]
    #[case::import([Some(9), Some(19), Some(24), Some(29)], &["the loader went on to `rm` 4 ms before `import` on b ended"])]
    #[case::last([Some(9), Some(19), Some(19), Some(35)], &["the loader exited 5 ms before `rm` ended"])]
    #[case::events_lost([None; 4], &[])]
    fn only_an_end_after_the_next_step_is_evidence(#[case] ends: [Option<i64>; 4], #[case] expected: &[&str]) {
        let execs = [
            exec(0, None, 0, ends[0]),
            exec(1, Some("a"), 10, ends[1]),
            exec(1, Some("b"), 11, ends[2]),
            exec(2, None, 20, ends[3]),
        ];
        assert_eq!(Vec::from_iter(unawaited(&execs, 30_000_000).into_iter().map(|one| one.evidence)), expected);
    }
}
