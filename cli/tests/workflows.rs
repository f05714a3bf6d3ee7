//! Follows the project's policy through `loadproof matrix`, the workflow and the action's script to the command line.

use std::{
    collections::{BTreeMap, BTreeSet},
    env, fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use clap::Parser;
use rstest::rstest;

type Inputs = BTreeMap<String, String>;

fn github(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../.github").join(path)
}

fn jobs() -> Vec<Inputs> {
    let mut matrix = Command::new(env!("CARGO_BIN_EXE_loadproof"));
    let output = matrix.args(["matrix", "--policy"]).arg(github("policy.toml")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice::<BTreeMap<String, Vec<Inputs>>>(&output.stdout).unwrap().remove("include").unwrap()
}

fn write_stand_in(path: &Path, body: &str) {
    // Another thread's fork could inherit a file that this process writes, which makes it busy to execute.
    let script = format!("#!/bin/sh\n{body}\n");
    Command::new("sh").args(["-c", "printf %s \"$0\" >\"$1\"", &script]).arg(path).status().unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// As on Ubuntu 26.04, a command gets only the variables that are named.
const SUDO: &str = r#"names=$(echo "${1#--preserve-env=}" | tr , '|'); shift 2
for name in $(env | cut -d= -f1 | grep -xE '\w+' | grep -vxE -e "PATH|$names"); do unset "$name"; done
exec "$@""#;

/// Runs the action's script against stand-ins for loadproof and sudo. Returns its status and loadproof's command lines.
fn run_action(inputs: &Inputs, conformance_status: u8) -> (i32, Vec<Vec<String>>) {
    run_action_with(inputs, &[], &format!("[ \"$1\" = gate ] || exit {conformance_status}"))
}

/// The stand-in for loadproof ends with `last_line`.
fn run_action_with(inputs: &Inputs, variables: &[(&str, &str)], last_line: &str) -> (i32, Vec<Vec<String>>) {
    let folder = tempfile::tempdir().unwrap();
    let loadproof = format!("printf '%s\\t' loadproof \"$@\"; echo; {last_line}");
    for (name, body) in [("loadproof", loadproof.as_str()), ("sudo", SUDO)] {
        write_stand_in(&folder.path().join(name), body);
    }
    let mut script = Command::new(github("actions/conformance/run.sh"));
    script.current_dir(&folder).env_remove("LOADPROOF_NODES").env_remove("LOADPROOF_RUNTIME_FROM");
    script.env("PATH", format!("{}:{}", folder.path().display(), env::var("PATH").unwrap()));
    for line in fs::read_to_string(github("actions/conformance/action.yml")).unwrap().lines() {
        if let Some((variable, input)) = line.trim().trim_end_matches(" }}").split_once(": ${{ inputs.") {
            script.env(variable, inputs.get(input).map_or(if input == "out" { "out" } else { "" }, String::as_str));
        }
    }
    // bash takes the user's id from the environment, so the script calls sudo whoever runs the tests.
    let output = script.env("UID", "1001").envs(variables.iter().copied()).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    let printed = String::from_utf8(output.stdout).unwrap();
    let lines: Vec<Vec<String>> =
        printed.lines().map(|line| line.split_terminator('\t').map(Into::into).collect()).collect();
    for words in &lines {
        loadproof::Cli::try_parse_from(words).unwrap_or_else(|error| panic!("{words:?}: {error}"));
    }
    (output.status.code().unwrap(), lines)
}

fn inputs(pairs: &[(&str, &str)]) -> Inputs {
    pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}

#[test]
fn every_job_of_the_matrix_reaches_the_command_line() {
    let jobs = jobs();
    assert_eq!(jobs.iter().map(|job| &job["artifact"]).collect::<BTreeSet<_>>().len(), jobs.len());
    let workflow = fs::read_to_string(github("workflows/conformance.yml")).unwrap();
    for job in &jobs {
        let (status, lines) = run_action(job, 0);
        assert_eq!((status, lines.len()), (0, 1));
        for (key, value) in job {
            if key == "on-trial" {
                assert!(workflow.contains("continue-on-error: ${{ matrix.on-trial == 'true' }}"));
                assert_eq!(value == "true", job["cell-name"] != "kind-docker");
                continue;
            }
            let input = key.replace("runner", "runs-on");
            assert!(workflow.contains(&format!("{input}: ${{{{ matrix.{key} }}}}")), "the workflow drops {key}");
            if !["runner", "artifact", "rootless"].contains(&key.as_str()) {
                let flag = |word: &str| format!("--{}={word}", key.replace("scenarios", "scenario"));
                assert!(value.split_whitespace().all(|word| lines[0].contains(&flag(word))), "{key} in {lines:?}");
            }
        }
    }
}

#[test]
fn a_candidate_stays_one_word_and_is_gated_on_upstream_nodes() {
    let (status, lines) =
        run_action(&inputs(&[("kind", "my bin/$(id) *"), ("runtime", "docker"), ("policy", "p.toml")]), 0);
    let run = [
        "--runtime=docker",
        "--runtime-from=user",
        "--provider=kind",
        "--kind=my bin/$(id) *",
        "--nodes=upstream",
        "--out=out",
    ];
    assert_eq!((status, &lines[0][2..]), (0, run.map(String::from).as_slice()));
    assert_eq!(lines[1], ["loadproof", "gate", "--policy=p.toml", "--", "out"]);
}

#[rstest]
#[case::a_failure("1/2", 1, 1)]
#[case::could_not_tell("1/2", 3, 3)]
#[case::an_idle_shard("1/2", 4, 0)]
#[case::an_idle_run("", 4, 4)]
fn the_step_ends_as_the_run_did(#[case] shard: &str, #[case] of_the_run: u8, #[case] of_the_step: i32) {
    assert_eq!(run_action(&inputs(&[("runtime", "docker"), ("shard", shard)]), of_the_run).0, of_the_step);
}

#[rstest]
#[case("GITHUB_STEP_SUMMARY", true)]
#[case("LOADPROOF_PATIENCE", true)]
#[case("https_proxy", true)]
#[case("TOKEN_OF_A_LOADER", true)]
#[case("HOME", false)]
#[case("XDG_RUNTIME_DIR", false)]
fn rootful_podman_gets_the_steps_variables_but_not_its_folders(#[case] name: &str, #[case] is_kept: bool) {
    let has_it = format!("[ \"${name}\" = 'a, b' ]");
    assert_eq!(run_action_with(&inputs(&[("runtime", "podman")]), &[(name, "a, b")], &has_it).0 == 0, is_kept);
}

#[test]
fn no_script_or_workflow_asks_sudo_for_the_whole_environment() {
    let bare = regex::Regex::new(r"sudo\b.* (-E|--preserve-env)\s").unwrap();
    for file in ["workflows", "actions/conformance"].iter().flat_map(|folder| fs::read_dir(github(folder)).unwrap()) {
        let path = file.unwrap().path();
        assert!(!bare.is_match(&fs::read_to_string(&path).unwrap()), "{}", path.display());
    }
}

const LOGGED: &str = "echo \"${0##*/} $*\" >>\"$GITHUB_ENV\"";

/// What `prepare.sh` asks of stand-ins for the runner's programs, where both inotify limits are 4096.
fn prepare(rootless: &str, more_programs: &[(&str, &str)]) -> String {
    let (programs, temporary) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let sudo = format!("{LOGGED}; case $1 in tee) cat ;; install) \"$@\" ;; esac");
    for (name, body) in [("sudo", sudo.as_str()), ("sysctl", "echo 4096")].iter().chain(more_programs) {
        write_stand_in(&programs.path().join(name), body);
    }
    // Nothing else is on the PATH, as this machine may have what a runner lacks.
    for name in ["bash", "cat", "dirname", "id", "install"] {
        let real =
            env::split_paths(&env::var_os("PATH").unwrap()).map(|folder| folder.join(name)).find(|file| file.exists());
        std::os::unix::fs::symlink(real.unwrap(), programs.path().join(name)).unwrap();
    }
    let (mut script, log) = (Command::new(github("actions/conformance/prepare.sh")), temporary.path().join("log"));
    script.env("PATH", programs.path()).env("GITHUB_ENV", &log).env("RUNNER_TEMP", temporary.path());
    let output = script.env("INPUT_RUNTIME", "docker").env("INPUT_ROOTLESS", rootless).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    fs::read_to_string(log).unwrap()
}

#[test]
fn a_runners_limit_is_raised_and_never_lowered() {
    assert_eq!(prepare("false", &[]), "sudo sysctl --quiet --write fs.inotify.max_user_watches=1048576\n");
}

#[test]
fn a_rootless_docker_is_set_up_and_later_steps_use_it() {
    let asked = prepare("true", &[("dockerd-rootless-setuptool.sh", LOGGED)]);
    assert!(asked.contains("setuptool.sh install") && asked.contains("\nDOCKER_HOST=unix:///run/user/"), "{asked}");
}

#[rstest]
#[case("28.0.4", "v28.0.4")]
#[case("29.4.2", "docker-v29.4.2")]
fn a_runner_without_the_rootless_extras_gets_those_of_its_docker(#[case] version: &str, #[case] tag: &str) {
    let curl =
        format!("{LOGGED}; until [ \"$1\" = --output ]; do shift; done; cat >\"$2\" <<'END'\n#!/bin/sh\n{LOGGED}\nEND");
    let asked = prepare("true", &[("docker", &format!("echo {version}")), ("curl", &curl)]);
    for words in ["--yes rootlesskit", &format!("/{tag}/contrib/dockerd-rootless.sh"), "setuptool.sh install --force"] {
        assert!(asked.contains(words), "{asked}");
    }
}
