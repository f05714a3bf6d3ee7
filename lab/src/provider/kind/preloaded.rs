//! The images that kind nodes hold from the start. They carry the names that kubeadm expects, whatever is inside.

use serde_json::json;

use crate::{
    parts::{
        NODE_PROGRAMS,
        image::{
            nodes::{DEBIAN, STAND_IN, etcd, kubernetes_programs, pause},
            recipe::{Item, Naming, Recipe, busybox, copy, copy_as, layer, libraries, links, own_files},
        },
    },
    versions::Kubernetes,
};

pub(super) fn images(kubernetes: Kubernetes) -> Vec<Recipe> {
    let (registry, Kubernetes { etcd_tag, coredns_tag, .. }) = (kubernetes.registry(), kubernetes);
    let from_conda = |name: &str| kubernetes_programs(kubernetes, &[name], "usr/local/bin");
    let component = |name: &str, more: Vec<Item>| {
        program(&format!("{registry}/{name}:v{kubernetes}"), name, [from_conda(name), more].concat())
    };
    vec![
        pause(),
        kindnetd(),
        component("kube-apiserver", Vec::new()),
        component("kube-controller-manager", Vec::new()),
        component("kube-scheduler", Vec::new()),
        component("kube-proxy", iptables()),
        program(&format!("{registry}/etcd:{etcd_tag}"), "etcd", etcd(kubernetes, "usr/local/bin")),
        program(&format!("{registry}/coredns/coredns:{coredns_tag}"), "coredns", from_conda("coredns")),
    ]
}

fn kindnetd() -> Recipe {
    let curl = [copy(&DEBIAN, "usr/bin", &["curl"], "bin"), libraries(NODE_PROGRAMS, &["usr/bin/curl"])].concat();
    Recipe {
        naming: Naming::Exact("docker.io/kindest/kindnetd:v0-lab-stand-in".into()),
        config: json!({
            "Entrypoint": ["/bin/kindnetd"],
            "Env": ["PATH=/bin"],
            "Labels": {STAND_IN: "a script that writes the CNI configuration"},
        }),
        layers: vec![layer([busybox(NODE_PROGRAMS), curl, own_files("kindnetd")])],
    }
}

fn program(image: &str, program: &str, files: Vec<Item>) -> Recipe {
    Recipe {
        naming: Naming::Exact(image.to_owned()),
        config: json!({"Entrypoint": [format!("/usr/local/bin/{program}")], "Env": ["PATH=/usr/local/bin"]}),
        layers: vec![layer([files, libraries(NODE_PROGRAMS, &[])])],
    }
}

fn iptables() -> Vec<Item> {
    let names = ["iptables", "iptables-save", "iptables-restore", "ip6tables", "ip6tables-save", "ip6tables-restore"];
    let plugins = "usr/lib/x86_64-linux-gnu/xtables";
    [
        copy(&DEBIAN, "usr/sbin", &["xtables-nft-multi"], "usr/local/bin"),
        links("usr/local/bin", names, "xtables-nft-multi"),
        libraries(NODE_PROGRAMS, &["usr/sbin/xtables-nft-multi"]),
        copy_as(&DEBIAN, plugins, plugins),
    ]
    .concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_image_that_the_node_files_name_is_preloaded() {
        let preloaded: Vec<String> = images(Kubernetes::default()).iter().map(Recipe::name).collect();
        let mut named = Vec::new();
        for item in [own_files("kind-node"), own_files("k3d-node")].concat() {
            let Item::Text { text, .. } = item else { continue };
            let values = text.lines().filter_map(|line| line.split_once("image: ").or(line.split_once("image = ")));
            named.extend(values.map(|(_, name)| name.trim_matches('"').to_owned()));
        }
        assert_eq!(named.len(), 3, "{named:?}");
        assert!(named.iter().all(|name| preloaded.contains(name)), "{named:?}");
    }
}
