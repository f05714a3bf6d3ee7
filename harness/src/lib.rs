//! Sets up cells, boots clusters under keepers, runs checks on them and writes the reports. It knows no scenario.

pub mod booted;
pub mod catalogue;
pub mod cell;
pub mod fixture;
pub mod job;
pub mod keeper;
pub mod report;
pub mod run;
pub mod saboteur;
pub mod setup;
pub mod sidecar;
pub mod stored;
pub mod testing;
pub mod trial;
