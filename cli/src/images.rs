//! `loadproof images`: what is on the nodes of the user's own cluster.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use indicatif::HumanBytes;
use jiff::Timestamp;
use loadproof_loader::{ListedImage, Listing, Pin, Source, list};
use loadproof_model::{exit::Exit, text};
use serde_json::json;

use crate::{
    answer::{self, ClusterFlags},
    unload,
};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    cluster: ClusterFlags,
    /// List these nodes only
    #[arg(long, value_name = "NODE,…", value_delimiter = ',')]
    nodes: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(args: Args) -> Result<Exit> {
    let found = args.cluster.find().await?;
    let listing = list(found.enterable()?, &args.nodes, found.client()).await?;
    let exit = if listing.doubts.is_empty() { Exit::Success } else { Exit::CouldNotTell };
    if args.json {
        let warnings = json!({"warnings": found.warnings});
        answer::print_json(exit, [answer::cluster_as_json(&found), json!(listing), warnings])?;
        return Ok(exit);
    }
    answer::say(&format!("{found}\n"));
    answer::print_table(&rows(&listing, Timestamp::now()));
    answer::print_caveats(&found.warnings, &listing.doubts);
    let bytes = HumanBytes(listing.nodes.iter().map(|node| node.bytes).sum());
    answer::say("");
    answer::say(&format!("The images take {bytes} on {}.", text::count(listing.nodes.len(), "node")));
    if let freed @ 1.. = listing.nodes.iter().filter_map(|node| node.unused_bytes).sum() {
        let command = unload::command_for_unused(&found, &args.nodes);
        answer::say(&format!("`{command}` would free {}.", HumanBytes(freed)));
    }
    Ok(exit)
}

/// One row for the nodes that have an image under the same names and pin.
fn rows(listing: &Listing, now: Timestamp) -> Vec<Vec<String>> {
    let mut alike: BTreeMap<_, Vec<(&str, &ListedImage)>> = BTreeMap::new();
    for node in &listing.nodes {
        for image in &node.images {
            alike.entry((answer::title(&image.names), &image.id, image.pin)).or_default().push((&node.name, image));
        }
    }
    let heading = ["IMAGE", "ID", "SIZE", "AGE", "PINNED", "USE", "LOADED BY", "NODES"].map(str::to_owned).to_vec();
    let rows = alike.into_iter().map(|((title, id, pin), places)| {
        let (nodes, images): (Vec<&str>, Vec<&ListedImage>) = places.into_iter().unzip();
        let since = images.iter().filter_map(|image| image.since).max();
        let pinned = match pin {
            None => "no",
            Some(Pin::Loadproof) => "yes",
            Some(_) => "by others",
        };
        vec![
            title,
            text::short_id(id).to_owned(),
            HumanBytes(images.iter().map(|image| image.bytes).max().unwrap_or(0)).to_string(),
            since.map_or("?".to_owned(), |since| age(now.as_second() - since.as_second())),
            pinned.to_owned(),
            usage(&images),
            Vec::from_iter(BTreeSet::from_iter(images.iter().map(|image| loader(image)))).join(", "),
            if nodes.len() == listing.nodes.len() && nodes.len() > 1 { "all".to_owned() } else { nodes.join(", ") },
        ]
    });
    [heading].into_iter().chain(rows).collect()
}

fn usage(images: &[&ListedImage]) -> String {
    let pods = BTreeSet::from_iter(images.iter().flat_map(|image| &image.pods));
    match (pods.len(), images[0].named_by.first(), images[0].unused) {
        (count @ 1.., ..) => text::count(count, "pod"),
        (_, Some(object), _) => object.clone(),
        (.., Some(true)) => "unused".to_owned(),
        (.., Some(false)) => "kept".to_owned(),
        (.., None) => "?".to_owned(),
    }
}

fn loader(image: &ListedImage) -> &str {
    image.loaded_by.as_deref().unwrap_or(match image.source {
        Source::Loadproof => "(loadproof)",
        Source::Cluster => "(the cluster)",
        Source::Pull => "(pulled)",
        _ => "(another tool)",
    })
}

/// As kubectl shows it, in one unit.
fn age(seconds: i64) -> String {
    let units = [(86_400, 'd'), (3600, 'h'), (60, 'm')];
    let (length, unit) = units.into_iter().find(|(length, _)| seconds >= 2 * length).unwrap_or((1, 's'));
    format!("{}{unit}", seconds.max(0) / length)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_age_has_one_unit_and_is_never_negative() {
        assert_eq!([-5, 119, 120, 7200, 200_000].map(age), ["0s", "119s", "2m", "2h", "2d"]);
    }
}
