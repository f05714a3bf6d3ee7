use rstest::rstest;

use super::*;
use crate::exit::Exit;

fn parse(text: &str) -> anyhow::Result<Policy> {
    Policy::parse(&UserFile::new("policy.toml", text), &catalogue())
}

#[rstest]
#[case(format!("{POLICY}allow-skips = ['t/slwo']"), "3: unknown scenario or check `t/slwo`; did you mean `t/slow`?")]
#[case(POLICY.replace("'s'", "'x'"), "2: unknown scenario `x`")]
#[case(POLICY.replace("'s'", ""), "2: `scenarios` is empty")]
#[case(POLICY.replace("podman", "docker"), "1: the cell `kind-docker` is named twice")]
#[case(POLICY.replace("podman", "podmn"), "1: unknown cell `kind-podmn`; did you mean `kind-podman`?")]
#[case(POLICY.replace("podman", "podman-/") + "[cell.'kind-podman-/']", "1: the name `kind-podman-/` may hold only")]
#[case(format!("{POLICY}[cell.k3d-docker]"), "3: `[cell.k3d-docker]` is not in `cells`")]
#[case(format!("{POLICY}cell.kind-docker.version = 'latest'"), "3: `latest` is not a version")]
#[case(format!("{POLICY}[cell]\nkind-docker.on-trial = true\nkind-podman.on-trial = true"), "1: every cell is on trial")]
#[case("cells = []\nscenarios = []".into(), "1: `cells` is empty")]
#[case(format!("{POLICY}allow_lab = true"), "3: unknown key `allow_lab`; did you mean `allow-lab`?")]
#[case(format!("{POLICY}[cell.kind-docker]\nversoin = '1'"), "4: unknown key `versoin`; did you mean `version`?")]
#[case(POLICY.replace("kind-docker", "mine") + "[cell.mine]", "1: the name `mine` does not tell the provider")]
fn a_mistake_names_its_line(#[case] text: String, #[case] message: &str) {
    let error = parse(&text).unwrap_err();
    assert!(error.to_string().starts_with(&format!("policy.toml:{message}")), "{error}");
    assert_eq!(Exit::of_error(&error), Exit::BadInput);
}

#[test]
fn a_cell_with_scenarios_of_its_own_takes_neither_the_profile_nor_its_shards() {
    let policy = parse(&format!("{POLICY}profile = 'full'\nshards = 2\ncell.kind-podman.scenarios = ['t']")).unwrap();
    let settings = Vec::from_iter(policy.cells.iter().map(|cell| (&*cell.scenarios[0], cell.profile, cell.shards)));
    assert_eq!(settings, [("s", Some(Profile::Full), 2), ("t", None, 1)]);
}
