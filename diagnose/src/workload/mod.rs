//! The user's pods and what owns them, as the API server shows them, reduced to what bears on their images.

mod admission;
mod choice;
mod container;
mod owner;
mod start_error;
mod subject;
mod target;

pub use self::target::{Pods, Question, Scope, Target};
pub(crate) use self::{
    choice::pods,
    container::{Container, List},
    owner::Revision,
    start_error::StartError,
    subject::{Subject, describe},
    target::Kind,
};
