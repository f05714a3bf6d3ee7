//! Tells apart the ways in which a container fails between a whole image and a running program.

use std::sync::LazyLock;

use regex::Regex;

use self::StartError::*;

/// What kept a container's program from running.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum StartError {
    NoCommand,
    AbsoluteLink,
    DiskFull,
    Unpack,
    NoProgram(String),
    NotExecutable(String),
    /// The program is there, and what its `#!` line or its ELF header names is not.
    NoInterpreter,
    NoLibrary(String),
    ForeignProgram,
    /// The interpreter runs, and may not read its script.
    Unreadable(String),
    /// Under `runAsNonRoot`, the image's user is this name.
    UserIsAName(String),
    UserIsRoot,
    /// The image's user or group is a name that its own files lack.
    NoSuchUser,
}

/// Makes the error from what a pattern's one group holds.
type Meaning = fn(String) -> StartError;
type Sign = (Regex, Meaning);

static OF_THE_RUNTIME: LazyLock<Vec<Sign>> = LazyLock::new(|| {
    signs(&[
        ("no space left on device|disk quota exceeded", |_| DiskFull),
        ("(?i)no command specified", |_| NoCommand),
        ("etc/(?:passwd|group): path escapes from parent", |_| AbsoluteLink),
        (r"image has non-numeric user \((.*?)\), cannot", UserIsAName),
        ("image will run as root", |_| UserIsRoot),
        (
            r"no (?:users|groups) found|unable to find (?:user|group)|no matching entries in|etc/(?:passwd|group): no such file",
            |_| NoSuchUser,
        ),
        ("failed to extract layer|wrong diff id|mismatched image rootfs", |_| Unpack),
        (r#"exec: \\*"(.*?)\\*": (?:stat .*: (?:no such file|not a dir)|executable file not found)"#, NoProgram),
        ("executable file `(.*?)` not found", NoProgram),
        (r#"exec: \\*"(.*?)\\*": (?:stat .*: )?(?:permission denied|is a directory)"#, NotExecutable),
        ("exec format error", |_| ForeignProgram),
    ])
});

/// runc and crun have found the program by then, and tell of a failed `execve` only in the container's log.
static OF_EXEC: LazyLock<Vec<Sign>> = LazyLock::new(|| {
    signs(&[
        (r"(?i)^(?:exec |standard_init_linux|\{.msg.:.exec container).*: exec format error", |_| ForeignProgram),
        (r"(?i)^(?:exec \S+|standard_init_linux.*|.*exec container process .*): no such file or directory", |_| {
            NoInterpreter
        }),
        (r"^exec (\S+): permission denied$", NotExecutable),
    ])
});

/// What interpreters print, whatever they exit with, when they may not read the script that they were given.
static OF_AN_INTERPRETER: LazyLock<Vec<Sign>> = LazyLock::new(|| {
    signs(&[
        // BusyBox's shell, Python and Perl, then dash, bash, Ruby and Node.js.
        (
            r#"(?i)^(?:\S*sh: can't open |\S+: can't open file |can't open perl script )['"](.+)['"]: (?:\[Errno 13\] )?Permission denied"#,
            Unreadable,
        ),
        (r"^\S+: 0: cannot open (.+): Permission denied$", Unreadable),
        (r"^\S*bash: ([^\s:]+): Permission denied$", Unreadable),
        (r"Permission denied -- (\S+) \(LoadError\)", Unreadable),
        (r"^Error: EACCES: permission denied, open '(.+\.[cm]?js)'", Unreadable),
    ])
});

/// What shells, `env`, tini and dynamic loaders print before they exit 126 or 127.
static OF_A_LAUNCHER: LazyLock<Vec<Sign>> = LazyLock::new(|| {
    signs(&[
        (r"(?:error while loading shared libraries:|Error loading shared library) ([^\s:]+)", NoLibrary),
        (r"^\S*env: .*No such file or directory|bad interpreter|required file not found", |_| NoInterpreter),
        (r"\] exec (\S+) failed: No such file", NoProgram),
        (r"^\S+: (?:.*: )?([^\s:]+): (?:command not found|not found|No such file or directory)$", NoProgram),
        (r"^\S+: (?:.*: )?([^\s:]+): Permission denied$", NotExecutable),
        (r"(?i)exec format error$", |_| ForeignProgram),
    ])
});

impl StartError {
    /// By the message of a container that could not be made or started.
    pub(super) fn of_message(said: &str) -> Option<Self> {
        // A layer that is gone cannot be extracted either, but that is the store's fault.
        first_sign(&OF_THE_RUNTIME, said).filter(|_| !said.contains("content digest"))
    }

    /// By the last lines of a container that failed. Gives the line too.
    pub(super) fn of_log(log: &str, exit_code: i32) -> Option<(Self, &str)> {
        let last_sign = |signs| log.lines().rev().find_map(|line| Some((first_sign(signs, line)?, line)));
        // A program that ran may print anything, but a failed `execve` is all that there is in the log.
        last_sign(&OF_AN_INTERPRETER).or_else(|| match (exit_code, log.lines().count()) {
            (126 | 127, _) => last_sign(&OF_A_LAUNCHER),
            (_, 1) => last_sign(&OF_EXEC),
            _ => None,
        })
    }
}

fn signs(patterns: &[(&str, Meaning)]) -> Vec<Sign> {
    patterns.iter().map(|(pattern, error)| (Regex::new(pattern).expect("a valid pattern"), *error)).collect()
}

fn first_sign(signs: &[Sign], text: &str) -> Option<StartError> {
    signs.iter().find_map(|(pattern, error)| {
        Some(error(pattern.captures(text)?.get(1).map_or("", |name| name.as_str()).to_owned()))
    })
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("failed to generate spec: no command specified", Some(NoCommand))]
    #[case("mount callback failed on /tmp/1: openat etc/group: path escapes from parent", Some(AbsoluteLink))]
    #[case(r#"exec: "/app": stat /app: no such file or directory: unknown"#, Some(NoProgram("/app".into())))]
    #[case(r#"exec: \"a b\": executable file not found in $PATH"#, Some(NoProgram("a b".into())))]
    #[case("executable file `app` not found in $PATH: No such file or directory", Some(NoProgram("app".into())))]
    #[case(r#"exec: "./run.sh": permission denied: unknown"#, Some(NotExecutable("./run.sh".into())))]
    #[case("error unpacking image: failed to extract layer sha256:1: invalid tar header", Some(Unpack))]
    #[case("failed to extract layer sha256:1: content digest sha256:2: not found", None)]
    #[case(r#"error mounting "/a" to rootfs at "/b": no such file or directory"#, None)]
    #[case("runAsNonRoot and image has non-numeric user (app), cannot verify user is non-root", Some(UserIsAName("app".into())))]
    #[case("container has runAsNonRoot and image will run as root", Some(UserIsRoot))]
    #[case("mount callback failed on /tmp/1: no users found", Some(NoSuchUser))]
    #[case("mount callback failed on /tmp/1: openat etc/passwd: no such file or directory", Some(NoSuchUser))]
    #[case("unable to find user ghost: no matching entries in passwd file", Some(NoSuchUser))]
    fn the_runtimes_words_are_read(#[case] said: &str, #[case] error: Option<StartError>) {
        assert_eq!(StartError::of_message(said), error);
    }

    #[rstest]
    #[case("exec /app: no such file or directory\n", 255, Some(NoInterpreter))]
    #[case("standard_init_linux.go:228: exec user process caused: no such file or directory", 1, Some(NoInterpreter))]
    #[case("exec /app: exec format error\n", 1, Some(ForeignProgram))]
    #[case("/usr/bin/env: 'python': No such file or directory\n", 127, Some(NoInterpreter))]
    #[case("starting\n/entry.sh: 4: exec: serve: not found\n", 127, Some(NoProgram("serve".into())))]
    #[case("bash: line 1: serve: command not found\n", 127, Some(NoProgram("serve".into())))]
    #[case("app: error while loading shared libraries: libz.so.1: cannot open", 127, Some(NoLibrary("libz.so.1".into())))]
    #[case("/bin/sh: can't open '/run.sh': Permission denied\n", 2, Some(Unreadable("/run.sh".into())))]
    #[case("/bin/sh: 0: cannot open /run.sh: Permission denied\n", 2, Some(Unreadable("/run.sh".into())))]
    #[case("/bin/bash: /run.sh: Permission denied\n", 126, Some(Unreadable("/run.sh".into())))]
    #[case("python3: can't open file '/a.py': [Errno 13] Permission denied\n", 2, Some(Unreadable("/a.py".into())))]
    #[case("/bin/sh: 1: ./run.sh: Permission denied\n", 126, Some(NotExecutable("./run.sh".into())))]
    #[case("/run.sh: 3: cannot open /data/state: Permission denied\n", 2, None)]
    #[case("cat: can't open '/data/state': Permission denied\n", 1, None)]
    #[case("open /etc/app.yaml: no such file or directory\n", 1, None)]
    #[case("app: user: not found\n", 1, None)]
    #[case("listening\nexec /plugin: no such file or directory\n", 1, None)]
    fn a_programs_own_failure_is_not_the_images(
        #[case] log: &str,
        #[case] code: i32,
        #[case] error: Option<StartError>,
    ) {
        assert_eq!(StartError::of_log(log, code).map(|(error, _)| error), error);
    }
}
