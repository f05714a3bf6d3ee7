//! The fixes that change or replace a pod. None ends a debug session, runs finished work again or loses an object.

use loadproof_cluster::command::Command;
use serde_json::{Value, json};

use super::{Action, Fix, Step, from_the_user};
use crate::workload::{Container, Kind, List, Subject, Target};

/// Writes the fixes for one container's pod.
#[derive(Clone, Copy)]
pub(crate) struct Pods<'a> {
    pub kubectl: &'a Command,
    pub subject: &'a Subject,
    pub container: &'a Container,
}

impl Pods<'_> {
    /// Has a new container take this one's place.
    pub(crate) fn restart(&self) -> Fix {
        let (owner, container) = (&self.subject.owner, self.container);
        match owner.target.kind {
            _ if container.list == List::Ephemeral => self.debug_again(&container.image, &container.pull_policy),
            _ if let Some(obstacle) = self.obstacle() => Fix::withheld(obstacle),
            Kind::Deployment => {
                let line = self.kubectl(["rollout", "restart", &owner.target.to_string()]);
                Step::new(Action::ReplacePod, line, format!("restarts {}", owner.target)).into()
            }
            Kind::Pod | Kind::Job => self.make_again(json!({}), Action::ReplacePod, "as it is"),
            _ => self.delete_pod(),
        }
    }

    /// The same for a container that ran another image's program, and so has done none of its own work.
    pub(crate) fn restart_from_scratch(&self) -> Fix {
        Pods { container: &Container { has_worked: false, ..self.container.clone() }, ..*self }.restart()
    }

    /// Has the pod's controller make it again from its template.
    pub(crate) fn renew(&self, image: &str, policy: &str) -> Fix {
        let spec = self.with(Some(image), Some(policy));
        match self.subject.owner.target.kind {
            _ if let Some(obstacle) = self.obstacle() => Fix::withheld(obstacle),
            Kind::Job => self.make_again(spec, Action::StopPulling, "as its template is now"),
            _ => self.delete_pod(),
        }
    }

    /// The kubelet waits up to five minutes after a failed pull. That is worth a new pod only if none of it has run.
    pub(crate) fn pull_again(&self) -> Fix {
        let fix = match self.subject.owner.target.kind {
            _ if self.subject.containers.iter().any(|one| one.has_started) => Fix::default(),
            Kind::Deployment => self.delete_pod(),
            _ => self.restart(),
        };
        if fix.is_empty() { Fix::withheld("the kubelet then tries again by itself, within five minutes") } else { fix }
    }

    /// Any change to a pod has the kubelet look at it at once.
    pub(crate) fn look_again(&self) -> Fix {
        let note = format!("loadproof.dev/retried={}", self.subject.version);
        let line = self.kubectl(["annotate", "--overwrite", "pod", &self.subject.name, &note]);
        Step::new(Action::Other, line, "annotates the pod, so that the kubelet looks at it again").into()
    }

    /// Sets the container's image, or the policy `IfNotPresent` in place of `Always`, or both.
    pub(crate) fn use_loaded(&self, image: Option<&str>) -> Fix {
        let Container { image: own_image, pull_policy, list, is_rewritten, .. } = self.container;
        let policy = (pull_policy == "Always").then_some("IfNotPresent");
        let action = if policy.is_some() { Action::StopPulling } else { Action::Other };
        let what =
            [image.map(|image| format!("the image {image}")), policy.map(|policy| format!("the policy {policy}"))];
        let what = format!("with {}", Vec::from_iter(what.into_iter().flatten()).join(" and "));
        match list {
            List::Ephemeral => self.debug_again(image.unwrap_or(own_image), policy.unwrap_or(pull_policy)),
            List::Volumes => Fix::default(),
            _ if *is_rewritten => Fix::withheld("an admission controller would undo a change to the pod's spec"),
            // Of a bare pod's spec, only an image can be changed in place.
            _ if policy.is_none() && self.subject.owner.is_bare() => {
                let patch = json!({"spec": self.with(image, None)}).to_string();
                let line = self.kubectl(["patch", "pod", &self.subject.name, "-p", &patch]);
                Step::new(action, line, format!("patches pod/{} {what}", self.subject.name)).into()
            }
            _ => self.change(self.with(image, policy), action, &what),
        }
    }

    /// Gives the pod the user's login, in a new secret. One that exists may serve other pods, and is left alone.
    pub(crate) fn log_in(&self, registry: &str, absent_secret: Option<&str>) -> Fix {
        let Subject { owner, pull_secrets, .. } = self.subject;
        let host = registry.to_lowercase().replace(|letter: char| !letter.is_ascii_alphanumeric(), "-");
        let new = format!("pull-{}-{}-{}", host.trim_matches('-'), owner.target.name, pull_secrets.len() + 1);
        let name = absent_secret.unwrap_or(&new);
        let server = if registry == "docker.io" { "https://index.docker.io/v1/" } else { registry };
        let create = self.kubectl(["create", "secret", "docker-registry", name, "--docker-server", server]);
        let variables = ["REGISTRY_USER", "REGISTRY_PASSWORD"];
        let [user, password] = variables.map(from_the_user);
        let line = format!("{create} --docker-username {user} --docker-password {password}");
        let secret = Fix::from(Step::new(Action::Other, line, format!("makes the secret {name}")).needing(&variables));
        if absent_secret.is_some() { secret.and(self.pull_again()) } else { self.add_secret(name).after(secret) }
    }

    pub(crate) fn add_secret(&self, name: &str) -> Fix {
        if self.container.list == List::Ephemeral {
            return Fix::withheld("a debug container has its pod's pull secrets, and those cannot be changed");
        }
        // A pod that names one no longer gets those of its service account.
        let names = self.subject.pull_secrets.iter().map(String::as_str).chain([name]);
        let secrets: Value = names.map(|name| json!({"name": name})).collect();
        self.change(json!({"imagePullSecrets": secrets}), Action::Other, &format!("with the pull secret {name}"))
    }

    /// Why the pod must stay as it is.
    fn obstacle(&self) -> Option<String> {
        let Subject { owner, name, containers, refusal, .. } = self.subject;
        let (target, is_job) = (&owner.target, owner.target.kind == Kind::Job);
        let has_done_work = |one: &Container| {
            let one = if one.name == self.container.name { self.container } else { one };
            one.list == List::Main && one.has_worked && (is_job || (self.subject.runs_once && !one.is_running))
        };
        let has_run = containers.iter().any(|one| one.list == List::Main && one.has_worked);
        let reason = if let Some(pod) = &owner.debugged {
            format!("a debug container runs in {pod}, and would end")
        } else if let Some(controller) = &owner.unknown_controller {
            format!("it belongs to {controller}, which may not make it again")
        } else if owner.is_paused {
            format!("{target} is paused")
        } else if owner.has_other_work || containers.iter().any(has_done_work) {
            format!("{target} has done some of its work, and would do it again")
        } else if owner.is_made_again() && self.subject.has_empty_dirs && has_run {
            "what it has written to its emptyDir volumes would be lost".to_owned()
        } else {
            let refusal = refusal.as_ref().filter(|_| owner.is_made_again())?;
            format!("the API server would not take a new one: {refusal}")
        };
        Some(format!("no fix replaces the pod {name}, as {reason}"))
    }

    /// The part of a pod's spec that sets these on the container.
    fn with(&self, image: Option<&str>, policy: Option<&str>) -> Value {
        let fields = [("name", Some(&*self.container.name)), ("image", image), ("imagePullPolicy", policy)];
        let fields: Value = fields.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
        json!({self.container.list.field(): [fields]})
    }

    /// Merges this into the pod's spec, which takes a new pod.
    fn change(&self, spec: Value, action: Action, what: &str) -> Fix {
        let owner = &self.subject.owner;
        let template = json!({"spec": {"template": {"spec": spec}}});
        let patch = |target: &Target, patch: &Value| {
            let line = self.kubectl(["patch", &target.to_string(), "-p", &patch.to_string()]);
            Fix::from(Step::new(action, line, format!("patches {target} {what}")))
        };
        match owner.target.kind {
            _ if let Some(obstacle) = self.obstacle() => Fix::withheld(obstacle),
            Kind::Pod | Kind::Job => {
                let next_runs =
                    owner.cron_job.as_ref().map(|cron| patch(cron, &json!({"spec": {"jobTemplate": template}})));
                next_runs.unwrap_or_default().and(self.make_again(spec, action, what))
            }
            _ if owner.waits_for_deletion => patch(&owner.target, &template).and(self.delete_pod()),
            _ => patch(&owner.target, &template),
        }
    }

    /// Deletes a bare pod or a Job and makes it again, as little of either can be changed.
    fn make_again(&self, mut spec: Value, action: Action, what: &str) -> Fix {
        let target = self.subject.owner.target.to_string();
        let patch = if self.subject.owner.target.kind == Kind::Job {
            // These tie it to the old Job's UID.
            let labels = json!({"labels": {"controller-uid": null, "batch.kubernetes.io/controller-uid": null}});
            json!({"metadata": labels, "spec": {"selector": null, "template": {"metadata": labels, "spec": spec}}})
        } else {
            // A pod cannot be created with them.
            spec["ephemeralContainers"] = Value::Null;
            json!({"spec": spec})
        };
        let (manifest, started) =
            (r#""$copy/manifest.json""#, self.subject.containers.iter().any(|one| one.has_started));
        let logs = self.kubectl(["logs", &self.subject.name, "--all-containers", "--ignore-errors"]);
        let line = format!(
            r#"copy=$(mktemp -d) && {} >{manifest} && {}echo "a copy is in $copy" && {} -f {manifest} | {}"#,
            self.kubectl(["get", &target, "-o", "json"]),
            if started { format!(r#"{logs} >"$copy/log" && "#) } else { String::new() },
            self.kubectl(["patch", "--local", "-o", "json", "-p", &patch.to_string()]),
            self.kubectl(["replace", "--force", "-f", "-"]),
        );
        let inits = if started { ", so that all of its containers start anew" } else { "" };
        let lost =
            format!("{target}; its manifest and log are first saved in a temporary folder, whose name is printed");
        Step::new(action, line, format!("makes {target} again {what}{inits}")).destroying(lost).into()
    }

    /// A debug container can be neither changed nor restarted.
    fn debug_again(&self, image: &str, policy: &str) -> Fix {
        let (spec, pod) = (&self.container.spec, &self.subject.name);
        let lists = ["command", "args"].into_iter().flat_map(|key| spec[key].as_array());
        let words: Vec<&str> = lists.flatten().filter_map(Value::as_str).collect();
        let flags = [
            spec["targetContainerName"].as_str().map(|target| format!("--target={target}")),
            (spec["stdin"] == true).then(|| "--stdin".to_owned()),
            (spec["tty"] == true).then(|| "--tty".to_owned()),
            (spec["securityContext"]["privileged"] == true).then(|| "--profile=sysadmin".to_owned()),
            (spec["command"].is_null() && !words.is_empty()).then(|| "--arguments-only".to_owned()),
            (!words.is_empty()).then(|| "--".to_owned()),
        ];
        let debug = self.kubectl(["debug", pod, "--attach=false", "--image", image, "--image-pull-policy", policy]);
        let changes = format!("adds a new debug container to {pod}, for `kubectl attach`");
        Step::new(Action::StopPulling, debug.args(flags.into_iter().flatten()).args(words), changes).into()
    }

    fn delete_pod(&self) -> Fix {
        let Subject { name, owner, .. } = self.subject;
        let line = self.kubectl(["delete", "pod", name, "--ignore-not-found"]);
        Step::new(Action::ReplacePod, line, format!("has {} replace the pod {name}", owner.target)).into()
    }

    fn kubectl<const N: usize>(&self, words: [&str; N]) -> Command {
        self.kubectl.clone().args(["-n", &self.subject.namespace]).args(words)
    }
}
