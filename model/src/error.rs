//! The error at the library's edge. Behind that edge, `anyhow` adds context and may carry one of these.

use std::{fmt, ops::Deref, sync::Arc};

use crate::exit::Exit;

/// Why there is no answer. A fault of an image is a finding, never an error.
///
/// `{}` shows what failed. `{:#}` and `{:?}` add the causes, which `source()` gives one by one.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// The caller fixes it by changing what they typed or wrote.
    BadInput(String),
    /// A tool, a runtime or a cluster failed us.
    CouldNotTell(Failure),
    /// The caller asked us to stop, with this exit code.
    Stopped(Exit),
}

/// What failed, with its causes. It reads as one string, and `into()` makes one of a string.
#[derive(Clone, Debug)]
pub struct Failure {
    whole: String,
    chain: Arc<anyhow::Error>,
}

/// A value, or why there is none.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Exit {
    /// The exit code of the [`Error`] that this is or carries, else [`Exit::CouldNotTell`].
    pub fn of_error(error: &anyhow::Error) -> Self {
        match error.downcast_ref().or_else(|| error.chain().find_map(|cause| cause.downcast_ref())) {
            Some(Error::Stopped(exit)) => *exit,
            Some(Error::BadInput(_)) => Self::BadInput,
            _ => Self::CouldNotTell,
        }
    }
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        let whole = format!("{error:#}");
        match Exit::of_error(&error) {
            Exit::BadInput => Self::BadInput(whole),
            Exit::CouldNotTell => Self::CouldNotTell(Failure { whole, chain: Arc::new(error) }),
            exit => Self::Stopped(exit),
        }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        anyhow::Error::from(error).into()
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        if let Self::CouldNotTell(failure) = self { failure.chain.source() } else { None }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BadInput(message) => formatter.write_str(message),
            Self::CouldNotTell(failure) => failure.chain.fmt(formatter),
            Self::Stopped(_) => formatter.write_str("stopped"),
        }
    }
}

/// A test that returns an error shows it this way, and a tool's words must keep their lines.
impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&crate::text::inert(&format!("{self:#}")))
    }
}

impl<T: Into<String>> From<T> for Failure {
    fn from(message: T) -> Self {
        let whole: String = message.into();
        Self { chain: Arc::new(anyhow::Error::msg(whole.clone())), whole }
    }
}

impl Deref for Failure {
    type Target = str;

    fn deref(&self) -> &str {
        &self.whole
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self)
    }
}

impl PartialEq for Failure {
    fn eq(&self, other: &Self) -> bool {
        self.whole == other.whole
    }
}

impl Eq for Failure {}

#[cfg(test)]
mod tests {
    use std::{error::Error as _, io};

    use super::*;

    #[test]
    fn a_cause_is_a_source_and_is_told_once() {
        let error = Error::from(anyhow::Error::from(io::Error::other("no room")).context("cannot write"));
        assert!(error.source().is_some_and(|source| source.is::<io::Error>()));
        assert!(matches!(&error, Error::CouldNotTell(why) if why.ends_with("no room")));
        assert_eq!(format!("{:#}", anyhow::Error::from(error).context("x")), "x: cannot write: no room");
    }
}
