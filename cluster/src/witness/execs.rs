//! Follows the engine's events while a loader runs, for the commands that it starts in the cluster's containers.

use std::{collections::BTreeMap, time::Duration};

use bollard::{Docker, models::EventMessage, query_parameters::EventsOptionsBuilder};
use futures::{StreamExt, stream::LocalBoxStream};
use loadproof_model::{
    report::LoadReport,
    witness::execs::{self, Exec, Unawaited},
};

/// How long a command may go on after its loader, and still be seen to end.
const OUTLIVING_LIMIT: Duration = Duration::from_secs(60);

/// How long an event may take to reach us.
const DELIVERY_LIMIT: Duration = Duration::from_secs(2);

/// What Docker puts in place of a command's exit status once it fails to send the output. Its event keeps another.
const ATTACH_FAILED: i64 = 126;

/// What Go says of a write to a connection that the program itself has closed.
const WROTE_AFTER_HANGING_UP: &str = "use of closed network connection";

/// A subscription to the engine's events. The engine keeps too few of them to be asked afterwards.
pub struct Watch {
    events: LocalBoxStream<'static, EventMessage>,
    api: Docker,
    cluster: String,
    helper: Option<String>,
    steps: &'static [&'static str],
    execs: BTreeMap<String, Exec>,
    /// The exit status in the event of each command that has ended.
    statuses: BTreeMap<String, String>,
    loader_ended_ns: i64,
}

impl Watch {
    /// `steps` has the start of each command that the loader runs, in the order in which they depend on each other.
    pub fn new(api: &Docker, cluster: &str, helper: Option<String>, steps: &'static [&'static str]) -> Self {
        let filters = [("event", vec!["exec_create", "exec_die", "die"])].into();
        let now = jiff::Timestamp::now();
        let since = format!("{}.{:09}", now.as_second(), now.subsec_nanosecond());
        let events = api.events(Some(EventsOptionsBuilder::new().since(&since).filters(&filters).build()));
        let events = events.filter_map(async |event| event.ok()).fuse().boxed_local();
        let (api, cluster) = (api.clone(), cluster.to_owned());
        let (execs, statuses) = Default::default();
        Self { events, api, cluster, helper, steps, execs, statuses, loader_ended_ns: 0 }
    }

    /// Reads events until the loader ends.
    pub async fn during<T>(&mut self, load: impl Future<Output = T>) -> T {
        let mut load = std::pin::pin!(load);
        let ended = loop {
            tokio::select! {
                ended = &mut load => break ended,
                Some(event) = self.events.next() => self.take(event),
            }
        };
        self.loader_ended_ns = jiff::Timestamp::now().as_nanosecond() as i64;
        ended
    }

    /// Waits for the loader's commands to end, and gives those that it had not waited for itself.
    pub async fn unawaited(mut self, load: &LoadReport) -> Vec<Unawaited> {
        let (deadline, mut has_caught_up) = (tokio::time::Instant::now() + OUTLIVING_LIMIT, false);
        loop {
            let is_running =
                self.execs.values().any(|exec| exec.ended_ns.is_none() && exec.step + 1 < self.steps.len());
            let next = match (is_running, has_caught_up) {
                (true, _) => tokio::time::timeout_at(deadline, self.events.next()).await,
                (false, false) => tokio::time::timeout(DELIVERY_LIMIT, self.events.next()).await,
                (false, true) => break,
            };
            let Ok(Some(event)) = next else { break };
            has_caught_up |= event.time_nano.is_some_and(|time_ns| time_ns > self.loader_ended_ns);
            self.take(event);
        }
        for (id, exec) in &mut self.execs {
            if exec.step + 1 == self.steps.len() {
                // It only tidies up, so nothing is lost if the loader does not wait for it.
                exec.ended_ns = None;
            } else if let Some(status) = self.statuses.get(id).filter(|status| **status != ATTACH_FAILED.to_string()) {
                let state = self.api.inspect_exec(id).await;
                // Later Dockers keep a status that came first, and then only the loader knows why its command failed.
                exec.was_abandoned = state.is_ok_and(|state| state.exit_code == Some(ATTACH_FAILED))
                    || (status != "0" && load.output.contains(WROTE_AFTER_HANGING_UP));
            }
        }
        let mut all: Vec<Exec> = self.execs.into_values().collect();
        // What was still running when we killed the loader is our doing.
        all.retain(|exec| {
            load.status.is_some() || exec.ended_ns.is_some_and(|ended_ns| ended_ns < self.loader_ended_ns)
        });
        all.sort_by_key(|exec| exec.created_ns);
        execs::unawaited(&all, self.loader_ended_ns)
    }

    fn take(&mut self, event: EventMessage) {
        let attributes = event.actor.and_then(|actor| actor.attributes).unwrap_or_default();
        let (Some(container), Some(time_ns)) = (attributes.get("name"), event.time_nano) else { return };
        let (action, id) = (event.action.unwrap_or_default(), attributes.get("execID").cloned().unwrap_or_default());
        if let Some(exec) = self.execs.get_mut(&id).filter(|_| action == "exec_die") {
            exec.ended_ns = Some(time_ns);
            self.statuses.extend(attributes.get("exitCode").map(|status| (id, status.clone())));
        } else if action == "die" && self.helper.as_ref() == Some(container) {
            // The helper takes its commands with it.
            for exec in self.execs.values_mut().filter(|exec| exec.node.is_none()) {
                exec.ended_ns.get_or_insert(time_ns);
            }
        } else if let Some(command) = action.strip_prefix("exec_create: ")
            && let Some(step) = self.steps.iter().position(|start| command.starts_with(start))
            && container.contains(&self.cluster)
            && (self.loader_ended_ns == 0 || time_ns < self.loader_ended_ns)
        {
            let node = (self.helper.as_ref() != Some(container)).then(|| container.clone());
            let command = self.steps[step].to_owned();
            self.execs
                .insert(id, Exec { node, command, step, created_ns: time_ns, ended_ns: None, was_abandoned: false });
        }
    }
}
