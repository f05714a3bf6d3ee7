//! The policy file: which cells and scenarios a release needs. The gate and the workflow's matrix both read it.

use std::{
    collections::{BTreeMap, BTreeSet},
    num::NonZeroU8,
    str::FromStr,
};

use anyhow::Result;
use serde::Deserialize;
use strum::VariantNames;
use toml::Spanned;

use super::Listed;
use crate::{
    cell::{Architecture, ProviderKind, RuntimeKind},
    known_faults::release_of,
    report::Profile,
    text,
    user_file::UserFile,
};

/// A policy, with each cell's settings filled in.
#[derive(Clone, Debug)]
pub struct Policy {
    /// The cells that must have run.
    pub cells: Vec<RequiredCell>,
    /// Whether cells that used the lab count.
    pub(crate) allow_lab: bool,
    /// Whether known faults stop a release too.
    pub(crate) strict: bool,
}

/// A cell that must have run. A setting that is absent is free, except `loader`.
#[derive(Clone, Debug)]
pub struct RequiredCell {
    /// Its name in reports.
    pub name: String,
    /// kind, k3d or minikube.
    pub provider: ProviderKind,
    /// Docker or podman.
    pub runtime: RuntimeKind,
    /// The scenarios that it must have run in full.
    pub scenarios: Vec<String>,
    /// The profile that it must have run in full.
    pub profile: Option<Profile>,
    /// The scenarios and checks that it may skip for any reason.
    pub(crate) allow_skips: Vec<String>,
    /// How many jobs the matrix gives it.
    pub shards: u8,
    /// A release of the provider, in place of the candidate.
    pub version: Option<String>,
    /// A fixed node image.
    pub node_image: Option<String>,
    /// The `--loader` command that it tests in place of the provider's loaders.
    pub loader: Option<String>,
    /// Whether its runtime runs without root.
    pub rootless: Option<bool>,
    /// Its nodes' architecture.
    pub architecture: Option<Architecture>,
    /// The matrix's label for `runs-on`.
    pub runner: Option<String>,
    /// The image for `--upgrade-controller`.
    pub upgrade_controller: Option<String>,
    /// Whether it is only run and shown, and stops no release.
    pub is_on_trial: bool,
}

/// In `scenarios`, for all that the cell has.
const EVERY_SCENARIO: &str = "*";

impl Policy {
    /// Parses a policy, and refuses a name that the catalogue does not have.
    pub fn parse(file: &UserFile, catalogue: &[Listed]) -> Result<Self> {
        let written: Written = file.parse()?;
        let names = written.cells.get_ref();
        if names.is_empty() {
            return Err(file.error_at(written.cells.span(), "`cells` is empty; name one, as in \"kind-podman\""));
        }
        check_scenarios(file, &written.scenarios, catalogue)?;
        let mut cells: Vec<RequiredCell> = Vec::new();
        for name in names {
            if cells.iter().any(|cell| cell.name == *name.get_ref()) {
                return Err(file.error_at(name.span(), format!("the cell `{name}` is named twice")));
            }
            cells.push(written.resolve(file, name, catalogue)?);
        }
        if let Some(table) = written.cell.keys().find(|table| !names.contains(table)) {
            return Err(file.error_at(table.span(), format!("`[cell.{table}]` is not in `cells`; add it there")));
        }
        if cells.iter().all(|cell| cell.is_on_trial) {
            return Err(file.error_at(written.cells.span(), "every cell is on trial; a gate needs one that is not"));
        }
        Ok(Self { cells, allow_lab: written.allow_lab, strict: written.strict })
    }

    pub(super) fn is_on_trial(&self, name: &str) -> bool {
        self.cell(name).is_some_and(|cell| cell.is_on_trial)
    }

    pub(super) fn cell(&self, name: &str) -> Option<&RequiredCell> {
        self.cells.iter().find(|cell| cell.name == name)
    }
}

