//! Fields of custom resources, in the shapes that well-known operators give them.

use rstest::rstest;

use super::{Contents, Reason, contents, images};

fn custom(spec: &str) -> Contents {
    contents(&format!("apiVersion: example.test/v1\nkind: Thing\nmetadata: {{name: one}}\nspec: {spec}\n")).unwrap()
}

fn told(contents: &Contents) -> Vec<(&str, Reason)> {
    contents.unchecked.iter().map(|field| (&*field.text, field.reason)).collect()
}

#[rstest]
#[case::argo_container("{templates: [{name: a, container: {image: busybox}}]}", "busybox")]
#[case::argo_script("{templates: [{script: {image: python, command: [python]}}]}", "python")]
#[case::tekton_step("{steps: [{name: a, image: alpine}]}", "alpine")]
#[case::tekton_step_template("{stepTemplate: {image: alpine}}", "alpine")]
#[case::prometheus("{image: 'example.test/metrics:v1', version: v1}", "example.test/metrics:v1")]
#[case::knative("{template: {spec: {containers: [{image: app}]}}}", "app")]
#[case::cloudnative_pg("{imageName: 'postgres:17'}", "postgres:17")]
#[case::an_extension("{extensions: [{image: {reference: 'gis:3'}}]}", "gis:3")]
#[case::strimzi("{kafka: {image: 'kafka:4', version: 4.0.0}}", "kafka:4")]
#[case::another_key("{backup: {sidecar_image: 'backup:v1'}}", "backup:v1")]
#[case::whole_in_parts("{values: {image: {registry: example.test, repository: a, tag: v1}}}", "example.test/a:v1")]
#[case::object_within("{templates: [{kind: Pod, metadata: {}, spec: {containers: [{image: a}]}}]}", "a")]
#[case::under_a_number("{ports: {8080: {container: {image: a}}}}", "a")]
fn an_image_is_taken_by_its_shape(#[case] spec: &str, #[case] image: &str) {
    let contents = custom(spec);
    assert_eq!((images(&contents), told(&contents)), (vec![image], vec![]));
}

#[rstest]
#[case::tekton_parameter("{steps: [{image: $(params.builder)}]}", "$(params.builder)", Reason::NotAName)]
#[case::argo_parameter(
    "{containers: [{image: '{{inputs.parameters.a}}'}]}",
    "{{inputs.parameters.a}}",
    Reason::NotAName
)]
#[case::helm_values("{values: {image: {repository: team/app, tag: v1}}}", "team/app:v1", Reason::InParts)]
#[case::only_a_tag("{values: {image: {tag: v1}}}", "*:v1", Reason::InParts)]
#[case::tag_beside_it("{image: example.test/app, version: v1, env: []}", "example.test/app:v1", Reason::InParts)]
#[case::flux_images("{images: [{name: app, newTag: v2}]}", "app:v2", Reason::InParts)]
#[case::a_machine("{image: ubuntu-24.04}", "ubuntu-24.04", Reason::Unsure)]
#[case::a_repository_to_watch("{image: example.test/app, interval: 1m}", "example.test/app", Reason::Unsure)]
#[case::yet_to_be_built("{build: {output: {image: 'example.test/a:v1'}}}", "example.test/a:v1", Reason::Unsure)]
#[case::an_argument("{steps: [{withItems: [{image: 'debian:12'}]}]}", "debian:12", Reason::Unsure)]
#[case::a_default("{params: [{name: BUILDER_IMAGE, default: 'maven:3'}]}", "maven:3", Reason::Unsure)]
#[case::a_flag("{args: ['--reloader=example.test/reload:v1']}", "example.test/reload:v1", Reason::Unsure)]
#[case::a_list("{images: ['redis:7']}", "redis:7", Reason::Unsure)]
#[case::a_manifest_as_text(r#"{manifest: "containers:\n- image: job:v1\n"}"#, "job:v1", Reason::Unsure)]
fn what_may_be_an_image_is_told_and_not_taken(#[case] spec: &str, #[case] text: &str, #[case] reason: Reason) {
    let contents = custom(spec);
    assert_eq!((told(&contents), contents.uses.len()), (vec![(text, reason)], 0));
}

#[rstest]
#[case::a_picture("{image: 'https://example.test/logo.png'}")]
#[case::a_policy("{validate: {pattern: {spec: {containers: [{image: '!*:latest'}]}}}}")]
#[case::a_schema("{schema: {openAPIV3Schema: {properties: {image: {default: 'example.test/a:v1'}}}}}")]
#[case::a_switch("{image: true, env: [{name: PUSH_IMAGE, value: 'true'}]}")]
#[case::addresses("{url: 'https://example.test/a:b', host: 'db.example.test:5432', user: 'a:b'}")]
#[case::a_secret("{resources: [{kind: Secret, metadata: {}, stringData: {image: 'example.test/a:v1'}}]}")]
#[case::left_to_the_controller("{containers: [{name: main, image: ''}]}")]
fn what_is_no_image_is_passed_over(#[case] spec: &str) {
    assert_eq!(custom(spec), Contents::default());
}

#[rstest]
#[case::config_map("apiVersion: v1\nkind: ConfigMap\nmetadata: {}\ndata: {image: 'app:v1'}")]
#[case::wrong_indent("apiVersion: v1\nkind: Pod\nmetadata: {}\nspec: {containers: [{name: a}], image: 'app:v1'}")]
#[case::kind_settings("apiVersion: kind.x-k8s.io/v1alpha4\nkind: Cluster\nnodes: [{image: 'app:v1'}]")]
#[case::k3d_settings("apiVersion: k3d.io/v1alpha5\nkind: Simple\nmetadata: {}\nimage: 'app:v1'")]
fn outside_a_custom_resource_only_a_pod_asks_for_an_image(#[case] text: &str) {
    let contents = contents(text).unwrap();
    assert_eq!((told(&contents), contents.uses.len()), (vec![("app:v1", Reason::Unsure)], 0));
}

#[test]
fn each_is_told_with_its_place() {
    let contents = custom("\n  image: app:v1\n  imagePullPolicy: Never\n  steps:\n  - image: $(params.a)\n");
    let (found, field) = (&contents.uses[0], &contents.unchecked[0]);
    assert_eq!((&*found.place(), found.pull_policy.as_deref()), ("Thing/one, spec.image", Some("Never")));
    assert_eq!((&*field.object, &*field.field, field.line), ("Thing/one", "spec.steps.image", Some(8)));
}
