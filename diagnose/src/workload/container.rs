//! One container of a pod, and how far it got.

use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus};
use loadproof_cluster::witness::pod;
use loadproof_model::{judge::lookup_name, text, witness::ContainerFate};
use serde_json::Value;

use super::start_error::StartError;

/// The reasons of a container that the runtime could not make or start, for which its image may be to blame.
const NOT_STARTED: [&str; 6] = [
    "CreateContainerError",
    "RunContainerError",
    "StartError",
    "ContainerCannotRun",
    "ImageInspectError",
    "SignatureValidationFailed",
];

const LINES_SHOWN: usize = 10;

#[derive(Clone, Debug, Default)]
pub(crate) struct Container {
    pub name: String,
    pub list: List,
    pub image: String,
    pub pull_policy: String,
    /// Its entry in the pod's spec.
    pub spec: Value,
    /// The image and the pull policy that its owner's template gives it.
    pub in_template: Option<(String, String)>,
    /// Whether an admission controller was seen to change either in a new pod.
    pub is_rewritten: bool,
    /// What the kubelet says is wrong with its image.
    pub stuck: Option<ContainerFate>,
    /// What kept its program from running, and the words that show it.
    pub failure: Option<(StartError, String)>,
    /// A failure that may be its image's, and that we cannot explain.
    pub mystery: Option<String>,
    /// Its last crash, also if it runs again now.
    pub crash: Option<Crash>,
    /// The ID or digest name of the image that it runs or last ran.
    pub ran: Option<String>,
    /// Whether it has ever been made.
    pub has_started: bool,
    /// Whether its own program has run, as far as we can tell.
    pub has_worked: bool,
    pub is_running: bool,
    /// As in "waiting: CrashLoopBackOff".
    pub state: String,
}

/// Where a pod's spec names an image.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum List {
    Init,
    #[default]
    Main,
    Ephemeral,
    Volumes,
}

/// An end that nobody wanted.
#[derive(Clone, Debug, Default)]
pub(crate) struct Crash {
    pub exit_code: i32,
    reason: String,
    /// `None` if the log could not be read.
    last_lines: Option<Vec<String>>,
}

impl List {
    pub(crate) fn field(self) -> &'static str {
        match self {
            Self::Init => "initContainers",
            Self::Main => "containers",
            Self::Ephemeral => "ephemeralContainers",
            Self::Volumes => "volumes",
        }
    }
}

impl Crash {
    /// Its exit code, then its last lines.
    pub(crate) fn evidence(&self) -> Vec<String> {
        let ending = format!("it exited {} ({})", self.exit_code, self.reason);
        match self.last_lines.as_deref() {
            None => vec![ending],
            Some([]) => vec![format!("{ending}, and wrote nothing")],
            Some(lines) => {
                let quoted = lines.iter().map(|line| format!("  | {line}"));
                [format!("{ending}, and its last lines were:")].into_iter().chain(quoted).collect()
            }
        }
    }
}

impl Container {
    /// `template` is the spec that its owner gives new pods.
    pub(super) fn of(list: List, spec: &Value, template: &Value, statuses: &[ContainerStatus]) -> Self {
        let word = |entry: &Value, key: &str| entry[key].as_str().unwrap_or_default().to_owned();
        let mut container = Self {
            name: word(spec, "name"),
            list,
            image: word(spec, "image"),
            pull_policy: word(spec, "imagePullPolicy"),
            spec: spec.clone(),
            state: "not started".to_owned(),
            ..Self::default()
        };
        let planned = Some(container.entry_in(template)).filter(|entry| entry.is_object());
        container.in_template = planned.map(|entry| (word(entry, "image"), word(entry, "imagePullPolicy")));
        if let Some(status) = statuses.iter().find(|status| status.name == container.name) {
            container.read_state(status);
            container.read_failure(status);
        }
        container
    }

