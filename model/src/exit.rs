//! Exit codes. Scripts depend on them: add, never change.

use std::process::ExitCode;

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Exit {
    /// 0: checks ran, and each passed, was skipped with a reason, or failed exactly as a known fault.
    Success,
    /// 1: a check failed in a new way or, with `--strict`, at all.
    Failed,
    /// 2: bad usage or bad input.
    BadInput,
    /// 3: we could not check: set-up failed, or a check ended in `error` and none failed.
    CouldNotTell,
    /// 4: no check of the user's tools ran.
    NothingRan,
    /// 128 + n: stopped by signal n.
    Signal(u8),
    /// A status that another program gave or expects.
    Foreign(u8),
}

impl Exit {
    /// The process's exit status.
    pub fn code(self) -> u8 {
        match self {
            Self::Success => 0,
            Self::Failed => 1,
            Self::BadInput => 2,
            Self::CouldNotTell => 3,
            Self::NothingRan => 4,
            Self::Signal(number) => 128 + number,
            Self::Foreign(code) => code,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit.code())
    }
}
