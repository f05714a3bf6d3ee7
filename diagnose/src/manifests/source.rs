//! Where manifests come from: kubectl's `-f` and `-k`.

use std::{
    fs::File,
    io::{self, IsTerminal},
    path::{Path, PathBuf},
};

use loadproof_cluster::command::quote;
use loadproof_model::{Error, Result, reference::Reference};

use super::{
    Contents, ImageUse, kustomize,
    refusal::{Refusal, Renderer},
    scan, text_of,
};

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
}

#[derive(Clone, Debug)]
struct Origin {
    form: Form,
    /// The command that takes manifests on standard input.
    reader: String,
}

#[derive(Clone, Debug)]
enum Form {
    Pipe,
    File(PathBuf),
    Rendered(PathBuf),
}

impl Source<'_> {
    /// Reads it. For what is not rendered yet, the error gives a pipe into `command`, such as `loadproof verify`.
    pub async fn read(self, command: &str) -> Result<Vec<Manifest>> {
        let origin = |form| Origin { form, reader: format!("{command} -f -") };
        let forms = match self {
            Self::Kustomization(path) => vec![Form::Rendered(kustomize::folder_of(path).unwrap_or(path).into())],
            Self::Files(path) if path == "-" => vec![Form::Pipe],
            Self::Files(path) => match kustomize::folder_of(path) {
                Some(folder) => vec![Form::Rendered(folder.into())],
                None if is_chart(path) => {
                    let refusal = Refusal::unrendered(Renderer::Helm, "this is a Helm chart");
                    return Err(origin(Form::File(path.into())).error(refusal));
                }
                None if path.is_dir() => files_in(path)?.into_iter().map(Form::File).collect(),
                None => vec![Form::File(path.into())],
            },
        };
        let mut manifests = Vec::new();
        for origin in forms.into_iter().map(origin) {
            let contents = scan(&origin.text().await?).map_err(|refusal| origin.error(refusal))?;
            manifests.push(Manifest { contents, origin });
        }
        Ok(manifests)
    }
}

impl Manifest {
    /// What messages call it.
    pub(crate) fn label(&self) -> String {
        self.origin.label()
    }

    /// One of its images as a reference, or why it is none.
    pub fn reference(&self, found: &ImageUse) -> Result<Reference> {
        found.image.parse::<Reference>().map_err(|malformed| {
            let refusal = Refusal::of_placeholder(&found.image).unwrap_or_else(|| malformed.to_string().into());
            self.origin.error(refusal.within(found.place()))
        })
    }
}

impl Origin {
    async fn text(&self) -> Result<String> {
        let text = match &self.form {
            Form::Rendered(folder) => return kustomize::render(folder, &self.reader).await,
            Form::Pipe if io::stdin().is_terminal() => {
                return Err(Error::BadInput("`-` reads a pipe, but standard input is a terminal".to_owned()));
            }
            Form::Pipe => text_of(io::stdin()),
            Form::File(path) => {
                let unopened = |error| Error::BadInput(format!("cannot open {}: {error}", path.display()));
                text_of(File::open(path).map_err(unopened)?)
            }
        };
        text.map_err(|refusal| self.error(refusal))
    }

    fn label(&self) -> String {
        match &self.form {
            Form::Pipe => "standard input".to_owned(),
            Form::File(path) => path.display().to_string(),
            Form::Rendered(folder) => format!("{} as rendered", folder.display()),
        }
    }

    fn error(&self, refusal: Refusal) -> Error {
        let advice = refusal
            .renderer
            .map(|renderer| format!("; render it first: `{} | {}`", self.line_to_render(renderer), self.reader));
        Error::BadInput(format!("{}: {}{}", self.label(), refusal.cause, advice.unwrap_or_default()))
    }

    fn line_to_render(&self, renderer: Renderer) -> String {
        let word = |path: &Path| quote(&path.to_string_lossy());
        let filter = if renderer == Renderer::Ko { "ko resolve -f -" } else { "envsubst" };
        match (renderer, &self.form) {
            (Renderer::Helm, Form::File(path)) => {
                // Helm takes a bare `a/b` for a repository's chart, unless it is there.
                let chart = Path::new(".").join(path);
                format!("helm template {}", chart.ancestors().find(|up| is_chart(up)).map_or("CHART".to_owned(), word))
            }
            (Renderer::Helm, _) => "helm template CHART".to_owned(),
            (Renderer::Kustomize, _) => "kubectl kustomize FOLDER".to_owned(),
            (Renderer::Ko, Form::File(path)) => format!("ko resolve -f {}", word(path)),
            (Renderer::Envsubst, Form::File(path)) => format!("envsubst <{}", word(path)),
            (_, Form::Rendered(folder)) => format!("kubectl kustomize {} | {filter}", word(folder)),
            (_, Form::Pipe) => format!("... | {filter}"),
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
