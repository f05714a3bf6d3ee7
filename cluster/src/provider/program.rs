//! Asks a provider's program about itself.

use std::{path::Path, time::Duration};

use anyhow::Result;
use loadproof_model::cell::ProviderKind;

use crate::command::Command;

/// What it prints for these arguments. Whatever files it writes are removed.
pub async fn ask(provider: ProviderKind, program: &Path, arguments: &[&str]) -> Result<String> {
    let home = tempfile::tempdir()?;
    let question = Command::new(program).args(arguments).envs(&super::of(provider).at_home(home.path()));
    Ok(question.deadline(Duration::from_secs(30)).output().await?)
}

/// The version on the line that starts with `name`, as in `kind v0.33.0 go1.25` or `k3d version v5.9.0`.
pub fn version_in<'a>(output: &'a str, name: &str) -> Option<&'a str> {
    let lines = output.lines().filter(|line| line.split_whitespace().next() == Some(name));
    let mut words = lines.flat_map(str::split_whitespace).map(|word| word.strip_prefix('v').unwrap_or(word));
    words.find(|word| word.starts_with(|first: char| first.is_ascii_digit()))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("kind v0.33.0 go1.25.1 linux/amd64\n", "kind", Some("0.33.0"))]
    #[case("wrapping 1 call\nkind v0.34.0-alpha.12+0123abc go1.25.1\n", "kind", Some("0.34.0-alpha.12+0123abc"))]
    #[case("k3d version v5-dev\nk3s version v1.32.5-k3s1 (default)\n", "k3d", Some("5-dev"))]
    #[case("k3d version v5.9.0\nk3s version v1.32.5-k3s1 (default)\n", "k3s", Some("1.32.5-k3s1"))]
    #[case("minikube version: v1.38.1\ncommit: 0123abc\n", "minikube", Some("1.38.1"))]
    #[case("k3d version v5.9.0\n", "kind", None)]
    fn the_version_is_the_programs_own_word(#[case] output: &str, #[case] name: &str, #[case] version: Option<&str>) {
        assert_eq!(version_in(output, name), version);
    }
}
