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

/// `cat` stands in for the relay.
async fn lock(shell: Command, file: &str, holder: &str) -> Result<Option<impl Sized + use<>>> {
    Shell::through_client(&shell)?.replace(&format!("{}echo && exec cat", take_lock(file, holder))).await
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_next_holder_learns_who_has_the_lock_and_waits_until_that_has_gone() {
    let (folder, mut shell) = (tempfile::tempdir().unwrap(), Shell::through_client(&Command::new("sh")).unwrap());
    let file = folder.path().join("lock").display().to_string();
    assert_eq!(holder_of(&mut shell, &file).await.unwrap(), None);
    let first = lock(Command::new("sh"), &file, "it's the first").await.unwrap();
    assert_eq!(holder_of(&mut shell, &file).await.unwrap().as_deref(), Some("it's the first"));
    let mut second = std::pin::pin!(lock(Command::new("sh"), &file, "second"));
    assert!(tokio::time::timeout(Duration::from_millis(300), &mut second).await.is_err());
    drop(first);
    assert!(second.await.unwrap().is_some());
}

#[rstest::rstest]
#[case::no_flock("lock", "/nowhere", "flock")]
#[case::no_folder("absent/lock", "/usr/bin:/bin", "absent/lock")]
#[tokio::test]
async fn a_lock_that_cannot_be_taken_is_an_error(#[case] file: &str, #[case] path: &str, #[case] words: &str) {
    let folder = tempfile::tempdir().unwrap();
    let (file, shell) = (folder.path().join(file), Command::new("/bin/sh").env("PATH", path));
    let error = lock(shell, &file.to_string_lossy(), "a").await.err().unwrap();
    assert!(error.to_string().contains(words), "{error}");
}
