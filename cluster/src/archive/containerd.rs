//! The versions of containerd that read an archive differently.

use std::str::FromStr;

use loadproof_model::Error::BadInput;
use serde::Serialize;
use strum::Display;

/// A major version of containerd.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, Serialize)]
pub enum Containerd {
    /// 1.7, as 1.7.24 behaves.
    #[strum(serialize = "1.7")]
    #[serde(rename = "1.7")]
    V1,
    /// 2, as 2.3.4 behaves. Current nodes of kind and k3d have it.
    #[default]
    #[strum(serialize = "2")]
    #[serde(rename = "2")]
    V2,
}

impl FromStr for Containerd {
    type Err = loadproof_model::Error;

    fn from_str(version: &str) -> Result<Self, Self::Err> {
        match version.trim_start_matches('v').split('.').collect::<Vec<_>>()[..] {
            ["1"] | ["1", "7", ..] => Ok(Self::V1),
            ["2", ..] => Ok(Self::V2),
            _ => Err(BadInput("choose containerd 1.7 or 2".to_owned())),
        }
    }
}
