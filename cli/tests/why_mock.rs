//! `why` against a mock API server, with the messages that the kubelet, containerd and runc give.

mod mock_cluster;
mod mock_http;

use std::time::{Duration, Instant};

use mock_cluster::{IMAGE, MockCluster, NODE, PODS, list, node, pod, refusal, waiting};
use mock_http::Reply;
use rstest::rstest;
use serde_json::{Value, json};

const DENIED: &str = "failed to authorize: failed to fetch anonymous token: unexpected status from GET request to \
    https://example.test/token?scope=repository%3Aapp%3Apull: 403 Forbidden";

fn failed_pull(error: &str) -> Value {
    waiting("ErrImagePull", &format!("failed to pull and unpack image \"{IMAGE}\": {error}"))
}

fn crashed(code: i32, reason: &str, message: &str) -> Value {
    let last = json!({"terminated": {"exitCode": code, "reason": reason, "message": message}});
    pod("web", json!({"state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": last}))
}

#[rstest]
#[case(failed_pull(DENIED), &["\nno-pull-secret: ", "anonymous token: unexpected status", "create secret docker-registry"])]
#[case(failed_pull("example.test/app:v1: not found"), &["\nno-such-tag: "])]
#[case(failed_pull("unexpected status code https://example.test/v2/: 429 Too Many Requests"), &["\nrate-limit: "])]
#[case(failed_pull("dial tcp: lookup example.test on 172.18.0.1:53: no such host"), &["\ndns: "])]
#[case(failed_pull("dial tcp 10.0.0.1:443: i/o timeout"), &["\nregistry-unreachable: "])]
#[case(failed_pull("x509: certificate signed by unknown authority"), &["\nuntrusted-certificate: "])]
#[case(failed_pull("http: server gave HTTP response to HTTPS client"), &["\nplain-http: "])]
#[case(failed_pull("no match for platform in manifest: not found"), &["\nno-build-for-platform: "])]
#[case(failed_pull("failed to copy: write /var/lib/a: no space left on device"), &["\ndisk-full: "])]
#[case(failed_pull("failed to extract layer sha256:1: lchown /a: invalid argument"), &["\nunpack-failed: ", "65536"])]
#[case(failed_pull("something new"), &["\nunavailable: ", "something new"])]
#[case(waiting("CreateContainerError", "failed to generate spec: no command specified"), &["\nno-command: ", "docker import"])]
#[case(waiting("CreateContainerError", "openat etc/passwd: path escapes from parent"), &["\nabsolute-link: ", "relative", "2.2.3"])]
#[case(crashed(128, "StartError", r#"exec: "/app": stat /app: no such file or directory"#), &["\nprogram-missing: ", "`/app`"])]
#[case(waiting("CreateContainerConfigError", "container has runAsNonRoot and image will run as root"), &["\nuser-is-root: "])]
#[case(crashed(128, "StartError", r#"exec: "/app": permission denied"#), &["\nnot-executable: "])]
fn each_failure_has_its_own_cause(#[case] pod: Value, #[case] words: &[&str]) {
    MockCluster::with(pod).run("why web").is(1, words).lacks(&["never-loaded", "<redacted>"]);
}

#[test]
fn a_back_off_is_explained_by_its_event() {
    let message = format!("Failed to pull image \"{IMAGE}\": {DENIED}");
    let events = list(&[json!({"metadata": {}, "involvedObject": {}, "message": message})]);
    let cluster = MockCluster::with(waiting("ImagePullBackOff", "Back-off pulling image"));
    cluster.holds("/api/v1/namespaces/default/events", events).run("why web").is(1, &["no-pull-secret"]);
}

