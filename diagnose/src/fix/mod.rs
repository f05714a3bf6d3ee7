//! The fixes that `verify` and `why` print. Every one is built here, and only from what was seen to hold. Pure.

pub(crate) mod desktop;
pub(crate) mod images;
pub(crate) mod nodes;
pub(crate) mod pods;

use loadproof_model::text;
use serde::{Serialize, Serializer};
use serde_json::json;

/// Shell lines, with what they change, destroy and need. It may have none, and then says what stands in the way.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fix {
    steps: Vec<Step>,
    obstacles: Vec<String>,
}

/// One line of a fix.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Step {
    action: Action,
    line: String,
    /// A clause, as in "restarts deployment/web".
    changes: String,
    /// What is lost, and where its copy is.
    destroys: Option<String>,
    /// The variables that the user must set.
    needs: Vec<&'static str>,
}

/// What a step does, as far as other steps depend on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    /// Gives nodes the host's image, with `loadproof load`.
    Load,
    /// Gives nodes an image in any other way.
    Supply,
    /// Has a new pod take the place of one.
    ReplacePod,
    /// Changes a pod's spec so that it no longer pulls.
    StopPulling,
    Other,
}

impl Step {
    fn new(action: Action, line: impl ToString, changes: impl Into<String>) -> Self {
        Self { action, line: line.to_string(), changes: changes.into(), destroys: None, needs: Vec::new() }
    }

    fn destroying(self, what: String) -> Self {
        Self { destroys: Some(what), ..self }
    }

    fn needing(self, variables: &[&'static str]) -> Self {
        Self { needs: variables.to_vec(), ..self }
    }
}

impl FromIterator<Step> for Fix {
    fn from_iter<T: IntoIterator<Item = Step>>(steps: T) -> Self {
        Self { steps: steps.into_iter().collect(), obstacles: Vec::new() }
    }
}

impl From<Step> for Fix {
    fn from(step: Step) -> Self {
        Self::from_iter([step])
    }
}

impl Fix {
    /// The shell lines, to be run in order until one fails.
    pub(crate) fn lines(&self) -> Vec<&str> {
        self.steps.iter().map(|step| &*step.line).collect()
    }

    /// As text for a person. What it destroys comes first, and its lines can be pasted as one command.
    pub fn describe(&self) -> Vec<String> {
        let mut text = self.obstacles.clone();
        text.extend(self.destroys().into_iter().map(|what| format!("take care: the fix destroys {what}")));
        if let Some((last, earlier)) = self.lines().split_last() {
            text.push(format!("the fix {}", self.changes().join("; ")));
            let needs = self.needs().join(" and ");
            text.push(if needs.is_empty() { "fix it:".to_owned() } else { format!("set {needs}, and fix it:") });
            text.extend(earlier.iter().map(|line| format!("  {line} &&")).chain([format!("  {last}")]));
        }
        text
    }

    /// No step, because of this.
    fn withheld(obstacle: impl Into<String>) -> Self {
        Self { steps: Vec::new(), obstacles: vec![obstacle.into()] }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    /// Whether it gives nodes an image, and does not keep a pod with the policy `Always` from ignoring that.
    pub(crate) fn only_supplies(&self) -> bool {
        let does = |action| self.steps.iter().any(|step| step.action == action);
        (does(Action::Load) || does(Action::Supply)) && !does(Action::StopPulling)
    }

    /// Whether it leaves it to the kubelet to find the image.
    pub(crate) fn ends_with_a_supply(&self) -> bool {
        self.steps.last().is_some_and(|step| matches!(step.action, Action::Load | Action::Supply))
    }

    /// Both, one after the other.
    pub(crate) fn and(mut self, next: Self) -> Self {
        self.steps.extend(next.steps);
        self.obstacles.extend(next.obstacles);
        self
    }

    /// Adds what is of use only after this.
    pub(crate) fn then(self, next: Self) -> Self {
        if self.is_empty() { self } else { self.and(next) }
    }

    /// Puts first what is of use only before this.
    fn after(self, earlier: Self) -> Self {
        if self.is_empty() { self } else { earlier.and(self) }
    }

    /// This one, or else another. With neither, both say why.
    pub(crate) fn or(self, other: impl FnOnce() -> Self) -> Self {
        match self.is_empty().then(other) {
            None => self,
            Some(other) if other.is_empty() => self.and(other),
            Some(other) => other,
        }
    }

    pub(crate) fn keep_the_pod(&mut self) {
        self.steps.retain(|step| step.action != Action::ReplacePod);
    }

    /// Leaves the replacement of a pod to a later fix that does the same.
    pub(crate) fn leave_replacing_to(&mut self, later: &Self) {
        self.steps.retain(|step| step.action != Action::ReplacePod || !later.steps.contains(step));
    }

    /// Takes in the fix of the same cause for another pod.
    pub(crate) fn absorb(&mut self, other: Self) {
        // A new line must still come before those that followed it, as a removal does before the load.
        let mut place = self.steps.len();
        for step in other.steps.into_iter().rev() {
            match self.steps.iter().position(|known| known.line == step.line) {
                Some(known) => place = place.min(known),
                None => self.steps.insert(place, step),
            }
        }
        self.obstacles = text::distinct(self.obstacles.iter().chain(&other.obstacles).cloned());
    }

    fn changes(&self) -> Vec<&str> {
        text::distinct(self.steps.iter().map(|step| &*step.changes))
    }

    fn destroys(&self) -> Vec<&str> {
        text::distinct(self.steps.iter().filter_map(|step| step.destroys.as_deref()))
    }

    pub(crate) fn needs(&self) -> Vec<&str> {
        text::distinct(self.steps.iter().flat_map(|step| step.needs.iter().copied()))
    }
}

/// As keys of the cause or the finding that it is for.
impl Serialize for Fix {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let load = self.steps.iter().find(|step| step.action == Action::Load).map(|step| &step.line);
        let (mend, changes, destroys, needs) = (self.lines(), self.changes(), self.destroys(), self.needs());
        let withheld = &self.obstacles;
        json!({"mend": mend, "changes": changes, "destroys": destroys, "needs": needs, "withheld": withheld, "load": load})
            .serialize(serializer)
    }
}

/// A variable that the user must set, so that the line stops with its name if they have not.
fn from_the_user(variable: &str) -> String {
    format!(r#""${{{variable}:?}}""#)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(lines: &[&str]) -> Fix {
        lines.iter().map(|line| Step::new(Action::Other, line, "acts")).collect()
    }

    #[test]
    fn two_pods_lines_keep_their_order() {
        let mut fix = of(&["remove from a", "load", "restart on a"]);
        fix.absorb(of(&["remove from b", "load", "restart on b"]));
        assert_eq!(fix.lines(), ["remove from a", "remove from b", "load", "restart on a", "restart on b"]);
    }

    #[test]
    fn what_is_destroyed_is_told_first_and_no_line_runs_after_a_failure() {
        let delete = Step::new(Action::ReplacePod, "delete", "deletes").destroying("the pod".into()).needing(&["X"]);
        let text = of(&["build"]).then(delete.into()).describe();
        assert_eq!(text[..3], ["take care: the fix destroys the pod", "the fix acts; deletes", "set X, and fix it:"]);
        assert_eq!(text[3..], ["  build &&", "  delete"]);
    }

    #[test]
    fn nothing_follows_a_step_that_cannot_be_taken() {
        assert_eq!(Fix::withheld("no source").then(of(&["restart"])).describe(), ["no source"]);
    }
}
