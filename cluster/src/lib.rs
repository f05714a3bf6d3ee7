//! Talks to runtimes, providers and nodes, and reads and writes image archives. It knows no check and no keeper.
//!
//! A third provider, node store or loader implements [`provider::Provider`], [`store::NodeStore`] or [`loader::Loader`].

pub mod api;
pub mod archive;
pub mod cache;
pub mod cluster;
pub mod command;
pub mod elf;
pub mod find;
pub mod loader;
pub mod node;
pub mod patience;
pub mod plan;
pub mod progress;
pub mod provider;
pub mod runtime;
pub mod store;
pub mod wait;
pub mod witness;

/// Locks a mutex under which nothing panics.
pub fn unpoisoned<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().expect("no panic under this lock")
}

/// A variable's value, unless it is unset or empty.
pub fn setting(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
