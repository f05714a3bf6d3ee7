//! QEMU, and the serial ports through which the guest's command has our standard streams.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use futures::future::try_join_all;
use loadproof_cluster::{command::Command, progress};
use loadproof_model::text;
use tokio::{
    io::{self, AsyncBufReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    net::{UnixListener, UnixStream},
};

use super::{QEMU, home};
use crate::{host, parts::disk};

/// The files in the machine's folder.
pub(super) const HOME_DISK: &str = "home.img";
pub(super) const STORAGE_DISK: &str = "storage.img";
pub(super) const RESULTS: &str = "out.tar";
const LOG: &str = "log";

/// The ports that end in a socket of ours. On `status` the guest says when the command starts, and how it ended.
const PORTS: [&str; 4] = ["stdin", "stdout", "stderr", "status"];

/// No device but the console, and an end in place of a reboot.
const BARE_MACHINE: [&str; 10] =
    ["-nodefaults", "-nic", "none", "-display", "none", "-serial", "stdio", "-no-reboot", "-machine", "q35"];

/// An emulator pays dearly for each timer that is set, and translates a program anew at each address that it gets.
const KERNEL_FLAGS_WHEN_EMULATED: &str = "highres=off nohz=off norandmaps init_on_alloc=0 audit=0";

const KVM_LIMIT: Duration = Duration::from_secs(10);
const BOOT_LIMIT: Duration = Duration::from_secs(60);
const MEBIBYTES: u32 = 6144;
const MOST_PROCESSORS: usize = 8;

pub(super) struct Machine {
    /// A [`Part::Bootable`](crate::parts::Part::Bootable), which is never written to.
    system: PathBuf,
    pub folder: PathBuf,
    pub has_kvm: bool,
}

impl Machine {
    pub(crate) async fn new(system: PathBuf, folder: PathBuf) -> Result<Self> {
        let may_open = File::options().read(true).write(true).open("/dev/kvm").is_ok();
        let has_kvm = may_open && kvm_runs(&system.join(disk::KERNEL)).await?;
        Ok(Self { system, folder, has_kvm })
    }

    /// Gives the command's exit status once the guest is off.
    pub(crate) async fn run(&self, patience: u32) -> Result<u8> {
        self.attend(BOOT_LIMIT * patience).await.map_err(|error| {
            let log = self.folder.join(LOG);
            let end = text::tail(&String::from_utf8_lossy(&fs::read(&log).unwrap_or_default()), 15);
            anyhow!("the virtual host failed: {error:#}; {} ends with:\n{end}", log.display())
        })
    }

    async fn attend(&self, limit: Duration) -> Result<u8> {
        let step = progress::step("booting the virtual host");
        // Not in the cache, whose path may be too long for a socket.
        let sockets = tempfile::tempdir_in("/tmp")?;
        let listeners = PORTS.iter().map(|port| UnixListener::bind(sockets.path().join(port)));
        let listeners = listeners.collect::<io::Result<Vec<_>>>()?;
        let log = File::create(self.folder.join(LOG))?;
        let mut process = self.qemu(&host::find(QEMU.program)?, sockets.path()).to_process();
        process.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        let mut qemu = tokio::process::Command::from(process).kill_on_drop(true).spawn()?;

        let accepted = tokio::select! {
            accepted = try_join_all(listeners.iter().map(async |port| io::Result::Ok(port.accept().await?.0))) => accepted?,
            ended = qemu.wait() => return Err(anyhow!("QEMU ended with {}", ended?)),
        };
        drop(sockets);
        let [mut stdin, stdout, stderr, status] = <[UnixStream; 4]>::try_from(accepted).expect("one for each port");
        let mut status = BufReader::new(status).lines();
        let booted = tokio::time::timeout(limit, status.next_line()).await;
        let first_line = booted.with_context(|| format!("it did not boot in {} s", limit.as_secs()))??;
        first_line.context("it ended as it booted")?;
        drop(step);

        // The command need not read all of it.
        let feeding =
            tokio::spawn(async move { io::copy(&mut io::stdin(), &mut stdin).await.and(stdin.shutdown().await) });
        let ending = async {
            let code = status.next_line().await?.context("it ended before the command did")?;
            let off = tokio::time::timeout(limit, qemu.wait()).await;
            off.with_context(|| format!("it did not shut down in {} s", limit.as_secs()))??;
            code.parse::<u8>().with_context(|| format!("it gave `{code}` as the exit status"))
        };
        let ended = tokio::try_join!(ending, pass_on(stdout, io::stdout()), pass_on(stderr, io::stderr()));
        feeding.abort();
        Ok(ended?.0)
    }

    fn qemu(&self, program: &Path, sockets: &Path) -> Command {
        // The emulator is slower at newer processors' string and vector instructions than at the code that they replace.
        let (accelerator, processor) = if self.has_kvm { ("kvm", "host") } else { ("tcg,tb-size=1024", "Nehalem") };
        let tuning = if self.has_kvm { "" } else { KERNEL_FLAGS_WHEN_EMULATED };
        let processors = std::thread::available_parallelism().map_or(1, |count| count.get().min(MOST_PROCESSORS));
        let kernel_flags = format!(
            "root=/dev/vda rw console=ttyS0 quiet panic=-1 mitigations=off {tuning} systemd.hostname=virtual-host \
             systemd.firstboot=off systemd.mount-extra=/dev/vdb:/home/lab:ext4 systemd.run=/home/lab/{} \
             systemd.run_success_action=poweroff systemd.run_failure_action=poweroff",
            home::START
        );
        let mut qemu = host::build_command(program)
            .dir(&self.folder)
            .args(BARE_MACHINE)
            .args(["-accel", accelerator, "-cpu", processor])
            .args(["-smp", &processors.to_string(), "-m", &MEBIBYTES.to_string()])
            .args(["-append", &kernel_flags, "-kernel"])
            .arg(self.system.join(disk::KERNEL))
            .arg("-initrd")
            .arg(self.system.join(disk::INITRD));
        // A doubled comma is QEMU's way to have one in a value.
        let root = self.system.join(disk::ROOT_DISK).to_string_lossy().replace(',', ",,");
        for disk in [&format!("{root},snapshot=on"), HOME_DISK, STORAGE_DISK] {
            qemu = qemu.args(["-drive", &format!("file={disk},if=virtio,format=raw,cache=unsafe,discard=unmap")]);
        }
        qemu = qemu.args(["-device", "virtio-rng-pci", "-device", "virtio-serial-pci"]);
        let ends = PORTS.map(|port| (port, format!("socket,path={}", sockets.join(port).display())));
        for (port, end) in ends.into_iter().chain([("out", format!("file,path={RESULTS}"))]) {
            let device = format!("virtserialport,chardev={port},name={port}");
            qemu = qemu.args(["-chardev", &format!("{end},id={port}"), "-device", &device]);
        }
        qemu
    }
}

/// Inside another virtual machine, KVM may open and then fail on the guest's code. So the kernel is run with no disk,
/// as far as its panic about that.
async fn kvm_runs(kernel: &Path) -> Result<bool> {
    let _step = progress::step("trying KVM");
    let qemu =
        host::build_command(host::find(QEMU.program)?).args(BARE_MACHINE).args(["-accel", "kvm", "-cpu", "host"]);
    let boot = qemu.args(["-m", "512", "-append", "console=ttyS0 panic=-1", "-kernel"]).arg(kernel);
    Ok(boot.deadline(KVM_LIMIT).run().await?.stdout.contains("Unable to mount root fs"))
}

async fn pass_on(mut port: UnixStream, mut ours: impl AsyncWrite + Unpin) -> Result<()> {
    io::copy(&mut port, &mut ours).await.map(drop).context("cannot pass on the command's output")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_guest_has_no_network_card_and_never_writes_to_the_cached_system() {
        let machine = Machine { system: "/a,b".into(), folder: "/state".into(), has_kvm: false };
        let line = machine.qemu(Path::new("qemu"), Path::new("/sockets")).words.join(" ");
        assert!(line.contains("-nodefaults -nic none") && !line.contains("netdev"), "{line}");
        assert!(line.contains("file=/a,,b/root.img,snapshot=on,"), "{line}");
    }
}
