//! Downloads a provider's official release and checks it against its published SHA-256.

use std::{
    fs::File,
    io::{Read, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use loadproof_cluster::{cache::Cache, progress, provider, setting};
use loadproof_model::cell::ProviderKind;
use sha2::{Digest, Sha256};
use ureq::Body;

use super::web;

const GITHUB: &str = "https://github.com";
const LIST_DEADLINE: Duration = Duration::from_secs(30);
const DOWNLOAD_DEADLINE: Duration = Duration::from_secs(600);

/// One version of a provider, for this machine's platform.
#[derive(Clone, Debug)]
pub(super) struct Release {
    kind: ProviderKind,
    version: String,
    site: String,
}

/// There is no such release, or it has no checksums. Unlike a request that goes wrong, this allows a build instead.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Unavailable(String);

impl Release {
    /// On GitHub, or on the mirror in `LOADPROOF_RELEASES`.
    pub(crate) fn new(kind: ProviderKind, version: &str) -> Self {
        let site = setting("LOADPROOF_RELEASES").unwrap_or_else(|| GITHUB.to_owned());
        Self { kind, version: version.to_owned(), site }
    }

    /// The program, if it was downloaded before.
    pub(crate) fn cached(&self, cache: &Cache) -> Option<PathBuf> {
        Some(cache.find(&self.key())?.join(self.kind.to_string()))
    }

    /// The program, from the cache or downloaded into it.
    pub(crate) async fn fetch(&self, cache: &Cache) -> Result<PathBuf> {
        let (release, name) = (self.clone(), self.kind.to_string());
        let download = |part: PathBuf| async move {
            tokio::task::spawn_blocking(move || release.download(&part.join(release.kind.to_string()))).await?
        };
        Ok(cache.entry(&self.key(), download).await?.join(name))
    }

    fn download(&self, to: &Path) -> Result<()> {
        let step = progress::step(format!("downloading {} {}", self.kind, self.version));
        let expected = self.published_sha256()?;
        let url = self.url(&self.asset());
        // The release lists it, so its absence is no reason to build.
        let body = get(&url, DOWNLOAD_DEADLINE).map_err(|error| anyhow!("{error:#}"))?;
        let total = body.content_length();
        let mut file = File::options().write(true).create_new(true).mode(0o755).open(to)?;
        let mut done = 0;
        let actual = hash(body.into_reader(), |chunk| {
            done += chunk.len() as u64;
            total.inspect(|&total| step.show_bytes(done, total));
            file.write_all(chunk)
        });
        let actual = actual.with_context(|| format!("the download of {url} stopped after {done} bytes"))?;
        ensure!(actual == expected, "{url} has the SHA-256 {actual}, but its release says {expected}");
        Ok(file.sync_all()?)
    }

    fn published_sha256(&self) -> Result<String> {
        let url = self.url(&provider::of(self.kind).facts().checksums.replace("{asset}", &self.asset()));
        let mut body = get(&url, LIST_DEADLINE)?;
        let list = body.read_to_string().with_context(|| format!("the download of {url} stopped"))?;
        sha256_in(&list, &self.asset()).with_context(|| format!("{url} has no SHA-256 for {}", self.asset()))
    }

    fn url(&self, file: &str) -> String {
        let project = provider::of(self.kind).facts().repository;
        format!("{}/{project}/releases/download/v{}/{file}", self.site.trim_end_matches('/'), self.version)
    }

    fn asset(&self) -> String {
        let system = std::env::consts::OS.replace("macos", "darwin");
        let architecture = std::env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64");
        format!("{}-{system}-{architecture}", self.kind)
    }

    fn key(&self) -> String {
        format!("releases/{}-{}", self.asset(), self.version)
    }
}

/// The SHA-256 of a file, in hex.
pub(super) fn sha256_of(path: &Path) -> Result<String> {
    File::open(path).and_then(|file| hash(file, |_| Ok(()))).with_context(|| format!("cannot read {}", path.display()))
}

fn hash(mut reader: impl Read, mut each: impl FnMut(&[u8]) -> std::io::Result<()>) -> std::io::Result<String> {
    let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 1 << 16]);
    while let count @ 1.. = reader.read(&mut buffer)? {
        hasher.update(&buffer[..count]);
        each(&buffer[..count])?;
    }
    Ok(hex::encode(hasher.finalize()))
}

