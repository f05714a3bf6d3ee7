//! What the guest's user finds in their home folder.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use loadproof_cluster::command::{Command, quote};
use tar::{Builder, EntryType, Header};
use tokio::task::spawn_blocking;
use walkdir::WalkDir;

use crate::parts::image::header;

pub(super) const CACHE: &str = ".cache/loadproof";
pub(super) const PROGRAMS: &str = ".local/bin";

/// The script that the guest's systemd runs, and the one that it runs as the user.
pub(super) const START: &str = ".lab/start";
const COMMAND: &str = ".lab/command";

const USER_ID: u64 = 1000;

/// Each file or folder of ours, by its path there.
#[derive(Default)]
pub(super) struct Home(BTreeMap<PathBuf, PathBuf>);

impl Home {
    pub(crate) fn is_free(&self, name: &Path) -> bool {
        !self.0.contains_key(name) && ![CACHE, PROGRAMS, START].iter().any(|ours| Path::new(ours).starts_with(name))
    }

    pub(crate) fn copy(&mut self, source: &Path, to: impl Into<PathBuf>) {
        self.0.insert(to.into(), source.to_owned());
    }

    /// Writes it as a tar file in which all is the user's, with a script that runs the command.
    pub(crate) async fn write(self, command: &Command, path: &Path) -> Result<()> {
        let set = |(name, value): (&String, &Option<String>)| {
            format!("export {name}={}\n", quote(value.as_deref().unwrap_or_default()))
        };
        let (variables, words) = (String::from_iter(command.env.iter().map(set)), Command::of(&command.words));
        let script = format!("#!/bin/sh\nexport PATH=\"$HOME/{PROGRAMS}:$PATH:/usr/sbin\"\n{variables}exec {words}\n");
        let archive = Builder::new(io::BufWriter::with_capacity(1 << 20, File::create(path)?));
        spawn_blocking(move || self.pack(&script, archive)).await?
    }

    fn pack(&self, script: &str, mut archive: Builder<impl io::Write>) -> Result<()> {
        let scripts = [(START, include_str!("../../images/virtual-host/start")), (COMMAND, script)];
        let paths = self.0.keys().map(PathBuf::as_path).chain([Path::new(START)]);
        let folders: BTreeSet<&Path> = paths.flat_map(|path| path.ancestors().skip(1)).collect();
        for folder in folders.into_iter().filter(|folder| !folder.as_os_str().is_empty()) {
            archive.append_data(&mut users(EntryType::Directory, 0o755, 0), folder, io::empty())?;
        }
        for (path, text) in scripts {
            archive.append_data(&mut users(EntryType::Regular, 0o755, text.len() as u64), path, text.as_bytes())?;
        }
        for (to, source) in &self.0 {
            append_all(&mut archive, source, to).with_context(|| format!("cannot copy {}", source.display()))?;
        }
        Ok(archive.into_inner()?.flush()?)
    }
}

/// Sockets, pipes and devices are left out.
fn append_all(archive: &mut Builder<impl io::Write>, source: &Path, to: &Path) -> Result<()> {
    for found in WalkDir::new(source) {
        let found = found?;
        let metadata = found.path().symlink_metadata()?;
        let path = PathBuf::from_iter(to.iter().chain(found.path().strip_prefix(source)?));
        let mode = metadata.permissions().mode() & 0o777;
        if metadata.is_dir() {
            archive.append_data(&mut users(EntryType::Directory, mode, 0), path, io::empty())?;
        } else if metadata.is_symlink() {
            archive.append_link(&mut users(EntryType::Symlink, mode, 0), path, fs::read_link(found.path())?)?;
        } else if metadata.is_file() {
            let file = File::open(found.path())?;
            archive.append_data(&mut users(EntryType::Regular, mode, metadata.len()), path, file)?;
        }
    }
    Ok(())
}

fn users(kind: EntryType, mode: u32, size: u64) -> Header {
    let mut header = header(kind, mode, size);
    header.set_uid(USER_ID);
    header.set_gid(USER_ID);
    header
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_command_gets_its_words_and_luggage_as_they_were_given() {
        let folder = tempfile::tempdir().unwrap();
        let [source, packed, there] = ["source", "home.tar", "there"].map(|name| folder.path().join(name));
        fs::create_dir_all(source.join("deep")).unwrap();
        fs::write(source.join("deep/naïve file"), "carried").unwrap();
        let mut home = Home::default();
        home.copy(&source, "bag");
        let script = r#"cat "bag/deep/naïve file"; printf '|%s' "$@" "$NAME""#;
        let command = Command::of(["sh", "-c", script, "-", "$(id) it's", "two\nlines", ""]).env("NAME", "a b;c");
        home.write(&command, &packed).await.unwrap();

        let open = || tar::Archive::new(File::open(&packed).unwrap());
        assert!(open().entries().unwrap().all(|entry| entry.unwrap().header().uid().unwrap() == USER_ID));
        open().unpack(&there).unwrap();
        let said = Command::of(["sh", COMMAND]).dir(&there).output().await.unwrap();
        assert_eq!(said, "carried|$(id) it's|two\nlines||a b;c");
    }

    #[test]
    fn luggage_takes_no_name_twice_and_none_of_ours() {
        let mut home = Home::default();
        home.copy(Path::new("a/notes"), "notes");
        let are_free = ["notes", ".cache", ".lab", "other"].map(|name| home.is_free(name.as_ref()));
        assert_eq!(are_free, [false, false, false, true]);
    }
}
