//! Where images come from: the host's runtimes, and archives.

pub(crate) mod archive;
pub(crate) mod host;
mod index;
mod listener;
pub(crate) mod near;
mod processors;
mod push;
mod sizes;

pub(crate) use self::{
    processors::{Processors, emulation_warning},
    push::TemporaryName,
};