fn get(url: &str, deadline: Duration) -> Result<Body> {
    let response = web::agent(url, deadline).get(url).call().with_context(|| format!("cannot get {url}"))?;
    ensure!(response.status() != 404, Unavailable(format!("{url} answers {}", response.status())));
    ensure!(response.status().is_success(), "{url} answers {}", response.status());
    Ok(response.into_body())
}

/// Reads the output of `sha256sum`. k3d's names start with the folder that they were built in, and minikube has none.
fn sha256_in(list: &str, asset: &str) -> Option<String> {
    let mut entries = list.trim().lines().map(|line| line.trim().split_once(' ').unwrap_or((line, asset)));
    let (sha256, _) = entries.find(|(_, name)| name.rsplit(['/', '*', ' ']).next() == Some(asset))?;
    Some(sha256.to_ascii_lowercase())
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::setup::test_server::{Reply, serve};

    const PROGRAM: &str = "#!/bin/sh\necho the release\n";

    /// A release page whose checksums are those of [`PROGRAM`], and whose program is `reply`.
    fn release(kind: ProviderKind, reply: fn() -> Reply) -> Release {
        let release = Release { kind, version: "1.2.3".to_owned(), site: String::new() };
        let (asset, sha256) = (release.asset(), hex::encode(Sha256::digest(PROGRAM)));
        let address = serve(move |path| match path.split_once("/releases/download/v1.2.3/") {
            Some(("/kubernetes-sigs/kind", file)) if file == format!("{asset}.sha256sum") => {
                Reply::ok(format!("{sha256}  {asset}\n"))
            }
            Some(("/k3d-io/k3d", "checksums.txt")) => {
                Reply::ok(format!("{}  _dist/{asset}.exe\n{sha256}  _dist/{asset}\n", "0".repeat(64)))
            }
            Some(("/kubernetes/minikube", file)) if file == format!("{asset}.sha256") => {
                Reply::ok(format!("{sha256}\n"))
            }
            Some((_, file)) if file == asset => reply(),
            _ => Reply::status(404),
        });
        Release { site: format!("http://{address}"), ..release }
    }

    #[rstest]
    #[case::cut(|| Reply { cut: 9, ..Reply::ok(&PROGRAM[..18]) }, "stopped after 18 bytes")]
    #[case::wrong_checksum(|| Reply::ok("another program"), "but its release says")]
    #[case::listed_but_gone(|| Reply::status(404), "404")]
    #[tokio::test]
    async fn a_bad_download_is_an_error_and_the_next_run_works(
        #[values(ProviderKind::Kind, ProviderKind::K3d, ProviderKind::Minikube)] kind: ProviderKind,
        #[case] reply: fn() -> Reply,
        #[case] cause: &str,
    ) {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::at(folder.path());
        let broken = release(kind, reply);
        let error = broken.fetch(&cache).await.unwrap_err();
        assert!(format!("{error:#}").contains(cause), "{error:#}");
        assert!(!error.is::<Unavailable>(), "it must not lead to a build");
        assert_eq!(broken.cached(&cache), None);

        let program = release(kind, || Reply::ok(PROGRAM)).fetch(&cache).await.unwrap();
        assert_eq!(std::fs::read_to_string(&program).unwrap(), PROGRAM);
        assert!(which::which(&program).is_ok(), "it is not executable");
        assert_eq!(broken.fetch(&cache).await.unwrap(), program, "the cache is not used");
    }

    #[tokio::test]
    async fn a_version_with_no_release_may_be_built_instead() {
        let folder = tempfile::tempdir().unwrap();
        let release = Release { version: "9.9.9".to_owned(), ..release(ProviderKind::Kind, || Reply::ok(PROGRAM)) };
        assert!(release.fetch(&Cache::at(folder.path())).await.unwrap_err().is::<Unavailable>());
    }

    #[rstest]
    #[case::rate_limit(|| format!("http://{}", serve(|_| Reply::status(429))))]
    #[case::outage(|| format!("http://{}", serve(|_| Reply::status(503))))]
    #[case::no_answer(|| format!("http://{}", std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap()))]
    #[tokio::test]
    async fn a_request_that_fails_never_puts_a_build_in_the_releases_place(#[case] site: fn() -> String) {
        let folder = tempfile::tempdir().unwrap();
        let release = Release { kind: ProviderKind::K3d, version: "5.9.0".to_owned(), site: site() };
        assert!(!release.fetch(&Cache::at(folder.path())).await.unwrap_err().is::<Unavailable>());
    }
}
