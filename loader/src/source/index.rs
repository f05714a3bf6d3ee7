//! Of an index that lacks some platform's content, as after a pull, Docker's containerd store gives one manifest alone.

use anyhow::{Context, Result, ensure};
use bollard::{models::ImageSummary, query_parameters::ListImagesOptions};
use loadproof_cluster::{
    api,
    archive::contents::ForTheNodes,
    runtime::{Runtime, images::HostImage},
};
use loadproof_model::cell::ImageStore;

/// Lets such a manifest stand for the image's index, once Docker lists it there.
pub(super) async fn adopt(image: &HostImage, mut content: ForTheNodes) -> Result<ForTheNodes> {
    if let (ForTheNodes::Image(read), ImageStore::Containerd) = (&mut content, image.host.image_store)
        && read.digest != image.listed_id
    {
        let listed = with_manifests(&image.host, &image.host.spelling_of(&image.name)).await?;
        let is_proved = lists(&listed, &image.listed_id, &read.digest);
        ensure!(is_proved, "Docker gave the manifest {}, and does not list it under {}", read.digest, image.name);
        read.digest.clone_from(&image.listed_id);
    }
    Ok(content)
}

/// Docker lists an index's manifests from version 27.2 on.
async fn with_manifests(docker: &Runtime, name: &str) -> Result<Vec<ImageSummary>> {
    // A listing of every image takes seconds, and the filter takes no digest.
    let repository = name.split('@').next().unwrap_or(name).to_owned();
    let filters = Some([("reference".to_owned(), vec![repository])].into());
    let options = ListImagesOptions { manifests: true, filters, ..ListImagesOptions::default() };
    api::runtime(docker)?.list_images(Some(options)).await.context("Docker does not list its images' manifests")
}

fn lists(images: &[ImageSummary], index: &str, manifest: &str) -> bool {
    let listed = images.iter().filter(|image| image.id == index);
    listed.flat_map(|image| image.manifests.iter().flatten()).any(|own| own.id == manifest)
}

#[cfg(test)]
mod tests {
    use bollard::models::ImageManifestSummary;

    use super::*;

    #[test]
    fn a_manifest_belongs_only_to_the_index_that_lists_it() {
        let image = |id: &str, manifest: Option<&str>| ImageSummary {
            id: id.to_owned(),
            manifests: manifest.map(|id| vec![ImageManifestSummary { id: id.to_owned(), ..Default::default() }]),
            ..ImageSummary::default()
        };
        let images = [image("listed", Some("own")), image("rebuilt", Some("other")), image("of-an-old-docker", None)];
        let asked = [("listed", "own"), ("listed", "other"), ("of-an-old-docker", "own")];
        assert_eq!(asked.map(|(index, manifest)| lists(&images, index, manifest)), [true, false, false]);
    }
}
