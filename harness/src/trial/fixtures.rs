//! A check's own images and names.

use loadproof_cluster::archive::digest;
use loadproof_model::text::short_id;

use super::Fixtures;
use crate::fixture::{Fixture, Image, Shape};

impl<'a> Fixtures<'a> {
    /// As [`Trial::image`](super::Trial::image), with this shape.
    pub fn shaped_image(&self, role: &str, shape: Shape) -> Image {
        self.fixture(role, shape).named(format!("example.test/{}:v1", self.path(role)))
    }

    /// Content that no other check or loader has.
    pub fn fixture(&self, role: &str, shape: Shape) -> Fixture {
        let marker = format!("{}{}/{role}", self.state.check.id, self.state.variant.suffix());
        let fixture = Fixture::new(&marker, shape, self.cluster().architecture);
        self.log().fixtures.push(fixture.clone());
        fixture
    }

    /// A repository path that no other check or run has: the [`token`](Self::token), scenario, check and role.
    pub fn path(&self, role: &str) -> String {
        format!("{}/{}{}/{role}", self.token(), self.state.check.id.clone(), self.state.variant.suffix())
    }

    /// Fourteen characters with the run's id. An image name that holds them is removed from the host after the run.
    pub fn token(&self) -> &'a str {
        self.0.state.clusters[0].name()
    }

    /// Six characters that no other check has, for a name with no room for a whole [`path`](Self::path).
    pub fn stamp(&self) -> String {
        stamp_of(&(self.state.check.id.clone() + &self.state.variant.suffix()))
    }

    /// A name for a pod or another object that no other has.
    pub fn object_name(&self) -> String {
        format!("loadproof-{}", self.state.shared.next_serial())
    }
}

pub(super) fn stamp_of(id: &str) -> String {
    short_id(&digest(id.as_bytes()))[..6].to_owned()
}
