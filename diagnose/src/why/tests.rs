//! Diagnoses and fixes for made-up pods and stores. The live tests run the fixes.

use loadproof_cluster::{
    cluster::{Cluster, State},
    command::Command,
    runtime::{Runtime, images::HostImage},
    store::StoredCopy,
};
use loadproof_model::{
    cell::{ProviderKind, RuntimeKind},
    exit::Exit,
    judge::{Evidence, Wanted, judge},
    witness::{
        ContainerFate,
        store::{CriImage, Details, Store},
    },
};
use rstest::rstest;

use super::{Cause, Report, diagnosis::diagnose, facts::Facts};
use crate::{
    fix::nodes::Nodes,
    survey::{Source, content},
    workload::{Container, List, Revision, Subject},
};

const IMAGE: &str = "example.test/app:v1";
const LOAD: &str = "loadproof load --cluster dev example.test/app:v1";

fn id(digit: &str) -> String {
    format!("sha256:{}", digit.repeat(64))
}

fn container(policy: &str, stuck: Option<ContainerFate>, ran: Option<String>) -> Container {
    let (name, image, pull_policy, runs) = ("main".to_owned(), IMAGE.to_owned(), policy.to_owned(), ran.is_some());
    let container = Container { name, image, pull_policy, stuck, ran, ..Container::default() };
    Container { has_started: runs, has_worked: runs, is_running: runs, ..container }
}

fn running(digit: &str) -> Container {
    container("Never", None, Some(id(digit)))
}

fn failed_pull(policy: &str) -> Container {
    container(policy, Some(ContainerFate::PullFailed(format!("{IMAGE}: not found"))), None)
}

fn subject(owner: &str, container: Container) -> Subject {
    let (name, label, namespace) = ("web-0".to_owned(), "web-0".to_owned(), "shop".to_owned());
    let mut subject = Subject { name, label, namespace, containers: vec![container], ..Subject::default() };
    (subject.node, subject.owner.target) = (Some("worker".to_owned()), owner.parse().unwrap());
    subject.owner.waits_for_deletion = owner.starts_with("sts/");
    subject
}

fn docker() -> Runtime {
    Runtime::of_client(RuntimeKind::Docker, "unused")
}

fn add_image(store: &mut Store, name: &str, digit: &str) {
    store.names.insert(name.to_owned());
    store.details.insert(name.to_owned(), Details::default());
    store.images.push(CriImage { id: id(digit), repo_tags: vec![name.to_owned()], ..CriImage::default() });
}

/// The node `worker` and the host each have the image with this ID, or not at all.
fn facts(on_node: Option<&str>, on_host: Option<&str>) -> Facts {
    let (mut store, mut facts) = (Store::default(), Facts::default());
    if let Some(digit) = on_node {
        add_image(&mut store, IMAGE, digit);
    }
    let on_host = on_host.map(|digit| HostImage { host: docker(), name: IMAGE.parse().unwrap(), listed_id: id(digit) });
    facts.survey.wanted = vec![Wanted::new(IMAGE, on_host.as_ref().map(|image| content(&image.listed_id)))];
    facts.survey.on_host.extend(on_host.map(|image| (IMAGE.to_owned(), image)));
    facts.survey.evidence = vec![Evidence { node: "worker".to_owned(), store: Some(store), ..Evidence::default() }];
    facts.findings = judge(&facts.survey.wanted, None, &facts.survey.evidence).findings;
    facts
}

fn why(subjects: &[Subject], facts: &Facts) -> Report {
    let (cluster, mut report) = (Cluster::new("dev", ProviderKind::Kind, &docker()), Report::default());
    cluster.set_node("worker", State::Running).unwrap();
    let (runtime, survey) = (Some(RuntimeKind::Docker), &facts.survey);
    let nodes = Nodes { cluster: Some(&cluster), has_a_namesake: false, desktop: None, runtime, survey };
    diagnose(subjects, facts, nodes, &Command::new("kubectl"), &mut report);
    report.tidy();
    report
}

fn causes(report: &Report) -> Vec<Cause> {
    report.causes.iter().map(|found| found.cause).collect()
}

fn lines(report: &Report) -> Vec<&str> {
    report.causes.iter().flat_map(|found| found.fix.lines()).collect()
}

