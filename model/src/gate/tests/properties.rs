//! What holds of any reports, with a fixed seed.

use std::collections::BTreeSet;

use proptest::{
    collection::vec,
    prelude::*,
    strategy::ValueTree,
    test_runner::{Config, RngSeed, TestRunner},
};

use super::*;

const SETTINGS: [&str; 4] =
    ["", "allow-skips = ['s']", "strict = true", "profile = 'quick'\nallow-skips = ['s/0', 's/5']"];

/// Each makes one check worse than it is, or leaves it so.
const BLOWS: [fn(&mut CheckReport); 8] = [
    strike,
    |check| {
        if check.verdict == Verdict::Pass {
            known(check, "2999-01-01");
            check.known_fault = Some(if check.check == "1" { "k#1" } else { "own" }.into());
        }
    },
    |check| {
        if check.verdict == Verdict::Pass {
            skip(check, "why")
        }
    },
    |check| {
        if check.known_fault.is_some() {
            known(check, "2020-01-01")
        }
    },
    fail,
    |check| check.flaky = true,
    |check| check.verdict = Verdict::Error,
    |check| *check = CheckReport::new("s", &check.check, Verdict::Fail),
];

fn config() -> Config {
    Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Mostly of the first three, which a green gate may have.
fn blow() -> impl Strategy<Value = (usize, usize)> {
    (0..SIZE, prop_oneof![9 => 0..3_usize, 1 => 3..BLOWS.len()])
}

fn damaged() -> impl Strategy<Value = (String, CellReport)> {
    (0..SETTINGS.len(), vec(blow(), 0..7)).prop_map(|(setting, blows)| {
        let cell = podman(|cell| blows.into_iter().for_each(|(check, blow)| BLOWS[blow](&mut cell.checks[check])));
        (format!("{ONLY_PODMAN}{}", SETTINGS[setting]), cell)
    })
}

/// The kinds of its objections.
fn kinds(policy: &str, sources: &[Source]) -> BTreeSet<String> {
    let objections = gate(policy, sources, &[]).objections.unwrap();
    objections.iter().map(|objection| objection.split(':').next().unwrap().to_owned()).collect()
}

#[test]
fn the_reports_of_these_tests_are_of_both_colours() {
    let mut runner = TestRunner::new(config());
    let samples = (0..100).map(|_| damaged().new_tree(&mut runner).unwrap().current());
    let green = samples.filter(|(policy, cell)| kinds(policy, &[source("", cell.clone())]).is_empty()).count();
    assert!((25..75).contains(&green), "{green}");
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn sharding_never_matters((policy, cell) in damaged(), count in 1..7_usize, places in vec(0..60_usize, SIZE)) {
        prop_assert_eq!(kinds(&policy, &sharded(&cell, count, &places)), kinds(&policy, &[source("", cell)]));
    }

    #[test]
    fn order_never_matters(
        (policy, one) in damaged(),
        (_, again) in damaged(),
        places in vec(0..60_usize, SIZE),
        order in Just(vec![0, 1, 2, 3]).prop_shuffle(),
    ) {
        let sources = [sharded(&one, 3, &places), vec![source("again", again)]].concat();
        let shuffled: Vec<Source> = order.into_iter().map(|index: usize| sources[index].clone()).collect();
        prop_assert_eq!(kinds(&policy, &shuffled), kinds(&policy, &sources));
    }

    #[test]
    fn no_result_made_worse_turns_red_into_green((policy, cell) in damaged(), (check, blow) in blow()) {
        let is_red = |cell: CellReport| !kinds(&policy, &[source("", cell)]).is_empty();
        let (mut worse, mut shorter) = (cell.clone(), cell.clone());
        BLOWS[blow](&mut worse.checks[check]);
        shorter.checks.remove(check);
        prop_assert!(!is_red(cell) || is_red(worse));
        prop_assert!(is_red(shorter));
    }

    #[test]
    fn a_further_report_never_hides_a_bad_result((policy, one) in damaged(), (_, again) in damaged()) {
        let (one, again) = (source("one", one), source("again", again));
        prop_assert!(kinds(&policy, std::slice::from_ref(&one)).is_empty() || !kinds(&policy, &[one, again]).is_empty());
    }
}
