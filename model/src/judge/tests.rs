//! The judge on listings made for the purpose. These test the judge, and are no conformance result.

use rstest::rstest;

use super::*;
use crate::{
    finding::{FindingId, FindingId::*, Witness},
    witness::{
        status::{Status, StatusImage},
        store::{CriImage, Details},
    },
};

const A: &str = "example.test/a:v1";
const B: &str = "example.test/b:v1";

fn content(marker: &str) -> Content {
    Content { id: format!("sha256:{marker:-<64}"), marker: Some(marker.to_owned()) }
}

fn both() -> Vec<Wanted> {
    vec![Wanted::new(A, Some(content("a"))), Wanted::new(B, Some(content("b")))]
}

/// A store with these names, each leading to the content of a marker.
fn store(names: &[(&str, &str)]) -> Store {
    let mut store = Store::default();
    for (name, marker) in names {
        let id = content(marker).id;
        store.names.insert((*name).to_owned());
        let details = Details { target: id.clone(), platforms: vec!["linux/amd64".to_owned()], lacks: None };
        store.details.insert((*name).to_owned(), details);
        if store.image(&id).is_none() {
            store.images.push(CriImage { id: id.clone(), size: 10, ..CriImage::default() });
        }
        store.images.iter_mut().find(|image| image.id == id).unwrap().repo_tags.push(lookup_name(name));
    }
    store
}

/// A node whose pods run what its store says.
fn node(names: &[(&str, &str)]) -> Evidence {
    let outcome = |wanted: &str| {
        names
            .iter()
            .find(|(name, _)| *name == wanted)
            .map_or(ContainerFate::NeverPull, |(_, marker)| ContainerFate::Printed((*marker).to_owned()))
    };
    let pods = [A, B].map(|name| (name.to_owned(), outcome(name))).into();
    Evidence {
        node: "n".to_owned(),
        platform: "linux/amd64".to_owned(),
        store: Some(store(names)),
        pods,
        ..Evidence::default()
    }
}

fn claim(status: Option<i32>, promise: Promise) -> Claim {
    Claim { status, ending: "ended".to_owned(), promise }
}

fn ids(judgement: &Judgement) -> Vec<FindingId> {
    judgement.findings.iter().map(|finding| finding.id).collect()
}

#[rstest]
#[case::right(&[(A, "a"), (B, "b")], &[])]
#[case::merged(&[(A, "a"), (B, "a")], &[Merged])]
#[case::swapped(&[(A, "b"), (B, "a")], &[Swapped, Swapped])]
#[case::missing(&[(A, "a")], &[Missing, FalseSuccess])]
#[case::a_stranger(&[(A, "a"), (B, "z")], &[WrongContent])]
#[case::cut(&[(A, "a"), ("example.test/b:v", "b")], &[Truncated])]
#[case::under_localhost(&[(A, "a"), ("localhost/b:v1", "b")], &[Misnamed])]
#[case::another_image_with_a_shorter_name(&[(A, "a"), ("example.test/b:v", "z")], &[Missing, FalseSuccess])]
#[case::under_a_longer_name(&[(A, "a"), ("example.test/b:v1-old", "b")], &[Misnamed])]
#[case::a_malformed_bystander(&[(A, "a"), (B, "b"), ("host:<none>", "z")], &[MalformedName])]
fn a_load_that_exited_0_is_judged_by_what_arrived(#[case] names: &[(&str, &str)], #[case] expected: &[FindingId]) {
    let judgement = judge(&both(), Some(&claim(Some(0), Promise::Loads)), &[node(names)]);
    assert_eq!((ids(&judgement), judgement.doubts.len()), (expected.to_vec(), 0));
}

#[rstest]
#[case(Some(1), Promise::Loads, true, &[FalseFailure])]
#[case(Some(1), Promise::Loads, false, &[LoadFailed])]
#[case(Some(1), Promise::MayRefuse, true, &[FalseFailure])]
#[case(Some(1), Promise::MayRefuse, false, &[])]
#[case(Some(0), Promise::MayRefuse, false, &[Missing, Missing, FalseSuccess])]
#[case(Some(1), Promise::MustRefuse, false, &[])]
#[case(Some(0), Promise::MustRefuse, true, &[FalseSuccess])]
#[case(None, Promise::MayRefuse, true, &[Hung])]
#[case(None, Promise::MustRefuse, false, &[Hung])]
fn the_exit_status_is_evidence_too(
    #[case] status: Option<i32>,
    #[case] promise: Promise,
    #[case] arrived: bool,
    #[case] expected: &[FindingId],
) {
    let names: &[(&str, &str)] = if arrived { &[(A, "a"), (B, "b")] } else { &[] };
    assert_eq!(ids(&judge(&both(), Some(&claim(status, promise)), &[node(names)])), expected);
}

