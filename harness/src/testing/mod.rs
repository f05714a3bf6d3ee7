//! A real cluster for your own tests, and our suite with your own scenarios and loaders.
//!
//! It works under `cargo test` and nextest. `LOADPROOF_FLAGS` chooses the cell, with the flags that `docs/setup.md` lists.

mod owner;
mod roles;
mod suite;
mod test_cluster;

use std::sync::OnceLock;

use loadproof_model::{Error::BadInput, Result};

pub use loadproof_diagnose::verify::Question;

pub use self::test_cluster::TestCluster;

/// All that a scenario or a loader of your own needs.
pub mod prelude {
    pub use loadproof_cluster::{
        command::Command,
        loader::{Input, Loader, Request, Unsupported},
        node::Node,
        provider::Capability,
    };
    pub use loadproof_model::{
        cell::{ImageStore, ProviderKind, RuntimeKind},
        finding::{Finding, FindingId, Witness},
        judge::{Content, Expectation, Wanted, lookup_name},
        report::SkipKind,
    };

    pub use crate::{
        booted::{Boot, Spec},
        catalogue::{Check, Loaders, Scenario, Sidecar},
        fixture::{Archive, Compression, Fixture, Image, Index, Shape},
        saboteur::Saboteur,
        sidecar::{Proxy, Registry},
        trial::{Load, Outcome, Stop, Trial},
    };
}

const FLAGS_VARIABLE: &str = "LOADPROOF_FLAGS";

/// Two nodes that all tests of a run share. They go away after it, however it ends.
#[rstest::fixture]
pub fn cluster() -> &'static TestCluster {
    static SHARED: OnceLock<Result<TestCluster>> = OnceLock::new();
    SHARED.get_or_init(TestCluster::join).as_ref().unwrap_or_else(|error| panic!("there is no cluster: {error:?}"))
}

/// Parses `LOADPROOF_FLAGS`, and these flags after it.
pub(crate) fn parse_flags<T: clap::Args + clap::FromArgMatches>(more: &str) -> Result<T> {
    let line = format!("{} {more}", loadproof_cluster::setting(FLAGS_VARIABLE).unwrap_or_default());
    let bad = |why: &str| BadInput(format!("{FLAGS_VARIABLE} and the test's flags, `{}`: {why}", line.trim()));
    let words = shlex::split(&line).ok_or_else(|| bad("a quote is not closed"))?;
    let command = T::augment_args(clap::Command::new("loadproof").no_binary_name(true).args_override_self(true));
    let parsed = command.try_get_matches_from(words).and_then(|matches| T::from_arg_matches(&matches));
    parsed.map_err(|error| bad(&error.to_string()))
}

/// On a thread of its own, as the test may be inside a runtime already.
fn block_on<T: Send>(work: impl AsyncFnOnce() -> Result<T> + Send) -> Result<T> {
    let run = || {
        let runtime = tokio::runtime::Runtime::new()?;
        let outcome = runtime.block_on(work());
        runtime.shutdown_background();
        outcome
    };
    std::thread::scope(|scope| scope.spawn(run).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
