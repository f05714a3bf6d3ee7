//! `report.json`, and every other form of a run's results, all made from it.

mod describe;
mod files;
mod github;
mod html;
mod junit;
mod markdown;
mod model;
#[cfg(test)]
pub(crate) mod samples;
pub mod terminal;

pub use describe::changed_lines;
pub use files::{REPORT_FILE, write_all};
pub use github::publish_to_github;
pub use model::*;
