//! Takes away what our loads have added and no longer need, so that reloading does not fill a node.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use jiff::Timestamp;
use loadproof_cluster::store::intake::Role;
use loadproof_model::{
    reference::is_import_name,
    witness::store::{CriImage, Store},
};

use super::{Delivery, pins};
use crate::arriving;

impl Delivery {
    /// Removes the builds that loads have replaced, and unpins old ones. Goes by the store as it was last seen.
    ///
    /// The IDs in `used_here` are those of this node's containers. `needed` has those of every node, and this load's.
    pub(crate) async fn tidy(&mut self, used_here: &BTreeSet<String>, needed: &BTreeSet<String>) -> Result<()> {
        let untagged = self.store.images.iter().filter(|image| image.repo_tags.is_empty());
        let digest_names = untagged.flat_map(|image| image.repo_digests.clone()).filter(|name| !is_import_name(name));
        let entries = self.intake.pinned_entries_and(&Vec::from_iter(digest_names)).await?;
        let lacks_a_stamp = entries.values().any(|entry| entry.has_our_pin() && entry.stamp.is_none());
        let arrivals = if lacks_a_stamp { self.intake.arrivals().await? } else { HashMap::new() };
        let expired = pins::expired(&entries, &arrivals, &self.store, needed);
        self.run_in_turn(&Vec::from_iter(expired.iter().map(|name| self.intake.mark(name, Role::Unpinned, None))))
            .await?;

        let now = Timestamp::now();
        let is_spare = |name: &str| {
            arriving::is_abandoned(name, now) || entries.get(name).is_some_and(|it| it.role == Some(Role::Companion))
        };
        let replaced = Vec::from_iter(replaced(&self.store, is_spare).filter(|image| !used_here.contains(&image.id)));
        let mut names = BTreeSet::from_iter(replaced.iter().flat_map(|image| image.names().chain([&*image.id])));
        names.extend(self.store.names.iter().map(String::as_str).filter(|name| arriving::is_abandoned(name, now)));
        if !names.is_empty() {
            self.node.output(self.intake.remove(&Vec::from_iter(names.into_iter().map(str::to_owned)))).await?;
        }
        self.report.removed = replaced.iter().map(|image| image.id.clone()).collect();
        self.report.unpinned = expired;
        Ok(())
    }

    /// Takes back what this load has unpacked and not named, and frees its space.
    pub(crate) async fn take_back(&mut self) -> Result<()> {
        if self.arriving.is_empty() {
            return Ok(());
        }
        let (before, mut names) = (self.store.names.clone(), Vec::from_iter(std::mem::take(&mut self.arriving)));
        // The CRI gives an image its ID a moment after its first name, and the ID alone would hold its layers.
        let seen = self.look(&names).await;
        let brought = replaced(&self.store, arriving::is_arriving).filter(|image| !before.contains(&image.id));
        names.extend(brought.map(|image| image.id.clone()));
        self.node.output(self.intake.remove(&names)).await?;
        self.node.output(self.intake.collect()).await?;
        seen
    }
}

/// The images that have names, and only such as we added unasked. Any other name shows that somebody wants it.
///
/// A tag is never spare, although `ctr images tag` copies the labels of a name that is.
fn replaced(store: &Store, is_spare: impl Fn(&str) -> bool) -> impl Iterator<Item = &CriImage> {
    let untagged = store.images.iter().filter(|image| !image.pinned && image.repo_tags.is_empty());
    untagged.filter(move |image| image.names().next().is_some() && image.names().all(&is_spare))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn image(id: &str, names: &[&str]) -> CriImage {
        CriImage {
            id: id.to_owned(),
            repo_digests: names.iter().map(|name| name.to_string()).collect(),
            ..CriImage::default()
        }
    }

    #[test]
    fn only_an_image_with_nothing_but_our_spare_names_is_replaced() {
        let pinned = CriImage { pinned: true, ..image("pinned-by-hand", &["spare"]) };
        let tagged = CriImage { repo_tags: vec!["spare".into()], ..image("tagged-by-hand", &["spare"]) };
        let images = vec![
            image("old", &["spare"]),
            image("wanted", &["spare", "other"]),
            image("not-ours", &[]),
            pinned,
            tagged,
        ];
        let store = Store { images, ..Store::default() };
        assert_eq!(Vec::from_iter(replaced(&store, |name| name == "spare").map(|image| &*image.id)), ["old"]);
    }
}