#[test]
fn a_secret_is_told_by_its_registries_and_never_by_its_login() {
    let mut pod = failed_pull(DENIED);
    pod["spec"]["imagePullSecrets"] = json!([{"name": "team"}]);
    let config = k8s_openapi::ByteString(br#"{"auths": {"other.test": {"password": "hunter2"}}}"#.to_vec());
    let secret =
        json!({"metadata": {}, "type": "kubernetes.io/dockerconfigjson", "data": {".dockerconfigjson": config}});
    let cluster = MockCluster::with(pod);
    cluster.run("why web").is(1, &["no-pull-secret", "there is no secret team", "docker-registry team"]);
    let answer = cluster.holds("/api/v1/namespaces/default/secrets/team", secret).run("why web");
    answer.is(1, &["wrong-pull-secret", "team has a login for other.test", "docker-registry pull-example-test"]);
    answer.lacks(&["hunter2"]);
}

#[test]
fn a_tag_that_nobody_has_gets_the_nearest() {
    let names = ["example.test/app:old", "example.test/app:v1.0", "example.test/other:v1"];
    let cluster = MockCluster::with(failed_pull("example.test/app:v1: not found")).holds(NODE, node(json!({}), &names));
    cluster.run("why web").is(1, &["the nearest is example.test/app:v1.0", r#""image":"example.test/app:v1.0""#]);
}

#[rstest]
#[case(Reply::new(200, "exec /app: no such file or directory\n"), 1, "interpreter-missing")]
#[case(Reply::new(200, "no database\n"), 3, "it exited 255 (Error), and its last lines were:\n    | no database")]
#[case(refusal(403, "Forbidden", "no logs for you"), 3, "its log cannot be read")]
fn a_crash_is_judged_by_its_log(#[case] log: Reply, #[case] exit: i32, #[case] words: &str) {
    let (cluster, log) = (MockCluster::with(crashed(255, "Error", "")), move || Reply::new(log.status, &*log.body));
    cluster.answers(&format!("{PODS}/web/log"), log).run("why web").is(exit, &[words]);
}

#[test]
fn a_program_under_a_volume_is_not_blamed_on_the_build() {
    let mut pod = crashed(128, "StartError", r#"exec: "/app/run": stat /app/run: no such file or directory"#);
    pod["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "data", "mountPath": "/app"}]);
    MockCluster::with(pod).run("why web").is(1, &["the volume at /app"]).lacks(&["fix it"]);
}

#[test]
fn with_no_argument_troubled_pods_are_shown_once_for_each_cause() {
    let [mut a, mut b, mut well, mut done] =
        [(); 4].map(|()| failed_pull("dial tcp: lookup example.test: no such host"));
    (a["metadata"]["name"], b["metadata"]["name"], b["spec"]["nodeName"]) = ("a".into(), "b".into(), "second".into());
    (well["status"], done["status"]) = (json!({"phase": "Running"}), json!({"phase": "Succeeded"}));
    let all = list(&[a, b, well.clone(), done]);
    let answer = MockCluster::with(failed_pull("")).holds(PODS, all.clone()).run("why");
    answer.is(1, &["container main of a, b, on node, second"]).lacks(&["web"]);
    assert_eq!(answer.text.matches("\ndns: ").count(), 1);
    MockCluster::with(json!({})).holds("/api/v1/pods", all).run("why -A").is(1, &["of default/a, default/b"]);
    MockCluster::with(json!({})).holds(PODS, list(&[well])).run("why").is(0, &["No pod is in trouble."]);
}

#[rstest]
#[case("why -l app=web")]
#[case("why deploy web")]
#[case("why deployments.apps/web pod/web")]
fn pods_are_chosen_as_for_kubectl(#[case] words: &str) {
    let deployment = json!({"metadata": {}, "spec": {"selector": {"matchLabels": {"app": "web"}}}});
    let cluster = MockCluster::with(failed_pull(DENIED)).holds(PODS, list(&[failed_pull(DENIED)]));
    let cluster = cluster.holds("/apis/apps/v1/namespaces/default/deployments/web", deployment);
    cluster.run(words).is(1, &["container main of web\n", "kubectl --kubeconfig=config -n default"]);
    assert!(cluster.requests.lock().unwrap().iter().any(|request| request.contains("labelSelector=app%3Dweb")));
}

#[rstest]
#[case("dev", json!({"minikube.k8s.io/name": "dev"}), "node", "minikube -p dev image load example.test/app:v1")]
#[case("docker-desktop", json!({}), "docker-desktop", "| docker --context desktop-linux load")]
#[case("docker-desktop", json!({}), "desktop-worker", "exec -i desktop-worker ctr -n k8s.io images import -")]
fn another_tools_cluster_gets_its_own_fix(
    #[case] context: &'static str,
    #[case] labels: Value,
    #[case] name: &str,
    #[case] fix: &str,
) {
    let mut pod = waiting("ErrImageNeverPull", "");
    pod["spec"]["nodeName"] = name.into();
    let mut cluster = MockCluster::with(pod).holds(&format!("/api/v1/nodes/{name}"), node(labels, &[]));
    (cluster.context, cluster.on_host) = (context, vec![IMAGE]);
    cluster.run("why web").is(1, &["never-loaded", "fix it:", fix]);
}

#[rstest]
#[case("example.test/app:v1: not found", &["never-loaded"])]
#[case("dial tcp: lookup example.test: no such host", &["never-loaded", "dns"])]
#[case("failed to copy: no space left on device", &["disk-full"])]
fn an_image_that_the_host_has_needed_no_pull(#[case] error: &str, #[case] causes: &[&str]) {
    let mut cluster = MockCluster::with(failed_pull(error));
    (cluster.context, cluster.on_host) = ("minikube", vec![IMAGE]);
    let answer = cluster.run("why web --json").json();
    assert_eq!(Vec::from_iter(answer["causes"].as_array().unwrap().iter().map(|found| &found["cause"])), causes);
}

#[test]
fn a_cluster_that_is_not_the_current_contexts_is_named_in_an_error() {
    let labels = json!({"io.x-k8s.kind.cluster": "dev", "io.x-k8s.kind.role": "control-plane"});
    let mut cluster = MockCluster::with(json!({}));
    cluster.containers = vec![json!({"Name": "dev-control-plane", "Config": {"Labels": labels}})];
    cluster.run("why web").is(3, &["that was the kind cluster dev on docker", "--context mock"]);
}

#[test]
fn the_kubeconfigs_own_proxy_is_used() {
    let mut cluster = MockCluster::with(json!({}));
    cluster.has_a_proxy = true;
    cluster.run("why web").is(3, &["cannot reach the API server"]);
    assert!(cluster.requests.lock().unwrap()[0].starts_with("CONNECT 127.0.0.1:"));
}

#[test]
fn a_node_that_may_not_be_read_is_said_to_be_so() {
    let mut pod = failed_pull("dial tcp: lookup example.test: no such host");
    pod["spec"]["containers"][0]["imagePullPolicy"] = "Always".into();
    let cluster = MockCluster::with(pod).answers(NODE, || refusal(403, "Forbidden", "nodes \"node\" is forbidden"));
    let unread = "cannot read the node node: the API server answers 403: nodes \"node\" is";
    let answer = cluster.run("why web");
    answer.is(1, &["\ndns: ", "\npull-always: ", unread]).lacks(&["does not list", "Status {", "ApiError"]);
}

#[test]
fn a_server_that_hangs_is_given_up() {
    let silent = || -> Reply {
        loop {
            std::thread::park();
        }
    };
    let cut_off = || Reply { withheld: 1, ..Reply::new(200, "{") };
    let (started, web) = (Instant::now(), format!("{PODS}/web"));
    let runs = [
        (MockCluster::with(json!({})).answers(&web, silent), "why web"),
        (MockCluster::with(json!({})).answers(&web, cut_off), "why web"),
        (MockCluster::with(json!({})).answers("/api/v1/nodes", silent), "verify example.test/app:v1"),
    ];
    for run in runs.map(|(cluster, words)| std::thread::spawn(move || cluster.run(words))) {
        run.join().unwrap().is(3, &["did not answer within 15 s"]);
    }
    assert!(started.elapsed() < Duration::from_secs(50));
}

#[test]
fn a_pods_message_stays_on_its_line() {
    let answer = MockCluster::with(failed_pull("x\n::error::x\n  fix it:\n    true")).run("why web");
    answer.is(1, &[r"x\n::error::x\n  fix it:\n    true"]).lacks(&["\n::", "\n  fix it:"]);
}
