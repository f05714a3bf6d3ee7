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

/// A module or an item, from its crate's root.
type ItemPath = Vec<String>;

/// Each path that a tree such as `a::{b, c::d}` stands for.
fn flattened(tree: &str) -> Vec<String> {
    let Some((head, inner)) = tree.strip_suffix('}').and_then(|tree| tree.split_once('{')) else {
        return vec![tree.split(" as ").next().unwrap().to_owned()];
    };
    let mut depth = 0;
    let branches = inner.split(|letter| {
        depth += i32::from(letter == '{') - i32::from(letter == '}');
        depth == 0 && letter == ','
    });
    let leaves = branches.map(str::trim).filter(|branch| !branch.is_empty()).flat_map(flattened);
    leaves.map(|leaf| format!("{head}{leaf}")).collect()
}

/// All that a module's code names in its own crate.
fn named_by(module: &[String], code: &str) -> Vec<ItemPath> {
    let trees = Regex::new(r"\b(crate|super|self)(::\w+)*::(\{[^;]*\}|\w+)").unwrap();
    let absolute = |path: String| {
        path.split("::").fold(module.to_vec(), |mut place, word| {
            match word {
                "crate" => place.clear(),
                "super" => drop(place.pop()),
                "self" => {}
                _ => place.push(word.to_owned()),
            }
            place
        })
    };
    trees.find_iter(code).flat_map(|tree| flattened(tree.as_str())).map(absolute).collect()
}

/// Each module of a crate, with all that it names.
fn modules(folder: &str) -> BTreeMap<ItemPath, Vec<ItemPath>> {
    let of_file = |(file, code): (String, String)| {
        let words = file.trim_end_matches(".rs").split('/').skip(2).filter(|word| !["mod", "lib"].contains(word));
        let module = ItemPath::from_iter(words.map(str::to_owned));
        (module.clone(), named_by(&module, &code))
    };
    sources(folder).into_iter().map(of_file).collect()
}

/// The module that defines an item, also if another passes it on.
fn home_of(item: &[String], modules: &BTreeMap<ItemPath, Vec<ItemPath>>) -> ItemPath {
    let depth = (0..=item.len()).rfind(|depth| modules.contains_key(&item[..*depth])).unwrap();
    let is_its_origin = |other: &&ItemPath| other.last() == item.get(depth) && !item.starts_with(other);
    modules[&item[..depth]].iter().find(is_its_origin).map_or(item[..depth].to_vec(), |origin| home_of(origin, modules))
}

/// The uses that remain when those that begin or end a chain are taken away.
fn in_circles<T: Ord + Clone>(mut uses: BTreeSet<(T, T)>) -> BTreeSet<(T, T)> {
    let (users, used): (BTreeSet<T>, BTreeSet<T>) = uses.iter().cloned().unzip();
    let before = uses.len();
    uses.retain(|(user, other)| used.contains(user) && users.contains(other));
    if uses.len() == before { uses } else { in_circles(uses) }
}

#[test]
fn imports_are_read_at_every_depth() {
    let found = named_by(&["m".into(), "n".into()], "use crate::{a::{b, c as x}, d};\nfn f() { super::e::g() }");
    assert_eq!(Vec::from_iter(found.iter().map(|path| path.join("/"))), ["a/b", "a/c", "d", "m/e/g"]);
    assert_eq!(in_circles([(0, 1), (1, 2), (2, 1), (2, 3)].into()), [(1, 2), (2, 1)].into());
}

/// A file may use what the modules above it define, as those hold what their files share.
#[test]
fn no_files_or_folders_use_each_other_in_a_circle() {
    for name in CRATES {
        let (modules, mut of_files, mut of_folders) = (modules(name), BTreeSet::new(), BTreeSet::new());
        for (module, item) in modules.iter().flat_map(|(module, items)| items.iter().map(move |item| (module, item))) {
            let home = home_of(item, &modules);
            of_files.extend((!module.starts_with(&home)).then(|| (module.join("/"), home.join("/"))));
            of_folders.extend(module.first().zip(item.first()).filter(|(own, other)| own != other));
        }
        assert_eq!(in_circles(of_files), [].into(), "files of {name}");
        assert_eq!(in_circles(of_folders), [].into(), "folders of {name}");
    }
}

#[rstest]
#[case::a_provider(
    r"ProviderKind::(Kind|K3d|Minikube|\{|\*)",
    // Its folders, and the scenario about each provider's own set-up.
    r"^(cluster|lab)/src/provider/|scenarios/src/host_setup\.rs"
)]
#[case::a_runtime(r"[=!]= RuntimeKind::", r"^(cluster|lab)/src/(runtime|provider)/")]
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
