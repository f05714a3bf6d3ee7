//! The flags that name a provider's program, as `--kind` does. Each provider has one.

use std::collections::BTreeMap;

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};
use loadproof_model::cell::ProviderKind;
use strum::{VariantArray, VariantNames};

/// The path or version that was given for each provider.
#[derive(Clone, Debug, Default)]
pub struct Programs(pub BTreeMap<ProviderKind, String>);

impl Programs {
    pub(crate) fn of(&self, kind: ProviderKind) -> Option<&str> {
        self.0.get(&kind).map(String::as_str)
    }
}

impl Args for Programs {
    fn augment_args(command: Command) -> Command {
        let help = |name| format!("The {name} to test [default: the one on PATH, else a pinned version]");
        let flag = |&name| Arg::new(name).long(name).value_name("PATH|VERSION").help(help(name));
        command.args(<ProviderKind as VariantNames>::VARIANTS.iter().map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Programs {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |kind: &ProviderKind| Some((*kind, matches.get_one::<String>(&kind.to_string())?.clone()));
        Ok(Self(<ProviderKind as VariantArray>::VARIANTS.iter().filter_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|more| self.0.extend(more.0))
    }
}
