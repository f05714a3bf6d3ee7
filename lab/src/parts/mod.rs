//! The lab's cache entries. A part is plain data that names all of its inputs, so its key is known without building it.

mod conda;
mod debian;
pub(crate) mod disk;
mod go;
pub(crate) mod image;
mod rehomed;
mod store;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use futures::future::{BoxFuture, try_join_all};
use loadproof_cluster::{cache::Cache, progress};
use serde::Serialize;

pub(crate) use self::{
    conda::{CondaPackages, MICROMAMBA_LINE},
    debian::{
        DOCKER, DebianPackages, GUEST, LIBRARIES, LOADER, MINIKUBE_SYSTEM, MMDEBSTRAP, NEWEST_DOCKER, NEWEST_PODMAN,
        NODE_PROGRAMS, NODE_SYSTEM, SIDECARS, UTIL_LINUX,
    },
    go::{GO_LINE, GoModule, toolchain},
    rehomed::{PATCHELF, Rehomed},
};
use crate::{
    Lab, fingerprint, host,
    parts::image::{ARCHIVE, Recipe},
};

/// Raise it when the same inputs are to give another result.
const FORMAT: u32 = 1;

#[derive(Clone, Debug, Serialize)]
pub(crate) enum Part {
    /// A module's programs.
    Go(GoModule),
    /// A conda-forge environment.
    Conda(CondaPackages),
    /// Debian packages and their dependencies, unpacked but not installed.
    DebianFiles(DebianPackages),
    /// An installed Debian system, as the one file [`ARCHIVE`].
    DebianSystem(DebianPackages),
    /// Programs of such packages that run on this machine.
    Programs(Rehomed),
    /// containerd's root folder, holding these images.
    Store(Vec<Recipe>),
    /// An image, as the one file [`ARCHIVE`].
    Image(Recipe),
    /// An installed Debian system as a virtual machine boots it: a disk, a kernel and its initial file system.
    Bootable(DebianPackages),
}

impl Lab {
    /// The part's folder in the cache. If it is absent, it is built, after whatever it is made from.
    pub(crate) fn part<'a>(&'a self, part: &'a Part) -> BoxFuture<'a, Result<PathBuf>> {
        Box::pin(async move {
            let key = part.key();
            if let Some(folder) = self.cache.find(&key) {
                return Ok(folder);
            }
            self.may_set_up(&part.title())?;
            if !matches!(part, Part::Go(_)) {
                host::require_linux_amd64()?;
            }
            let inputs = part.inputs();
            try_join_all(inputs.iter().map(|input| self.part(input))).await?;

            let _turn = host::turn(&key).lock_owned().await;
            let built = self.cache.entry(&key, |folder| async move { self.build(part, &folder).await }).await;
            let folder = built.with_context(|| format!("cannot set up {}", part.title()))?;
            remove_superseded(&folder);
            Ok(folder)
        })
    }

    async fn build(&self, part: &Part, folder: &Path) -> Result<()> {
        let _step = progress::step(format!("lab: setting up {}", part.title()));
        match part {
            Part::Go(module) => module.build(self, folder).await,
            Part::Conda(packages) => packages.install(folder).await,
            Part::DebianFiles(packages) => packages.unpack(self, folder).await,
            Part::DebianSystem(packages) => packages.install(self, &folder.join(ARCHIVE)).await,
            Part::Programs(programs) => programs.build(self, folder).await,
            Part::Store(images) => store::fill(images, &self.cache, folder).await,
            Part::Image(recipe) => recipe.write(&self.cache, &folder.join(ARCHIVE)).await,
            Part::Bootable(packages) => disk::make_bootable(self, packages, folder).await,
        }
    }
}

