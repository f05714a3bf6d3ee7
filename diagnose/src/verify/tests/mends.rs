//! The commands that come with each fault.

use loadproof_model::exit::Exit;
use rstest::rstest;

use super::mock::Mock;
use crate::verify::Question;

const APP: &str = "example.test/app:v1";
const LOAD: &str = "loadproof load --cluster dev example.test/app:v1";
const COPY: &str = "docker exec one ctr -n k8s.io images export --local - example.test/app:v1 \
    | loadproof load --cluster dev --nodes=two --archive -";

fn built() -> Mock {
    Mock::default().on_host(APP, "amd64")
}

fn about(name: &str) -> Question {
    Question { images: vec![name.to_owned()], ..Question::default() }
}

#[rstest]
#[case::never_loaded(built(), "missing", &[LOAD])]
#[case::stale(built().on_both(APP, "386"), "stale", &[LOAD])]
#[case::on_another_node(Mock::default().on("one", APP, "amd64"), "missing", &[COPY])]
#[case::nodes_disagree(Mock::default().on("one", APP, "amd64").on("two", APP, "386"), "wrong-content", &[])]
#[case::the_hosts_is_foreign(Mock::default().on_host(APP, "s390x"), "missing", &[])]
#[case::nowhere(Mock::default(), "missing", &[])]
#[case::in_a_registry(Mock::default().in_a_registry("386"), "missing", &[
    "docker exec one crictl --timeout 60s pull example.test/app:v1",
    "docker exec two crictl --timeout 60s pull example.test/app:v1",
])]
#[case::near_name(built().on("one", APP, "amd64").on("two", "localhost/app:v1", "amd64"), "misnamed", &[
    "docker exec two ctr -n k8s.io images tag localhost/app:v1 example.test/app:v1",
])]
#[case::near_name_of_an_old_build(built().on_both("localhost/app:v1", "386"), "misnamed", &[LOAD])]
#[case::another_processor(Mock::default().on_both(APP, "s390x"), "wrong-platform", &[
    r#"docker build --platform=linux/amd64 -t example.test/app:v1 "${BUILD_CONTEXT:?}""#,
    LOAD,
])]
#[tokio::test]
async fn each_fault_has_its_commands(#[case] mock: Mock, #[case] id: &str, #[case] lines: &[&str]) {
    let verified = mock.verify(&about(APP)).await.unwrap();
    let [mend] = &verified.mends[..] else { panic!("{:#?}", verified.answer) };
    assert_eq!((&*mend.id.to_string(), &*mend.image), (id, APP));
    assert_eq!(mend.fix.lines(), lines);
}

#[rstest]
#[case(false, Exit::CouldNotTell)]
#[case(true, Exit::Success)]
#[tokio::test]
async fn a_build_that_the_nodes_pulled_is_not_stale(#[case] any_content: bool, #[case] exit: Exit) {
    let question = Question { any_content, ..about(APP) };
    let verified = built().on_both(APP, "386").in_a_registry("386").verify(&question).await.unwrap();
    assert_eq!((verified.answer.exit(), verified.mends.len()), (exit, 0));
    assert_eq!(verified.table.images[0].nodes[0].state, "pulled");
}

#[tokio::test]
async fn a_slip_in_a_tag_is_not_pulled() {
    let mend = built().in_a_registry("386").verify(&about("example.test/app:v2")).await.unwrap().mends.remove(0);
    assert!(mend.fix.lines().is_empty() && mend.advice.as_ref().unwrap().contains(APP), "{mend:?}");
}

#[tokio::test]
async fn an_image_that_nodes_may_pull_is_offered_the_flags() {
    let advice = Mock::default().verify(&about("postgres:17")).await.unwrap().mends.remove(0).advice.unwrap();
    assert!(advice.ends_with("pass --local-only or --ignore postgres:17"), "{advice}");
}

#[tokio::test]
async fn an_archives_image_is_loaded_from_it() {
    let mock = built();
    let verified = mock.verify(&Question { archives: vec![mock.archive()], ..Question::default() }).await.unwrap();
    let [line] = &verified.mends[0].fix.lines()[..] else { panic!("{:?}", verified.mends) };
    assert!(line.contains(&*mock.archive().to_string_lossy()) && line.contains("loadproof load"), "{line}");
}

#[tokio::test]
async fn a_pulled_build_keeps_a_tag_when_an_archive_takes_its_name() {
    let mock = built().on_both(APP, "386").in_a_registry("386");
    let verified = mock.verify(&Question { archives: vec![mock.archive()], ..Question::default() }).await.unwrap();
    let [one, two, _load] = &verified.mends[0].fix.lines()[..] else { panic!("{:?}", verified.mends) };
    assert!([one, two].iter().all(|line| line.contains(" example.test/app:replaced-")), "{one}");
}

#[tokio::test]
async fn a_listing_mends_the_names_that_no_pod_can_use() {
    let mock = Mock::default().on("one", "bare:v1", "amd64").on("two", "it's:<none>", "amd64");
    let mends = mock.verify(&Question::default()).await.unwrap().mends;
    let tag = "docker exec one ctr -n k8s.io images tag bare:v1 docker.io/library/bare:v1";
    let remove = r#"docker exec two ctr -n k8s.io images rm "it's:<none>""#;
    assert_eq!(Vec::from_iter(mends.iter().flat_map(|mend| mend.fix.lines())), [tag, remove]);
}
