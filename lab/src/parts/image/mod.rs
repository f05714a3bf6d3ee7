//! The lab's images: what goes into them, how they are written, and how they reach a runtime.

mod archive;
pub(crate) mod nodes;
pub(crate) mod recipe;
pub(crate) mod sidecars;

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use loadproof_cluster::{progress, runtime::Runtime};

pub(crate) use self::{archive::header, recipe::Recipe};
use crate::{Lab, parts::Part};

/// The name of the file in a cache entry that is one archive.
pub(crate) const ARCHIVE: &str = "archive.tar";

/// Where the images that go to a runtime are named. kind's podman provider wants a qualified name.
const REPOSITORIES: &str = "localhost/loadproof-lab";

/// An image in the cache.
#[derive(Clone, Debug)]
pub struct LabImage {
    /// Its name. The tag holds a hash of the inputs.
    pub name: String,
    /// A Docker archive of it.
    pub archive: PathBuf,
}

impl Lab {
    pub(crate) async fn image(&self, recipe: Recipe) -> Result<LabImage> {
        let name = recipe.name();
        Ok(LabImage { name, archive: self.part(&Part::Image(recipe)).await?.join(ARCHIVE) })
    }
}

impl LabImage {
    /// Loads it unless the runtime has it, and then drops the images that it supersedes.
    pub async fn load_into(&self, runtime: &Runtime) -> Result<()> {
        if runtime.cli().args(["image", "inspect", "--format", "{{.Id}}", &self.name]).run().await?.succeeded() {
            return Ok(());
        }
        let _step = progress::step(format!("lab: loading {} into {}", self.name, runtime.kind));
        let load = runtime.cli().args(["load", "--quiet", "--input"]).arg(&self.archive);
        load.deadline(Duration::from_mins(20)).output().await?;

        // podman fails a listing if an image is removed while it lists.
        static TIDYING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
        let _turn = TIDYING.lock().await;
        let names = runtime.cli().args(["images", "--format", "{{.Repository}}:{{.Tag}}"]).output().await?;
        for name in names.lines().filter(|name| self.supersedes(name)) {
            // The runtime refuses if a container still uses it, and then it stays.
            runtime.cli().args(["rmi", name]).run().await?;
        }
        Ok(())
    }

    /// Whether a name is this image's but for the hash. Names that others derived from ours are not.
    fn supersedes(&self, other: &str) -> bool {
        let Some((stem, hash)) = self.name.rsplit_once('-') else { return false };
        let is_hash = |word: &str| word.len() == hash.len() && word.bytes().all(|byte| byte.is_ascii_hexdigit());
        other.rsplit_once('-').is_some_and(|(start, end)| start == stem && is_hash(end) && end != hash)
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("localhost/lab/node:v1-bbbb", true)]
    #[case("localhost/lab/node:v1-aaaa", false)]
    #[case("localhost/lab/node:v1-mine", false)]
    #[case("localhost/lab/node:v1-aaaa-bbbb", false)]
    #[case("localhost/lab/node-tools:v1-bbbb", false)]
    #[case("<none>:<none>", false)]
    fn only_other_builds_of_an_image_are_superseded(#[case] other: &str, #[case] superseded: bool) {
        let image = LabImage { name: "localhost/lab/node:v1-aaaa".into(), archive: PathBuf::new() };
        assert_eq!(image.supersedes(other), superseded);
    }
}
