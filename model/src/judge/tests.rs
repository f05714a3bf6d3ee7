//! The judge on listings made for the purpose. These test the judge, and are no conformance result.

use rstest::rstest;

use super::{Expectation::*, Promise::*, *};
use crate::{
    finding::{FindingId, FindingId::*, Witness},
    witness::{
        status::{Status, StatusImage},
        store::{CriImage, Details},
    },
};

const A: &str = "example.test/a:v1";
const B: &str = "example.test/b:v1";

/// Each name, with the marker of the content that it leads to.
type Names<'a> = &'a [(&'a str, &'a str)];

const RIGHT: Names = &[(A, "a"), (B, "b")];

fn content(marker: &str) -> Content {
    Content { id: format!("sha256:{marker:-<64}"), marker: Some(marker.to_owned()) }
}

fn a() -> Wanted {
    Wanted::new(A, Some(content("a")))
}

fn b() -> Wanted {
    Wanted::new(B, Some(content("b")))
}

/// A store with these names, which its CRI list has in their full spelling.
fn store(names: Names) -> Store {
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
fn node(names: Names) -> Evidence {
    let mut pods = BTreeMap::from([A, B].map(|name| (name.to_owned(), ContainerFate::NeverPull)));
    for (name, marker) in names.iter().filter(|(name, _)| [A, B].contains(name)) {
        pods.insert((*name).to_owned(), ContainerFate::Printed((*marker).to_owned()));
    }
    Evidence { pods, ..without_pods(store(names)) }
}

fn without_pods(store: Store) -> Evidence {
    Evidence { node: "n".to_owned(), platform: "linux/amd64".to_owned(), store: Some(store), ..Evidence::default() }
}

fn claim(status: Option<i32>, promise: Promise) -> Claim {
    Claim { status, ending: "ended".to_owned(), promise }
}

fn ids(findings: &[Finding]) -> Vec<FindingId> {
    findings.iter().map(|finding| finding.id).collect()
}

/// What is found on one node, of which nothing is in doubt.
#[track_caller]
fn found(wanted: &[Wanted], claim: Option<Claim>, evidence: Evidence) -> Vec<FindingId> {
    let Judgement { findings, doubts } = judge(wanted, claim.as_ref(), &[evidence]);
    assert!(doubts.is_empty(), "{doubts:?}");
    ids(&findings)
}

#[rstest]
#[case::right(RIGHT, &[])]
#[case::merged(&[(A, "a"), (B, "a")], &[Merged])]
#[case::swapped(&[(A, "b"), (B, "a")], &[Swapped, Swapped])]
#[case::missing(&[(A, "a")], &[Missing, FalseSuccess])]
#[case::a_stranger(&[(A, "a"), (B, "z")], &[WrongContent])]
#[case::cut(&[(A, "a"), ("example.test/b:v", "b")], &[Truncated])]
#[case::under_localhost(&[(A, "a"), ("localhost/b:v1", "b")], &[Misnamed])]
#[case::another_image_with_a_shorter_name(&[(A, "a"), ("example.test/b:v", "z")], &[Missing, FalseSuccess])]
#[case::under_a_longer_name(&[(A, "a"), ("example.test/b:v1-old", "b")], &[Misnamed])]
#[case::a_malformed_bystander(&[(A, "a"), (B, "b"), ("host:<none>", "z")], &[MalformedName])]
fn a_load_that_exited_0_is_judged_by_what_arrived(#[case] names: Names, #[case] expected: &[FindingId]) {
    assert_eq!(found(&[a(), b()], Some(claim(Some(0), Loads)), node(names)), expected);
}

#[rstest]
#[case(claim(Some(1), Loads), RIGHT, &[FalseFailure])]
#[case(claim(Some(1), Loads), &[], &[LoadFailed])]
#[case(claim(Some(1), Loads), &[(A, "z")], &[WrongContent, LoadFailed])]
#[case(claim(Some(1), MayRefuse), RIGHT, &[FalseFailure])]
#[case(claim(Some(1), MayRefuse), &[], &[])]
#[case(claim(Some(0), MayRefuse), &[], &[Missing, Missing, FalseSuccess])]
#[case(claim(Some(1), MustRefuse), &[], &[])]
#[case(claim(Some(0), MustRefuse), RIGHT, &[FalseSuccess])]
#[case(claim(None, MayRefuse), RIGHT, &[Hung])]
#[case(claim(None, MustRefuse), &[], &[Hung])]
fn the_exit_status_is_evidence_too(#[case] said: Claim, #[case] names: Names, #[case] expected: &[FindingId]) {
    assert_eq!(found(&[a(), b()], Some(said), node(names)), expected);
}

#[test]
fn a_crash_is_no_refusal() {
    assert_eq!(judge(&[a(), b()], Some(&claim(Some(137), MustRefuse)), &[node(&[])]).doubts.len(), 1);
}

#[rstest]
#[case::stale(Finding::new(Stale, "").about(A))]
#[case::another_loads_image_is_missing(Finding::new(Missing, "").about(B))]
fn exit_0_is_false_only_if_an_image_of_this_load_is_missing(#[case] finding: Finding) {
    let mut judgement = Judgement { findings: vec![finding.clone()], doubts: Vec::new() };
    claim(Some(0), Loads).judge(&[a(), Wanted { expectation: Stays, ..b() }], &mut judgement);
    assert_eq!(judgement.findings, [finding]);
}

#[test]
fn owning_up_to_a_failure_does_not_excuse_harm_to_an_earlier_image() {
    assert_eq!(found(&[Wanted { expectation: Stays, ..a() }], Some(claim(Some(1), MustRefuse)), node(&[])), [Removed]);
}

#[rstest]
#[case::right(RIGHT, &[])]
#[case::merged(&[(A, "a"), (B, "a")], &[Merged])]
#[case::swapped(&[(A, "b"), (B, "a")], &[Swapped, Swapped])]
fn each_witness_alone_is_enough_and_both_tell_it_once(#[case] names: Names, #[case] expected: &[FindingId]) {
    for (evidence, witnesses) in [
        (Evidence { store: None, ..node(names) }, &[Witness::Pod][..]),
        (without_pods(store(names)), &[Witness::Store]),
        (node(names), &[Witness::Store, Witness::Pod]),
    ] {
        let Judgement { findings, doubts } = judge(&[a(), b()], None, &[evidence]);
        assert_eq!((ids(&findings), doubts.len()), (expected.to_vec(), 0));
        assert!(findings.iter().all(|finding| finding.witnesses == witnesses), "{findings:?}");
    }
}

/// An empty node, whose kubelet has collected this content.
fn collected(marker: &str) -> Evidence {
    let removals = vec![format!("Removing image {}", content(marker).id)];
    Evidence { collection: Some(Collection { removals, thresholds: String::new() }), ..node(&[]) }
}

/// A node that lists `A` for these platforms.
fn listing(platforms: &[&str], lacks: Option<&str>) -> Evidence {
    let mut store = store(&[(A, "a")]);
    let details = store.details.get_mut(A).unwrap();
    (details.platforms, details.lacks) = (platforms.iter().map(ToString::to_string).collect(), lacks.map(Into::into));
    without_pods(store)
}

#[rstest]
#[case::earlier_content(Wanted { earlier: vec![content("old")], ..a() }, node(&[(A, "old")]), &[Stale])]
#[case::on_a_spared_node(Wanted { expectation: Absent, ..a() }, node(RIGHT), &[Unexpected])]
#[case::not_on_a_spared_node(Wanted { expectation: Absent, ..a() }, node(&[]), &[])]
#[case::about_this_node(Wanted { nodes: Some(vec!["n".into()]), ..a() }, node(&[]), &[Missing])]
#[case::about_another_node(Wanted { nodes: Some(vec!["other".into()]), ..a() }, node(&[]), &[])]
#[case::its_id_was_collected(Wanted { expectation: Stays, ..a() }, collected("a"), &[GarbageCollected])]
#[case::another_id_was_collected(Wanted { expectation: Stays, ..a() }, collected("z"), &[Removed])]
#[case::only_in_the_tidy_list(Wanted { name: "app:v1".into(), ..a() }, node(&[("app:v1", "a")]), &[Misnamed])]
#[case::a_near_name_with_other_content_is_no_cut(Wanted { name: "example.test/b".into(), ..b() }, node(&[("example.test/b", "z")]), &[Misnamed])]
#[case::whole(a(), listing(&["linux/amd64"], None), &[])]
#[case::a_layer_gone(a(), listing(&["linux/amd64"], Some("a layer")), &[Incomplete])]
#[case::one_of_two_platforms(a(), listing(&["linux/amd64", "linux/arm64"], None), &[])]
#[case::foreign(a(), listing(&["linux/arm64"], Some("its manifest")), &[WrongPlatform])]
fn one_name_on_one_node(#[case] wanted: Wanted, #[case] evidence: Evidence, #[case] expected: &[FindingId]) {
    assert_eq!(found(&[wanted], None, evidence), expected);
}

#[test]
fn what_nobody_saw_is_a_doubt_and_never_a_pass() {
    let mut unsure = node(RIGHT);
    unsure.pods.insert(B.to_owned(), ContainerFate::Unsure("OOMKilled".to_owned()));
    for nodes in [vec![unsure], vec![Evidence::default()], vec![]] {
        let judgement = judge(&[a(), b()], Some(&claim(Some(1), Loads)), &nodes);
        assert!(judgement.findings.is_empty() && !judgement.doubts.is_empty());
    }
}

fn listed(names: &[impl ToString], size: u64) -> StatusImage {
    StatusImage { names: names.iter().map(ToString::to_string).collect(), size }
}

#[rstest]
#[case::agrees(vec![listed(&[A], 10)], None, &[])]
#[case::lacks_it(vec![], None, &[StatusMismatch])]
#[case::another_size(vec![listed(&[A], 11)], None, &[StatusMismatch])]
#[case::lists_what_is_gone(vec![listed(&[A], 10), listed(&[B], 10)], None, &[StatusMismatch])]
#[case::crowded_out(vec![listed(&["big:v1"], 99)], Some(1), &[])]
#[case::not_crowded_out_by_a_smaller_one(vec![listed(&["small:v1"], 1)], Some(1), &[StatusMismatch])]
#[case::malformed(vec![listed(&[A, "<none>@<none>"], 10)], None, &[MalformedName])]
fn the_status_must_agree(#[case] images: Vec<StatusImage>, #[case] cap: Option<usize>, #[case] expected: &[FindingId]) {
    let findings = status::judge("n", &[A.to_owned(), B.to_owned()], &store(&[(A, "a")]), &Status { images }, cap);
    assert_eq!(ids(&findings), expected);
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
    let mut evidence = Evidence { emulated: vec![emulated.to_owned()], ..listing(&[platform], None) };
    evidence.store.as_mut().unwrap().images.retain(|_| is_in_the_cri_list);
    assert!(evidence.holds_a_foreign_image() && !node(RIGHT).holds_a_foreign_image());
    assert_eq!(found(&[a()], None, evidence), expected);
}

#[test]
fn the_store_is_asked_about_names_as_a_node_spells_them_and_about_every_id() {
    let reloaded = Wanted { earlier: vec![content("old")], ..Wanted::new("app", Some(content("a"))) };
    assert_eq!(focus(&[reloaded]), ["docker.io/library/app:latest".to_owned(), content("a").id, content("old").id]);
}

#[rstest]
#[case(Arrives, true, ContainerFate::PullFailed("no".into()), &[PulledAnyway])]
#[case(Arrives, false, ContainerFate::PullFailed("no".into()), &[Missing])]
#[case(Arrives, false, ContainerFate::NeverPull, &[Missing])]
#[case(Arrives, true, ContainerFate::Unrunnable("no".into()), &[Unrunnable])]
#[case(Arrives, true, ContainerFate::NoSuchCommand("no".into()), &[Unrunnable])]
#[case(Arrives, true, ContainerFate::Printed("/layer-2 is lost or changed".into()), &[WrongContent])]
#[case(Absent, false, ContainerFate::PullFailed("no".into()), &[])]
#[case(Absent, false, ContainerFate::Printed("a".into()), &[Unexpected])]
fn the_pod_sees_what_no_listing_shows(
    #[case] expectation: Expectation,
    #[case] is_listed: bool,
    #[case] fate: ContainerFate,
    #[case] expected: &[FindingId],
) {
    let store = is_listed.then(|| store(&[(A, "a")]));
    let evidence = Evidence { store, pods: [(A.to_owned(), fate)].into(), ..node(&[]) };
    assert_eq!(found(&[Wanted { expectation, ..a() }], None, evidence), expected);
}

#[rstest]
#[case::another_registry("x.test/app:v1", "y.test/app:v1", false)]
#[case::another_tag("x.test/app:v1", "x.test/app:v2", false)]
#[case::stored_under_localhost("app:v1", "localhost/app:v1", true)]
#[case::wanted_under_localhost("localhost/app:v1", "docker.io/library/app:v1", true)]
#[case::another_path_under_localhost("app:v1", "localhost/web:v1", false)]
#[case::no_tag("x.test/app:latest", "x.test/app", true)]
#[case::only_a_digest("x.test/app:latest", "x.test/app@A", false)]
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
fn only_the_cap_on_names_excuses_a_gap(#[case] stored: usize, #[case] shown: &[usize], #[case] disagrees: bool) {
    let name = |number: usize| format!("example.test/a:v{number}");
    let names: Vec<String> = (0..stored).map(name).collect();
    let store = store(&Vec::from_iter(names.iter().map(|name| (name.as_str(), "a"))));
    let status = Status { images: vec![listed(&Vec::from_iter(shown.iter().copied().map(name)), 10)] };
    assert_eq!(status::disagreement(&name(0), &store, &status, None).is_some(), disagrees);
}

#[rstest]
#[case("a", false)]
#[case("b", true)]
fn the_status_must_not_join_two_images(#[case] content_of_b: &str, #[case] disagrees: bool) {
    let status = Status { images: vec![listed(&[A, B], 10)] };
    assert_eq!(status::disagreement(A, &store(&[(A, "a"), (B, content_of_b)]), &status, None).is_some(), disagrees);
}

#[rstest]
#[case::short("app:v1", "docker.io/library/app:v1", true)]
#[case::tag_and_digest("x.test/app:v1@A", "x.test/app@A", true)]
#[case::exact("x.test/app:v1", "x.test/app:v1", false)]
#[case::never_listed("x.test/app", "x.test/app:latest", false)]
#[case::another_image("x.test/app:v2", "x.test/app:v1", false)]
fn another_spelling_is_awaited_until_the_cri_lists_it(#[case] stored: &str, #[case] name: &str, #[case] awaited: bool) {
    let [stored, name] = [stored, name].map(|name| name.replace('A', &format!("sha256:{:064}", 1)));
    let listed = store(&[(&stored, "a")]);
    assert!(!is_yet_to_be_tidied(&name, &listed));
    assert_eq!(is_yet_to_be_tidied(&name, &Store { images: Vec::new(), ..listed }), awaited);
}