#[test]
fn a_crash_is_no_refusal() {
    assert_eq!(judge(&both(), Some(&claim(Some(137), Promise::MustRefuse)), &[node(&[])]).doubts.len(), 1);
}

#[test]
fn a_merge_is_seen_by_each_witness_alone_and_told_once_by_both() {
    let seen = node(&[(A, "a"), (B, "a")]);
    let witnesses = |evidence: Evidence| {
        let judgement = judge(&both(), None, &[evidence]);
        assert_eq!(ids(&judgement), [Merged]);
        judgement.findings[0].witnesses.clone()
    };
    assert_eq!(witnesses(Evidence { store: None, ..seen.clone() }), [Witness::Pod]);
    assert_eq!(witnesses(Evidence { pods: BTreeMap::new(), ..seen.clone() }), [Witness::Store]);
    assert_eq!(witnesses(seen), [Witness::Store, Witness::Pod]);
}

#[test]
fn a_name_that_only_the_tidy_list_has_is_no_use_to_a_pod() {
    let evidence = Evidence { pods: BTreeMap::new(), ..node(&[("app:v1", "a")]) };
    assert!(evidence.store.as_ref().unwrap().images[0].has_name("docker.io/library/app:v1"));
    assert_eq!(ids(&judge(&[Wanted::new("app:v1", Some(content("a")))], None, &[evidence])), [Misnamed]);
}

#[test]
fn an_image_that_is_gone_is_collected_only_on_the_kubelets_word_about_its_id() {
    let stays = [Wanted { expectation: Expectation::Stays, ..both().remove(0) }];
    let after = |marker: &str| {
        let collection =
            Collection { removals: vec![format!("Removing image {}", content(marker).id)], thresholds: String::new() };
        ids(&judge(&stays, None, &[Evidence { collection: Some(collection), ..node(&[]) }]))
    };
    assert_eq!((after("a"), after("z")), (vec![GarbageCollected], vec![Removed]));
    // Owning up to a failure does not excuse harm to an earlier image.
    assert_eq!(ids(&judge(&stays, Some(&claim(Some(1), Promise::MustRefuse)), &[node(&[])])), [Removed]);
}

#[test]
fn earlier_content_is_stale_and_a_spared_node_must_stay_empty() {
    let reloaded = Wanted { earlier: vec![content("old")], ..both().remove(0) };
    assert_eq!(ids(&judge(&[reloaded], None, &[node(&[(A, "old")])])), [Stale]);
    let absent = [Wanted { expectation: Expectation::Absent, ..both().remove(0) }];
    assert_eq!(ids(&judge(&absent, None, &[node(&[(A, "a")])])), [Unexpected]);
    assert_eq!(judge(&absent, None, &[node(&[])]), Judgement::default());
}

#[test]
fn what_nobody_saw_is_a_doubt_and_never_a_pass() {
    let mut unsure = node(&[(A, "a"), (B, "b")]);
    unsure.pods.insert(B.to_owned(), ContainerFate::Unsure("OOMKilled".to_owned()));
    let unseen = Evidence { node: "n".to_owned(), ..Evidence::default() };
    for nodes in [vec![unsure], vec![unseen], vec![]] {
        let judgement = judge(&both(), Some(&claim(Some(1), Promise::Loads)), &nodes);
        assert!(judgement.findings.is_empty() && !judgement.doubts.is_empty());
    }
}

#[rstest]
#[case::agrees(&[(&[A][..], 10)], None, &[])]
#[case::lacks_it(&[], None, &[StatusMismatch])]
#[case::another_size(&[(&[A][..], 11)], None, &[StatusMismatch])]
#[case::lists_what_is_gone(&[(&[A][..], 10), (&[B][..], 10)], None, &[StatusMismatch])]
#[case::crowded_out(&[(&["big:v1"][..], 99)], Some(1), &[])]
#[case::not_crowded_out_by_a_smaller_one(&[(&["small:v1"][..], 1)], Some(1), &[StatusMismatch])]
#[case::malformed(&[(&[A, "<none>@<none>"][..], 10)], None, &[MalformedName])]
fn the_status_must_agree_within_its_caps(
    #[case] images: &[(&[&str], u64)],
    #[case] cap: Option<usize>,
    #[case] expected: &[FindingId],
) {
    let images = images
        .iter()
        .map(|(names, size)| StatusImage { names: names.iter().map(ToString::to_string).collect(), size: *size });
    let findings = status::judge(
        "n",
        &[A.to_owned(), B.to_owned()],
        &store(&[(A, "a")]),
        &Status { images: images.collect() },
        cap,
    );
    assert_eq!(Vec::from_iter(findings.iter().map(|finding| finding.id)), expected);
}

