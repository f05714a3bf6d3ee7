//! Runs a suite from a test.
//!
//! A run needs processes of its own, and only the test's code can make its scenarios and its loader. So each of those
//! processes is the test program again, told to run just this test, which finds its role when it gets here.

use std::{cell::Cell, env, io, path::PathBuf, process::Stdio, thread};

use loadproof_cluster::{command::Command, loader::CustomLoader};
use loadproof_model::{Error, Result, exit::Exit, report::Report};

use super::{block_on, parse_flags, roles::end_with};
use crate::{
    keeper::IN_A_TEST_PROGRAM,
    run::{
        Suite, conformance,
        worker::{self, ORDERS_VARIABLE},
    },
    stored,
};

/// Shows that the program found the test again. With a name that matches none, it exits 0 too.
const STARTED: &str = "loadproof: running the suite";

impl Suite {
    /// As [`run`](Self::run), and panics unless `loadproof conformance` would exit 0.
    #[track_caller]
    pub fn test(self, flags: &str) -> Report {
        let (exit, report) = self.run(flags).unwrap_or_else(|error| panic!("the run did not start: {error:?}"));
        assert!(exit == Exit::Success, "the run exited {}; its output says why", exit.code());
        report
    }

    /// Runs it with the flags of `loadproof conformance`, and prints its output. A test can call this once.
    ///
    /// The reports go to `target/loadproof/TEST`, unless there is an `--out`.
    pub fn run(mut self, flags: &str) -> Result<(Exit, Report)> {
        thread_local!(static HAS_RUN: Cell<bool> = const { Cell::new(false) });
        let test = thread::current().name().filter(|name| *name != "main" && !HAS_RUN.replace(true)).map(str::to_owned);
        let misplaced = || Error::BadInput("run a suite once in a test, on the test's own thread".to_owned());
        let test = test.ok_or_else(misplaced)?;
        let mut args: conformance::Args = parse_flags(flags)?;
        if args.loader.as_ref().is_some_and(CustomLoader::is_builtin) {
            return Err(Error::BadInput(
                "`--loader builtin` needs the loadproof program, and this is a test".to_owned(),
            ));
        }
        let out =
            args.out.get_or_insert_with(|| PathBuf::from("target/loadproof").join(test.replace("::", "-"))).clone();
        self.worker_arguments = [&test, "--exact", "--include-ignored", "--nocapture"].map(str::to_owned).into();

        if env::var_os(ORDERS_VARIABLE).is_some() {
            end_with(block_on(async || Ok(worker::work(self).await.map(|()| Exit::Success)?)));
        }
        if env::var_os(IN_A_TEST_PROGRAM).is_some() {
            eprintln!("{STARTED}");
            // The input ends with the test, however that ends, and the keepers do the rest.
            thread::spawn(|| {
                end_with(io::copy(&mut io::stdin(), &mut io::sink()).map(|_| Exit::CouldNotTell).map_err(Error::from))
            });
            end_with(block_on(async || Ok(conformance::run(self, args).await?)));
        }
        let mut process =
            Command::new(env::current_exe()?).args(&self.worker_arguments).env(IN_A_TEST_PROGRAM, "1").to_process();
        let mut child = process.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let _still_here = child.stdin.take();
        let output = child.wait_with_output()?;
        let complaints = String::from_utf8_lossy(&output.stderr).into_owned();
        println!("{complaints}{}", String::from_utf8_lossy(&output.stdout));
        let exits = [Exit::Success, Exit::Failed, Exit::CouldNotTell, Exit::NothingRan];
        match exits.into_iter().find(|exit| output.status.code() == Some(exit.code().into())) {
            _ if !complaints.contains(STARTED) => Err(misplaced()),
            Some(exit) => Ok((exit, stored::report(out)?)),
            None if output.status.code() == Some(Exit::BadInput.code().into()) => Err(Error::BadInput(complaints)),
            None => Err(Error::CouldNotTell(format!("the run ended with {}\n{complaints}", output.status).into())),
        }
    }
}
