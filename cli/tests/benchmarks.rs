//! The speed and memory that `verify` and `inspect` promise, each against its plain alternative in the same run.

mod own_cluster;

use std::{
    fs::{self, File},
    io::{Seek, SeekFrom, Write},
    path::Path,
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use loadproof_cluster::{archive::write::header, command::Command};
use loadproof_harness::fixture::Archive;
use own_cluster::{Cluster, HostImages, LOADPROOF, answer, image, in_lab, put_on_host, run, write};
use serde_json::json;

const LAYER_BYTES: u64 = 5 << 30;

#[test]
#[ignore = "a benchmark on a live cluster: run cargo xtask test --long"]
fn verify_is_forty_times_faster_than_a_loop_of_crictl() {
    in_lab(&["docker"], "verify_is_forty_times_faster_than_a_loop_of_crictl", async {
        let _images = HostImages;
        let cluster = Cluster::kind(2, &[]).await?;
        let images: Vec<_> = (0..50).map(|number| format!("app-{number}")).map(|name| image(&name, &name)).collect();
        put_on_host(&images).await?;
        cluster.load(&["image-archive", &write(Archive::docker(&images))?]).await?;
        let names: Vec<&str> = images.iter().map(|image| image.name.as_str()).collect();
        let nodes = run(&["kind", "get", "nodes", "--name", &cluster.name]).await?;
        let verify = async || {
            let started = Instant::now();
            let table = answer(&[&["verify"], &names[..]].concat(), 0).await?;
            ensure!(table["images"][49]["nodes"][2]["state"] == "ok", "{table:#}");
            Ok(started.elapsed())
        };

        // Timed on both sides of the loop, so that a change in the machine's load does not favour either.
        verify().await?;
        let before = verify().await?;
        let script = r#"for node in $0; do for image; do docker exec "$node" crictl inspecti "$image"; done; done"#;
        let looped =
            Command::of(["sh", "-ec", script, &nodes]).args(&names).deadline(Duration::from_secs(600)).run().await?;
        ensure!(looped.succeeded(), "{}", looped.last_words(10));
        let (verified, looped) = ((before + verify().await?) / 2, looped.elapsed);

        let ratio = looped.div_duration_f64(verified);
        println!("50 images on 3 nodes: verify {verified:.2?}, the loop {looped:.2?}: {ratio:.1} times as fast");
        ensure!(ratio >= 40.0, "verify is only {ratio:.1} times as fast");
        Ok(())
    });
}

#[test]
#[ignore = "a benchmark: run cargo xtask test --long"]
fn inspect_keeps_up_with_sha256sum_in_little_memory() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("large.tar");
    write_large_archive(&path)?;
    let (hashed, _) = measure(Command::new("sha256sum").arg(&path))?;
    let (inspected, peak_kib) = measure(Command::of([LOADPROOF, "inspect"]).arg(&path))?;

    let (ratio, peak_mib) = (inspected.div_duration_f64(hashed), peak_kib >> 10);
    println!("5 GiB: inspect {inspected:.2?} in {peak_mib} MiB, sha256sum {hashed:.2?}: {ratio:.2} times as long");
    ensure!(ratio <= 1.2, "inspect takes {ratio:.2} times as long");
    ensure!((1..64 << 10).contains(&peak_kib), "inspect needs {peak_kib} KiB");
    Ok(())
}

/// A sound Docker archive whose one layer is a hole in the file, so that it needs no disk.
fn write_large_archive(path: &Path) -> Result<()> {
    // `head -c 5G /dev/zero | sha256sum`
    let diff_id = "sha256:7f06c62352aebd8125b2a1841e2b9e1ffcbed602f381c3dcb3200200e383d1d5";
    let config = json!({"os": "linux", "architecture": "amd64", "rootfs": {"type": "layers", "diff_ids": [diff_id]}});
    let manifest = json!([{"Config": "config.json", "RepoTags": ["large:v1"], "Layers": ["layer.tar"]}]);
    let mut file = File::create(path)?;
    file.write_all(header("layer.tar", LAYER_BYTES).as_bytes())?;
    file.seek(SeekFrom::Current(LAYER_BYTES.try_into()?))?;
    let mut rest = tar::Builder::new(file);
    for (name, text) in [("config.json", config.to_string()), ("manifest.json", manifest.to_string())] {
        rest.append(&header(name, text.len() as u64), text.as_bytes())?;
    }
    Ok(rest.finish()?)
}

/// How long a command takes, and the last peak of its resident memory that Linux reported, in KiB.
fn measure(command: Command) -> Result<(Duration, u64)> {
    let started = Instant::now();
    let mut child = command.to_process().stdout(Stdio::null()).spawn().with_context(|| command.to_string())?;
    let mut peak = 0;
    loop {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let reported = status.split_once("VmHWM:").and_then(|(_, rest)| rest.split_whitespace().next()?.parse().ok());
        peak = reported.unwrap_or(peak);
        if let Some(status) = child.try_wait()? {
            ensure!(status.success(), "`{command}` ended with {status}");
            return Ok((started.elapsed(), peak));
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}
