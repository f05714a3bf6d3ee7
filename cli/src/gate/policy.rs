//! The policy file: which cells and scenarios a release needs. The gate and the workflow's matrix both read it.

use std::{collections::BTreeMap, num::NonZeroU8, path::Path, str::FromStr};

use anyhow::Result;
use loadproof_harness::{
    known_faults::release_of,
    plan::{ProviderKind, RuntimeKind},
    report::Profile,
    text,
    user_file::UserFile,
};
use serde::Deserialize;
use strum::VariantNames;
use toml::Spanned;

/// A policy, with each cell's settings filled in.
#[derive(Debug)]
pub(crate) struct Policy {
    pub(crate) cells: Vec<RequiredCell>,
    pub(crate) allow_lab: bool,
    /// Whether known faults stop a release too.
    pub(crate) strict: bool,
}

/// A cell that must have run. A setting that is absent is free.
#[derive(Debug)]
pub(crate) struct RequiredCell {
    pub(crate) name: String,
    pub(crate) provider: ProviderKind,
    pub(crate) runtime: RuntimeKind,
    pub(crate) scenarios: Vec<String>,
    /// What the matrix runs in place of the required scenarios alone.
    pub(crate) profile: Option<Profile>,
    pub(crate) shards: u8,
    pub(crate) version: Option<String>,
    pub(crate) node_image: Option<String>,
    pub(crate) rootless: Option<bool>,
    pub(crate) architecture: Option<Architecture>,
    pub(crate) runner: Option<String>,
    pub(crate) upgrade_controller: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Architecture {
    Amd64,
    Arm64,
}

impl Policy {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let file = UserFile::read(path)?;
        let written: Written = file.parse()?;
        let names = written.cells.get_ref();
        if names.is_empty() {
            return Err(file.error_at(written.cells.span(), "`cells` is empty; name one, as in \"kind-podman\""));
        }
        check_scenarios(&file, &written.scenarios)?;
        let mut cells: Vec<RequiredCell> = Vec::new();
        for name in names {
            if cells.iter().any(|cell| cell.name == *name.get_ref()) {
                return Err(file.error_at(name.span(), format!("the cell `{name}` is named twice")));
            }
            cells.push(written.resolve(&file, name)?);
        }
        if let Some(table) = written.cell.keys().find(|table| !names.contains(table)) {
            return Err(file.error_at(table.span(), format!("`[cell.{table}]` is not in `cells`; add it there")));
        }
        Ok(Self { cells, allow_lab: written.allow_lab, strict: written.strict })
    }

    pub(crate) fn cell(&self, name: &str) -> Option<&RequiredCell> {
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
    version: Option<Spanned<String>>,
    node_image: Option<String>,
    rootless: Option<bool>,
    architecture: Option<Architecture>,
    runner: Option<String>,
    upgrade_controller: Option<String>,
}

impl Written {
    fn resolve(&self, file: &UserFile, name: &Spanned<String>) -> Result<RequiredCell> {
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
            check_scenarios(file, scenarios)?;
        }
        if let Some(version) = table.version.as_ref().filter(|version| release_of(version.get_ref()).is_none()) {
            return Err(file.error_at(version.span(), format!("`{version}` is not a version; write it as \"0.33.0\"")));
        }
        let lacks = |key: &str| mistake(format!("the name `{name}` does not tell the {key}; set `{key}` in its table"));
        // A cell with scenarios of its own replays one set-up, and takes neither the profile nor its shards.
        let is_ordinary = table.scenarios.is_none();
        let scenarios = table.scenarios.as_ref().unwrap_or(&self.scenarios).get_ref();
        Ok(RequiredCell {
            name: name.to_string(),
            provider: table.provider.or_else(|| word_in(name.get_ref())).ok_or_else(|| lacks("provider"))?,
            runtime: table.runtime.or_else(|| word_in(name.get_ref())).ok_or_else(|| lacks("runtime"))?,
            scenarios: scenarios.iter().map(ToString::to_string).collect(),
            profile: self.profile.filter(|_| is_ordinary),
            shards: table.shards.or(self.shards.filter(|_| is_ordinary)).map_or(1, NonZeroU8::get),
            version: table.version.map(|version| version.get_ref().trim().trim_start_matches('v').to_owned()),
            node_image: table.node_image,
            rootless: table.rootless,
            architecture: table.architecture,
            runner: table.runner,
            upgrade_controller: table.upgrade_controller,
        })
    }
}

fn word_in<T: FromStr>(name: &str) -> Option<T> {
    name.split('-').find_map(|word| word.parse().ok())
}

fn check_scenarios(file: &UserFile, scenarios: &Names) -> Result<()> {
    if scenarios.get_ref().is_empty() {
        return Err(file.error_at(scenarios.span(), "`scenarios` is empty; `loadproof list` shows the names"));
    }
    let catalogue = loadproof_scenarios::catalogue();
    let known = || catalogue.iter().map(|scenario| scenario.name);
    match scenarios.get_ref().iter().find(|name| !known().any(|known| known == name.get_ref())) {
        Some(name) => Err(file.error_at(name.span(), text::unknown("scenario", name.get_ref(), known()))),
        None => Ok(()),
    }
}
