//! Programs of a newer Debian, made to run on a machine whose own libraries are older.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use serde::Serialize;

use super::{DebianPackages, LIBRARIES, LOADER, Part};
use crate::{
    Lab,
    host::{self, Need},
};

pub(crate) const PATCHELF: [Need; 1] = [Need::named("patchelf")];

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Rehomed {
    pub packages: DebianPackages,
    /// These name the packages' own loader and libraries. A wrapper would not do, as they run themselves again.
    pub linked: &'static [&'static str],
    /// These are static, and copied as they are.
    pub unchanged: &'static [&'static str],
}

impl Rehomed {
    /// Puts each program into the folder, at the path that it has in its package.
    pub(super) async fn build(&self, lab: &Lab, folder: &Path) -> Result<()> {
        lab.require(&PATCHELF).await?;
        let files = lab.part(&Part::DebianFiles(self.packages.clone())).await?;
        for program in self.linked.iter().chain(self.unchanged) {
            let copy = folder.join(program);
            fs::create_dir_all(copy.parent().unwrap_or(folder))?;
            fs::copy(files.join(program), copy).with_context(|| format!("the packages have no {program}"))?;
        }
        let libraries = files.join(LIBRARIES);
        for program in self.linked {
            let patchelf = || host::build_command("patchelf").arg(folder.join(program));
            patchelf().arg("--set-interpreter").arg(libraries.join(LOADER)).output().await?;
            // Unlike RUNPATH, RPATH holds for the libraries' own libraries too.
            patchelf().args(["--force-rpath", "--set-rpath"]).arg(&libraries).output().await?;
        }
        Ok(())
    }
}
