//! Independent sources of truth about an image on a node. They return plain data and judge nothing.

pub mod collection;
pub mod emulation;
pub mod execs;
pub mod job;
pub mod logs;
pub mod pod;
pub mod pulls;
pub mod status;
pub mod store;
pub mod system;
