//! `verify -f` and `-k`, against a mock of an API server whose one node cannot be entered.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    os::unix::fs::PermissionsExt,
    process::Command,
    thread,
    time::Instant,
};

use rstest::rstest;
use serde_json::{Value, json};
use tempfile::TempDir;

const KUSTOMIZATION: &str = "resources: [pod.yaml]\nimages: [{name: app, newTag: v2}]\n";

/// A folder that is the user's home, working folder and `PATH`.
struct Machine(TempDir);

impl Machine {
    fn with(files: &[(&str, &str)]) -> Self {
        let machine = Self(TempDir::new().unwrap());
        let kubeconfig = json!({
            "current-context": "mock",
            "contexts": [{"name": "mock", "context": {"cluster": "mock"}}],
            "clusters": [{"name": "mock", "cluster": {"server": mock_api()}}],
        });
        for (name, text) in files.iter().chain([&(".kube/config", &*kubeconfig.to_string())]) {
            let path = machine.0.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(&path, text).unwrap();
            fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
        }
        machine
    }

    /// The exit code, and all that was printed.
    fn verify(&self, words: &str) -> (i32, String) {
        let mut process = Command::new(env!("CARGO_BIN_EXE_loadproof"));
        process.arg("verify").args(words.split(' ')).current_dir(&self.0).env_clear();
        process.env("HOME", self.0.path()).env("PATH", self.0.path());
        let output = process.env("DOCKER_HOST", format!("unix://{}/absent", self.0.path().display())).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    }

    fn answer(&self, words: &str) -> Value {
        let (_, printed) = self.verify(&format!("{words} --json"));
        serde_json::from_str(&printed).unwrap_or_else(|_| panic!("{printed}"))
    }
}

fn mock_api() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    // One object serves as the version, the list of nodes and the node.
    let mut body = json!({"metadata": {"name": "node"}, "items": [{"metadata": {"name": "node"}}]});
    for key in "major minor gitVersion gitCommit gitTreeState buildDate goVersion compiler platform".split(' ') {
        body[key] = "1".into();
    }
    thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).for_each(drop);
            let _ = write!(stream, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{body}");
        }
    });
    address
}

fn pod(image: &str) -> String {
    format!("kind: Pod\nmetadata: {{name: web}}\nspec:\n  containers:\n  - name: main\n    image: {image}\n")
}

fn checked(answer: &Value) -> Vec<&str> {
    answer["images"].as_array().unwrap().iter().map(|row| row["name"].as_str().unwrap()).collect()
}

/// The live test in `verify.rs` renders with the real kubectl.
#[rstest]
#[case("kubectl", "-f deploy", "kustomize deploy")]
#[case("kubectl", "-k deploy", "kustomize deploy")]
#[case("kubectl", "-f deploy/kustomization.yaml", "kustomize deploy")]
#[case("kustomize", "-k deploy", "build deploy")]
fn a_kustomization_is_rendered(#[case] program: &str, #[case] words: &str, #[case] arguments: &str) {
    let mock = format!("#!/bin/sh\n[ \"$*\" = '{arguments}' ] && echo '{}'", pod("app:v2"));
    let files = [("deploy/kustomization.yaml", KUSTOMIZATION), ("deploy/pod.yaml", &pod("app:v1")), (program, &mock)];
    assert_eq!(checked(&Machine::with(&files).answer(words)), ["app:v2"]);
}

#[rstest]
#[case("-f deploy", 3, "neither kubectl nor kustomize is on PATH")]
#[case("-f chart", 2, "`helm template ./chart | loadproof verify -f -`")]
#[case("-f chart/templates", 2, "a Helm template; render it first: `helm template ./chart | loadproof verify -f -`")]
#[case("-f it's-ko.yaml", 2, r#"Go package, not an image; render it first: `ko resolve -f "it's-ko.yaml" | loadproof"#)]
#[case("-f variable.yaml", 2, "`envsubst <variable.yaml | loadproof verify -f -`")]
#[case("-f joined.yaml", 2, "joined.yaml: line 7: a second object begins here")]
#[case("-f deploy/pod.yaml --ignore app", 2, "--ignore leaves no image to check")]
#[case("-f deploy/pod.yaml --ignore [", 2, "no pattern")]
#[case("-f deploy/pod.yaml --local-only", 3, "neither Docker nor podman answers")]
#[case("--local-only", 2, "need an image")]
fn what_cannot_be_checked_gets_its_way_out(#[case] words: &str, #[case] exit: i32, #[case] message: &str) {
    let (status, printed) = Machine::with(&[
        ("deploy/kustomization.yaml", KUSTOMIZATION),
        ("deploy/pod.yaml", &pod("app:v1")),
        ("chart/Chart.yaml", "name: web"),
        ("chart/templates/pod.yaml", &pod("'{{ .Values.repository }}:{{ .Values.tag }}'")),
        ("it's-ko.yaml", &pod("ko://example.test/cmd/web")),
        ("variable.yaml", &pod("app:${TAG}")),
        ("joined.yaml", &pod("app:v1").repeat(2)),
    ])
    .verify(words);
    assert!(status == exit && printed.contains(message), "{status}: {printed}");
}

#[test]
fn a_failed_rendering_is_told_in_kubectls_words() {
    let mock = "#!/bin/sh\necho 'must specify --enable-helm' >&2; exit 1";
    let (status, printed) = Machine::with(&[("kubectl", mock)]).verify("-k deploy");
    assert!(status == 2 && printed.contains("exited 1: must specify --enable-helm"), "{printed}");
}

#[test]
fn each_image_of_a_custom_resource_is_checked_left_out_or_told() {
    let task = "apiVersion: example.test/v1\nkind: Task\nmetadata: {name: build}\nspec:\n  image: machine\n  steps:\n\
        \x20 - image: own:v1\n  - image: postgres:17\n  - image: $(params.builder)\n";
    let machine = Machine::with(&[("task.yaml", task)]);
    let answer = machine.answer("-f task.yaml --ignore postgres");
    assert_eq!((checked(&answer), &answer["left_out"]), (vec!["own:v1"], &json!(["postgres:17"])));
    assert!(answer["warnings"].to_string().contains("`machine` in spec.image of Task/build (task.yaml, line 5)"));
    assert!(answer["doubts"].to_string().contains("--ignore '$(params.builder)'"), "{answer:#}");

    let answer = machine.answer("-f task.yaml machine maven:3 --ignore $(params.builder)");
    assert_eq!(checked(&answer), ["machine", "maven:3", "own:v1", "postgres:17"]);
    assert_eq!(answer["unchecked"], json!([]));
}

#[test]
fn time_grows_with_the_number_of_images_and_not_its_square() {
    let seconds = |count: usize| {
        let pods: Vec<String> = (0..count).map(|index| pod(&format!("example.test/app-{index}:v1"))).collect();
        let machine = Machine::with(&[("pods.yaml", &pods.join("---\n"))]);
        let started = Instant::now();
        assert_eq!(checked(&machine.answer("-f pods.yaml")).len(), count);
        started.elapsed().as_secs_f64()
    };
    // The square would be 36 times as long. The constant allows for a busy machine.
    let (few, many) = (seconds(500), seconds(3000));
    assert!(many < 12.0 * few + 5.0, "{few} s for 500, and {many} s for 3,000");
}
