//! How scenarios and checks are declared. The declarations themselves live in the `scenarios` crate.

mod loaders;
pub mod selection;

use std::{collections::BTreeSet, sync::Arc};

use futures::{FutureExt, future::LocalBoxFuture};
use loadproof_cluster::{
    loader::{Input, LoadMode},
    provider::{self, Capability},
};
use loadproof_model::{
    cell::{ProviderKind, RuntimeKind},
    finding::FindingId,
};
use strum::VariantArray;

use crate::{
    booted::Spec,
    saboteur::Saboteur,
    trial::{Outcome, Trial},
};

pub use self::loaders::Loaders;

/// One story from the field.
#[derive(Clone)]
pub struct Scenario {
    /// Its name, which never changes.
    pub name: &'static str,
    /// What happens to users.
    pub story: &'static str,
    /// Why it happens.
    pub cause: &'static str,
    /// What a user can do about it.
    pub advice: &'static str,
    /// Upstream reports.
    pub links: &'static [&'static str],
    /// Whether it is one of the reported failures that the `seeds` profile replays.
    pub is_seed: bool,
    /// Its checks.
    pub checks: Vec<Check>,
}

/// One named claim, before it is multiplied by loaders.
#[derive(Clone)]
#[must_use]
#[non_exhaustive]
pub struct Check {
    /// Its name, which never changes.
    pub name: &'static str,
    /// What it claims.
    pub claim: &'static str,
    /// The loaders that it runs through.
    pub loaders: Loaders,
    /// The one provider that it makes sense for, if there is only one.
    pub provider: Option<ProviderKind>,
    /// What it needs of the provider.
    pub requires: Vec<Capability>,
    /// The one runtime that it makes sense on, if there is only one.
    pub runtime: Option<RuntimeKind>,
    /// The cluster that it runs on.
    pub cluster: Spec,
    /// A second cluster, beside the shared one.
    pub second_cluster: Option<Spec>,
    /// Whether no other check may run on its last cluster at the same time.
    pub is_alone: bool,
    /// Its rough seconds on two cores, if it takes long even on a cluster that is up.
    pub slow_s: Option<usize>,
    /// The sidecars that it needs.
    pub sidecars: BTreeSet<Sidecar>,
    /// The exact findings that it causes on purpose. Empty unless it is a provoked check.
    pub provokes: BTreeSet<FindingId>,
    /// The saboteurs that `selftest` sets on it. At least one must make it fail.
    pub saboteurs: Vec<Saboteur>,
    /// False for a user's own, which has no snapshot.
    pub(crate) is_built_in: bool,
    pub(crate) body: Arc<dyn Fn(Trial) -> LocalBoxFuture<'static, Outcome> + Send + Sync>,
}

/// A stock program that runs beside a cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Sidecar {
    /// A registry.
    Registry,
    /// A proxy that refuses and records every request.
    Proxy,
}

/// A check through one loader: the thing that gets a verdict.
#[derive(Clone)]
#[non_exhaustive]
pub struct Case {
    /// The scenario's name.
    pub scenario: &'static str,
    /// The check's name, with the loader's suffix.
    pub name: String,
    /// Whether its scenario is one of the seeds.
    pub is_seed: bool,
    /// How it calls the loader.
    pub loader: LoadMode,
    /// The declaration.
    pub check: Check,
}

impl Scenario {
    /// Its checks in a cell.
    pub fn cases(&self, provider: ProviderKind, runtime: RuntimeKind) -> Vec<Case> {
        let has = provider::of(provider).facts().capabilities;
        let fits = |check: &&Check| check.suits(provider) && check.runtime.is_none_or(|only| only == runtime);
        self.checks.iter().filter(fits).flat_map(|check| self.multiply(check, has)).collect()
    }

    /// Its checks in any cell, each once.
    pub fn cases_of_every_cell(&self) -> Vec<Case> {
        let all = self.checks.iter().flat_map(|check| self.multiply(check, Capability::VARIANTS));
        all.filter(|case| !case.providers().is_empty()).collect()
    }

    fn multiply(&self, check: &Check, capabilities: &[Capability]) -> Vec<Case> {
        let case = |(suffix, loader): (String, LoadMode)| Case {
            scenario: self.name,
            name: format!("{}{suffix}", check.name),
            is_seed: self.is_seed,
            loader,
            check: check.clone(),
        };
        check.loaders.ways(capabilities).into_iter().map(case).collect()
    }
}

