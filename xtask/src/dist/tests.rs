//! The installer and the action's scripts, against a release in a folder. A script stands in for the binary.

use loadproof_cluster::command::Command;
use rstest::rstest;
use serde_json::Value;
use tempfile::TempDir;

use super::*;

struct Release {
    folder: TempDir,
    archive: PathBuf,
}

impl Release {
    /// Laid out as a web server would have it, in a repository with the release's tag.
    async fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (binary, repository) = (folder.path().join("binary"), folder.path().join("owner/loadproof"));
        fs::write(&binary, "#!/bin/sh\necho installed\n").unwrap();
        let out = repository.join(format!("releases/download/v{VERSION}"));
        let archive = package(&binary, &out).unwrap();
        index::write(&out, &format!("file://{}", repository.display())).unwrap();
        let release = Self { folder, archive };
        for words in ["init", "commit --allow-empty -m release", &format!("tag -a -m release v{VERSION}")] {
            release.git(words).await;
        }
        release
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    async fn git(&self, words: &str) -> String {
        let git = Command::of(["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]);
        let git = git.env("GIT_CONFIG_GLOBAL", "/dev/null").args(words.split(' '));
        git.dir(self.path("owner/loadproof")).output().await.unwrap().trim().to_owned()
    }

    fn action(&self, script: &str, reference: &str) -> Command {
        Command::new(workspace().join(".github/actions/conformance").join(script))
            .env("GITHUB_SERVER_URL", format!("file://{}", self.folder.path().display()))
            .env("ACTION_REPOSITORY", "owner/loadproof")
            .env("ACTION_REF", reference)
            .env("RUNNER_TEMP", self.folder.path())
            .env("GITHUB_PATH", self.path("path"))
            .env("GITHUB_OUTPUT", self.path("output"))
    }

    async fn run_what_is_on_the_path(&self) -> String {
        let added = PathBuf::from(fs::read_to_string(self.path("path")).unwrap().trim());
        Command::new(added.join("loadproof")).output().await.unwrap()
    }
}

#[tokio::test]
async fn the_installer_gives_the_program_and_the_plugin() {
    let release = Release::new().await;
    let piped =
        Command::new("sh").stdin(release.archive.with_file_name("install.sh")).env("HOME", release.path("my home"));
    assert!(piped.output().await.unwrap().ends_with("my home/.local/bin to your PATH\n"));
    for name in ["loadproof", "kubectl-loadproof"] {
        assert_eq!(Command::new(release.path("my home/.local/bin").join(name)).output().await.unwrap(), "installed\n");
    }
}

#[tokio::test]
async fn krew_and_binstall_name_what_the_archive_has() {
    let release = Release::new().await;
    let listed = Command::of(["tar", "-tzf"]).arg(&release.archive).output().await.unwrap();
    let has = |path: &str| listed.lines().any(|own| own == path);
    let manifest = fs::read_to_string(release.archive.with_file_name("loadproof.yaml")).unwrap();
    let krew = &serde_saphyr::from_str::<Value>(&manifest).unwrap()["spec"]["platforms"][0];
    assert_eq!(krew["uri"], format!("file://{}", release.archive.display()));
    assert_eq!(krew["sha256"], hex::encode(Sha256::digest(fs::read(&release.archive).unwrap())));
    assert!(krew["files"].as_array().unwrap().iter().all(|file| has(file["from"].as_str().unwrap())));

    let binstall = fs::read_to_string(workspace().join("cli/Cargo.toml")).unwrap();
    let binstall = binstall.replace("{ version }", VERSION).replace("{ bin }", "loadproof");
    let name = format!("loadproof-{VERSION}-{}", platform());
    assert!(binstall.contains(&format!("/v{VERSION}/{name}.tar.gz\"\nbin-dir = \"{name}/loadproof\"")));
    assert!(has(&format!("{name}/loadproof")) && has(&format!("{name}/completions/_loadproof")));
}

#[tokio::test]
async fn the_action_installs_the_release_by_its_tag_or_its_commit() {
    let release = Release::new().await;
    for reference in [format!("v{VERSION}"), release.git("rev-parse HEAD").await] {
        release.action("install.sh", &reference).output().await.unwrap();
        assert_eq!(release.run_what_is_on_the_path().await, "installed\n");
        fs::remove_file(release.path("path")).unwrap();
    }
    assert!(!release.path("output").exists());
}

#[rstest]
#[case::a_later_commit("0123456789012345678901234567890123456789".into(), false)]
#[case::a_local_checkout(String::new(), false)]
#[case::a_tag_with_no_archive_yet(format!("v{VERSION}"), true)]
#[tokio::test]
async fn the_action_takes_a_build_of_any_other_commit(#[case] reference: String, #[case] is_unpublished: bool) {
    let release = Release::new().await;
    if is_unpublished {
        fs::remove_file(&release.archive).unwrap();
    }
    release.action("install.sh", &reference).output().await.unwrap();
    assert!(!release.path("path").exists());
    assert_eq!(fs::read_to_string(release.path("output")).unwrap().trim().strip_prefix("source=").unwrap().len(), 40);

    fs::create_dir_all(release.path("cached/bin")).unwrap();
    std::os::unix::fs::symlink(which::which("echo").unwrap(), release.path("cached/bin/loadproof")).unwrap();
    release.action("build.sh", &reference).env("BUILT", release.path("cached")).output().await.unwrap();
    assert_eq!(release.run_what_is_on_the_path().await, "\n");
}

#[tokio::test]
async fn an_archive_with_another_checksum_is_neither_installed_nor_passed_over() {
    let release = Release::new().await;
    fs::write(&release.archive, [fs::read(&release.archive).unwrap(), vec![0]].concat()).unwrap();
    let error = release.action("install.sh", &format!("v{VERSION}")).output().await.unwrap_err();
    assert!(error.to_string().contains("does not have its published SHA-256"), "{error}");
    assert!(!release.path("path").exists() && !release.path("output").exists());
}
