//! Keeps the pages that are made from the catalogue and the known faults current.

use std::{fs, path::Path};

use loadproof_cluster::loader::Input;
use loadproof_harness::catalogue::{Case, Check, Loaders, Scenario};
use loadproof_model::{cell::ProviderKind, known_faults::KnownFault};

const UPDATE: &str = "UPDATE_DOCS=1 cargo test --workspace --lib manual";

const SCENARIOS: &str = "\
# Scenarios

Each scenario is one story from the field. Those marked *seed* make up `--profile seeds`; checks marked *not quick* need a \
cluster of their own or a long wait, and `--profile quick` leaves them out. A *provoked* check causes its fault on purpose \
and passes when the judge gives exactly the findings named: it tests the diagnosis, not your tools. The last column is what \
`loadproof selftest` uses to see the check fail.

A check through several loaders gets a verdict for each:

| suffix | kind | k3d | minikube |
|---|---|---|---|
| none | `load docker-image`, or `load image-archive` if the check is about archives | `image import` | `image load` |
| `-archive` | `load image-archive` | `image import FILE` | `image load FILE` |
| `-direct` | | `image import --mode direct` | |
";

const FINDINGS: &str = "\
# Upstream faults

The faults that the suite expects. They were seen with kind 0.33.0 (0.19.0 for a fault of old releases), k3d 5.9.0 and minikube 1.38.1 \
on Docker 26.1.5 and podman 4.3.1, with \
[lab nodes](lab.md) (Kubernetes 1.33.4; containerd 2.3.4 unless it says 1.7), and not on `kindest/node`, `rancher/k3s` or minikube's `kicbase`.

Each reproducer expects a cluster from a plain `kind create cluster`, `k3d cluster create` or `minikube start --container-runtime=containerd`, and two different images that \
the runtime has, named in `$a` and `$b` as in `example.test/a:v1`. For a script that brings its own cluster and images, run \
one of the checks and take its `reproduce.sh`.
";

#[test]
fn the_page_of_scenarios_is_current() {
    assert_current("scenarios.md", SCENARIOS.to_owned() + &crate::catalogue().iter().map(scenario).collect::<String>());
}

#[test]
fn the_page_of_upstream_faults_is_current() {
    let faults = crate::expectations().unwrap().known_faults;
    let all: Vec<&KnownFault> = faults.iter().collect();
    assert_current(
        "findings.md",
        FINDINGS.to_owned() + &all.chunk_by(|a, b| a.id == b.id).map(fault).collect::<String>(),
    );
}

#[test]
fn the_example_of_writing_a_scenario_is_a_real_one_in_under_40_lines() {
    let example = include_str!("size.rs");
    assert!(example.lines().count() < 40);
    assert!(include_str!("../../docs/writing-scenarios.md").contains(example));
}

#[test]
fn the_example_of_the_library_is_a_real_one_in_20_lines() {
    let example = include_str!("../../examples/tests/own_image.rs");
    assert!(example.lines().count() <= 20 && include_str!("../../docs/library.md").contains(example));
}

fn scenario(scenario: &Scenario) -> String {
    let Scenario { name, story, cause, advice, .. } = scenario;
    let links: Vec<String> = scenario.links.iter().map(|link| format!("<{link}>")).collect();
    let rows: String = scenario.checks.iter().map(|check| row(scenario, check)).collect();
    format!(
        "\n## `{name}`{}\n\n{story}\n\n- **Cause:** {cause}\n- **What to do:** {advice}\n- **Upstream:** {}\n\n\
         | check | claim | scope | fails with |\n|---|---|---|---|\n{rows}",
        if scenario.is_seed { " (seed)" } else { "" },
        links.join(", "),
    )
}

fn row(scenario: &Scenario, check: &Check) -> String {
    let loaders = match check.loaders {
        Loaders::Every => Some("every loader"),
        Loaders::EachMode(Input::Archives) => Some("archives, each mode"),
        Loaders::EachMode(_) => Some("each mode"),
        Loaders::Usual(Input::Archives) => Some("archives"),
        _ => None,
    };
    let scope = [
        loaders.map(str::to_owned),
        scenario.cases_of_every_cell().iter().find(|case| case.name == check.name).and_then(Case::only_with),
        check.runtime.map(|runtime| format!("{runtime} only")),
        (!check.is_quick()).then(|| "not quick".to_owned()),
    ];
    let fails =
        if check.is_provoked() { format!("provoked: {}", code(&check.provokes)) } else { code(&check.saboteurs) };
    format!(
        "| `{}` | {} | {} | {fails} |\n",
        check.name,
        check.claim,
        Vec::from_iter(scope.into_iter().flatten()).join(", ")
    )
}

fn fault(entries: &[&KnownFault]) -> String {
    let KnownFault { id, summary, avoid, link, control, reproducer, .. } = entries[0];
    let report = link.as_ref().map_or_else(|| "none that we know of".to_owned(), |link| format!("<{link}>"));
    let rows: String = entries
        .iter()
        .map(|entry| format!("| {} | {} | {} |\n", place(entry), code(&entry.checks), code(&entry.findings)))
        .collect();
    let analysis = if id == "k3d-save-race" { concat!("\n", include_str!("k3d-save-race.md")) } else { "" };
    format!(
        "\n## {id}\n\n{summary}.\n\n- **Upstream report:** {report}\n- **To avoid it:** {avoid}\n- **Seen:** {}\n- **Control:** {}\n\n\
         | where | checks | findings |\n|---|---|---|\n{rows}{analysis}\n```sh\n{}\n```\n",
        seen(entries[0]),
        if control.is_some() { code(control) } else { "the check's own next attempt".to_owned() },
        reproducer.as_deref().unwrap_or_default().trim(),
    )
}

fn seen(fault: &KnownFault) -> &'static str {
    match fault.provider {
        _ if fault.unverified => "only in the upstream report",
        Some(ProviderKind::Kind) => "with the real kind, containerd and kubelet",
        Some(ProviderKind::K3d) => "with the real k3d, containerd and kubelet, and stand-ins for k3s and k3d's helper",
        Some(ProviderKind::Minikube) => "with the real minikube, containerd and kubelet",
        None => "with the real kind, k3d, minikube, containerd and kubelet, and stand-ins for k3s and k3d's helper",
    }
}

fn place(entry: &KnownFault) -> String {
    let parts = [
        Some(entry.provider.map_or_else(|| "every provider".to_owned(), |provider| provider.to_string())),
        entry.versions.as_ref().map(|range| format!("`{range}`")),
        entry.runtime.map(|runtime| format!("on {runtime}")),
        entry.client.map(|client| format!("with a {client} client")),
        entry.image_store.map(|store| format!("with the {store} image store")),
        entry.containerd.as_ref().map(|range| format!("with containerd `{range}`")),
        entry.node_image.as_ref().map(|image| format!("with the node image `{image}`")),
        entry.loader.as_ref().map(|loader| format!("with `--loader '{loader}'`")),
        entry.intermittent.then(|| "(not every time)".to_owned()),
        entry.unverified.then(|| "(**taken from the report and not yet run**)".to_owned()),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(" ")
}

fn code(words: impl IntoIterator<Item = impl ToString>) -> String {
    Vec::from_iter(words.into_iter().map(|word| format!("`{}`", word.to_string()))).join(", ")
}

#[track_caller]
fn assert_current(page: &str, body: String) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs").join(page);
    let current = format!("<!-- Generated by `{UPDATE}`. -->\n{body}");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, &current).unwrap();
    }
    assert!(fs::read_to_string(path).is_ok_and(|text| text == current), "docs/{page} is out of date: run `{UPDATE}`");
}