impl Check {
    /// A check on the shared cluster of every cell, through the provider's usual loader of images.
    pub fn new<F>(name: &'static str, claim: &'static str, body: impl Fn(Trial) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Outcome> + 'static,
    {
        Self {
            name,
            claim,
            loaders: Loaders::Usual(Input::Images),
            provider: None,
            requires: Vec::new(),
            runtime: None,
            cluster: Spec::SHARED,
            second_cluster: None,
            is_alone: false,
            slow_s: None,
            sidecars: BTreeSet::new(),
            provokes: BTreeSet::new(),
            saboteurs: Vec::new(),
            is_built_in: true,
            body: Arc::new(move |trial| body(trial).boxed_local()),
        }
    }

    /// Runs it through these loaders.
    pub fn through(self, loaders: Loaders) -> Self {
        Self { loaders, ..self }
    }

    /// Runs it through the provider's usual loader of archives.
    pub fn of_archives(self) -> Self {
        self.through(Loaders::Usual(Input::Archives))
    }

    /// Leaves it out of the cells of every provider that lacks this.
    pub fn requiring(mut self, capability: Capability) -> Self {
        self.requires.push(capability);
        self
    }

    /// For a check that is about one provider: leaves it out of the others' cells.
    pub fn only_for(self, provider: ProviderKind) -> Self {
        Self { provider: Some(provider), ..self }
    }

    /// Leaves it out of the other runtime's cells.
    pub fn only_on(self, runtime: RuntimeKind) -> Self {
        Self { runtime: Some(runtime), ..self }
    }

    /// Runs it on this cluster instead of the shared one.
    pub fn on(self, cluster: Spec) -> Self {
        Self { cluster, ..self }
    }

    /// Gives it this cluster beside the shared one.
    pub fn beside(self, second: Spec) -> Self {
        Self { second_cluster: Some(second), ..self }
    }

    /// Lets it disturb its cluster or, if it has two, the second.
    pub fn alone(self) -> Self {
        Self { is_alone: true, ..self }
    }

    /// Keeps it out of the `quick` profile. Its rough seconds on two cores balance the shards.
    pub fn slow(self, seconds: usize) -> Self {
        Self { slow_s: Some(seconds), ..self }
    }

    /// Has this sidecar's image fetched for it.
    pub fn needs(mut self, sidecar: Sidecar) -> Self {
        self.sidecars.insert(sidecar);
        self
    }

    /// Makes it a provoked check, which passes only with exactly these findings.
    pub fn provoking(self, findings: impl IntoIterator<Item = FindingId>) -> Self {
        Self { provokes: findings.into_iter().collect(), ..self }
    }

    /// Names a saboteur that makes it fail.
    pub fn catching(mut self, saboteur: Saboteur) -> Self {
        self.saboteurs.push(saboteur);
        self
    }

    /// Whether this provider's cells have it.
    pub fn suits(&self, provider: ProviderKind) -> bool {
        self.provider.is_none_or(|only| only == provider)
            && self.requires.iter().all(|capability| provider::of(provider).has(*capability))
    }

    /// Whether it causes its fault on purpose.
    pub fn is_provoked(&self) -> bool {
        !self.provokes.is_empty()
    }

    /// The cluster that it needs besides the shared one, if any.
    pub fn own_cluster(&self) -> Option<Spec> {
        self.second_cluster.or(Some(self.cluster).filter(|cluster| !cluster.is_shared()))
    }

    /// Whether it needs no cluster of its own and no long wait.
    pub fn is_quick(&self) -> bool {
        self.own_cluster().is_none() && !self.is_alone && self.slow_s.is_none()
    }
}

impl Case {
    /// The providers whose cells have it.
    pub fn providers(&self) -> Vec<ProviderKind> {
        let has_the_mode = |kind| !self.loader.direct || provider::of(kind).has(Capability::DirectImport);
        ProviderKind::VARIANTS.iter().copied().filter(|&kind| self.check.suits(kind) && has_the_mode(kind)).collect()
    }

    /// Those in words, as in `k3d and minikube only`, unless they are all.
    pub fn only_with(&self) -> Option<String> {
        let names = Vec::from_iter(self.providers().iter().map(ToString::to_string));
        (names.len() < ProviderKind::VARIANTS.len()).then(|| format!("{} only", names.join(" and ")))
    }

    /// `scenario/check`.
    pub fn id(&self) -> String {
        format!("{}/{}", self.scenario, self.name)
    }
}
