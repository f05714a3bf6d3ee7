//! Disks for the virtual host, made from tar files with no mount and no root.

use std::{fs::File, io, path::Path};

use anyhow::{Result, ensure};
use tar::{Archive, Builder, EntryType};
use tokio::task::spawn_blocking;

use super::{DebianPackages, LIBRARIES, LOADER, Part, image::header};
use crate::{Lab, host};

/// Debian 12's `mke2fs` cannot read a tar file.
pub(super) const TOOLS: Part = Part::DebianFiles(DebianPackages::stable("disk-tools", "e2fsprogs,libarchive13t64"));

/// The files of a [`Part::Bootable`].
pub(crate) const ROOT_DISK: &str = "root.img";
pub(crate) const KERNEL: &str = "vmlinuz";
pub(crate) const INITRD: &str = "initrd.img";

/// Makes a sparse ext4 disk of this size that holds what the tar file holds.
pub(crate) async fn make(lab: &Lab, disk: &Path, gibibytes: u64, content: Option<&Path>) -> Result<()> {
    let tools = lab.part(&TOOLS).await?;
    File::create(disk)?.set_len(gibibytes << 30)?;
    let libraries = tools.join(LIBRARIES);
    // Through their own loader, as this machine's C library may be older than theirs.
    let mke2fs = host::build_command(libraries.join(LOADER)).arg("--library-path").arg(&libraries);
    let mke2fs = mke2fs.arg(tools.join("usr/sbin/mke2fs")).env("MKE2FS_CONFIG", tools.join("etc/mke2fs.conf"));
    let mke2fs = mke2fs.env("LC_ALL", "C.UTF-8").args(["-q", "-t", "ext4", "-E", "assume_storage_prezeroed=1"]);
    mke2fs.args(content.into_iter().flat_map(|tar| [Path::new("-d"), tar])).arg(disk).output().await?;
    Ok(())
}

pub(super) async fn make_bootable(lab: &Lab, packages: &DebianPackages, folder: &Path) -> Result<()> {
    let work = tempfile::tempdir_in(folder)?;
    let [installed, whole] = ["installed.tar", "whole.tar"].map(|name| work.path().join(name));
    packages.install(lab, &installed).await?;
    let (content, boot_folder) = (whole.clone(), folder.to_owned());
    spawn_blocking(move || split_off_boot_files(&installed, &content, &boot_folder)).await??;
    for file in [KERNEL, INITRD] {
        ensure!(folder.join(file).exists(), "the packages of {} left no /boot/{file}", packages.name);
    }
    make(lab, &folder.join(ROOT_DISK), 4, Some(&whole)).await
}

/// Copies the system but for the kernel and its initial file system, and adds the `/dev` that images do without.
fn split_off_boot_files(system: &Path, rest: &Path, folder: &Path) -> io::Result<()> {
    let mut builder = Builder::new(io::BufWriter::new(File::create(rest)?));
    for entry in Archive::new(File::open(system)?).entries()? {
        let mut entry = entry?;
        let (path, mut kept) = (entry.path()?.into_owned(), entry.header().clone());
        let is_it = |file: &&str| path.to_string_lossy().starts_with(&format!("./boot/{file}-"));
        match ([KERNEL, INITRD].into_iter().find(is_it), entry.link_name()?) {
            (Some(file), _) => drop(io::copy(&mut entry, &mut File::create(folder.join(file))?)?),
            (None, Some(target)) => builder.append_link(&mut kept, path, target)?,
            (None, None) => builder.append_data(&mut kept, path, entry)?,
        }
    }
    builder.append_data(&mut header(EntryType::Directory, 0o755, 0), "dev", io::empty())?;
    builder.into_inner()?.into_inner().map(drop).map_err(io::IntoInnerError::into_error)
}
