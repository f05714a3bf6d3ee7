//! Judges a reference at each place that it passes, and a Job by its UIDs.

use super::lookup_name;
use crate::finding::{Finding, FindingId};

/// One place that a reference passes.
#[derive(Clone, Debug, PartialEq)]
pub struct Hop {
    /// The place, as in `the Job's spec`.
    pub place: &'static str,
    /// What stands there in the reference's stead. Any one of these may be it.
    pub names: Vec<String>,
}

/// A finding for the first hop that does not hold the whole reference, in its short or its full spelling.
pub fn judge(reference: &str, hops: &[Hop]) -> Option<Finding> {
    let full = lookup_name(reference);
    let Hop { place, names } = hops.iter().find(|hop| hop.names.iter().all(|name| lookup_name(name) != full))?;
    let is_start = |cut: &&str| !cut.is_empty() && (reference.starts_with(cut) || full.starts_with(cut));
    // A name that has lost its tag gets `latest` from whoever completes it.
    let (id, what) = match names.iter().map(|name| name.trim_end_matches(":latest")).find(is_start) {
        Some(cut) => (FindingId::Truncated, format!("was cut at {} characters", cut.len())),
        None => (FindingId::Misnamed, "became another name".to_owned()),
    };
    let finding = Finding::new(id, format!("{reference} {what} in {place}"));
    Some(finding.about(reference).because(format!("{place} has [{}]", names.join(", "))))
}

/// A finding if the Job that runs `reference` had more than one UID.
pub fn recreated(reference: &str, uids: &[String]) -> Option<Finding> {
    (uids.len() > 1).then(|| {
        Finding::new(FindingId::Recreated, format!("the Job of {reference} was made again before it completed"))
            .about(reference)
            .because(format!("its UIDs: {}", uids.join(", ")))
    })
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::the_full_spelling(["aa/bbbb/cc:v12", "docker.io/aa/bbbb/cc:v12"], None)]
    #[case(["aa/bbbb/", "aa/b"], Some("was cut at 8 characters in the first"))]
    #[case(["aa/bbbb/cc:v12", "aa/bbbb/cc:v1"], Some("was cut at 13 characters in the second"))]
    #[case(["docker.io/aa/bb:latest", ""], Some("was cut at 15 characters in the first"))]
    #[case(["aa/bbbb/cc:v12", "aa/bbbb/cc:v123"], Some("became another name in the second"))]
    #[case(["", ""], Some("became another name in the first"))]
    fn the_first_hop_that_differs_is_blamed(#[case] names: [&str; 2], #[case] blame: Option<&str>) {
        let hop = |place, name: &str| Hop { place, names: vec![name.to_owned()] };
        let finding = judge("aa/bbbb/cc:v12", &[hop("the first", names[0]), hop("the second", names[1])]);
        assert_eq!(finding.map(|finding| finding.message), blame.map(|blame| format!("aa/bbbb/cc:v12 {blame}")));
    }

    #[test]
    fn a_second_uid_is_a_new_job() {
        let uids = ["a", "b"].map(str::to_owned);
        assert_eq!(recreated("app", &uids[..1]), None);
        assert_eq!(recreated("app", &uids).unwrap().evidence, ["its UIDs: a, b"]);
    }
}
