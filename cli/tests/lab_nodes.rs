//! A lab node is privileged, and any local user can reach its address, so it must ask who calls.

mod own_cluster;

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Result, ensure};
use loadproof_cluster::{command::Command, wait};
use own_cluster::{Cluster, in_lab, run, runtime};

const API_SERVER: u16 = 6443;
const KUBELET: u16 = 10250;
const ETCD: [u16; 2] = [2379, 2380];
const KUBE_PROXY_HEALTH: u16 = 10256;

/// With no credentials kubectl would prompt. No server reads these, so the request is anonymous.
const NOBODY: &str = "--username=nobody --password=none";

#[test]
#[ignore = "needs a live cluster: run cargo xtask test"]
fn k3d_lets_in_only_its_administrator() {
    in_lab(&["docker"], "k3d_lets_in_only_its_administrator", async {
        let cluster = Cluster::k3d().await?;
        is_guarded(&format!("k3d-{}-server-0", cluster.name), &[API_SERVER, KUBELET]).await
    });
}

#[test]
#[ignore = "needs a live cluster: run cargo xtask test --long"]
fn kind_lets_in_only_its_administrator() {
    in_lab(&["docker"], "kind_lets_in_only_its_administrator", async {
        let cluster = Cluster::kind(0, &[]).await?;
        let ports = [API_SERVER, KUBELET, ETCD[0], ETCD[1], KUBE_PROXY_HEALTH];
        is_guarded(&format!("{}-control-plane", cluster.name), &ports).await
    });
}

async fn is_guarded(node: &str, may_be_open: &[u16]) -> Result<()> {
    let kubectl = |words: &str| Command::of([&runtime(), "exec", node, "kubectl"]).args(words.split(' '));
    let configz = format!("get --raw /api/v1/nodes/{node}/proxy/configz");
    wait::until("the administrator to reach the kubelet", Duration::from_secs(120), || async {
        ensure!(kubectl(&configz).output().await?.contains("kubeletconfig"));
        Ok(())
    })
    .await?;

    let open =
        ports_beyond_loopback(&run(&[&runtime(), "exec", node, "cat", "/proc/net/tcp", "/proc/net/tcp6"]).await?);
    ensure!(open.contains(&KUBELET) && open.iter().all(|port| may_be_open.contains(port)), "it listens on {open:?}");

    kubectl("create serviceaccount no-rights").output().await?;
    let a_pod = format!("--token={}", kubectl("create token no-rights").output().await?.trim());
    let requests: [(u16, &str, &str, &[&str]); 6] = [
        (KUBELET, "/pods", NOBODY, &["logged in"]),
        (KUBELET, "/pods", &a_pod, &["Forbidden"]),
        (API_SERVER, "/api/v1/secrets", NOBODY, &["logged in", "Forbidden"]),
        (API_SERVER, "/api/v1/secrets", &a_pod, &["Forbidden"]),
        (ETCD[0], "/version", NOBODY, REFUSED_HANDSHAKE),
        (ETCD[1], "/version", NOBODY, REFUSED_HANDSHAKE),
    ];
    for (port, path, caller, refusals) in requests {
        // kubeadm's etcd takes its peers on the node's address alone.
        let host = if port == ETCD[1] && open.contains(&port) { node } else { "127.0.0.1" };
        let server = format!("--kubeconfig=/dev/null --insecure-skip-tls-verify --server=https://{host}:{port}");
        let answer = kubectl(&format!("{server} {caller} get --raw {path}")).run().await?;
        let is_refused = refusals.iter().any(|words| answer.stderr.contains(words));
        ensure!(is_refused, "{path} on port {port} gave none of {refusals:?}: {}", answer.last_words(5));
    }
    Ok(())
}

/// A client may find the connection closed before it reads the alert.
const REFUSED_HANDSHAKE: &[&str] = &["remote error: tls", "broken pipe", "connection reset"];

/// The kernel writes each 32-bit word of an address with its last byte first.
fn ports_beyond_loopback(sockets: &str) -> BTreeSet<u16> {
    const LISTEN: &str = "0A";
    let port_of = |line: &str| {
        let fields = Vec::from_iter(line.split_whitespace());
        let (address, port) = fields.get(1).filter(|_| fields.get(3) == Some(&LISTEN))?.split_once(':')?;
        let is_loopback = address.ends_with("7F") || address == format!("{:0>32}", "01000000");
        u16::from_str_radix(port, 16).ok().filter(|_| !is_loopback)
    };
    sockets.lines().filter_map(port_of).collect()
}
