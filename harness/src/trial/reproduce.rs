//! Turns a check's records into `reproduce.sh`.

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf};

use anyhow::Result;
use loadproof_cluster::{
    command::{Command, quote},
    patience,
    witness::pod::Probe,
};
use loadproof_model::{
    judge::{Promise, Wanted},
    text,
};

use super::{Trial, places::Places};

const FUNCTIONS: &str = include_str!("reproduce.sh");

/// Something that a check did.
pub(super) enum Step {
    Run(Command),
    Load(Command, Promise),
    AtOnce(Vec<Command>),
    AwaitNodes,
    Expect { probe: Probe, wanted: Wanted },
    Unscripted(String),
}

impl Trial {
    /// Writes `reproduce.sh` beside the check's archives.
    pub(crate) fn write_reproducer(&self) -> Result<PathBuf> {
        let (check, cluster) = (&self.state.check, self.cluster());
        let (runtime, provider) = (&cluster.plan.runtime, &cluster.plan.provider);
        cluster.recipe.write_files(self.host().folder(), text::without_secrets)?;
        let places = Places::of(self)?;
        let mut lines = vec![
            format!("#!/bin/sh\n# {}: {}", check.id, check.claim),
            format!("# Made with {} {} on {} {}.", provider.kind, provider.version, runtime.kind, runtime.version),
            "# Set PROVIDER or RUNTIME to try another build, and NODE_IMAGE to try other nodes.".to_owned(),
            FUNCTIONS.to_owned(),
        ];
        lines.extend(places.preamble.iter().cloned());
        lines.push(format!("cluster={}", cluster.name()));
        lines.extend(cluster.tool().script_preamble(runtime.kind));
        let literals: String = self
            .log()
            .on_host
            .keys()
            .filter(|name| !name.contains(self.fixtures().token()))
            .map(|name| format!(" {}", quote(name)))
            .collect();
        let remove_literals = if literals.is_empty() { String::new() } else { format!("; \"$runtime\" rmi{literals}") };
        let delete = places.line(&cluster.call_provider(cluster.tool().delete(cluster.name())));
        lines.push(format!("remove_cluster() {{ {delete}{remove_literals}; }}"));
        // A provider that chooses addresses makes a network that allows it.
        let network = r#"run "$runtime" network create "$cluster""#;
        lines.extend((!cluster.tool().facts().chooses_addresses).then(|| network.to_owned()));
        lines.push("trap remove_everything EXIT\ntrap 'exit 130' INT TERM".to_owned());
        let set_up =
            cluster.recipe.commands.iter().chain(cluster.helper_with_socket.iter().flat_map(|helper| &helper.commands));
        let set_up: Vec<Step> = set_up.cloned().map(Step::Run).chain([Step::AwaitNodes]).collect();

        let special =
            check.has_special_cluster.then(|| Step::Unscripted("needs a cluster that loadproof prepares".to_owned()));
        let steps = std::mem::take(&mut self.log().steps);
        for step in special.iter().chain(&set_up).chain(&steps) {
            lines.push(self.lines(step, &places));
            if matches!(step, Step::Unscripted(_)) {
                break;
            }
        }
        lines.push("[ \"$faults\" -eq 0 ]\n".to_owned());
        let file = self.host().folder().join("reproduce.sh");
        fs::write(&file, lines.join("\n"))?;
        fs::set_permissions(&file, fs::Permissions::from_mode(0o755))?;
        Ok(file)
    }

    fn lines(&self, step: &Step, places: &Places) -> String {
        match step {
            Step::Run(command) => format!("run {}", places.line(command)),
            Step::Load(command, promise) => {
                format!("load {promise} {} {}", patience::stretch(command.deadline).as_secs(), places.line(command))
            }
            Step::AtOnce(commands) => {
                let started: String =
                    commands.iter().map(|command| format!("{} &\njobs=\"$jobs $!\"\n", places.line(command))).collect();
                format!(
                    "jobs=\n{started}for job in $jobs; do wait \"$job\" || fault 'a loader exited non-zero on valid input'; done"
                )
            }
            Step::AwaitNodes => "await_nodes".to_owned(),
            Step::Expect { probe, wanted } => {
                let expectation: &str = wanted.expectation.into();
                let Some(marker) = wanted.content.as_ref().and_then(|content| content.marker.as_deref()) else {
                    return format!("# {} prints no marker", wanted.name);
                };
                let words = [
                    "expect",
                    expectation,
                    &wanted.name,
                    &probe.node,
                    marker,
                    &probe.name,
                    &probe.manifest().to_string(),
                ];
                words.map(quote).join(" ")
            }
            Step::Unscripted(what) => {
                let (plan, id) = (&self.cluster().plan, self.state.check.id.clone());
                let rerun = format!(
                    "loadproof conformance --provider {} --runtime {} --check {id} --keep",
                    plan.provider.kind, plan.runtime.kind
                );
                let rerun = if self.state.check.is_built_in { rerun } else { "the test that declares it".to_owned() };
                format!(
                    "[ \"$faults\" -eq 0 ] || exit 1\ncannot_tell {}",
                    quote(&format!("from here on the check {what}; run: {rerun}"))
                )
            }
        }
    }
}
