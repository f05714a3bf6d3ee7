//! `verify -f` and `-k`, against a mock of an API server whose one node cannot be entered.

mod mock_cluster;
mod mock_http;

use std::time::Instant;

use mock_cluster::{MockCluster, list, machine::Machine, node};
use rstest::rstest;
use serde_json::{Value, json};

const KUSTOMIZATION: &str = "resources: [pod.yaml]\nimages: [{name: app, newTag: v2}]\n";

/// A machine with these files, whose usual kubeconfig is for the mock.
fn machine(files: &[(&str, &str)]) -> Machine {
    let (machine, nodes) = (Machine::with(files), list(&[node(json!({}), &[])]));
    MockCluster::with(json!({})).holds("/api/v1/nodes", nodes).start(&machine, ".kube/config");
    machine
}

fn pod(image: &str) -> String {
    format!("kind: Pod\nmetadata: {{name: web}}\nspec:\n  containers:\n  - name: main\n    image: {image}\n")
}

fn checked(answer: &Value) -> Vec<&str> {
    answer["images"].as_array().unwrap().iter().map(|row| row["name"].as_str().unwrap()).collect()
}

/// The live test in `verify.rs` renders with the real kubectl.
#[rstest]
#[case("kubectl", "-f deploy", "kustomize deploy")]
#[case("kubectl", "-k deploy", "kustomize deploy")]
#[case("kubectl", "-f deploy/kustomization.yaml", "kustomize deploy")]
#[case("kustomize", "-k deploy", "build deploy")]
fn a_kustomization_is_rendered(#[case] program: &str, #[case] words: &str, #[case] arguments: &str) {
    let mock = format!("#!/bin/sh\n[ \"$*\" = '{arguments}' ] && echo '{}'", pod("app:v2"));
    let files = [("deploy/kustomization.yaml", KUSTOMIZATION), ("deploy/pod.yaml", &pod("app:v1")), (program, &mock)];
    assert_eq!(checked(&machine(&files).run(&format!("verify {words} --json")).json()), ["app:v2"]);
}

#[rstest]
#[case("-f deploy", 3, "neither kubectl nor kustomize is on PATH")]
#[case("-f chart", 2, "`helm template ./chart | loadproof verify -f -`")]
#[case("-f chart/templates", 2, "a Helm template; render it first: `helm template ./chart | loadproof verify -f -`")]
#[case("-f it's-ko.yaml", 2, r#"Go package, not an image; render it first: `ko resolve -f "it's-ko.yaml" | loadproof"#)]
#[case("-f variable.yaml", 2, "`envsubst <variable.yaml | loadproof verify -f -`")]
#[case("-f joined.yaml", 2, "joined.yaml: line 7: a second object begins here")]
#[case("-f deploy/pod.yaml --ignore app", 2, "--ignore leaves no image to check")]
#[case("-f deploy/pod.yaml --ignore [", 2, "no pattern")]
#[case("-f deploy/pod.yaml --local-only", 3, "neither Docker nor podman answers")]
#[case("--local-only", 2, "need an image")]
fn what_cannot_be_checked_gets_its_way_out(#[case] words: &str, #[case] exit: i32, #[case] message: &str) {
    let machine = machine(&[
        ("deploy/kustomization.yaml", KUSTOMIZATION),
        ("deploy/pod.yaml", &pod("app:v1")),
        ("chart/Chart.yaml", "name: web"),
        ("chart/templates/pod.yaml", &pod("'{{ .Values.repository }}:{{ .Values.tag }}'")),
        ("it's-ko.yaml", &pod("ko://example.test/cmd/web")),
        ("variable.yaml", &pod("app:${TAG}")),
        ("joined.yaml", &pod("app:v1").repeat(2)),
    ]);
    machine.run(&format!("verify {words}")).is(exit, &[message]);
}

#[test]
fn a_failed_rendering_is_told_in_kubectls_words() {
    let mock = "#!/bin/sh\necho 'must specify --enable-helm' >&2; exit 1";
    machine(&[("kubectl", mock)]).run("verify -k deploy").is(2, &["exited 1: must specify --enable-helm"]);
}

#[test]
fn each_image_of_a_custom_resource_is_checked_left_out_or_told() {
    let task = "apiVersion: example.test/v1\nkind: Task\nmetadata: {name: build}\nspec:\n  image: machine\n  steps:\n\
        \x20 - image: own:v1\n  - image: postgres:17\n  - image: $(params.builder)\n";
    let machine = machine(&[("task.yaml", task)]);
    let answer = machine.run("verify -f task.yaml --ignore postgres --json").json();
    assert_eq!((checked(&answer), &answer["left_out"]), (vec!["own:v1"], &json!(["postgres:17"])));
    assert!(answer["warnings"].to_string().contains("`machine` in spec.image of Task/build (task.yaml, line 5)"));
    assert!(answer["doubts"].to_string().contains("--ignore '$(params.builder)'"), "{answer:#}");

    let answer = machine.run("verify -f task.yaml machine maven:3 --ignore $(params.builder) --json").json();
    assert_eq!(checked(&answer), ["machine", "maven:3", "own:v1", "postgres:17"]);
    assert_eq!(answer["unchecked"], json!([]));
}

#[test]
fn time_grows_with_the_number_of_images_and_not_its_square() {
    let seconds = |count: usize| {
        let pods: Vec<String> = (0..count).map(|index| pod(&format!("example.test/app-{index}:v1"))).collect();
        let machine = machine(&[("pods.yaml", &pods.join("---\n"))]);
        let started = Instant::now();
        assert_eq!(checked(&machine.run("verify -f pods.yaml --json").json()).len(), count);
        started.elapsed().as_secs_f64()
    };
    // The square would be 36 times as long. The constant allows for a busy machine.
    let (few, many) = (seconds(500), seconds(3000));
    assert!(many < 12.0 * few + 5.0, "{few} s for 500, and {many} s for 3,000");
}
