//! What the lab has and lacks, for `doctor`. Looking changes nothing.

use loadproof_model::cell::{ProviderKind, RuntimeKind};
use strum::VariantArray;

use crate::{
    ContainerdRelease, Lab, Setup, host,
    parts::{self, Part, image::sidecars},
    pinned_version, provider, runtime,
};

/// One thing that the lab can provide.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SurveyLine {
    /// What it is.
    pub what: String,
    /// Whether it can be used with no download or build.
    pub present: bool,
    /// What the user must do first. If it is absent and this is `None`, the lab sets it up when a run needs it.
    pub mend: Option<String>,
}

impl Lab {
    /// The runtimes, pinned providers and images, each with its state.
    pub fn survey(&self) -> Vec<SurveyLine> {
        let providers = ProviderKind::VARIANTS.iter().copied();
        let programs = providers.clone().flat_map(|kind| provider::program(kind, pinned_version(kind)));
        let stores = [ContainerdRelease::NEWEST, ContainerdRelease::DEBIANS];
        let stores = stores.into_iter().filter(|containerd| self.kubernetes.runs_on(*containerd));
        let nodes = providers.clone().flat_map(|kind| stores.clone().map(move |store| self.node_recipe(kind, store)));
        let images = nodes
            .chain(providers.filter_map(|kind| provider::of(kind).helper).map(|recipe| recipe()))
            .chain([sidecars::registry(), sidecars::proxy()]);
        let parts = programs.map(|(part, _)| part).chain(images.map(Part::Image));
        let runtimes = [RuntimeKind::Docker, RuntimeKind::Podman].map(|kind| self.survey_runtime(kind));
        runtimes.into_iter().chain(parts.map(|part| self.survey_part(&part))).collect()
    }

    /// The state of one node image.
    pub fn survey_node(&self, provider: ProviderKind, containerd: ContainerdRelease) -> SurveyLine {
        self.survey_part(&Part::Image(self.node_recipe(provider, containerd)))
    }

    fn survey_runtime(&self, kind: RuntimeKind) -> SurveyLine {
        let engine = self.runtime_programs(kind).map(|part| self.survey_part(&part));
        let packages = host::missing(&runtime::needs(kind));
        let refusal = runtime::require_privileges(kind).err().map(|error| error.to_string());
        SurveyLine {
            what: format!("a private {kind}"),
            present: refusal.is_none() && packages.is_empty() && engine.as_ref().is_none_or(|engine| engine.present),
            mend: refusal.or_else(|| self.package_obstacle(&packages)).or_else(|| engine?.mend),
        }
    }

    fn survey_part(&self, part: &Part) -> SurveyLine {
        SurveyLine { what: part.title(), present: self.cache.find(&part.key()).is_some(), mend: self.obstacle(part) }
    }

    /// The first thing that would keep a part from being built.
    fn obstacle(&self, part: &Part) -> Option<String> {
        let lacks = |program: &str| host::find(program).is_err();
        if self.cache.find(&part.key()).is_some() {
            return None;
        }
        if self.setup == Setup::Forbidden {
            return Some("run once without --no-setup".to_owned());
        }
        let of_inputs = || part.inputs().iter().find_map(|input| self.obstacle(input));
        match (part, host::require_linux_amd64()) {
            (Part::Go(_), _) => (lacks("go") && lacks("micromamba")).then(|| parts::GO_LINE.to_owned()),
            (_, Err(error)) => Some(error.to_string()),
            (Part::Conda(_), _) => lacks("micromamba").then(|| parts::MICROMAMBA_LINE.to_owned()),
            (Part::DebianFiles(_) | Part::DebianSystem(_) | Part::Bootable(_), _) => {
                self.package_obstacle(&host::missing(&parts::MMDEBSTRAP))
            }
            (Part::Programs(_), _) => self.package_obstacle(&host::missing(&parts::PATCHELF)).or_else(of_inputs),
            (Part::Store(_) | Part::Image(_), _) => of_inputs(),
        }
    }

    fn package_obstacle(&self, packages: &[&str]) -> Option<String> {
        let would_install = self.setup == Setup::Allowed && host::can_install();
        (!packages.is_empty() && !would_install).then(|| host::install_line(packages))
    }
}

#[cfg(test)]
mod tests {
    use loadproof_cluster::cache::Cache;

    use super::*;

    #[test]
    fn the_survey_tells_cached_from_missing_and_writes_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().join("cache");
        let lab = Lab::new(Cache::at(&root), Setup::Forbidden);
        let proxy = || lab.survey().into_iter().find(|line| line.what == "the image proxy").unwrap();
        assert!(!proxy().present && proxy().mend.is_some() && !root.exists());

        std::fs::create_dir_all(root.join(Part::Image(sidecars::proxy()).key())).unwrap();
        assert!(proxy().present && proxy().mend.is_none());
    }
}
