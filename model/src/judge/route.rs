//! Judges the way that a pull took, by what the registry and the proxy recorded.

use std::{collections::BTreeSet, fmt};

use crate::{
    finding::{Finding, FindingId},
    reference::Reference,
};

/// One request in a sidecar's record.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Request {
    method: String,
    target: String,
}

/// What was recorded while a node pulled.
#[derive(Clone, Debug, Default)]
pub struct Traffic {
    /// The registry's record.
    pub at_registry: Vec<Request>,
    /// The proxy's record.
    pub at_proxy: Vec<Request>,
}

impl Request {
    /// Reads `METHOD TARGET`. A connection that closed with no request, which squid records too, gives `None`.
    pub fn parse(line: &str) -> Option<Self> {
        let mut words = line.split_whitespace().map(str::to_owned);
        let (method, target) = (words.next()?, words.next()?);
        let is_request = method.bytes().all(|byte| byte.is_ascii_uppercase()) && !target.starts_with("error:");
        is_request.then_some(Self { method, target })
    }

    /// The host that a proxy was asked for, without its port.
    pub fn host(&self) -> &str {
        self.target.trim_start_matches("http://").split([':', '/']).next().unwrap_or_default()
    }

    /// Whether a proxy was asked for this image's own registry.
    pub fn is_to_the_registry_of(&self, image: &Reference) -> bool {
        match image.registry.as_str() {
            "docker.io" => self.host() == "registry-1.docker.io",
            registry => registry.split(':').next() == Some(self.host()),
        }
    }

    fn is_for_the_manifest_of(&self, image: &Reference) -> bool {
        let version = image.digest.as_deref().or(image.tag.as_deref()).unwrap_or("latest");
        let path = self.target.split('?').next().unwrap_or_default();
        path.ends_with(&format!("/v2/{}/manifests/{version}", image.path))
    }
}

impl fmt::Display for Request {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.method, self.target)
    }
}

/// A finding unless the pull of `image` went straight to the registry at `address`, under its whole name.
pub fn judge(image: &Reference, address: &str, traffic: &Traffic) -> Option<Finding> {
    let misrouted = |how: String| Finding::new(FindingId::PullMisrouted, format!("the pull of {image} {how}"));
    if let Some(request) = traffic.at_proxy.iter().find(|request| request.is_for_the_manifest_of(image)) {
        let finding = misrouted("went to the proxy, not straight to the registry".to_owned());
        let host = request.host();
        let fix = format!("NO_PROXY must list the name {host}: a subnet does not cover the names that resolve into it");
        return Some(with_requests(finding, [request]).because(fix));
    }
    if traffic.at_registry.iter().any(|request| request.is_for_the_manifest_of(image)) {
        return None;
    }
    let finding = misrouted(format!("never reached {address}, where the node was told to look"));
    Some(with_requests(finding, traffic.at_proxy.iter().filter(|request| request.is_to_the_registry_of(image))))
}

/// Adds each of the proxy's requests as evidence, once.
pub(super) fn with_requests<'a>(finding: Finding, requests: impl IntoIterator<Item = &'a Request>) -> Finding {
    let requests = BTreeSet::from_iter(requests);
    requests.iter().fold(finding, |finding, request| finding.because(format!("the proxy recorded {request}")))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    const SERVED: &str = "HEAD /v2/team/app/manifests/v1?ns=docker.io HTTP/1.1";
    const TO_THE_HUB: &str = "CONNECT registry-1.docker.io:443";

    #[rstest]
    #[case::served_beside_another_checks_request(SERVED, TO_THE_HUB, None)]
    #[case::past_the_mirror("HEAD /v2/team/app/manifests/v10", TO_THE_HUB, Some(""))]
    #[case::the_proxy_first(
        SERVED,
        "HEAD http://mirror:5000/v2/team/app/manifests/v1?",
        Some("NO_PROXY must list the name mirror: a subnet does not cover the names that resolve into it")
    )]
    fn a_misrouted_pull_shows_its_way(#[case] served: &str, #[case] proxied: &str, #[case] advice: Option<&str>) {
        let [at_registry, at_proxy] = [served, proxied].map(|line| Vec::from_iter(Request::parse(line)));
        let finding = judge(&"team/app:v1".parse().unwrap(), "mirror:5000", &Traffic { at_registry, at_proxy });
        let expected = advice.map(|advice| (FindingId::PullMisrouted, format!("the proxy recorded {proxied}{advice}")));
        assert_eq!(finding.map(|finding| (finding.id, finding.evidence.concat())), expected);
    }

    #[test]
    fn a_registry_is_known_by_its_host_without_the_port() {
        let request = Request::parse("CONNECT x.test:443").unwrap();
        let is_to = |image: &str| request.is_to_the_registry_of(&image.parse().unwrap());
        assert_eq!(["x.test:5000/app", "y.test/app", "app"].map(is_to), [true, false, false]);
    }

    #[test]
    fn a_connection_with_no_request_is_none() {
        assert_eq!(Request::parse("- error:transaction-end-before-headers"), None);
        assert_eq!(Request::parse("NONE error:invalid-request"), None);
    }
}
