//! `loadproof report-bug`: a failed check as an issue for kind, k3d or minikube.

use std::path::PathBuf;

use anyhow::Result;
use loadproof_cluster::progress;
use loadproof_harness::report::bug;
use loadproof_model::{exit::Exit, text};

/// Print a failed check as an issue in kind's or k3d's own form, without filing it
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The check's folder in a run's output, which has its reproduce.sh
    #[arg(value_name = "CHECK_FOLDER")]
    folder: PathBuf,
}

pub(crate) fn run(args: &Args) -> Result<Exit> {
    let issue = bug::of_folder(&args.folder)?;
    progress::say(&format!("{}\n\n{}", issue.title, issue.body));
    let next = match issue.earlier {
        Some(link) => format!("This is already reported: add to {link} and open no new issue"),
        None => format!("Read it, and then paste it at {}", issue.form),
    };
    progress::note(&text::one_line(&format!("{next}. Attach a zip file of {}.", args.folder.display())));
    Ok(Exit::Success)
}
