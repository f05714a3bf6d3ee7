//! `report.json`, and every other form of a run's results, all made from it.

pub mod bug;
mod describe;
mod files;
mod github;
mod html;
mod junit;
mod markdown;
mod story;
pub mod terminal;

pub use files::write_all;
pub(crate) use files::write_records;
pub use github::publish_to_github;
pub use html::history_page;
pub use loadproof_model::report::*;
