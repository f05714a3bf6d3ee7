//! Where manifests come from: kubectl's `-f` and `-k`.

use std::path::{Path, PathBuf};

use loadproof_cluster::command::quote;
use loadproof_model::{Error, Result, reference::Reference};

use super::{
    Contents, ImageUse, kustomize,
    refusal::{Refusal, Renderer},
    scan, text_of,
};
use crate::inspect::open;

/// What the user named.
#[derive(Clone, Copy, Debug)]
pub enum Source<'a> {
    /// A file, the files directly in a folder, or `-` for standard input. A kustomization is rendered.
    Files(&'a Path),
    /// A folder or an address that Kustomize renders.
    Kustomization(&'a Path),
}

/// One file, pipe or rendered folder.
#[derive(Clone, Debug)]
pub struct Manifest {
    /// What it says of images.
    pub contents: Contents,
    origin: Origin,
    /// The command that takes manifests on standard input.
    reader: String,
}

#[derive(Clone, Debug)]
enum Origin {
    Pipe,
    File(PathBuf),
    Rendered(PathBuf),
}

impl Source<'_> {
    /// Reads it. For what is not rendered yet, the error gives a pipe into `command`, such as `loadproof verify`.
    pub async fn read(self, command: &str) -> Result<Vec<Manifest>> {
        let reader = format!("{command} -f -");
        let origins = match self {
            Self::Kustomization(path) => vec![Origin::Rendered(kustomize::folder_of(path).unwrap_or(path).into())],
            Self::Files(path) if path == "-" => vec![Origin::Pipe],
            Self::Files(path) => match kustomize::folder_of(path) {
                Some(folder) => vec![Origin::Rendered(folder.into())],
                None if is_chart(path) => {
                    let refusal = Refusal::unrendered(Renderer::Helm, "this is a Helm chart");
                    return Err(Origin::File(path.into()).error(refusal, &reader));
                }
                None if path.is_dir() => files_in(path)?.into_iter().map(Origin::File).collect(),
                None => vec![Origin::File(path.into())],
            },
        };
        let mut manifests = Vec::new();
        for origin in origins {
            let text = match &origin {
                Origin::Rendered(folder) => Ok(kustomize::render(folder, &reader).await?),
                Origin::Pipe => text_of(open(Path::new("-"))?),
                Origin::File(path) => text_of(open(path)?),
            };
            let contents = text.and_then(|text| scan(&text, &origin.label()));
            let contents = contents.map_err(|refusal| origin.error(refusal, &reader))?;
            manifests.push(Manifest { contents, origin, reader: reader.clone() });
        }
        Ok(manifests)
    }
}

impl Manifest {
    /// One of its images as a reference, or why it is none.
    pub fn reference(&self, found: &ImageUse) -> Result<Reference> {
        found.image.parse::<Reference>().map_err(|malformed| {
            let refusal = Refusal::of_placeholder(&found.image).unwrap_or_else(|| malformed.to_string().into());
            self.origin.error(refusal.within(found.place()), &self.reader)
        })
    }
}

impl Origin {
    fn label(&self) -> String {
        match self {
            Self::Pipe => "standard input".to_owned(),
            Self::File(path) => path.display().to_string(),
            Self::Rendered(folder) => format!("{} as rendered", folder.display()),
        }
    }

    fn error(&self, refusal: Refusal, reader: &str) -> Error {
        let line = refusal.renderer.map(|renderer| self.line_to_render(renderer));
        let advice = line.map(|line| format!("; render it first: `{line} | {reader}`"));
        Error::BadInput(format!("{}: {}{}", self.label(), refusal.cause, advice.unwrap_or_default()))
    }

    fn line_to_render(&self, renderer: Renderer) -> String {
        let word = |path: &Path| quote(&path.to_string_lossy());
        let filter = if renderer == Renderer::Ko { "ko resolve -f -" } else { "envsubst" };
        match (renderer, self) {
            (Renderer::Helm, Self::File(path)) => {
                // Helm takes a bare `a/b` for a repository's chart, unless it is there.
                let chart = Path::new(".").join(path);
                format!("helm template {}", chart.ancestors().find(|up| is_chart(up)).map_or("CHART".to_owned(), word))
            }
            (Renderer::Helm, _) => "helm template CHART".to_owned(),
            (Renderer::Kustomize, _) => "kubectl kustomize FOLDER".to_owned(),
            (Renderer::Ko, Self::File(path)) => format!("ko resolve -f {}", word(path)),
            (Renderer::Envsubst, Self::File(path)) => format!("envsubst <{}", word(path)),
            (_, Self::Rendered(folder)) => format!("kubectl kustomize {} | {filter}", word(folder)),
            (_, Self::Pipe) => format!("... | {filter}"),
        }
    }
}

fn is_chart(folder: &Path) -> bool {
    folder.join("Chart.yaml").is_file()
}

/// As kubectl takes them.
fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> =
        entries.map_err(|error| Error::BadInput(format!("cannot read {}: {error}", folder.display())))?;
    let is_manifest = |file: &Path| file.extension().is_some_and(|end| end == "yaml" || end == "yml" || end == "json");
    files.retain(|file| is_manifest(file) && !file.is_dir());
    files.sort();
    Ok(files)
}
