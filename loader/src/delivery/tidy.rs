//! Takes away what our loads have added and no longer need, so that reloading does not fill a node.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use loadproof_cluster::store::intake::Role;
use loadproof_model::witness::store::{CriImage, Store};

use super::{Delivery, pins};

impl Delivery {
    /// Removes the builds that loads have replaced, and unpins old ones. Goes by the store as it was last seen.
    ///
    /// The IDs in `used_here` are those of this node's containers. `needed` has those of every node, and this load's.
    pub(crate) async fn tidy(&mut self, used_here: &BTreeSet<String>, needed: &BTreeSet<String>) -> Result<()> {
        let entries = self.intake.entries().await?;
        let lacks_a_stamp = entries.values().any(|entry| entry.has_our_pin() && entry.stamp.is_none());
        let arrivals = if lacks_a_stamp { self.intake.arrivals().await? } else { HashMap::new() };
        let expired = pins::expired(&entries, &arrivals, self.store(), needed);
        for name in &expired {
            self.intake.mark(name, Role::Unpinned, None).await?;
        }
        let is_spare = |name: &str| entries.get(name).is_some_and(|entry| entry.role == Some(Role::Companion));
        let replaced = Vec::from_iter(replaced(self.store(), is_spare).filter(|image| !used_here.contains(&image.id)));
        let names = replaced.iter().flat_map(|image| image.names().chain([&*image.id]));
        self.intake.remove(&Vec::from_iter(names.map(str::to_owned))).await?;
        self.report.removed = replaced.iter().map(|image| image.id.clone()).collect();
        self.report.unpinned = expired;
        Ok(())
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
        let repo_digests = names.iter().map(|name| name.to_string()).collect();
        CriImage { id: id.to_owned(), repo_digests, ..CriImage::default() }
    }

    #[test]
    fn only_an_image_with_nothing_but_our_spare_names_is_replaced() {
        let pinned = CriImage { pinned: true, ..image("pinned-by-hand", &["spare"]) };
        let tagged = CriImage { repo_tags: vec!["spare".into()], ..image("tagged-by-hand", &["spare"]) };
        let (old, wanted) = (image("old", &["spare"]), image("wanted", &["spare", "other"]));
        let images = vec![old, wanted, image("not-ours", &[]), pinned, tagged];
        let store = Store { images, ..Store::default() };
        assert_eq!(Vec::from_iter(replaced(&store, |name| name == "spare").map(|image| &*image.id)), ["old"]);
    }
}
