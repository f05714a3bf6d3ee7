//! Why a check was skipped, as far as `gate` and `compare` care.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::CheckReport;

/// What kind of reason a skip has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SkipKind {
    /// The cell leaves nothing to check, and is right to.
    NothingToCheck,
    /// The check does not apply to the loader that stands in for the provider's.
    NotForThisLoader,
    /// The run was given no `--upgrade-controller`.
    NoUpgradeController,
    /// Any other, which a policy must allow by name.
    #[serde(other)]
    Other,
}

impl CheckReport {
    /// The kind of its skip. Reports and records from before skips had one show it by the check's name or its words.
    pub(crate) fn kind_of_skip(&self) -> SkipKind {
        self.skip_kind.unwrap_or_else(|| match (&*self.id(), self.reason.as_deref().unwrap_or_default()) {
            ("host-setup/socket-elsewhere" | "platforms/wrong-architecture", _) => SkipKind::NothingToCheck,
            (_, "it is about the provider's own loader") => SkipKind::NotForThisLoader,
            (_, reason) if reason.starts_with("--loader has no") => SkipKind::NotForThisLoader,
            ("deep-path-truncation/upgrade-controller", _) => SkipKind::NoUpgradeController,
            _ => SkipKind::Other,
        })
    }
}
