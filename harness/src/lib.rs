//! Boots kind and k3d clusters, loads images into them, and judges what the nodes then hold and run.
//!
//! The harness knows no scenario and no lab.

pub mod api;
pub mod archive;
pub mod cache;
pub mod catalogue;
pub mod cell;
pub mod clean;
pub mod cluster;
pub mod command;
pub mod discovery;
pub mod exit;
pub mod finding;
pub mod fixture;
pub mod judge;
pub mod keeper;
pub mod known_faults;
pub mod loader;
pub mod manifests;
pub mod node;
pub mod plan;
pub mod progress;
pub mod provider;
pub mod reference;
pub mod report;
pub mod saboteur;
pub mod selection;
pub mod sidecar;
pub mod sweep;
pub mod text;
pub mod trial;
pub mod user_file;
pub mod wait;
pub mod witness;

fn unpoisoned<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().expect("no panic under this lock")
}
