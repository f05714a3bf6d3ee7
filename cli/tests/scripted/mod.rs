//! Images that run a shell script, and the few things that a user does with kubectl.

use std::{env, fs, time::Duration};

use anyhow::{Context, Result, ensure};
use loadproof_cluster::{
    archive::{
        Blob,
        write::{Compression, Content, Files, header},
    },
    command::Command,
    wait,
};
use loadproof_model::cell::Architecture;
use serde_json::{Value, json};

use crate::own_cluster::{answer, each, file, lines_of, objects, run, runtime, unique, written};

const PATIENCE: Duration = Duration::from_secs(180);

/// An image whose entry point is `/run.sh`.
#[derive(Clone)]
pub struct Script {
    pub name: String,
    /// Its lines after the first.
    pub text: String,
    pub mode: u32,
    pub user: &'static str,
    pub architecture: String,
    pub created: &'static str,
}

/// Takes a static shell from the lab's k3d node, without running that.
pub async fn fetch_a_shell() -> Result<()> {
    let (runtime, path) = (runtime(), file("sh").display().to_string());
    let container = run(&[&runtime, "create", &env::var("LOADPROOF_K3D_NODE")?]).await?;
    let copied = run(&[&runtime, "cp", "-L", &format!("{}:/bin/busybox", container.trim()), &path]).await;
    run(&[&runtime, "rm", "--volumes", container.trim()]).await.and(copied).map(drop)
}

/// An image that prints `words` and stays.
pub fn script(name: &str, words: &str) -> Script {
    Script {
        name: format!("registry.test/{name}-{}:v1", unique("image")),
        text: format!("echo {words}; exec sleep 9999"),
        mode: 0o755,
        user: "",
        architecture: Architecture::HOST.to_string(),
        created: "2026-01-01T00:00:00Z",
    }
}

impl Script {
    pub fn named(&self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self.clone() }
    }

    pub fn id(&self) -> Result<String> {
        Ok(self.content()?.config.digest().to_string())
    }

    pub fn archive(&self) -> Result<String> {
        written(&Files::docker([(&*self.name, &self.content()?)]))
    }

    pub fn layout(&self) -> Result<String> {
        let mut files = Files::default();
        let manifest = files.add_image(&self.content()?, Compression::None, &Compression::None.media_type())?;
        files.name(vec![(&self.name, manifest)]);
        written(&files)
    }

    pub async fn build(&self) -> Result<()> {
        run(&[&runtime(), "load", "-i", &self.archive()?]).await.map(drop)
    }

    /// Onto the nodes, and not onto the host.
    pub async fn load(&self, flags: &[&str]) -> Result<Value> {
        answer(&[&["load", "--archive", &self.archive()?], flags].concat(), 0).await
    }

    /// Its one layer is its own, so that no other image lends a node a blob of it.
    fn content(&self) -> Result<Content> {
        let (shell, script) = (fs::read(file("sh"))?, format!("#!/sh\n{}\n", self.text));
        let mut layer = tar::Builder::new(Vec::new());
        let users = b"root:x:0:0::/:/sh\napp:x:1000:1000::/:/sh\n";
        let files = [
            ("sh", 0o755, &shell[..]),
            ("sleep", 0o755, &shell),
            ("run.sh", self.mode, script.as_bytes()),
            ("etc/passwd", 0o644, users),
        ];
        for (path, mode, bytes) in files {
            let mut header = header(path, bytes.len() as u64);
            header.set_mode(mode);
            layer.append_data(&mut header, path, bytes)?;
        }
        let mut settings = Content::settings_for(&self.architecture);
        let config = json!({"Entrypoint": ["/run.sh"], "User": self.user, "Env": ["PATH=/"]});
        settings.set_config(Some(serde_json::from_value(config)?)).set_created(Some(self.created.to_owned()));
        Ok(Content::new(settings, vec![Blob::of(layer.into_inner()?)]))
    }
}

pub async fn kubectl(words: &[&str]) -> Result<String> {
    run(&[&["kubectl"], words].concat()).await
}

pub async fn apply(object: Value) -> Result<()> {
    objects::apply(&[object]).await
}

/// The answer, if it has this exit code and these causes or findings.
pub async fn expect(words: &[&str], exit: i32, ids: &[&str]) -> Result<Value> {
    let answer = answer(words, exit).await?;
    let found = [each(&answer["causes"], "cause"), each(&answer["mends"], "id")].concat();
    ensure!(found == ids, "{words:?} should give {ids:?}: {answer:#}");
    Ok(answer)
}

/// Runs an answer's fixes, and gives what they print.
pub async fn fix(answer: &Value) -> Result<String> {
    let script = lines_of(answer).join(" &&\n");
    ensure!(!script.is_empty(), "there is no fix: {answer:#}");
    println!("{script}");
    let shell = Command::of(["sh", "-c", &script]).env("BUILD_CONTEXT", file("context")).env("TMPDIR", file(""));
    Ok(shell.output().await?)
}

/// Waits until the JSON of the pods of this case holds these words.
pub async fn until_shown(case: &str, words: &str) -> Result<()> {
    until(case, words, &["get", "pods", "-o", "jsonpath={.items[*].status}"]).await
}

/// Waits for the words in a log, and for the pod's status, which lags behind that.
pub async fn until_printed(case: &str, words: &str) -> Result<()> {
    until(case, words, &["logs", "--all-containers", "--ignore-errors"]).await?;
    until_shown(case, r#""phase":"Running""#).await
}

pub async fn until(case: &str, words: &str, question: &[&str]) -> Result<()> {
    wait::until(&format!("{words:?} of {case}"), PATIENCE, || async {
        // Many cases ask at once, and must leave the kubelet some of the processor.
        tokio::time::sleep(Duration::from_secs(2)).await;
        let seen = kubectl(&[question, &["-l", &format!("app={case}")]].concat()).await?;
        seen.contains(words).then_some(()).context(seen)
    })
    .await
}
