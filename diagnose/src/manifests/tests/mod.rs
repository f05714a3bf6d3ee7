//! Manifests as people and tools write them.

mod custom_resources;
mod properties;

use rstest::rstest;

use super::*;

const POD: &str = "kind: Pod\nmetadata:\n  name: web\nspec:\n  containers:\n  - name: main\n    image: app:v1\n";
const JSON_POD: &str = r#"{"kind": "Pod", "spec": {"containers": [{"name": "main", "image": "app:v1"}]}}"#;

fn contents(text: &str) -> Result<Contents, String> {
    scan(text, "test.yaml").map_err(|refusal| refusal.cause)
}

fn read(input: impl Read) -> Result<Contents, String> {
    contents(&text_of(input).map_err(|refusal| refusal.cause)?)
}

fn images(contents: &Contents) -> Vec<&str> {
    contents.uses.iter().map(|found| &*found.image).collect()
}

fn nested(levels: usize) -> String {
    format!("{}{JSON_POD}{}", "[".repeat(levels - 4), "]".repeat(levels - 4))
}

#[rstest]
#[case::plain(POD.to_owned(), 1)]
#[case::nothing("# only a comment\n".to_owned(), 0)]
#[case::empty_documents(format!("---\n# Source: a.yaml\n---\n{POD}---\n\n--- # next\n{POD}...\n"), 2)]
#[case::windows(format!("\u{feff}{}", POD.replace('\n', "\r\n")), 1)]
#[case::files_joined_by_cat(format!("\u{feff}{POD}---\n\u{feff}{POD}"), 2)]
#[case::json_stream(format!("{JSON_POD}\n\t{JSON_POD}"), 2)]
#[case::json_list(format!(r#"{{"kind": "List", "items": [{JSON_POD}, {JSON_POD}]}}"#), 2)]
#[case::json_among_yaml(format!("{JSON_POD}\n---\n{POD}"), 2)]
#[case::flow_style("{kind: Pod, spec: {containers: [{image: 'app:v1'}]}}".to_owned(), 1)]
#[case::repeated_key(POD.replace("    image:", "    image: old\n    image:"), 1)]
#[case::template_elsewhere(format!("{POD}    env:\n    - value: {{{{ .PodSubnet }}}}\n"), 1)]
#[case::odd_scalars(format!("{POD}data: {{8080: a, y: .inf, ~: 1e999, b: !!binary /w==, c: 0644}}\n"), 1)]
#[case::manifest_in_a_string("kind: ConfigMap\ndata:\n  pod: |\n    containers:\n    - image: no\n".to_owned(), 0)]
#[case::schema("properties:\n  containers:\n    items:\n      properties:\n        image: {type: string}\n".to_owned(), 0)]
#[case::repeated_kind(format!("kind: Pod\n{POD}"), 1)]
#[case::no_break_space_in_text(format!("{POD}    args:\n    - |\n      \u{a0}a: b\n"), 1)]
#[case::patch("spec:\n  containers:\n  - name: main\n".to_owned(), 0)]
#[case::nested_within_the_limit(format!("a: {}{JSON_POD}{}", "[".repeat(90), "]".repeat(90)), 1)]
#[case::json_nested_to_the_limit(nested(127), 1)]
fn every_spelling_gives_the_same_image(#[case] text: String, #[case] times: usize) {
    assert_eq!(images(&contents(&text).unwrap()), vec!["app:v1"; times]);
}

#[test]
fn every_kind_of_container_is_found_with_its_policy() {
    let text = "
kind: List
items:
- kind: CronJob
  metadata: {name: nightly}
  spec:
    jobTemplate:
      spec:
        template:
          spec:
            initContainers:
            - &base {name: first, image: &tool 'tool:v2', imagePullPolicy: Always}
            containers:
            - {<<: *base, name: second, image: job:v3}
            ephemeralContainers:
            - {name: debug, image: *tool}
            volumes:
            - {name: data, image: {reference: data:v4, pullPolicy: Never}}
";
    let line =
        |found: ImageUse| format!("{} {} {} {:?}", found.object, found.container, found.image, found.pull_policy);
    assert_eq!(
        contents(text).unwrap().uses.into_iter().map(line).collect::<Vec<_>>(),
        [
            r#"CronJob/nightly first tool:v2 Some("Always")"#,
            r#"CronJob/nightly second job:v3 Some("Always")"#,
            "CronJob/nightly debug tool:v2 None",
            r#"CronJob/nightly data data:v4 Some("Never")"#,
        ]
    );
}

