//! A mock API server on loopback, whose one node cannot be entered, and loadproof run against it.

#![allow(dead_code, reason = "each test program uses a part")]

pub mod machine;

use std::{
    collections::BTreeMap,
    os::unix::net::UnixListener,
    sync::{Arc, Mutex},
    thread,
};

use serde_json::{Value, json};

use self::machine::{Answer, Machine};
use crate::mock_http::{Reply, Request, respond, serve};

pub const IMAGE: &str = "example.test/app:v1";
pub const PODS: &str = "/api/v1/namespaces/default/pods";
pub const NODE: &str = "/api/v1/nodes/node";

type Route = Arc<dyn Fn() -> Reply + Send + Sync>;

#[derive(Default)]
pub struct MockCluster {
    routes: BTreeMap<String, Route>,
    pub context: &'static str,
    /// The images of a mock Docker, which is there only if it holds something.
    pub on_host: Vec<&'static str>,
    /// Its containers.
    pub containers: Vec<Value>,
    /// Whether the kubeconfig names the mock as its own proxy.
    pub has_a_proxy: bool,
    pub requests: Arc<Mutex<Vec<String>>>,
}

/// A pod whose one container has these fields in its status.
pub fn pod(name: &str, status: Value) -> Value {
    let mut own = json!({"name": "main", "image": IMAGE, "imageID": "", "ready": false, "restartCount": 0});
    own.as_object_mut().unwrap().extend(status.as_object().unwrap().clone());
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "default", "uid": name},
        "spec": {"nodeName": "node", "containers": [{"name": "main", "image": IMAGE, "imagePullPolicy": "IfNotPresent"}]},
        "status": {"phase": "Pending", "containerStatuses": [own]},
    })
}

pub fn waiting(reason: &str, message: &str) -> Value {
    pod("web", json!({"state": {"waiting": {"reason": reason, "message": message}}}))
}

pub fn node(labels: Value, names: &[&str]) -> Value {
    json!({"metadata": {"name": "node", "labels": labels}, "status": {"images": [{"names": names, "sizeBytes": 1}]}})
}

pub fn list(items: &[Value]) -> Value {
    json!({"metadata": {}, "items": items})
}

pub fn refusal(code: u16, reason: &str, message: &str) -> Reply {
    let status = json!({"kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message});
    Reply::new(code, status.to_string())
}

impl MockCluster {
    /// It holds this pod as `web`.
    pub fn with(pod: Value) -> Self {
        let fields = "major minor gitVersion gitCommit gitTreeState buildDate goVersion compiler platform";
        Self { context: "mock", ..Self::default() }
            .holds("/version", fields.split(' ').map(|field| (field, "1")).collect())
            .holds(NODE, node(json!({}), &[]))
            .holds("/api/v1/namespaces/default/events", list(&[]))
            .holds(&format!("{PODS}/web"), pod)
    }

    pub fn holds(self, path: &str, object: Value) -> Self {
        self.answers(path, move || Reply::new(200, object.to_string()))
    }

    pub fn answers(mut self, path: &str, reply: impl Fn() -> Reply + Send + Sync + 'static) -> Self {
        self.routes.insert(path.to_owned(), Arc::new(reply));
        self
    }

    pub fn run(&self, words: &str) -> Answer {
        let machine = Machine::with(&[]);
        let server = self.start(&machine, "config");
        // As a proxy the mock refuses everything, so no test passes if the environment's proxy is used.
        Answer::of(machine.loadproof(words).args(["--kubeconfig", "config"]).env("HTTPS_PROXY", server))
    }

    /// Writes a kubeconfig for it to this file, and gives its address.
    pub fn start(&self, machine: &Machine, file: &str) -> String {
        let (routes, seen, name) = (self.routes.clone(), self.requests.clone(), self.context);
        let address = serve("127.0.0.1", move |request| {
            seen.lock().unwrap().push(format!("{} {}", request.method, request.path));
            // A dry run admits the pod that the mock holds.
            let path = if request.method == "POST" { &format!("{PODS}/web") } else { &request.path };
            let route = routes.get(path.split('?').next().unwrap().trim_end_matches('/'));
            route.map_or_else(|| refusal(404, "NotFound", "not found"), |reply| reply())
        });
        let server = format!("http://{address}");
        let kubeconfig = json!({
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name}}],
            "clusters": [{"name": name, "cluster": {"server": server, "proxy-url": self.has_a_proxy.then_some(&server)}}],
        });
        machine.write(file, kubeconfig.to_string());
        if !self.on_host.is_empty() || !self.containers.is_empty() {
            self.start_docker(machine);
        }
        server
    }

    /// An engine that lists its images and containers, and says nothing of itself. Its client does nothing.
    fn start_docker(&self, machine: &Machine) {
        machine.write("docker", "#!/bin/sh\n");
        let listed = |one: &Value| json!({"Names": [one["Name"]], "Labels": one["Config"]["Labels"]});
        let mut answers = json!({"/images/json": [{"Id": "sha256:1", "RepoTags": self.on_host}], "/info": {}});
        answers["/containers/json"] = self.containers.iter().map(listed).collect();
        for one in &self.containers {
            answers[format!("/containers/{}/json", one["Name"].as_str().unwrap())] = one.clone();
        }
        let engine = UnixListener::bind(machine.path("engine")).unwrap();
        let answer = move |request: &Request| match answers.get(request.path.split('?').next().unwrap()) {
            Some(answer) => Reply::new(200, answer.to_string()),
            None => Reply::new(404, "{}"),
        };
        thread::spawn(move || {
            for (stream, answer) in engine.incoming().flatten().zip(std::iter::repeat(answer)) {
                thread::spawn(move || respond(stream, &answer));
            }
        });
    }
}