#[rstest]
#[case::whole(None, "linux/amd64", &[])]
#[case::a_layer_gone(Some("a layer"), "linux/amd64", &[Incomplete])]
#[case::one_of_two_platforms(None, "linux/amd64,linux/arm64", &[])]
#[case::foreign(Some("its manifest"), "linux/arm64", &[WrongPlatform])]
fn the_details_tell_what_is_whole(#[case] lacks: Option<&str>, #[case] platforms: &str, #[case] found: &[FindingId]) {
    let mut store = store(&[(A, "a")]);
    let details = store.details.get_mut(A).unwrap();
    (details.lacks, details.platforms) = (lacks.map(str::to_owned), platforms.split(',').map(str::to_owned).collect());
    let evidence = Evidence { store: Some(store), pods: BTreeMap::new(), ..node(&[]) };
    assert_eq!(ids(&judge(&both()[..1], None, &[evidence])), found);
}

#[rstest]
#[case::emulated("linux/arm64", "linux/arm64", true, &[])]
#[case::a_variant("linux/arm/v7", "linux/arm", true, &[])]
#[case::another_emulator("linux/arm64", "linux/arm", true, &[WrongPlatform])]
#[case::another_system("windows/arm64", "linux/arm64", true, &[WrongPlatform])]
#[case::an_index_that_the_cri_cannot_resolve("linux/arm64", "linux/arm64", false, &[WrongPlatform])]
fn a_foreign_image_is_right_only_where_a_pod_can_run_it(
    #[case] platform: &str,
    #[case] emulated: &str,
    #[case] is_in_the_cri_list: bool,
    #[case] expected: &[FindingId],
) {
    let mut foreign = store(&[(A, "a")]);
    foreign.details.get_mut(A).unwrap().platforms = vec![platform.to_owned()];
    foreign.images.retain(|_| is_in_the_cri_list);
    let evidence =
        Evidence { store: Some(foreign), emulated: vec![emulated.to_owned()], pods: BTreeMap::new(), ..node(&[]) };
    assert!(evidence.holds_a_foreign_image() && !node(&[(A, "a")]).holds_a_foreign_image());
    assert_eq!(ids(&judge(&both()[..1], None, &[evidence])), expected);
}

#[test]
fn the_store_is_asked_about_names_as_a_node_spells_them_and_about_every_id() {
    let reloaded = Wanted { earlier: vec![content("old")], ..Wanted::new("app", Some(content("a"))) };
    assert_eq!(focus(&[reloaded]), ["docker.io/library/app:latest".to_owned(), content("a").id, content("old").id]);
}

#[rstest]
#[case("n", &[Missing])]
#[case("other", &[])]
fn a_name_is_judged_only_on_the_nodes_that_it_is_about(#[case] chosen: &str, #[case] expected: &[FindingId]) {
    let wanted = Wanted { nodes: Some(vec![chosen.to_owned()]), ..both().remove(0) };
    assert_eq!(ids(&judge(&[wanted], None, &[node(&[])])), expected);
}

#[rstest]
#[case(Expectation::Arrives, true, ContainerFate::PullFailed("no".into()), &[PulledAnyway])]
#[case(Expectation::Arrives, false, ContainerFate::PullFailed("no".into()), &[Missing])]
#[case(Expectation::Arrives, false, ContainerFate::NeverPull, &[Missing])]
#[case(Expectation::Arrives, true, ContainerFate::Unrunnable("no".into()), &[Unrunnable])]
#[case(Expectation::Arrives, true, ContainerFate::NoSuchCommand("no".into()), &[Unrunnable])]
#[case(Expectation::Arrives, true, ContainerFate::Printed("/layer-2 is lost or changed".into()), &[WrongContent])]
#[case(Expectation::Absent, false, ContainerFate::PullFailed("no".into()), &[])]
#[case(Expectation::Absent, false, ContainerFate::Printed("a".into()), &[Unexpected])]
fn the_pod_sees_what_no_listing_shows(
    #[case] expectation: Expectation,
    #[case] is_listed: bool,
    #[case] fate: ContainerFate,
    #[case] expected: &[FindingId],
) {
    let store = is_listed.then(|| store(&[(A, "a")]));
    let evidence = Evidence { store, pods: [(A.to_owned(), fate)].into(), ..node(&[]) };
    assert_eq!(ids(&judge(&[Wanted { expectation, ..both().remove(0) }], None, &[evidence])), expected);
}

