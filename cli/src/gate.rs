//! `loadproof gate`, on our own catalogue.

use anyhow::Result;
use loadproof_harness::run::gate::{self, Args};
use loadproof_model::exit::Exit;

pub(crate) fn run(args: &Args) -> Result<Exit> {
    gate::run(&loadproof_scenarios::suite(), args)
}
