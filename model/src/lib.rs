//! What loadproof's answers are made of, and the rules that give them, as pure functions of plain data.
//!
//! Nothing here reads a file, starts a process, opens a socket or reads the clock.

pub mod cell;
pub mod compare;
mod error;
pub mod exit;
pub mod finding;
pub mod gate;
pub mod history;
pub mod judge;
pub mod known_faults;
pub mod nearest;
pub mod reference;
pub mod report;
pub mod runs;
mod secrets;
pub mod text;
pub mod user_file;
pub mod verdict;
pub mod witness;

pub use self::error::{Error, Failure, Result};
