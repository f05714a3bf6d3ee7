//! Answers about a user's own cluster, pods and archives, as data. It prints nothing and changes no image.

pub mod answer;
pub mod fix;
pub mod inspect;
pub mod manifests;
mod survey;
pub mod verify;
pub mod why;
mod workload;
