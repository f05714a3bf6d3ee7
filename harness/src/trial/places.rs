//! What a reproducer must find anew on another machine: programs, folders, images and the runtime's socket.

use std::{fs, path::Path};

use anyhow::Result;
use loadproof_cluster::{
    command::{Command, Environment, quote},
    loader::CustomLoader,
};
use loadproof_model::text;

use super::Trial;

const PAUSE: &str = "pause.tar";

/// This machine's names for things, each with the shell text that stands for it.
#[derive(Default)]
pub(super) struct Places {
    /// The lines that set the variables, and make what a zip file loses.
    pub(super) preamble: Vec<String>,
    /// These count only as a whole word.
    programs: Vec<(String, String)>,
    /// One that may hold another comes first.
    parts: Vec<(String, String)>,
    search_path: String,
    of_this_machine: Environment,
}

impl Places {
    /// Also copies what the check took from the cache into its folder.
    pub(super) fn of(trial: &Trial) -> Result<Self> {
        let (plan, settings, folder) = (&trial.cluster().plan, &trial.state.shared.settings, trial.host().folder());
        let mut places =
            Self { search_path: plan.search_path(), of_this_machine: plan.runtime.env.clone(), ..Self::default() };
        places.of_this_machine.extend(trial.cluster().tool().at_home(&trial.cluster().keeper.home.0));
        places.program("provider", &plan.provider.program, &plan.provider.kind.to_string());
        places.program("runtime", &plan.runtime.program, &plan.runtime.kind.to_string());
        if settings.loader.as_ref().is_some_and(CustomLoader::is_builtin) {
            places.program("loadproof", &settings.keeper_program, "loadproof");
        }
        places.parts.push((plan.search_path(), r#""$PATH""#.to_owned()));
        places.parts.push((folder.display().to_string(), r#""$PWD""#.to_owned()));
        places.setting("node_image", "NODE_IMAGE", &plan.nodes.image);
        if let Some(helper) = &plan.nodes.tools_image {
            places.setting("helper_image", "HELPER_IMAGE", helper);
            places.setting("socket", "DOCKER_SOCK", &plan.runtime.engine_socket.to_string_lossy());
        }
        if let Some(pause) = &plan.nodes.pause_archive {
            fs::copy(pause, folder.join(PAUSE))?;
            places.parts.push((pause.to_string_lossy().replace('@', r"\@"), format!(r#""$PWD"/{PAUSE}"#)));
        }
        for entry in fs::read_dir(folder)?.flatten().filter(|entry| entry.path().is_dir()) {
            let name = entry.file_name().to_string_lossy().into_owned();
            places.preamble.push(match name.strip_prefix("only-") {
                Some(program) => format!("shim {}", quote(program)),
                None => format!("mkdir -p {}", quote(&name)),
            });
        }
        Ok(places)
    }

    /// A command as a line of the script, without the variables that hold only on this machine.
    pub(super) fn line(&self, command: &Command) -> String {
        let is_own = |name: &String, value: &String| {
            name != "KUBECONFIG"
                && *value != self.search_path
                && self.of_this_machine.get(name) != Some(&Some(value.clone()))
        };
        let variables = command.env.iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
        let variables = variables.filter(|(name, value)| is_own(name, value));
        let mut words: Vec<String> = variables.map(|(name, value)| format!("{name}={}", self.word(value))).collect();
        if !words.is_empty() {
            words.insert(0, "env".to_owned());
        }
        words.extend(command.words.iter().map(|word| self.word(word)));
        words.extend(command.stdin.iter().map(|file| format!("<{}", self.word(&file.to_string_lossy()))));
        text::without_secrets(&words.join(" "))
    }

    fn word(&self, word: &str) -> String {
        match self.programs.iter().find(|(program, _)| program == word) {
            Some((_, variable)) => variable.clone(),
            None if word.is_empty() => quote(word),
            None => spliced(word, &self.parts),
        }
    }

    fn program(&mut self, variable: &str, recorded: &Path, name: &str) {
        let (chosen, recorded) = (variable.to_uppercase(), recorded.display().to_string());
        let find = format!(r#"find_program "${{{chosen}:-}}" {} {name}"#, quote(&recorded));
        self.preamble.push(format!("{variable}=$({find}) || exit 3"));
        self.programs.push((recorded, format!(r#""${variable}""#)));
    }

    fn setting(&mut self, variable: &str, chosen: &str, recorded: &str) {
        self.preamble.push(format!("{variable}=${{{chosen}:-{}}}", quote(recorded)));
        self.parts.push((recorded.to_owned(), format!(r#""${variable}""#)));
    }
}

fn spliced(text: &str, parts: &[(String, String)]) -> String {
    match parts.split_first() {
        _ if text.is_empty() => String::new(),
        Some(((part, _), rest)) if part.is_empty() => spliced(text, rest),
        Some(((part, stand_in), rest)) => {
            Vec::from_iter(text.split(part).map(|between| spliced(between, rest))).join(stand_in)
        }
        None => quote(text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FUNCTIONS: &str = include_str!("reproduce.sh");

    #[tokio::test]
    async fn a_script_that_has_moved_takes_its_own_folder_a_relative_program_and_a_new_shim() {
        let mut places = Places::default();
        places.program("runtime", Path::new("/gone/podman"), "podman");
        places.parts.push(("/old place".to_owned(), r#""$PWD""#.to_owned()));
        places.setting("node_image", "NODE_IMAGE", "node:old");
        let command = Command::of(["/old place/only-docker/docker", "--image=node:old", "", "it's /old place/a"]);
        let script = format!("{FUNCTIONS}\n{}\nshim docker\n{}\n", places.preamble.join("\n"), places.line(&command));

        let top = tempfile::tempdir().unwrap();
        let (top, moved) = (top.path().canonicalize().unwrap(), "new place");
        fs::create_dir_all(top.join(moved)).unwrap();
        fs::write(top.join(moved).join("reproduce.sh"), script).unwrap();
        std::os::unix::fs::symlink(which::which("echo").unwrap(), top.join("echo")).unwrap();
        let run = Command::of(["sh", "new place/reproduce.sh"]).dir(&top).env("NODE_IMAGE", "node:new");
        let printed = run.clone().env("RUNTIME", "./echo").output().await.unwrap();
        assert_eq!(printed, format!("--image=node:new  it's {}/a\n", top.join(moved).display()));
        assert_eq!(run.env("RUNTIME", "./absent").run().await.unwrap().status, Some(3));
    }
}
