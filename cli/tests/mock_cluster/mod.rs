//! A mock API server on loopback, whose one node cannot be entered, and `why` run against it.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::{fs::PermissionsExt, net::UnixListener},
    path::Path,
    process::Command,
    sync::{Arc, Mutex},
};

use serde_json::{Value, json};

use crate::mock_http::{Reply, respond, serve};

pub const IMAGE: &str = "example.test/app:v1";
pub const PODS: &str = "/api/v1/namespaces/default/pods";
pub const NODE: &str = "/api/v1/nodes/node";

type Route = Box<dyn Fn() -> Reply + Send + Sync>;

pub struct MockCluster {
    routes: BTreeMap<String, Route>,
    pub context: &'static str,
    /// The images of a mock Docker, which is there only if it holds something.
    pub on_host: Vec<&'static str>,
    /// Its containers.
    pub containers: Vec<Value>,
}

pub struct Answer {
    pub exit: i32,
    pub text: String,
    pub requests: Vec<String>,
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
        Self { routes: BTreeMap::new(), context: "mock", on_host: Vec::new(), containers: Vec::new() }
            .holds("/version", fields.split(' ').map(|field| (field, "1")).collect())
            .holds(NODE, node(json!({}), &[]))
            .holds("/api/v1/namespaces/default/events", list(&[]))
            .holds(&format!("{PODS}/web"), pod)
    }

    pub fn holds(self, path: &str, object: Value) -> Self {
        self.answers(path, move || Reply::new(200, object.to_string()))
    }

    pub fn answers(mut self, path: &str, reply: impl Fn() -> Reply + Send + Sync + 'static) -> Self {
        self.routes.insert(path.to_owned(), Box::new(reply));
        self
    }

    pub fn why(self, words: &[&str]) -> Answer {
        self.run(&[&["why"], words].concat(), |address| json!({"server": address}))
    }

    /// `entry` makes the kubeconfig's cluster from the mock's address.
    pub fn run(self, words: &[&str], entry: impl Fn(&str) -> Value) -> Answer {
        let (folder, requests) = (tempfile::tempdir().unwrap(), Arc::new(Mutex::new(Vec::new())));
        let (routes, seen, name) = (self.routes, requests.clone(), self.context);
        let address = serve("127.0.0.1", move |request| {
            seen.lock().unwrap().push(format!("{} {}", request.method, request.path));
            // A dry run admits the pod that the mock holds.
            let path = if request.method == "POST" { &format!("{PODS}/web") } else { &request.path };
            let route = routes.get(path.split('?').next().unwrap().trim_end_matches('/'));
            route.map_or_else(|| refusal(404, "NotFound", "not found"), |reply| reply())
        });
        let kubeconfig = json!({
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name}}],
            "clusters": [{"name": name, "cluster": entry(&format!("http://{address}"))}],
        });
        fs::write(folder.path().join("config"), kubeconfig.to_string()).unwrap();
        let engine = format!("unix://{}", folder.path().join("engine").display());
        if !self.on_host.is_empty() || !self.containers.is_empty() {
            mock_docker(folder.path(), &self.on_host, &self.containers);
        }
        let mut command = Command::new(env!("CARGO_BIN_EXE_loadproof"));
        command
            .args(words)
            .args(["--kubeconfig", "config"])
            .current_dir(&folder)
            .env_clear()
            .env("DOCKER_HOST", engine);
        command.envs(["PATH", "HOME", "XDG_RUNTIME_DIR"].map(|name| (name, folder.path())));
        // As a proxy the mock refuses everything, so no test passes if the environment's proxy is used.
        let output = command.env("HTTPS_PROXY", format!("http://{address}")).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        println!("{text}");
        Answer { exit: output.status.code().unwrap(), text, requests: requests.lock().unwrap().clone() }
    }
}

/// An engine that lists these images and containers, and says nothing of itself. Its client does nothing.
fn mock_docker(folder: &Path, images: &[&str], containers: &[Value]) {
    fs::write(folder.join("docker"), "#!/bin/sh\n").unwrap();
    fs::set_permissions(folder.join("docker"), fs::Permissions::from_mode(0o755)).unwrap();
    let listed = containers.iter().map(|one| json!({"Names": [one["Name"]], "Labels": one["Config"]["Labels"]}));
    let mut answers = json!({"/images/json": [{"Id": "sha256:1", "RepoTags": images}], "/info": {}});
    answers["/containers/json"] = listed.collect();
    containers
        .iter()
        .for_each(|one| answers[format!("/containers/{}/json", one["Name"].as_str().unwrap())] = one.clone());
    let engine = UnixListener::bind(folder.join("engine")).unwrap();
    std::thread::spawn(move || {
        for (stream, answers) in engine.incoming().flatten().zip(std::iter::repeat(answers)) {
            std::thread::spawn(move || {
                respond(stream, &|request| match answers.get(request.path.split('?').next().unwrap()) {
                    Some(answer) => Reply::new(200, answer.to_string()),
                    None => Reply::new(404, "{}"),
                })
            });
        }
    });
}

impl Answer {
    #[track_caller]
    pub fn is(&self, exit: i32, words: &[&str]) -> &Self {
        assert_eq!(self.exit, exit);
        words.iter().for_each(|words| assert!(self.text.contains(words), "it does not say {words:?}"));
        self
    }

    #[track_caller]
    pub fn lacks(&self, words: &[&str]) {
        words.iter().for_each(|words| assert!(!self.text.contains(words), "it says {words:?}"));
    }
}