#[test]
fn an_image_that_a_repeated_key_replaces_is_told_with_its_line() {
    let contents = contents(&format!("{POD}  containers:\n  - image: app:v2\n")).unwrap();
    assert_eq!(images(&contents), ["app:v2"]);
    let told = Vec::from_iter(contents.unchecked.iter().map(|field| (&*field.text, field.reason, field.line)));
    assert_eq!(told, [("app:v1", Reason::Replaced, Some(7))]);
}

#[rstest]
#[case::syntax("a: [1\nb: 2\n".to_owned(), "line 2")]
#[case::prose("Error: chart not found\n---\nhello\n".to_owned(), "document 2 is plain text")]
#[case::template(POD.replace("app:v1", "{{ image }}"), "line 7: Pod/web: the image of `main` is a map")]
#[case::no_value(POD.replace("app:v1", ""), "is empty")]
#[case::no_dash(POD.replace("- name", "  name"), "must be a list")]
#[case::deep(format!("a: {}{}", "[".repeat(200), "]".repeat(200)), "limit of 100 levels")]
#[case::deep_json(nested(128), "limit of 127 levels")]
#[case::very_deep_json(nested(100_000), "limit of 127 levels")]
#[case::json_cut_off(format!("{JSON_POD}\n{}", &JSON_POD[..40]), "line 2: the JSON is cut off")]
#[case::many_json_documents("{}".repeat(100_001), "limit of 100000 documents")]
#[case::many_json_values(format!("[{}0]", "0,".repeat(4_000_000)), "limit of 4000000 values")]
#[case::joined(format!("{POD}{POD}"), "line 8: a second object begins here; put a line with `---` before it")]
#[case::joined_later(format!("{POD}---\napiVersion: v1\n{POD}\napiVersion: v1\n{POD}"), "line 18: a second object")]
#[case::joined_in_a_list("items:\n- kind: Pod\n  spec: {}\n  kind: Pod\n  spec: {}".to_owned(), "line 4: a second object")]
#[case::capital(POD.replace("image:", "Image:"), "line 7: Kubernetes knows no `Image`; write `image`")]
#[case::capital_in_json(JSON_POD.replace(" \"image", "\n\"IMAGE"), "line 2: Kubernetes knows no `IMAGE`")]
#[case::letters_swapped(POD.replace("image:", "imgae:"), "line 7: Kubernetes knows no `imgae`")]
#[case::policy(format!("{POD}    imagepullpolicy: Never"), "line 8: Kubernetes knows no `imagepullpolicy`")]
#[case::list(POD.replace("containers", "init_containers"), "line 5: Kubernetes knows no `init_containers`")]
#[case::no_space(POD.replace("name: main\n    image: ", "image:"), "line 6: `image:` needs a space")]
#[case::no_break_indent(POD.replace("    image", "\u{a0}\u{a0}\u{a0}\u{a0}image"), "line 7: it has a no-break")]
#[case::no_break_everywhere(POD.replace("  ", "\u{a0}\u{a0}"), "line 3: it has a no-break")]
#[case::no_break_after_spaces(POD.replace("    image", "   \u{a0}image"), "line 7: it has a no-break")]
#[case::no_break_after_colon(POD.replace("image: ", "image:\u{a0}"), "line 7: it has a no-break")]
#[case::zero_width(POD.replace("image", "\u{200b}image"), "line 7: it has a no-break or zero-width")]
#[case::fence(format!("```yaml\n{POD}```\n"), "line 1: this is Markdown's fence")]
#[case::json_comment(format!("// web\n{JSON_POD}"), "line 1: neither JSON nor YAML has such a comment")]
#[case::helm_comment(format!("{{{{/*\na\nb\n*/}}}}\n\n\n{POD}a: {{{{ .Values.a }}}}"), "line 1: this is a Helm template")]
#[case::helm_value(POD.replace("app:v1", "{{ .Values.image }}"), "line 7: this is a Helm template")]
#[case::helm_condition(format!("{{{{- if .Values.on }}}}\n{POD}{{{{- end }}}}"), "line 1: this is a Helm template")]
#[case::helm_include("spec:\n  containers:\n    {{ include \"app\" . }}".to_owned(), "line 3: this is a Helm template")]
#[case::kustomization("apiVersion: kustomize.config.k8s.io/v1beta1".to_owned(), "is a kustomization")]
#[case::aliases((1..12).fold("a0: &a0 [x]\n".to_owned(), |text, level| {
    format!("{text}a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9))
}), "alias")]
fn bad_input_is_refused_with_its_cause(#[case] text: String, #[case] cause: &str) {
    let error = contents(&text).unwrap_err();
    assert!(error.contains(cause), "{error}");
}

#[test]
fn an_endless_pipe_is_refused() {
    assert_eq!(read(std::io::repeat(b' ')).unwrap_err(), "it is larger than the limit of 64 MiB");
}
