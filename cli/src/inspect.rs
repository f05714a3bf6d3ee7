//! `loadproof inspect`: what a node would get from archives, with no cluster.

use std::path::PathBuf;

use anyhow::Result;
use indicatif::HumanBytes;
use loadproof_cluster::archive::{Archive, Containerd, Image, Platform};
use loadproof_diagnose::inspect::{Inspection, inspect};
use loadproof_model::{
    exit::Exit,
    text::{self, short_id},
};
use serde_json::{Value, json};

use crate::answer;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A Docker or OCI archive, plain or compressed with gzip or zstd; `-` for standard input; an OCI folder; or an
    /// image of Docker or podman
    #[arg(required = true, value_name = "ARCHIVE")]
    sources: Vec<PathBuf>,
    /// The version of containerd on the nodes: 1.7 or 2
    #[arg(long, value_name = "VERSION", default_value_t)]
    containerd: Containerd,
    /// The nodes' platform, as in linux/arm64; an image with nothing for it is then a fault [default: this machine's]
    #[arg(long, value_name = "OS/ARCH")]
    platform: Option<Platform>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(args: Args) -> Result<Exit> {
    let Inspection { archives, answer } = inspect(&args.sources, args.containerd, args.platform.as_ref()).await?;
    if args.json {
        answer::print_json(answer.exit(), [listing(&archives), json!(answer)])?;
        return Ok(answer.exit());
    }
    for (place, (source, archive)) in archives.iter().enumerate() {
        if place > 0 {
            answer::say("");
        }
        print(source, archive);
    }
    let last_line = match answer.warnings.len() {
        0 => "All that this node needs is there and matches its digest, and pods can use every name.".to_owned(),
        1 => "No fault found, but see the warning above.".to_owned(),
        warnings => format!("No fault found, but see the {warnings} warnings above."),
    };
    answer::print(&answer, &last_line);
    Ok(answer.exit())
}

fn listing(archives: &[(String, Archive)]) -> Value {
    let images: Vec<&Image> = archives.iter().flat_map(|(_, archive)| &archive.images).collect();
    let each = archives.iter().map(|(source, Archive { format, images, import, .. })| {
        json!({"source": source, "format": format, "images": images, "import": import})
    });
    json!({"format": archives[0].1.format, "images": images, "archives": Vec::from_iter(each)})
}

fn print(source: &str, Archive { format, images, import, .. }: &Archive) {
    answer::say(&format!("{source}: {format}, {}", text::count(images.len(), "image")));
    let outcome = match (import.succeeds, import.names.is_empty()) {
        (true, _) => "the import exits 0",
        (false, true) => "the import fails, and the node gets nothing",
        (false, false) => "the import fails, but leaves its names on the node",
    };
    answer::say(&format!("with containerd {} on {}, {outcome}", import.importer.containerd, import.importer.platform));
    if !images.is_empty() {
        answer::say("");
        let heading = ["NAME ON A NODE", "ID", "PLATFORM", "LAYERS", "SIZE"].map(str::to_owned).to_vec();
        answer::print_table(&[heading].into_iter().chain(images.iter().flat_map(rows)).collect::<Vec<_>>());
    }
}

fn rows(image: &Image) -> Vec<Vec<String>> {
    let names = if image.names.is_empty() { &["<none>".to_owned()][..] } else { &image.names };
    let cells = image.variants.iter().map(|one| {
        [short_id(&one.id).to_owned(), one.platform.clone(), one.layers.to_string(), HumanBytes(one.bytes).to_string()]
    });
    let mut cells = Vec::from_iter(cells);
    if cells.is_empty() {
        cells.push(["-"; 4].map(str::to_owned));
    }
    // Further names get a line each, since names times platforms could be millions.
    let first = cells.iter().map(|cells| [&names[..1], cells].concat());
    let more = names[1..].iter().map(|name| match &cells[..] {
        [only] => [std::slice::from_ref(name), only].concat(),
        _ => [name, "as above", "", "", ""].map(str::to_owned).to_vec(),
    });
    first.chain(more).collect()
}
