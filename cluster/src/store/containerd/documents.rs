//! A closer look at what a name leads to: its builds, their platforms, and whether their layers are there.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use loadproof_model::text::short_id;
use serde_json::Value;

use super::client::Client;
use crate::{
    archive::Platform,
    store::parcel::{Holdings, chain_ids},
};

const READS_AT_ONCE: usize = 32;

/// Indexes, manifests and configs, by digest.
pub(super) struct Documents(HashMap<String, Value>);

/// One manifest under a name. The node may lack it, or its config.
pub(super) struct Build<'a> {
    /// As its index lists it, or else as its config says.
    pub platform: Option<String>,
    manifest: &'a Value,
    config: &'a Value,
}

impl Documents {
    /// All that the node has under these targets.
    pub(super) async fn read(client: &Client, mut unread: BTreeSet<String>) -> Result<Self> {
        let mut documents = HashMap::new();
        while !unread.is_empty() {
            let reads = stream::iter(unread).map(async |digest| anyhow::Ok((client.document(&digest).await?, digest)));
            let read: Vec<(Option<Value>, String)> =
                reads.buffer_unordered(READS_AT_ONCE).boxed().try_collect().await?;
            unread = read.iter().flat_map(|(document, _)| document).flat_map(referred_to).collect();
            documents.extend(read.into_iter().map(|(document, digest)| (digest, document.unwrap_or_default())));
            unread.retain(|digest| !documents.contains_key(digest));
        }
        Ok(Self(documents))
    }

    pub(super) fn builds(&self, target: &str) -> Vec<Build<'_>> {
        let at = |digest: Option<&str>| digest.and_then(|digest| self.0.get(digest)).unwrap_or(&Value::Null);
        let (mut builds, mut seen, mut unread) = (Vec::new(), HashSet::new(), vec![(at(Some(target)), None)]);
        while let Some((manifest, listed)) = unread.pop() {
            let Some(children) = manifest["manifests"].as_array() else {
                let config = at(manifest["config"]["digest"].as_str());
                let platform = listed.or_else(|| Some(platform_in(config)?.normalized()));
                builds.push(Build { platform: platform.as_ref().map(Platform::to_string), manifest, config });
                continue;
            };
            for child in children.iter().rev().filter(|child| seen.insert(child.to_string())) {
                unread.push((at(child["digest"].as_str()), platform_in(&child["platform"]).or(listed.clone())));
            }
        }
        builds
    }

    /// Empty if a build that is not there may be for any.
    pub(super) fn platforms(&self, target: &str) -> Vec<String> {
        let builds = self.builds(target);
        if builds.iter().any(|build| build.platform.is_none() && !build.is_described()) {
            return Vec::new();
        }
        let platforms = builds.into_iter().filter_map(|build| build.platform).filter(|one| !one.contains("unknown"));
        Vec::from_iter(BTreeSet::from_iter(platforms))
    }

    /// What the build with this ID lacks. With no ID, any build will do whose manifest is there.
    pub(super) fn lacks(&self, target: &str, id: Option<&str>, holdings: &Holdings) -> Option<String> {
        let is_meant = |build: &Build| build.id().is_some_and(|own| id.is_none_or(|id| own == id));
        match self.builds(target).into_iter().find(is_meant) {
            None => Some("the node lacks its manifest".to_owned()),
            Some(build) if !build.is_described() => Some("the node lacks its config".to_owned()),
            Some(build) => {
                let is_held = |(blob, layer): &(&str, String)| {
                    holdings.blobs.contains(*blob) || holdings.unpacked.contains(layer)
                };
                let (blob, _) = build.layers().find(|layer| !is_held(layer))?;
                Some(format!("layer {} has neither its blob nor its snapshot", short_id(blob)))
            }
        }
    }
}

impl<'a> Build<'a> {
    pub(super) fn id(&self) -> Option<&'a str> {
        self.manifest["config"]["digest"].as_str()
    }

    pub(super) fn is_described(&self) -> bool {
        !self.config.is_null()
    }

    /// The digest of each blob, with the name of its snapshot.
    pub(super) fn layers(&self) -> impl Iterator<Item = (&'a str, String)> + use<'a> {
        let diff_ids = items(&self.config["rootfs"]["diff_ids"]).filter_map(Value::as_str);
        items(&self.manifest["layers"]).filter_map(|layer| layer["digest"].as_str()).zip(chain_ids(diff_ids))
    }
}

/// The index of a build cache lists layers, which are too large to read.
fn referred_to(document: &Value) -> impl Iterator<Item = String> {
    let is_a_layer = |one: &&Value| one["mediaType"].as_str().is_some_and(|kind| kind.contains(".tar"));
    let all = items(&document["manifests"]).chain([&document["config"]]).filter(move |one| !is_a_layer(one));
    all.filter_map(|one| one["digest"].as_str()).map(str::to_owned)
}

fn platform_in(fields: &Value) -> Option<Platform> {
    let [os, variant] = ["os", "variant"].map(|key| fields[key].as_str().unwrap_or_default());
    Some(Platform::new(os, fields["architecture"].as_str()?, variant))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    /// An index as a pull leaves it, without the other platform's manifest, and less the documents in `gone`.
    fn documents(gone: &str) -> Documents {
        let listed =
            |digest, os, architecture| json!({"digest": digest, "platform": {"os": os, "architecture": architecture}});
        let children =
            [listed("other", "linux", "arm64"), listed("own", "linux", "amd64"), listed("sbom", "unknown", "unknown")];
        let all = [
            ("index", json!({"manifests": children})),
            ("own", json!({"config": {"digest": "id"}, "layers": [{"digest": "blob"}]})),
            ("id", json!({"os": "linux", "architecture": "x86_64", "rootfs": {"diff_ids": ["layer"]}})),
        ];
        Documents(all.into_iter().filter(|(digest, _)| *digest != gone).map(|(key, one)| (key.into(), one)).collect())
    }

    #[rstest]
    #[case::not_yet_unpacked("", "blob", "", None)]
    #[case::pulled_and_blobs_discarded("", "", "layer", None)]
    #[case::a_layer_gone("", "", "", Some("layer blob has neither its blob nor its snapshot"))]
    #[case::the_config_gone("id", "blob", "layer", Some("the node lacks its config"))]
    #[case::the_manifest_gone("own", "blob", "layer", Some("the node lacks its manifest"))]
    #[case::the_index_gone("index", "blob", "layer", Some("the node lacks its manifest"))]
    fn a_layer_is_there_if_its_blob_or_its_snapshot_is(
        #[case] gone: &str,
        #[case] blob: &str,
        #[case] snapshot: &str,
        #[case] lacks: Option<&str>,
        #[values(Some("id"), None)] id: Option<&str>,
    ) {
        let holdings = Holdings { blobs: [blob.to_owned()].into(), unpacked: [snapshot.to_owned()].into() };
        assert_eq!(documents(gone).lacks("index", id, &holdings).as_deref(), lacks);
    }

    #[rstest]
    #[case("index", "", "linux/amd64 linux/arm64")]
    #[case("own", "", "linux/amd64")]
    #[case("own", "id", "")]
    fn an_index_tells_the_platforms_or_else_the_config(#[case] target: &str, #[case] gone: &str, #[case] all: &str) {
        assert_eq!(documents(gone).platforms(target).join(" "), all);
    }
}
