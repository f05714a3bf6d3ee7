//! Whether a proxy is what made a node's pull fail.

use loadproof_cluster::{
    command::Command,
    node::Node,
    provider::{self, Capability},
    store,
};
use loadproof_model::{reference::Reference, text};

/// What a proxy, and no registry, answers to `CONNECT`. Go reports the status's text alone.
const REFUSALS: [&str; 5] =
    ["Forbidden", "Proxy Authentication Required", "Bad Gateway", "Service Unavailable", "Gateway Timeout"];

/// The proxy variables of a node's containerd.
#[derive(Clone, Debug, Default)]
pub(super) struct Proxy(pub Vec<String>);

impl Proxy {
    /// Empty if they cannot be read, as the pull's error may be proof enough.
    pub(super) async fn of(node: &Node) -> Self {
        // k3s writes its title over its processes' environment. With no service manager, they got the container's.
        let read = match provider::of(node.provider).has(Capability::Services) {
            true => format!("cat /proc/$(pidof -s {})/environ", store::of(node).daemon()),
            false => "cat /proc/self/environ".to_owned(),
        };
        let environment = node.output(Command::of(["sh", "-c", &read])).await.unwrap_or_default();
        let is_a_proxy = |(name, value): (&str, &str)| name.to_lowercase().ends_with("_proxy") && !value.is_empty();
        let is_set = |variable: &&str| variable.split_once('=').is_some_and(is_a_proxy);
        // k3s hands a variable with this prefix to its containerd alone.
        let variables = environment.split('\0').map(|variable| variable.trim_start_matches("CONTAINERD_"));
        Self(variables.filter(is_set).map(text::without_secrets).collect())
    }

    /// The setting that is to blame for this error, if one is.
    pub(super) fn blamed_for(&self, error: &str, image: &Reference) -> Option<String> {
        let value =
            |name: &'static str| self.0.iter().filter(move |variable| variable.to_lowercase().starts_with(name));
        let setting = value("https_proxy=").chain(value("http_proxy=")).next().cloned();
        if error.contains("proxyconnect") {
            return setting.or_else(|| Some("a proxy".to_owned()));
        }
        let host = if image.registry == "docker.io" { "registry-1.docker.io" } else { &image.registry };
        let bare_host = host.rsplit_once(':').map_or(host, |(bare, _)| bare);
        let mut exempt =
            value("no_proxy=").filter_map(|variable| variable.split_once('=')).flat_map(|(_, list)| list.split(','));
        let is_exempt = exempt.any(|entry| {
            let domain = entry.trim().trim_start_matches(['*', '.']);
            entry == "*" || domain == host || domain == bare_host || bare_host.ends_with(&format!(".{domain}"))
        });
        let is_refused = REFUSALS.iter().any(|words| error.contains(&format!("\": {words}")));
        // A proxy that opens TLS shows a certificate that the node does not trust.
        setting.filter(|_| !is_exempt && (is_refused || error.contains("certificate signed by unknown authority")))
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("example.test/app", r#"Head "https://example.test/v2/": proxyconnect tcp: connection refused"#, true)]
    #[case("example.test/app", r#"Head "https://example.test/v2/": Forbidden"#, true)]
    #[case("registry.inside.test:5000/app", r#"Head "https://registry.inside.test:5000/v2/": Forbidden"#, false)]
    #[case("example.test/app", "unexpected status from HEAD request: 403 Forbidden", false)]
    #[case("app", "pull access denied, repository does not exist", false)]
    fn a_proxy_is_blamed_only_for_its_own_errors(#[case] image: &str, #[case] error: &str, #[case] is_blamed: bool) {
        let proxy =
            Proxy(vec!["HTTPS_PROXY=http://proxy.test:3128".to_owned(), "no_proxy=localhost,.inside.test".to_owned()]);
        assert_eq!(proxy.blamed_for(error, &image.parse().unwrap()).is_some(), is_blamed);
    }
}
