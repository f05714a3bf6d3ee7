//! Lists an engine's containers, whatever state they are in.

use std::collections::HashMap;

use bollard::{Docker, errors::Error, query_parameters::ListContainersOptions};
use serde::Deserialize;

/// A container in a listing.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Listed {
    names: Option<Vec<String>>,
    labels: Option<HashMap<String, String>>,
}

impl Listed {
    /// Its name.
    pub fn name(&self) -> &str {
        self.names.iter().flatten().next().map_or("", |name| name.trim_start_matches('/'))
    }

    /// Its labels and their values.
    pub fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.labels.iter().flatten().map(|(label, value)| (label.as_str(), value.as_str()))
    }
}

/// Every container of every user of the engine.
pub async fn all(api: &Docker) -> Result<Vec<Listed>, Error> {
    let listed = api.list_containers(Some(ListContainersOptions { all: true, ..Default::default() })).await;
    Ok(serde_json::from_value(super::as_json(listed)?)?)
}

#[cfg(test)]
mod tests {
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::UnixListener,
    };

    use super::*;

    #[tokio::test]
    async fn a_state_that_only_podman_has_hides_no_container() {
        let folder = tempfile::tempdir().unwrap();
        let socket = folder.path().join("mock.sock");
        let mock = UnixListener::bind(&socket).unwrap();
        tokio::spawn(async move {
            let (mut client, _) = mock.accept().await.unwrap();
            let body =
                r#"[{"Names":["/theirs"],"State":"stopped","Labels":null},{"Names":["/ours"],"Labels":{"a":"b"}}]"#;
            assert_ne!(client.read(&mut [0; 4096]).await.unwrap(), 0);
            let answer = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len());
            client.write_all(answer.as_bytes()).await.unwrap();
        });
        let listed = all(&crate::runtime::engine_at(&socket).unwrap()).await.unwrap();
        let seen = Vec::from_iter(listed.iter().map(|one| (one.name(), Vec::from_iter(one.labels()))));
        assert_eq!(seen, [("theirs", vec![]), ("ours", vec![("a", "b")])]);
    }
}