#[rstest]
#[case::pulled_and_running(true, container("Always", None, Some(id("a"))), None, 0)]
#[case::loaded_after_the_pull(true, failed_pull("IfNotPresent"), Some(Cause::NotRetried), 0)]
#[case::older_id_no_longer_listed(true, running("b"), Some(Cause::PodOutdated), 0)]
#[case::unknown_digest(true, container("Never", None, Some(format!("example.test/app@{}", id("c")))), None, 1)]
#[case::still_pulling(false, container("IfNotPresent", None, None), None, 1)]
#[case::not_started(true, container("Never", None, None), None, 1)]
#[case::removed_after_it_ran(false, running("a"), None, 0)]
#[case::mistyped_and_pulled(false, failed_pull("Always"), Some(Cause::NoSuchTag), 0)]
#[case::fails_in_an_unknown_way(true, Container { mystery: Some("StartError".into()), ..container("Never", None, None) }, None, 1)]
#[case::invalid(true, Container { image: "App".to_owned(), ..container("Never", None, None) }, Some(Cause::InvalidName), 0)]
fn a_cause_is_named_only_when_it_is_known(
    #[case] is_stored: bool,
    #[case] container: Container,
    #[case] cause: Option<Cause>,
    #[case] doubts: usize,
) {
    let report = why(&[subject("web-0", container)], &facts(is_stored.then_some("a"), None));
    assert_eq!((causes(&report), report.doubts.len()), (Vec::from_iter(cause), doubts), "{report:#?}");
}

#[test]
fn a_sound_image_does_not_excuse_the_pause_image() {
    let state = r#"Pending: Failed to create pod sandbox: failed to get sandbox image "pause:3.6""#.to_owned();
    let subject = Subject { state, ..subject("web-0", container("Never", None, None)) };
    assert_eq!(causes(&why(&[subject], &facts(Some("a"), None))), [Cause::PauseImage]);
}

#[test]
fn a_pod_on_no_node_does_not_clear_its_image() {
    let subject = Subject { node: None, ..subject("web-0", container("Never", None, None)) };
    assert_eq!(why(&[subject], &facts(Some("a"), None)).exit(), Exit::CouldNotTell);
}

#[test]
fn a_stuck_stateful_pod_is_deleted_after_the_patch() {
    let report = why(&[subject("sts/web", failed_pull("Always"))], &facts(Some("a"), None));
    assert!(lines(&report)[0].starts_with("kubectl -n shop patch statefulset/web -p '{"), "{report:#?}");
    assert_eq!(lines(&report)[1..], ["kubectl -n shop delete pod web-0 --ignore-not-found"]);
}

#[rstest]
#[case::its_only_tag(&[], &["docker exec worker crictl --timeout 60s rmi example.test/app:v1", LOAD])]
#[case::another_tag_would_go_too(&["example.test/app:other"], &[LOAD])]
fn a_broken_image_is_removed_only_if_no_other_tag_goes_with_it(#[case] tags: &[&str], #[case] expected: &[&str]) {
    let mut facts = facts(Some("a"), Some("a"));
    facts.survey.evidence[0].store.as_mut().unwrap().images[0].repo_tags.extend(tags.iter().map(|tag| tag.to_string()));
    let container = container("Never", Some(ContainerFate::Unrunnable("no image".into())), None);
    assert_eq!(lines(&why(&[subject("web-0", container)], &facts)), expected);
}

#[rstest]
#[case::debugged("deploy/web", |pod: &mut Subject| pod.owner.debugged = Some("web-1".into()), "a debug container runs in web-1")]
#[case::an_operators("web-0", |pod: &mut Subject| pod.owner.unknown_controller = Some("Workflow a".into()), "belongs to Workflow a")]
#[case::paused("deploy/web", |pod: &mut Subject| pod.owner.is_paused = true, "is paused")]
#[case::a_job_at_work("job/migrate", |_: &mut Subject| {}, "would do it again")]
#[case::refused("web-0", |pod: &mut Subject| pod.refusal = Some("violates PodSecurity".into()), "violates PodSecurity")]
#[case::scratch_data("web-0", |pod: &mut Subject| pod.has_empty_dirs = true, "emptyDir")]
#[case::ended("web-0", |pod: &mut Subject| (pod.runs_once, pod.containers[0].is_running) = (true, false), "would do it again")]
fn a_pod_that_must_stay_gets_the_load_alone(
    #[case] owner: &str,
    #[case] change: fn(&mut Subject),
    #[case] reason: &str,
) {
    let mut subject = subject(owner, running("a"));
    change(&mut subject);
    let report = why(&[subject], &facts(Some("a"), Some("b")));
    assert_eq!((causes(&report), lines(&report)), (vec![Cause::Stale], vec![LOAD]));
    assert!(report.causes[0].fix.describe()[0].contains(reason), "{report:#?}");
}

