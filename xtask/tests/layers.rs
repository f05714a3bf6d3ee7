//! The plan of `docs/architecture.md`, as far as the compiler does not keep it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use cargo_metadata::{DependencyKind, MetadataCommand};
use regex::Regex;
use rstest::rstest;

const CRATES: [&str; 8] = ["model", "cluster", "diagnose", "loader", "lab", "harness", "scenarios", "cli"];

/// Each source file of a crate, without its tests and comments.
fn sources(folder: &str) -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let is_not_the_product = Regex::new(r"tests?(\.rs|/)|samples|scenarios/src/(live|manual|replay|rules)").unwrap();
    let tests_and_comments = Regex::new(r"(?s:#\[cfg\((all\()?test.{0,30}\]\nmod \w+ \{.*)|(?m:^\s*//.*)").unwrap();
    let files =
        walkdir::WalkDir::new(root.join(folder).join("src")).into_iter().map(|entry| entry.unwrap().into_path());
    let named = files.map(|file| (file.strip_prefix(root).unwrap().display().to_string(), file));
    let ours = named.filter(|(name, _)| name.ends_with(".rs") && !is_not_the_product.is_match(name));
    ours.map(|(name, file)| (name, tests_and_comments.replace_all(&fs::read_to_string(file).unwrap(), "").into_owned()))
        .collect()
}

/// The first word of each path that follows `crate::`, also in braces.
fn roots(code: &str) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    for rest in code.split("crate::").skip(1) {
        let (mut depth, mut word, mut is_first) = (0, String::new(), true);
        for letter in rest.chars() {
            match letter {
                'a'..='z' | '0'..='9' | '_' if is_first => word.push(letter),
                ' ' | '\n' if word.is_empty() => {}
                _ => {
                    found.insert(std::mem::take(&mut word));
                    depth += i32::from(letter == '{') - i32::from(letter == '}');
                    is_first = depth == 1 && matches!(letter, '{' | ',');
                    if depth <= 0 {
                        break;
                    }
                }
            }
        }
    }
    found
}

#[test]
fn imports_are_read_at_every_depth() {
    let found = roots("use crate::{a::{b, c}, d};\nfn f() { crate::e::g() }");
    assert_eq!(Vec::from_iter(found.iter().filter(|root| !root.is_empty())), ["a", "d", "e"]);
}

#[test]
fn no_folders_use_each_other_in_a_circle() {
    for name in CRATES {
        let mut uses: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for (file, code) in sources(name) {
            let folder = file.split(['/', '.']).nth(2).unwrap().to_owned();
            uses.entry(folder.clone()).or_default().extend(roots(&code).into_iter().filter(|other| *other != folder));
        }
        while let Some(leaf) =
            uses.keys().find(|folder| uses[*folder].iter().all(|other| !uses.contains_key(other))).cloned()
        {
            uses.remove(&leaf);
        }
        assert!(uses.is_empty(), "{name} has a circle among {uses:#?}");
    }
}

#[rstest]
#[case::a_provider(
    r"ProviderKind::(Kind|K3d|\{|\*)",
    // Its folders, the flags that are named after it, and the scenario about each provider's own set-up.
    r"^(cluster|lab)/src/provider/|setup/choices\.rs|run/bisect/mod\.rs|scenarios/src/host_setup\.rs"
)]
#[case::ctr(r#""ctr"|\bctr\("#, r"^cluster/src/store/containerd/|^lab/src/parts/image/nodes\.rs")]
fn only_its_own_folder_names(#[case] pattern: &str, #[case] allowed: &str) {
    let [pattern, allowed] = [pattern, allowed].map(|text| Regex::new(text).unwrap());
    let naming: Vec<String> =
        CRATES.into_iter().flat_map(sources).filter(|(_, code)| pattern.is_match(code)).map(|(file, _)| file).collect();
    assert!(!naming.is_empty() && naming.iter().all(|file| allowed.is_match(file)), "{naming:#?}");
}

#[test]
fn the_model_has_no_way_to_a_file_a_process_or_a_clock() {
    let metadata = MetadataCommand::new().no_deps().exec().unwrap();
    let model = metadata.packages.iter().find(|package| package.name == "loadproof-model").unwrap();
    let pure = "anyhow jiff k8s-openapi regex schemars semver serde serde_json similar strsim strum thiserror toml";
    for dependency in model.dependencies.iter().filter(|dependency| dependency.kind == DependencyKind::Normal) {
        assert!(pure.split(' ').any(|name| name == dependency.name), "{}", dependency.name);
    }
    let outside = Regex::new(r"\b(fs|net|env|thread)::|process::Command|::now\(|print(ln)?!").unwrap();
    sources("model").iter().for_each(|(file, code)| assert!(!outside.is_match(code), "{file}"));
}
