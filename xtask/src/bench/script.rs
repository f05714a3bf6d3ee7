//! Times `stories.sh`, which makes the same claims as the reported failures' stories without loadproof.

use std::{env, fs, path::Path, time::Duration};

use anyhow::{Context, Result, anyhow};
use loadproof_cluster::{plan::CellPlan, progress};
use loadproof_harness::fixture::{Architecture, Archive, Fixture, Shape};
use loadproof_model::cell::{ProviderKind, RuntimeKind};

const SCRIPT: &str = include_str!("stories.sh");

/// More than the script uses.
const FIXTURES: usize = 64;

/// The flags that choose the checks whose claims the script makes.
pub(super) fn check_flags() -> Vec<String> {
    let mut cases = loadproof_scenarios::suite().cases(ProviderKind::Kind, RuntimeKind::Docker);
    cases.retain(|case| case.is_seed && !case.check.is_provoked() && case.scenario != "host-setup");
    cases.iter().filter(|case| case.name != "upgrade-controller").map(|case| format!("--check={}", case.id())).collect()
}

pub(super) async fn measure(plan: &CellPlan, kubectl: &Path) -> Result<Duration> {
    let _step = progress::step("the stories as a shell script");
    let (folder, prefix) = (tempfile::tempdir()?, format!("bench{}", std::process::id()));
    for number in 1..=FIXTURES {
        let fixture = Fixture::new(&number.to_string(), Shape::OneLayer, Architecture::HOST);
        fs::write(folder.path().join(format!("{number}.id")), fixture.id())?;
        Archive::docker(&[fixture.named(format!("{prefix}/fixture:{number}"))])
            .write(&folder.path().join(format!("{number}.tar")))?;
    }
    for (name, program) in [("kind", &*plan.provider.program), ("docker", &plan.runtime.program), ("kubectl", kubectl)]
    {
        std::os::unix::fs::symlink(program, folder.path().join(name))?;
    }
    let sidecar = |image: &Result<String, String>| image.clone().map_err(|why| anyhow!(why));
    fs::write(folder.path().join("stories.sh"), SCRIPT)?;
    let script = plan.runtime.command_inside("bash").arg("stories.sh").dir(folder.path());
    let script = script
        .env("PATH", format!("{}:{}", folder.path().display(), env::var("PATH")?))
        .env("PREFIX", prefix)
        .env("NODE_IMAGE", &plan.nodes.image)
        .env("REGISTRY_IMAGE", sidecar(&plan.sidecars.registry)?)
        .env("PROXY_IMAGE", sidecar(&plan.sidecars.proxy)?);
    let record = script.deadline(Duration::from_secs(3600)).run().await?;
    let elapsed = record.elapsed;
    record.into_stdout().context("a script that does not pass is no measurement").map(|_| elapsed)
}
