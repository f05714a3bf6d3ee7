//! The ways in which a check calls the loader.

use loadproof_cluster::{
    loader::{Input, LoadMode},
    provider::Capability,
};

/// The loaders that a check runs through. Each makes a check of its own, named with a suffix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Loaders {
    /// The provider's default for this input, with no suffix.
    Usual(Input),
    /// As `Usual`, and `-direct` where the provider has that mode.
    EachMode(Input),
    /// `EachMode` of images, and of archives with `-archive`.
    Every,
}

impl Loaders {
    /// Each way that a provider with these capabilities has, with its suffix.
    pub(crate) fn ways(self, capabilities: &[Capability]) -> Vec<(String, LoadMode)> {
        let (inputs, each_mode) = match self {
            Self::Usual(input) => (vec![("", input)], false),
            Self::EachMode(input) => (vec![("", input)], true),
            Self::Every => (vec![("", Input::Images), ("-archive", Input::Archives)], true),
        };
        let modes = [("", false), ("-direct", true)];
        let modes = &modes[..if each_mode && capabilities.contains(&Capability::DirectImport) { 2 } else { 1 }];
        let ways = inputs.into_iter().flat_map(|(of_input, input)| {
            modes.iter().map(move |&(of_mode, direct)| (format!("{of_input}{of_mode}"), LoadMode { input, direct }))
        });
        ways.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_direct_mode_doubles_the_ways() {
        let suffixes = |has| Vec::from_iter(Loaders::Every.ways(has).into_iter().map(|(suffix, _)| suffix));
        assert_eq!(suffixes(&[]), ["", "-archive"]);
        assert_eq!(suffixes(&[Capability::DirectImport]), ["", "-direct", "-archive", "-archive-direct"]);
    }
}