#[test]
fn a_pod_that_would_pull_over_the_loaded_build_is_not_merely_restarted() {
    let report = why(&[subject("deploy/web", container("Always", None, Some(id("a"))))], &facts(Some("b"), Some("b")));
    assert_eq!(causes(&report), [Cause::PullAlways]);
}

#[test]
fn two_containers_with_a_cause_each_restart_their_workload_once() {
    let mut subject = subject("deploy/web", running("a"));
    let init = Container { name: "init".into(), list: List::Init, image: "other:v1".into(), ..running("c") };
    subject.containers.insert(0, init);
    let mut facts = facts(Some("a"), Some("b"));
    add_image(facts.survey.evidence[0].store.as_mut().unwrap(), "docker.io/library/other:v1", "d");
    let report = why(&[subject], &facts);
    assert_eq!(causes(&report), [Cause::PodOutdated, Cause::Stale]);
    assert_eq!(lines(&report), [LOAD, "kubectl -n shop rollout restart deployment/web"]);
}

#[test]
fn an_old_pod_of_a_rollout_is_neither_blamed_nor_cleared() {
    let mut old = subject("deploy/web", running("a"));
    old.owner.revision = Revision::Earlier(["web-1".to_owned()].into());
    let report = why(&[old], &facts(Some("b"), Some("b")));
    assert_eq!((report.exit(), lines(&report)), (Exit::CouldNotTell, Vec::new()));
}

#[rstest]
#[case::whole(Some(Command::new("export")), &["docker exec other export | loadproof load --cluster dev --archive -"])]
#[case::without_a_blob(None, &[])]
fn an_image_is_copied_only_from_a_node_that_has_every_blob(#[case] export: Option<Command>, #[case] expected: &[&str]) {
    let (mut facts, copy) = (facts(None, None), StoredCopy { export, ..StoredCopy::default() });
    let source = Source { cluster: None, node: "other".into(), copy, runtime: RuntimeKind::Docker };
    facts.survey.sources.insert(IMAGE.to_owned(), vec![source]);
    let report = why(&[subject("web-0", container("Never", Some(ContainerFate::NeverPull), None))], &facts);
    assert_eq!((causes(&report), lines(&report)), (vec![Cause::OtherNodesOnly], expected.to_vec()));
}

#[rstest]
#[case::a_registrys(&[], 3)]
#[case::a_slip(&["example.test/app:v1.0"], 0)]
fn the_host_is_not_told_to_pull_what_may_be_a_slip(#[case] on_node: &[&str], #[case] count: usize) {
    let mut facts = facts(None, None);
    facts.survey.add_names("worker", &Vec::from_iter(on_node.iter().map(|name| name.to_string())));
    let stuck = ContainerFate::PullFailed("dial tcp: lookup example.test: no such host".into());
    let report = why(&[subject("web-0", container("IfNotPresent", Some(stuck), None))], &facts);
    assert_eq!((causes(&report), lines(&report).len()), (vec![Cause::Dns], count));
    assert!(on_node.iter().all(|name| report.causes[0].evidence.concat().contains(name)), "{report:#?}");
}

#[test]
fn one_cause_in_two_pods_is_told_once() {
    let pod = |name: &str| Subject { name: name.into(), label: name.into(), ..subject("sts/web", running("a")) };
    let report = why(&["web-0", "web-1"].map(pod), &facts(Some("a"), Some("b")));
    let [only] = &report.causes[..] else { panic!("{report:?}") };
    assert_eq!((only.pods.len(), only.fix.lines().len(), only.fix.lines()[0]), (2, 3, LOAD));
}
