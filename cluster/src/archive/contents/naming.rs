//! Gives an archive's images the names that a pod looks them up by.

use anyhow::{Result, bail, ensure};
use loadproof_model::{
    reference::{Reference, is_image_id, is_import_name},
    text::short_id,
};

use super::{ArchiveFiles, ForTheNodes, Image, Runs, names_for, no_build};

/// Names with a digest that come from outside an archive. ko prints such a name, and writes it into no archive.
#[derive(Clone, Debug, Default)]
pub struct DigestNames {
    /// Each goes to the image with its digest.
    pub to_match: Vec<Reference>,
    /// Docker's layout keeps no digest, so there each goes to the only image of its repository, on the user's word.
    pub vouched_for: Vec<Reference>,
}

impl ArchiveFiles {
    /// Every image under the names that a pod would look it up by, and warnings.
    pub fn named_images(&self, runs: &Runs, given: &DigestNames) -> Result<(Vec<Image>, Vec<String>)> {
        let (mut images, mut nameless, mut warnings) = (Vec::<Image>::new(), Vec::new(), Vec::new());
        let (has_digests, mut has_matched) = (self.at("index.json").is_some(), false);
        for (names, held) in self.list(runs)? {
            let written = names.iter().filter(|name| !is_image_id(name) && !is_import_name(name));
            let references = written.map(|name| name.parse()).collect::<Result<Vec<Reference>, _>>()?;
            match (held, references.first()) {
                (ForTheNodes::Image(image), _) => {
                    let is_true = |one: &&Reference| one.digest.as_ref().is_none_or(|own| *own == image.digest);
                    if let Some(untrue) = references.iter().find(|one| has_digests && !is_true(one)) {
                        bail!("{untrue} names a digest that its content does not have");
                    }
                    let matched = Vec::from_iter(given.to_match.iter().filter(is_true));
                    has_matched |= !matched.is_empty();
                    let image =
                        Image { names: references.iter().chain(matched).flat_map(names_for).collect(), ..*image };
                    if image.names.is_empty() { nameless.push(image) } else { images.push(image) }
                }
                (ForTheNodes::Foreign(has), Some(name)) => bail!(no_build(&name.to_string(), &has, &runs.own)),
                (ForTheNodes::Artifact, Some(name)) => {
                    warnings.push(format!("{name} is no image that can run, and is left out"))
                }
                (_, None) => {}
            }
        }
        // ko adds each build to its layout, so those beside the ones that were asked for are earlier builds.
        nameless.retain(|one| !has_matched && images.iter().all(|image| image.id != one.id));
        for image in nameless {
            images.push(self.name_after_the_folder(image)?);
        }
        ensure!(!images.is_empty(), "it holds no named image for {}", runs.own);
        if !has_digests {
            for name in &given.to_match {
                warnings.extend(name_on_trust(&mut images, name, given.vouched_for.contains(name)));
            }
        }
        Ok((images, warnings))
    }

    /// `FOLDER@digest` is what ko prints when it writes nothing but a layout.
    fn name_after_the_folder(&self, image: Image) -> Result<Image> {
        let name = self.folder.as_ref().map(|folder| format!("{}@{}", folder.display(), image.digest));
        let Some(name) = name.and_then(|name| name.parse::<Reference>().ok()) else {
            let by_digest = self.at("index.json").map(|_| format!(", or add the argument NAME@{}", image.digest));
            bail!(
                "the image {} has no whole name, such as app:v1, for a pod to ask for; save it by its name{}",
                short_id(&image.id),
                by_digest.unwrap_or_default()
            );
        };
        Ok(Image { names: names_for(&name).collect(), ..image })
    }
}

/// Gives a warning if one image may be meant, whether or not it gets the name.
fn name_on_trust(images: &mut [Image], name: &Reference, is_vouched_for: bool) -> Option<String> {
    let is_meant =
        |own: Reference| own.repository() == name.repository() && (name.tag.is_none() || own.tag == name.tag);
    let mut meant = images.iter_mut().filter(|image| image.names.iter().any(|own| own.parse().is_ok_and(is_meant)));
    let (Some(only), None) = (meant.next(), meant.next()) else { return None };
    let id = short_id(&only.id);
    if !is_vouched_for {
        let advice = format!("if {name} is its image {id}, add that name as an argument");
        return Some(format!("a Docker archive keeps no digest; {advice}"));
    }
    let warning = format!("a Docker archive keeps no digest, so {id} is named {name} on your word");
    only.names.insert(name.lookup_name()).then_some(warning)
}
