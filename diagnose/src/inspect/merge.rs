//! Tells what `podman save A B` merged from one image with several names.

use std::collections::BTreeSet;

use loadproof_cluster::{
    archive::{Archive, Image},
    runtime::discovery::Discovery,
};
use loadproof_model::{
    cell::RuntimeKind,
    finding::{Finding, FindingId},
    text::short_id,
};

use crate::answer::Answer;

/// Settles whether podman merged several images or saved one with several names, by asking podman if it is here.
pub(crate) async fn check_for_merge(archive: &Archive, answer: &mut Answer) {
    let Some(image) = archive.maybe_merged() else { return };
    let mut known = Vec::new();
    if let Ok(Some(podman)) = Discovery::for_reading(RuntimeKind::Podman).await
        && let Ok(listing) = podman.images().await
    {
        known.extend(image.names.iter().filter_map(|name| Some((&**name, listing.exactly(name)?.listed_id.clone()))));
    }
    judge_merge(image, &known, answer);
}

/// `known` has those of the image's names that podman lists, each with its ID there.
fn judge_merge(image: &Image, known: &[(&str, String)], answer: &mut Answer) {
    const AVOID: &str = "save with `podman save --multi-image-archive`, or one image at a time";
    let Some(id) = image.variants.first().map(|variant| &variant.id) else { return };
    let (same, others): (Vec<_>, Vec<_>) = known.iter().partition(|(_, held)| held == id);
    if let Some((owner, _)) = same.first().filter(|_| !others.is_empty()) {
        answer.findings.extend(others.into_iter().map(|(name, held)| {
            Finding::new(FindingId::Merged, format!("{name} would run the content of {owner}"))
                .about(name)
                .because(format!("ID {} in the archive, {} in podman", short_id(id), short_id(held)))
                .because(AVOID)
        }));
        return;
    }
    if known.len() == image.names.len() && known.iter().all(|(_, held)| *held == known[0].1) {
        return;
    }
    let names = image.names.join(", ");
    let last_parts: BTreeSet<String> =
        image.references().iter().filter_map(|name| name.path.rsplit('/').next().map(str::to_owned)).collect();
    if last_parts.len() > 1 {
        answer.findings.push(
            Finding::new(FindingId::Merged, format!("{names} would all run one image, {}", short_id(id)))
                .because("`podman save A B` writes A's content under both names; if they are one image, all is well")
                .because(AVOID),
        );
    } else {
        answer.doubts.push(format!(
            "{names} are one image here. `podman save` writes that for different images too, \
             and no podman here has them to compare with"
        ));
    }
}

#[cfg(test)]
mod tests {
    use loadproof_cluster::archive::write::{Compression, Content, Files};
    use loadproof_model::exit::Exit;
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::podman_has_two_images(["a:v1", "a:v2"], &["saved", "other"], Exit::Failed)]
    #[case::podman_has_one_image(["a:v1", "b:v1"], &["saved", "saved"], Exit::Success)]
    #[case::one_image_rebuilt_since(["a:v1", "b:v1"], &["other", "other"], Exit::Success)]
    #[case::unrelated_names(["a:v1", "b:v1"], &[], Exit::Failed)]
    #[case::tags_of_one_repository(["a:v1", "example.test/a:v2"], &["saved"], Exit::CouldNotTell)]
    fn a_merge_is_told_from_two_names_of_an_image(#[case] names: [&str; 2], #[case] ids: &[&str], #[case] exit: Exit) {
        let content = Content::new(Content::settings_for("amd64"), Vec::new());
        let file = tempfile::NamedTempFile::new().unwrap();
        Files::docker(names.map(|name| (name, &content))).write(file.path(), Compression::None).unwrap();
        let id = |id: &str| id.replace("saved", content.config.digest().as_ref());
        let held = Vec::from_iter(names.into_iter().zip(ids.iter().copied().map(id)));

        let mut answer = Answer::default();
        judge_merge(&loadproof_cluster::archive::read(file).unwrap().images[0], &held, &mut answer);
        assert_eq!(answer.exit(), exit);
    }
}