impl Part {
    /// Its path in the cache: a readable name, and a hash of the inputs.
    pub(crate) fn key(&self) -> String {
        let name = match self {
            Self::Go(module) => format!("go/{}-{}", module.name, module.version),
            Self::Conda(packages) => format!("conda/{}", packages.name),
            Self::DebianFiles(packages) | Self::DebianSystem(packages) | Self::Bootable(packages) => {
                format!("debian/{}", packages.name)
            }
            Self::Programs(programs) => format!("debian/{}-programs", programs.packages.name),
            Self::Store(_) => "images/store".to_owned(),
            Self::Image(recipe) => format!("images/{}", recipe.short_name()),
        };
        format!("lab/{name}-{}", self.fingerprint())
    }

    /// Where it is, once it is built.
    fn folder(&self, cache: &Cache) -> PathBuf {
        cache.root().join(self.key())
    }

    pub(crate) fn fingerprint(&self) -> String {
        fingerprint(&(FORMAT, self))
    }

    /// What people call it.
    pub(crate) fn title(&self) -> String {
        match self {
            Self::Go(module) => format!("{} {} from its Go module", module.name, module.version),
            Self::Conda(packages) => format!("{} from conda-forge", packages.name),
            Self::DebianFiles(packages) | Self::DebianSystem(packages) | Self::Bootable(packages) => {
                format!("{} from {}", packages.name, packages.suite.title())
            }
            Self::Programs(programs) => format!("the programs of {}", programs.packages.name),
            Self::Store(_) => "the kind node's preloaded images".to_owned(),
            Self::Image(recipe) => format!("the image {}", recipe.short_name()),
        }
    }

    /// The parts that it is made from, each once.
    pub(crate) fn inputs(&self) -> Vec<Part> {
        let all = match self {
            Self::Store(images) => images.iter().flat_map(Recipe::parts).chain([store::CONTAINERD]).collect(),
            Self::Image(recipe) => recipe.parts(),
            Self::Programs(programs) => vec![Self::DebianFiles(programs.packages.clone())],
            Self::Bootable(_) => vec![disk::TOOLS],
            _ => Vec::new(),
        };
        all.into_iter().map(|part| (part.key(), part)).collect::<BTreeMap<_, _>>().into_values().collect()
    }
}

/// Removes images of the same name from other inputs, about 1 GB each. Recent ones may serve another checkout.
fn remove_superseded(entry: &Path) {
    let stem = |path: &Path| {
        let (stem, hash) = path.file_name()?.to_str()?.rsplit_once('-')?;
        hash.bytes().all(|byte| byte.is_ascii_hexdigit()).then(|| stem.to_owned())
    };
    let is_old = |path: &Path| {
        let age = path.metadata().and_then(|metadata| metadata.modified()).ok().and_then(|time| time.elapsed().ok());
        age.is_some_and(|age| age > Duration::from_hours(24))
    };
    let Some(Ok(siblings)) = entry.parent().filter(|parent| parent.ends_with("images")).map(fs::read_dir) else {
        return;
    };
    for sibling in siblings.flatten().map(|sibling| sibling.path()) {
        if sibling != entry && stem(&sibling) == stem(entry) && is_old(&sibling) {
            // Renamed first, so that a half-removed entry is never taken for a whole one.
            let doomed = sibling.with_extension("part");
            let _ = fs::rename(&sibling, &doomed).and_then(|()| fs::remove_dir_all(doomed));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn only_old_images_of_the_same_name_are_removed() {
        let cache = tempfile::tempdir().unwrap();
        let entry = |name: &str, days: u64| {
            let folder = cache.path().join("images").join(name);
            fs::create_dir_all(&folder).unwrap();
            let built = SystemTime::now() - Duration::from_hours(24 * days);
            fs::File::open(&folder).unwrap().set_modified(built).unwrap();
            folder
        };
        let (old, recent, other) = (entry("node-aa", 2), entry("node-bb", 0), entry("node-tools-aa", 2));
        let current = entry("node-cc", 2);
        remove_superseded(&current);
        assert_eq!([old, recent, other, current].map(|folder| folder.exists()), [false, true, true, true]);
    }
}
