//! `crictl images -o json` from a kind worker with CRI-O 1.33.13, after `malformed-status-names` and `multi-image-merge`.

use loadproof_model::{
    reference::{Reference, is_image_id},
    witness::store::Store,
};

const LISTING: &str = include_str!("recorded/crio-1.33.13-images.json");

fn recorded() -> Store {
    let mut listing: serde_json::Value = serde_json::from_str(LISTING).unwrap();
    Store::of_cri_list(serde_json::from_value(listing["images"].take()).unwrap())
}

fn name(store: &Store, part: &str) -> String {
    store.names.iter().find(|name| name.contains(part)).unwrap().clone()
}

#[test]
fn ids_get_their_prefix_and_every_name_is_a_reference() {
    let store = recorded();
    assert!(store.images.iter().all(|image| image.id.starts_with("sha256:") && store.names.contains(&image.id)));
    assert!(store.images.iter().any(|image| image.repo_tags.is_empty()), "no image has lost its tag");
    assert!(store.names.iter().all(|name| is_image_id(name) || name.parse::<Reference>().is_ok()));
}

#[test]
fn a_name_leads_to_its_own_image_and_a_digest_to_itself() {
    let store = recorded();
    let focus = ["/lost-tag/app:v1", "/pulled-by-digest/app@"].map(|part| name(&store, part));
    assert!(store.resolve(&focus[0]).unwrap().id.starts_with("sha256:96b06f94d928"));
    assert_eq!(Some(&*store.details[&focus[1]].target), focus[1].split('@').nth(1));
}
