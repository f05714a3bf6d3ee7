//! The program that joins an exec's input and output to a socket on the node, as no program on every node does that.
//!
//! It connects to the path in its first argument, writes one byte, and copies both ways until either side ends or
//! both have been silent for 30 s: podman can leave its input open for ever when we are killed in mid-stream.
//! A node has the host's processor, so the compiler assembles it on any host, a Mac too.

use loadproof_model::{cell::Architecture, text::short_id};

use crate::{archive::digest, command::Command, elf};

/// A shell's command that replaces it with the relay, which it first writes if the node lacks it.
pub(super) fn start(socket: &str) -> String {
    let program = elf::executable(Architecture::HOST, machine_code());
    let path = format!("/run/loadproof/relay-{}", short_id(&digest(&program)));
    let escapes = String::from_iter(program.iter().map(|byte| format!("\\0{byte:03o}")));
    let install = ["flock", "/run/loadproof-relay.lock", "sh", "-ec", include_str!("install.sh"), "-", &path, &escapes];
    format!("{{ [ -x {path} ] || {}; }} && exec {}", Command::of(install), Command::of([&path, socket]))
}

#[expect(unsafe_code, reason = "it reads code as data, and never runs it")]
fn machine_code() -> &'static [u8] {
    /// Its length as four bytes, and then the code.
    #[unsafe(naked)]
    unsafe extern "C" fn assembled() {
        #[cfg(target_arch = "x86_64")]
        std::arch::naked_asm!(".long 9f - 2f", "2:", include_str!("amd64.s"), "9:");
        #[cfg(target_arch = "aarch64")]
        std::arch::naked_asm!(".long 9f - 2f", "2:", include_str!("arm64.s"), "9:");
    }
    let length = assembled as *const u32;
    // SAFETY: the assembler has put that many bytes after the length, in memory that is readable and never changes.
    unsafe { std::slice::from_raw_parts(length.add(1).cast(), length.read_unaligned() as usize) }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::{fs, io::Write, os::unix::net::UnixListener};

    use super::*;

    #[tokio::test]
    async fn it_copies_both_ways_and_says_nothing_if_nobody_listens() {
        let folder = tempfile::tempdir().unwrap();
        let [bytes, relay, socket] = ["bytes", "relay", "socket"].map(|name| folder.path().join(name));
        fs::write(&bytes, elf::executable(Architecture::HOST, machine_code())).unwrap();
        // A file that this process has written may be open in another test's child, and could then not be started.
        Command::new("install").args([&bytes, &relay]).output().await.unwrap();
        let relay = Command::of([&relay, &socket]);
        assert_eq!(relay.clone().output().await.unwrap(), "");

        let (listener, text) = (UnixListener::bind(&socket).unwrap(), "0123456789".repeat(300_000));
        let (sent, (heard_all, has_heard_all)) = (text.clone(), std::sync::mpsc::channel());
        std::thread::spawn(move || {
            let (mut stream, mut heard) = (listener.accept().unwrap().0, vec![0; 3_000_000]);
            std::io::Read::read_exact(&mut stream, &mut heard).and_then(|()| stream.write_all(&heard)).unwrap();
            heard_all.send(()).unwrap();
        });
        let feed = move |out: &mut dyn Write| out.write_all(sent.as_bytes()).map(|()| has_heard_all.recv().unwrap());
        assert!(relay.run_fed(feed).await.unwrap().stdout[1..] == text);
    }
}
