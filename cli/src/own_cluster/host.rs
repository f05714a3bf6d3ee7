//! The user's runtimes, and the images that they hold.

use std::{fs::File, process::Stdio, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use loadproof_harness::{
    archive,
    command::Command,
    discovery::{self, Discovery},
    node::Node,
    plan::{ProviderKind, Runtime, RuntimeKind},
    reference::Reference,
};

const SAVE_LIMIT: Duration = Duration::from_secs(900);

/// A runtime of the user's that answers.
#[derive(Clone, Debug)]
pub(crate) struct Host {
    pub kind: RuntimeKind,
    pub client: Command,
    /// `None` for a podman with no API service.
    pub runtime: Option<Runtime>,
}

/// A runtime's images.
#[derive(Debug)]
pub(crate) struct Listing(Vec<HostImage>);

/// One name of an image on the host.
#[derive(Clone, Debug)]
pub(crate) struct HostImage {
    pub host: Host,
    pub name: Reference,
    /// What the runtime calls its ID: the digest of its config, manifest or index, depending on the image store.
    pub listed_id: String,
}

impl Host {
    /// `None` if it is not installed, and an error if it is but does not answer.
    pub(crate) async fn find(kind: RuntimeKind) -> Result<Option<Self>> {
        match discovery::find(kind).await {
            Discovery::Found(runtime) => {
                Ok(Some(Self { kind: runtime.kind, client: runtime.cli(), runtime: Some(runtime) }))
            }
            Discovery::PodmanWithoutService { program } => {
                Ok(Some(Self { kind, client: Command::new(program), runtime: None }))
            }
            Discovery::Absent(_) => Ok(None),
            Discovery::Refuses { why, mend } => Err(anyhow!("{kind} does not answer: {why} ({mend})")),
        }
    }

    pub(crate) fn node(&self, name: &str, provider: ProviderKind) -> Result<Node> {
        match &self.runtime {
            Some(runtime) => Node::new(name, provider, runtime),
            None => Ok(Node::through_client(name, provider, self.client.clone())),
        }
    }

    pub(crate) async fn images(&self) -> Result<Listing> {
        let format = "{{.ID}} {{.Repository}}:{{.Tag}} {{.Repository}}@{{.Digest}}";
        let lines =
            self.client.clone().args(["images", "--no-trunc", "--digests", "--format", format]).output().await?;
        Ok(Listing::parse(self, &lines))
    }
}

impl Listing {
    pub(crate) fn parse(host: &Host, lines: &str) -> Self {
        let images = lines.lines().filter_map(|line| line.split_once(' ')).flat_map(|(id, names)| {
            let listed_id = format!("sha256:{}", id.trim_start_matches("sha256:"));
            let names = names.split(' ').filter_map(|name| name.parse().ok());
            names.map(move |name| HostImage { host: host.clone(), name, listed_id: listed_id.clone() })
        });
        Self(images.collect())
    }

    /// The image that the runtime's own client means by `name`. podman tries a short name under `localhost/` first.
    pub(crate) fn find(&self, name: &str) -> Option<&HostImage> {
        let reference: Reference = name.parse().ok()?;
        let is_short = !name.starts_with(&format!("{}/", reference.registry));
        let local = self
            .exactly(&format!("localhost/{name}"))
            .filter(|image| is_short && image.host.kind == RuntimeKind::Podman);
        local.or_else(|| self.exactly(name))
    }

    pub(crate) fn exactly(&self, name: &str) -> Option<&HostImage> {
        let wanted = name.parse::<Reference>().ok()?.lookup_name();
        self.0.iter().find(|image| image.name.lookup_name() == wanted)
    }
}

impl HostImage {
    /// Reads the image as `save` streams it, which is the one way to its config digest that every image store has.
    pub(crate) async fn save(&self) -> Result<archive::Image> {
        let command = self.host.client.clone().args(["save", &self.name.to_string()]);
        let mut process = tokio::process::Command::from(command.to_process());
        process.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = process.spawn().with_context(|| format!("cannot start `{command}`"))?;
        let pipe = File::from(child.stdout.take().context("no pipe")?.into_owned_fd()?);
        let both =
            async { tokio::join!(tokio::task::spawn_blocking(|| archive::read(pipe)), child.wait_with_output()) };
        let (read, ended) =
            tokio::time::timeout(SAVE_LIMIT, both).await.with_context(|| format!("`{command}` hangs"))?;
        let ended = ended?;
        ensure!(ended.status.success(), "`{command}` failed: {}", String::from_utf8_lossy(&ended.stderr).trim());
        // The user typed nothing wrong, so this must not stay a `BadInput`.
        let archive = read?.map_err(|error| anyhow!("cannot read what `{command}` wrote: {error:#}"))?;
        archive
            .images
            .into_iter()
            .find(|image| !image.variants.is_empty())
            .with_context(|| format!("`{command}` wrote no image"))
    }
}

/// The platform of Linux images for a processor, as `uname -m` or Rust names it.
pub(crate) fn linux_platform(machine: &str) -> String {
    let architecture = match machine {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "armv7l" | "armv8l" => "arm",
        other => other,
    };
    format!("linux/{architecture}")
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(RuntimeKind::Podman, "app:v1", Some("sha256:built"))]
    #[case(RuntimeKind::Podman, "docker.io/library/app:v1", Some("sha256:pulled"))]
    #[case(RuntimeKind::Docker, "app:v1", Some("sha256:pulled"))]
    #[case(RuntimeKind::Docker, "app", None)]
    fn a_name_means_what_it_does_to_the_runtime(
        #[case] kind: RuntimeKind,
        #[case] name: &str,
        #[case] id: Option<&str>,
    ) {
        let host = Host { kind, client: Command::new("unused"), runtime: None };
        let lines =
            "sha256:pulled app:v1 app@<none>\nbuilt localhost/app:v1 <none>@<none>\nlost <none>:<none> <none>@<none>\n";
        assert_eq!(Listing::parse(&host, lines).find(name).map(|image| image.listed_id.as_str()), id);
    }
}