#[test]
fn a_swap_is_seen_by_the_pod_alone() {
    assert_eq!(ids(&judge(&both(), None, &[Evidence { store: None, ..node(&[(A, "b"), (B, "a")]) }])), [Swapped; 2]);
}

#[rstest]
#[case::another_registry("x.test/app:v1", "y.test/app:v1", false)]
#[case::another_tag("x.test/app:v1", "x.test/app:v2", false)]
#[case::stored_under_localhost("app:v1", "localhost/app:v1", true)]
#[case::wanted_under_localhost("localhost/app:v1", "docker.io/library/app:v1", true)]
#[case::another_path_under_localhost("app:v1", "localhost/web:v1", false)]
#[case::no_tag("x.test/app:latest", "x.test/app", true)]
#[case::the_same_digest("x.test/app@A", "x.test/app:v1@A", true)]
#[case::another_digest("x.test/app@A", "x.test/app@B", false)]
#[case::itself("x.test/app:v1", "x.test/app:v1", false)]
fn a_near_name_is_another_spelling(#[case] wanted: &str, #[case] stored: &str, #[case] is_near: bool) {
    let whole = |name: &str| name.replace('A', &format!("sha256:{:064}", 1)).replace('B', &format!("sha256:{:064}", 2));
    assert_eq!(near_names(&whole(wanted), None, &store(&[(&whole(stored), "z")])).len(), usize::from(is_near));
}

#[rstest]
#[case::past_the_cap(6, &[1, 2, 3, 4, 5], false)]
#[case::below_the_cap(6, &[1, 2, 3, 4], true)]
#[case::few_enough_names(5, &[1, 2, 3, 4, 9], true)]
fn only_the_cap_on_names_excuses_one_that_the_status_lacks(
    #[case] stored: usize,
    #[case] listed: &[usize],
    #[case] disagrees: bool,
) {
    let name = |number: usize| format!("example.test/a:v{number}");
    let names: Vec<String> = (0..stored).map(name).collect();
    let store = store(&Vec::from_iter(names.iter().map(|name| (name.as_str(), "a"))));
    let status = Status { images: vec![StatusImage { names: listed.iter().copied().map(name).collect(), size: 10 }] };
    assert_eq!(status::disagreement(&name(0), &store, &status, None).is_some(), disagrees);
}

#[rstest]
#[case("a", false)]
#[case("b", true)]
fn the_status_must_not_join_two_images(#[case] content_of_b: &str, #[case] disagrees: bool) {
    let status = Status { images: vec![StatusImage { names: vec![A.to_owned(), B.to_owned()], size: 10 }] };
    assert_eq!(status::disagreement(A, &store(&[(A, "a"), (B, content_of_b)]), &status, None).is_some(), disagrees);
}

#[rstest]
#[case::stale(&[(A, "old")], &[Stale])]
#[case::another_loads_image_is_missing(&[(A, "a")], &[Missing])]
fn exit_0_is_false_only_if_an_image_of_this_load_is_missing(
    #[case] names: &[(&str, &str)],
    #[case] expected: &[FindingId],
) {
    let reloaded = Wanted { earlier: vec![content("old")], ..both().remove(0) };
    let mut judgement = judge(std::slice::from_ref(&reloaded), None, &[node(names)]);
    judgement.findings.extend(judgement.findings.is_empty().then(|| Finding::new(Missing, "").about(B)));
    let stays = Wanted { expectation: Expectation::Stays, ..both().remove(1) };
    claim(Some(0), Promise::Loads).judge(&[reloaded, stays], &mut judgement);
    assert_eq!(ids(&judgement), expected);
}

#[test]
fn one_witness_is_enough_and_a_failed_load_answers_for_wrong_content() {
    let right = node(&[(A, "a"), (B, "b")]);
    for evidence in [Evidence { store: None, ..right.clone() }, Evidence { pods: BTreeMap::new(), ..right }] {
        assert_eq!(judge(&both(), None, &[evidence]), Judgement::default());
    }
    let judgement = judge(&both(), Some(&claim(Some(1), Promise::Loads)), &[node(&[(A, "z")])]);
    assert_eq!(ids(&judgement), [WrongContent, LoadFailed]);
}

#[test]
fn a_near_name_with_other_content_is_no_cut() {
    let wanted = [Wanted::new("example.test/b", Some(content("b")))];
    assert_eq!(ids(&judge(&wanted, None, &[node(&[("example.test/b", "z")])])), [Misnamed]);
}
