//! Diagnoses and mends that the live test does not reach.

use loadproof_harness::{
    command::Command,
    judge::{Evidence, Wanted, judge},
    plan::{ProviderKind, RuntimeKind},
    witness::{
        pod::Outcome,
        store::{CriImage, Details, Store},
    },
};
use rstest::rstest;

use super::{
    diagnosis::diagnose,
    facts::{Facts, removed_id},
    mend::Mender,
    report::{Cause, Report},
    subject::{Container, Kind, Subject, Target},
};
use crate::own_cluster::{host::Host, local::LocalCluster};

const IMAGE: &str = "example.test/app:v1";

fn id(digit: &str) -> String {
    format!("sha256:{}", digit.repeat(64))
}

fn container(policy: &str, stuck: Option<Outcome>, ran: Option<String>) -> Container {
    let (name, image, pull_policy) = ("main".to_owned(), IMAGE.to_owned(), policy.to_owned());
    Container {
        name,
        list: "containers",
        image,
        pull_policy,
        stuck,
        has_started: ran.is_some(),
        ran,
        state: String::new(),
    }
}

fn subject(owner: &str, container: Container) -> Subject {
    let owner: Target = owner.parse().unwrap();
    Subject {
        name: "web-0".to_owned(),
        namespace: "shop".to_owned(),
        node: Some("worker".to_owned()),
        is_controlled: owner.kind != Kind::Pod,
        owner,
        state: String::new(),
        containers: vec![container],
    }
}

fn facts(is_stored: bool) -> Facts {
    let mut store = Store::default();
    if is_stored {
        store.names.insert(IMAGE.to_owned());
        store.details.insert(IMAGE.to_owned(), Details::default());
        store.images.push(CriImage { id: id("a"), repo_tags: vec![IMAGE.to_owned()], ..CriImage::default() });
    }
    let mut facts = Facts::default();
    facts.survey.wanted = vec![Wanted::new(IMAGE, None)];
    facts.survey.evidence = vec![Evidence { node: "worker".to_owned(), store: Some(store), ..Evidence::default() }];
    facts.findings = judge(&facts.survey.wanted, None, &facts.survey.evidence).findings;
    facts
}

fn failed_pull() -> Option<Outcome> {
    Some(Outcome::PullFailed("not found".to_owned()))
}

#[rstest]
#[case::pulled_and_running(true, container("Always", None, Some(id("a"))), None, 0)]
#[case::loaded_after_the_pull(true, container("IfNotPresent", failed_pull(), None), Some(Cause::NotRetried), 0)]
#[case::older_id_no_longer_listed(true, container("Never", None, Some(id("b"))), Some(Cause::PodOutdated), 0)]
#[case::unknown_digest(true, container("Never", None, Some(format!("example.test/app@{}", id("c")))), None, 1)]
#[case::still_pulling(false, container("IfNotPresent", None, None), None, 1)]
#[case::removed_after_it_ran(false, container("Never", None, Some(id("a"))), None, 0)]
#[case::mistyped_and_pulled(false, container("Always", failed_pull(), None), Some(Cause::NeverLoaded), 0)]
#[case::invalid(true, Container { image: "App".to_owned(), ..container("Never", None, None) }, Some(Cause::InvalidName), 0)]
fn a_cause_is_named_only_when_it_is_known(
    #[case] is_stored: bool,
    #[case] container: Container,
    #[case] cause: Option<Cause>,
    #[case] doubts: usize,
) {
    let mender = Mender { kubectl: Command::new("kubectl"), cluster: None, subject: &subject("web-0", container) };
    let mut report = Report::default();
    diagnose(&mender, &facts(is_stored), &mut report);
    assert_eq!(report.causes.iter().map(|found| found.cause).collect::<Vec<_>>(), Vec::from_iter(cause));
    assert_eq!(report.doubts.len(), doubts);
}

#[test]
fn a_sound_image_does_not_excuse_the_pause_image() {
    let state = r#"Pending: Failed to create pod sandbox: failed to get sandbox image "pause:3.6""#.to_owned();
    let subject = Subject { state, ..subject("web-0", container("Never", None, None)) };
    let mut report = Report::default();
    diagnose(&Mender { kubectl: Command::new("kubectl"), cluster: None, subject: &subject }, &facts(true), &mut report);
    assert_eq!(report.causes[0].cause, Cause::PauseImage);
}

#[test]
fn a_stuck_stateful_pod_is_deleted_after_the_patch() {
    let subject = subject("sts/web", container("Always", failed_pull(), None));
    let mender = Mender { kubectl: Command::new("kubectl"), cluster: None, subject: &subject };
    let mend = mender.set(&subject.containers[0], "imagePullPolicy", "Never");
    assert!(mend[0].starts_with("kubectl -n shop patch statefulset/web -p '{"), "{mend:?}");
    assert_eq!(mend[1..], ["kubectl -n shop delete pod web-0"]);
}

#[test]
fn a_removal_outlasts_crictls_two_seconds() {
    let host = Host { kind: RuntimeKind::Podman, client: Command::new("unused"), runtime: None };
    let (name, provider) = ("dev".to_owned(), ProviderKind::Kind);
    let cluster = LocalCluster { name, provider, host, nodes: vec![], stopped: vec![], addresses: vec![] };
    let subject = subject("web-0", container("Never", None, None));
    let mender = Mender { kubectl: Command::new("kubectl"), cluster: Some(&cluster), subject: &subject };
    assert_eq!(mender.remove(IMAGE), [format!("podman exec worker crictl --timeout 60s rmi {IMAGE}")]);
}

#[rstest]
#[case("web", Some("pod/web"))]
#[case("deploy/web", Some("deployment/web"))]
#[case("Deployment.apps/web", Some("deployment/web"))]
#[case("service/web", None)]
#[case("example.test/app:v1", None)]
#[case("job/", None)]
#[case("pod/..", None)]
fn targets_are_typed_as_for_kubectl(#[case] typed: &str, #[case] meant: Option<&str>) {
    assert_eq!(typed.parse::<Target>().ok().map(|target| target.to_string()).as_deref(), meant);
}

#[test]
fn containerds_log_links_a_name_to_the_id_that_was_removed() {
    let log = r#"msg="RemoveImage \"sha256:aa\""
msg="ImageDelete event name:\"example.test/app:v1\""
msg="RemoveImage \"sha256:aa\" returns successfully"
msg="RemoveImage \"sha256:bb\""
msg="ImageDelete event name:\"example.test/app:v10\"""#;
    assert_eq!(removed_id(log, IMAGE), Some("sha256:aa"));
    assert_eq!(removed_id(log, "example.test/app:v2"), None);
}
