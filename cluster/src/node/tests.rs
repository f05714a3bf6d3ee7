//! A shell on this machine stands in for a node.

use super::*;

fn script(text: &str) -> Command {
    Command::of(["sh", "-c", text])
}

fn node() -> Node {
    Node::through_client("here", ProviderKind::Kind, script("exec sh"))
}

#[tokio::test]
async fn one_shell_gives_each_command_what_it_would_give_alone() {
    let node = node();
    let parent = node.output(script("echo $PPID")).await.unwrap();
    for text in ["printf \"it's\"; echo oh >&2; exit 107", "cat", "seq 200000; seq 200000 >&2", "echo; echo"] {
        let (within, alone) = (node.run(script(text)).await.unwrap(), script(text).run().await.unwrap());
        assert!((within.status, within.stdout, within.stderr) == (alone.status, alone.stdout, alone.stderr), "{text}");
    }
    assert_eq!(node.run(Command::new("exit")).await.unwrap().status, Some(127));
    assert_eq!(node.output(script("echo $PPID")).await.unwrap(), parent);
}

#[tokio::test]
async fn a_late_answer_never_reaches_the_next_command() {
    let (node, late) = (node(), script("sleep 1; echo late").deadline(Duration::from_millis(10)));
    assert_eq!(node.run(late).await.unwrap().status, None);
    assert_eq!(node.output(script("echo next")).await.unwrap(), "next\n");
}

#[tokio::test]
async fn a_shell_that_ends_is_an_error_only_for_the_command_that_it_ran() {
    let node = node();
    assert!(node.run(script("echo half; kill -9 $PPID")).await.is_err());
    let idle = node.output(script("echo $PPID")).await.unwrap();
    script(&format!("kill -9 {idle}")).output().await.unwrap();
    assert_eq!(node.output(script("echo next")).await.unwrap(), "next\n");
}

#[cfg(target_os = "linux")]
#[rstest::rstest]
#[tokio::test]
async fn the_next_holder_waits_until_the_first_has_gone(#[values(false, true)] is_killed: bool) {
    let folder = tempfile::tempdir().unwrap();
    let [file, done] = ["lock", "done"].map(|name| folder.path().join(name).display().to_string());
    let [mut first, mut second] = [(); 2].map(|()| Shell::through_client(&Command::new("sh")).unwrap());
    take_lock(&mut first, &file, "it's the first", |_| panic!("nobody holds it")).await.unwrap();
    let (tell, told) = tokio::sync::oneshot::channel();
    let waiting = async {
        take_lock(&mut second, &file, "second", |holder| tell.send(holder.to_owned()).unwrap()).await.unwrap();
        std::fs::exists(&done).unwrap()
    };
    let holding = async {
        assert_eq!(told.await.unwrap(), "it's the first");
        let line = format!("sleep 0.2; touch {done}{}", if is_killed { "; kill -9 $$" } else { "" });
        assert_eq!(first.run(&line, Command::new("sh")).await.is_err(), is_killed);
        is_killed.then_some(first)
    };
    assert!(tokio::join!(waiting, holding).0);
}

#[rstest::rstest]
#[case::no_flock("lock", "/nowhere", "flock")]
#[case::no_folder("absent/lock", "/usr/bin:/bin", "absent/lock")]
#[tokio::test]
async fn a_lock_that_cannot_be_taken_is_an_error(#[case] file: &str, #[case] path: &str, #[case] words: &str) {
    let folder = tempfile::tempdir().unwrap();
    let (file, mut shell) =
        (folder.path().join(file), Shell::through_client(&Command::new("/bin/sh").env("PATH", path)).unwrap());
    let error = take_lock(&mut shell, &file.to_string_lossy(), "a", |_| panic!("nobody holds it")).await.unwrap_err();
    assert!(error.to_string().contains(words), "{error}");
}