    /// Its entry in another pod's spec, or null.
    pub(super) fn entry_in<'a>(&self, spec: &'a Value) -> &'a Value {
        let mut entries = spec[self.list.field()].as_array().into_iter().flatten();
        entries.find(|entry| entry["name"] == *self.name).unwrap_or(&Value::Null)
    }

    /// What its template says, if that gives it another image, or spares it a pull.
    pub(crate) fn unlike_its_template(&self) -> Option<(&str, &str)> {
        let (image, policy) = self.in_template.as_ref().filter(|_| self.list != List::Volumes)?;
        let matters = self.pull_policy == "Always" || self.stuck.is_some();
        let differs = lookup_name(image) != lookup_name(&self.image) || (*policy != self.pull_policy && matters);
        differs.then_some((image, policy))
    }

    /// Where the pod mounts volumes in it.
    pub(crate) fn mounts(&self) -> impl Iterator<Item = &str> {
        self.spec["volumeMounts"].as_array().into_iter().flatten().filter_map(|mount| mount["mountPath"].as_str())
    }

    /// A status lags, and a container that is being made may be running by the time of a fix.
    pub(crate) fn may_have_started(&self) -> bool {
        self.has_started || self.state == "waiting: ContainerCreating"
    }

    /// The words of its failed pull.
    pub(crate) fn pull_error(&self) -> Option<&str> {
        if let Some(ContainerFate::PullFailed(said)) = &self.stuck { Some(said) } else { None }
    }

    /// Takes in the last lines of its crash, or why there are none.
    pub(super) fn read_log(&mut self, log: Result<String, String>) {
        let Some(crash) = &mut self.crash else { return };
        // The kubelet answers with its own error in place of a log that it cannot read.
        let is_gone = |log: &String| log.starts_with("unable to retrieve container logs");
        let log = log.and_then(|log| if is_gone(&log) { Err("it is gone".to_owned()) } else { Ok(log) });
        let shown = log.as_ref().ok().map(|log| text::without_secrets(&text::tail(log, LINES_SHOWN)));
        crash.last_lines = shown.map(|shown| shown.lines().map(str::to_owned).collect());
        let code = crash.exit_code;
        match &log {
            _ if self.is_running || code == 0 || crash.reason == "OOMKilled" => {}
            Err(why) => self.mystery = Some(format!("it exited {code}, and its log cannot be read: {why}")),
            Ok(log) if let Some((error, line)) = StartError::of_log(log, code) => {
                (self.failure, self.has_worked) = (Some((error, format!("its log says: {line}"))), false);
            }
            Ok(_) if matches!(code, 126 | 127) => {
                self.mystery = Some(format!("it exited {code}, as a shell does when it cannot run a program"));
            }
            Ok(_) => {}
        }
    }

    fn read_state(&mut self, status: &ContainerStatus) {
        let state = status.state.clone().unwrap_or_default();
        self.is_running = state.running.is_some();
        self.has_started = self.is_running || last_end(status).is_some() || status.restart_count > 0;
        self.has_worked = self.has_started;
        self.ran = Some(status.image_id.clone()).filter(|id| self.has_started && !id.is_empty());
        let told = |word: String, reason: Option<String>, message: Option<String>| {
            text::without_secrets(&[Some(word), reason, message].into_iter().flatten().collect::<Vec<_>>().join(": "))
        };
        self.state = match (state.waiting, state.terminated) {
            (Some(waiting), _) => told("waiting".to_owned(), waiting.reason, waiting.message),
            (_, Some(ended)) => told(format!("exited {}", ended.exit_code), ended.reason, ended.message),
            _ => "running".to_owned(),
        };
    }

    fn read_failure(&mut self, status: &ContainerStatus) {
        let waiting = status.state.clone().and_then(|state| state.waiting).unwrap_or_default();
        self.stuck = match pod::stuck(status) {
            Some(ContainerFate::NoSuchCommand(_) | ContainerFate::Unsure(_)) => None,
            None if waiting.reason.as_deref() == Some("RegistryUnavailable") => {
                Some(ContainerFate::PullFailed(self.state.clone()))
            }
            fate => fate,
        };
        let ended = last_end(status).cloned().unwrap_or_default();
        let reason = ended.reason.clone().unwrap_or_default();
        // A server that ends well is started again too.
        let is_looping = waiting.reason.as_deref() == Some("CrashLoopBackOff");
        let has_crashed = (ended.exit_code != 0 || is_looping) && !NOT_STARTED.contains(&&*reason);
        self.crash = has_crashed.then_some(Crash { exit_code: ended.exit_code, reason, last_lines: None });
        if self.is_running || matches!(self.stuck, Some(ContainerFate::NeverPull | ContainerFate::PullFailed(_))) {
            return;
        }
        let not_started = |reason: Option<String>, message: Option<String>| {
            let (reason, message) = (reason?, message.unwrap_or_default());
            // As in "container has runAsNonRoot and image will run as root".
            let is_the_images_user = reason == "CreateContainerConfigError" && message.contains(" image ");
            (NOT_STARTED.contains(&&*reason) || is_the_images_user).then(|| format!("{reason}: {message}"))
        };
        let said = not_started(waiting.reason, waiting.message).or(not_started(ended.reason, ended.message));
        let Some(said) = said else { return };
        // An earlier crash is not what holds it up now.
        self.has_worked = self.crash.take().is_some();
        match StartError::of_message(&said) {
            Some(error) => self.failure = Some((error, format!("the kubelet says: {said}"))),
            None => self.mystery = Some(said),
        }
    }
}

/// While the kubelet backs off, or has started it again, only the last state says how it ended.
fn last_end(status: &ContainerStatus) -> Option<&ContainerStateTerminated> {
    [&status.state, &status.last_state].into_iter().flatten().find_map(|state| state.terminated.as_ref())
}