type Names = Spanned<Vec<Spanned<String>>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Written {
    cells: Names,
    scenarios: Names,
    #[serde(default)]
    allow_lab: bool,
    #[serde(default)]
    strict: bool,
    profile: Option<Profile>,
    shards: Option<NonZeroU8>,
    loader: Option<String>,
    #[serde(default)]
    allow_skips: Vec<Spanned<String>>,
    #[serde(default)]
    cell: BTreeMap<Spanned<String>, WrittenCell>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct WrittenCell {
    provider: Option<ProviderKind>,
    runtime: Option<RuntimeKind>,
    scenarios: Option<Names>,
    shards: Option<NonZeroU8>,
    loader: Option<String>,
    #[serde(default)]
    allow_skips: Vec<Spanned<String>>,
    version: Option<Spanned<String>>,
    node_image: Option<String>,
    rootless: Option<bool>,
    architecture: Option<Architecture>,
    runner: Option<String>,
    upgrade_controller: Option<String>,
    #[serde(default)]
    on_trial: bool,
}

impl Written {
    fn resolve(&self, file: &UserFile, name: &Spanned<String>, catalogue: &[Listed]) -> Result<RequiredCell> {
        let mistake = |message: String| file.error_at(name.span(), message);
        let mut known: Vec<String> = self.cell.keys().map(ToString::to_string).collect();
        for provider in ProviderKind::VARIANTS {
            known.extend(RuntimeKind::VARIANTS.iter().map(|runtime| format!("{provider}-{runtime}")));
        }
        if !known.contains(name.get_ref()) {
            let help = text::unknown("cell", name.get_ref(), known.iter().map(String::as_str));
            return Err(mistake(format!("{help} (a cell with a name of its own needs a table `[cell.{name}]`)")));
        }
        if !name.get_ref().chars().all(|character| character.is_ascii_alphanumeric() || "._-".contains(character)) {
            return Err(mistake(format!("the name `{name}` may hold only letters, digits, `.`, `_` and `-`")));
        }

        let table = self.cell.get(name).cloned().unwrap_or_default();
        if let Some(scenarios) = &table.scenarios {
            check_scenarios(file, scenarios, catalogue)?;
        }
        let allow_skips = [self.allow_skips.clone(), table.allow_skips].concat();
        let skippable = catalogue.iter().flat_map(|listed| [listed.scenario.clone(), listed.id.clone()]);
        check_names(file, "scenario or check", &allow_skips, skippable.collect())?;
        if let Some(version) = table.version.as_ref().filter(|version| release_of(version.get_ref()).is_none()) {
            return Err(file.error_at(version.span(), format!("`{version}` is not a version; write it as \"0.33.0\"")));
        }
        let lacks = |key: &str| mistake(format!("the name `{name}` does not tell the {key}; set `{key}` in its table"));
        // A cell with scenarios of its own replays one set-up, and takes neither the profile nor its shards.
        let is_ordinary = table.scenarios.is_none();
        let scenarios = table.scenarios.as_ref().unwrap_or(&self.scenarios).get_ref();
        let (every, scenarios): (Vec<String>, Vec<String>) =
            scenarios.iter().map(ToString::to_string).partition(|name| name == EVERY_SCENARIO);
        Ok(RequiredCell {
            name: name.to_string(),
            provider: table.provider.or_else(|| word_in(name.get_ref())).ok_or_else(|| lacks("provider"))?,
            runtime: table.runtime.or_else(|| word_in(name.get_ref())).ok_or_else(|| lacks("runtime"))?,
            scenarios,
            profile: self.profile.filter(|_| is_ordinary).or(every.first().map(|_| Profile::Full)),
            shards: table.shards.or(self.shards.filter(|_| is_ordinary)).map_or(1, NonZeroU8::get),
            version: table.version.map(|version| version.get_ref().trim().trim_start_matches('v').to_owned()),
            allow_skips: allow_skips.iter().map(ToString::to_string).collect(),
            node_image: table.node_image,
            loader: table.loader.or(self.loader.clone()),
            rootless: table.rootless,
            architecture: table.architecture,
            runner: table.runner,
            upgrade_controller: table.upgrade_controller,
            is_on_trial: table.on_trial,
        })
    }
}

fn word_in<T: FromStr>(name: &str) -> Option<T> {
    name.split('-').find_map(|word| word.parse().ok())
}

fn check_scenarios(file: &UserFile, scenarios: &Names, catalogue: &[Listed]) -> Result<()> {
    if scenarios.get_ref().is_empty() {
        return Err(file.error_at(scenarios.span(), "`scenarios` is empty; `loadproof list` shows the names"));
    }
    let known = catalogue.iter().map(|listed| listed.scenario.clone()).chain([EVERY_SCENARIO.to_owned()]);
    check_names(file, "scenario", scenarios.get_ref(), known.collect())
}

fn check_names(file: &UserFile, what: &str, names: &[Spanned<String>], known: BTreeSet<String>) -> Result<()> {
    let Some(name) = names.iter().find(|name| !known.contains(name.get_ref())) else { return Ok(()) };
    Err(file.error_at(name.span(), text::unknown(what, name.get_ref(), known.iter().map(String::as_str))))
}
