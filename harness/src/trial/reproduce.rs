//! Turns a check's records into `reproduce.sh`.

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf};

use anyhow::Result;

use super::Trial;
use crate::{
    command::{Command, quote},
    judge::{Expectation, Promise, Wanted},
    plan::{ProviderKind, RuntimeKind},
    text,
    witness::pod::Probe,
};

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
        let (case, cluster) = (&self.state.case, self.cluster());
        let (runtime, provider) = (&cluster.plan.runtime, &cluster.plan.provider);
        for (name, content) in &cluster.recipe.files {
            fs::write(self.folder().join(name), text::without_secrets(content))?;
        }
        let find = |variable: &str, recorded: &PathBuf, name: String| {
            let (override_name, recorded) = (variable.to_uppercase(), quote(&recorded.to_string_lossy()));
            format!("{variable}=${{{override_name}:-$(find_program {recorded} {name})}} || exit 3")
        };
        let mut lines = vec![
            format!("#!/bin/sh\n# {}: {}", case.id(), case.check.claim),
            "# Set PROVIDER or RUNTIME to the path of another build to try that one.".to_owned(),
            FUNCTIONS.to_owned(),
            find("provider", &provider.program, provider.kind.to_string()),
            find("runtime", &runtime.program, runtime.kind.to_string()),
            format!("cluster={}", cluster.name()),
        ];
        match (provider.kind, runtime.kind) {
            (ProviderKind::Kind, _) => lines.push(format!("export KIND_EXPERIMENTAL_PROVIDER={}", runtime.kind)),
            (ProviderKind::K3d, RuntimeKind::Podman) => lines.push(
                r#"[ -n "${DOCKER_HOST:-}" ] || cannot_tell "k3d needs DOCKER_HOST and DOCKER_SOCK for podman""#
                    .to_owned(),
            ),
            (ProviderKind::K3d, RuntimeKind::Docker) => {}
        }
        let literals: String = self
            .log()
            .on_host
            .keys()
            .filter(|name| !name.contains(self.token()))
            .map(|name| format!(" {}", quote(name)))
            .collect();
        let remove_literals = if literals.is_empty() { String::new() } else { format!("; \"$runtime\" rmi{literals}") };
        let delete = self.line(&cluster.provider(cluster.dialect().delete(cluster.name())));
        lines.push(format!("remove_cluster() {{ {delete}{remove_literals}; }}"));
        lines.push(
            "\nrun \"$runtime\" network create \"$cluster\"\ntrap remove_everything EXIT\ntrap 'exit 130' INT TERM"
                .to_owned(),
        );
        let set_up =
            cluster.recipe.commands.iter().chain(cluster.told_helper.iter().flat_map(|(_, commands)| commands));
        let set_up: Vec<Step> = set_up.cloned().map(Step::Run).chain([Step::AwaitNodes]).collect();

        let is_special = case.check.second_cluster.is_some() || case.check.cluster.prepare.is_some();
        let special = is_special.then(|| Step::Unscripted("needs a cluster that loadproof prepares".to_owned()));
        let steps = std::mem::take(&mut self.log().steps);
        for step in special.iter().chain(&set_up).chain(&steps) {
            lines.push(self.lines(step));
            if matches!(step, Step::Unscripted(_)) {
                break;
            }
        }
        lines.push("[ \"$faults\" -eq 0 ]\n".to_owned());
        let file = self.folder().join("reproduce.sh");
        fs::write(&file, lines.join("\n"))?;
        fs::set_permissions(&file, fs::Permissions::from_mode(0o755))?;
        Ok(file)
    }

    fn lines(&self, step: &Step) -> String {
        match step {
            Step::Run(command) => format!("run {}", self.line(command)),
            Step::Load(command, promise) => {
                let promise = match promise {
                    Promise::Loads => "loads",
                    Promise::MayRefuse => "may-refuse",
                    Promise::MustRefuse => "must-refuse",
                };
                format!("load {promise} {} {}", command.deadline.as_secs(), self.line(command))
            }
            Step::AtOnce(commands) => {
                let started: String =
                    commands.iter().map(|command| format!("{} &\njobs=\"$jobs $!\"\n", self.line(command))).collect();
                format!(
                    "jobs=\n{started}for job in $jobs; do wait \"$job\" || fault 'a loader exited non-zero on valid input'; done"
                )
            }
            Step::AwaitNodes => "await_nodes".to_owned(),
            Step::Expect { probe, wanted } => {
                let expectation = match wanted.expectation {
                    Expectation::Arrives => "arrives",
                    Expectation::Stays => "stays",
                    Expectation::Absent => "absent",
                };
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
                let (plan, id) = (&self.cluster().plan, self.state.case.id());
                let rerun = format!(
                    "loadproof conformance --provider {} --runtime {} --check {id} --keep",
                    plan.provider.kind, plan.runtime.kind
                );
                format!(
                    "[ \"$faults\" -eq 0 ] || exit 1\ncannot_tell {}",
                    quote(&format!("from here on the check {what}; run: {rerun}"))
                )
            }
        }
    }

    /// A command as a line of the script, without this machine's paths or the variables that pick its runtime.
    fn line(&self, command: &Command) -> String {
        let plan = &self.cluster().plan;
        let (folder, search_path) = (self.folder().to_string_lossy(), plan.search_path());
        let portable = |word: &str| {
            let word = match word {
                _ if word == plan.provider.program.to_string_lossy() => return "\"$provider\"".to_owned(),
                _ if word == plan.runtime.program.to_string_lossy() => return "\"$runtime\"".to_owned(),
                _ => word,
            };
            let splice = |parts: Vec<String>, variable: &str| parts.join(&format!("\"${variable}\""));
            let quoted = |part: &str| if part.is_empty() && !word.is_empty() { String::new() } else { quote(part) };
            splice(
                word.split(&search_path)
                    .map(|part| splice(part.split(&*folder).map(quoted).collect(), "PWD"))
                    .collect(),
                "PATH",
            )
        };
        let is_own = |name: &String, value: &String| {
            name != "KUBECONFIG" && *value != search_path && plan.runtime.env.get(name) != Some(&Some(value.clone()))
        };
        let variables = command
            .env
            .iter()
            .filter_map(|(name, value)| Some((name, value.as_ref()?)))
            .filter(|(name, value)| is_own(name, value));
        let mut words: Vec<String> = variables.map(|(name, value)| format!("{name}={}", portable(value))).collect();
        if !words.is_empty() {
            words.insert(0, "env".to_owned());
        }
        words.extend(command.words.iter().map(|word| portable(word)));
        words.extend(command.stdin.iter().map(|file| format!("<{}", portable(&file.to_string_lossy()))));
        text::without_secrets(&words.join(" "))
    }
}
