//! Witnesses, and the judging of what they saw.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::{Debug, Display},
    hash::Hash,
    path::Path,
    str::FromStr,
    time::Duration,
};

use anyhow::Result;
use jiff::civil::Date;
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{self, ContainerStatus, Pod, ServiceAccount},
};
use kube::{Api, Client};
use loadproof_harness::{
    command::Record,
    finding::{Finding, FindingId, Witness},
    judge::{
        self, Claim, Content, Evidence, Expectation, Judgement, Promise, Wanted,
        hops::{self, Hop},
        preloaded,
        route::Request,
    },
    known_faults::{self, KnownFault, KnownFaults},
    node,
    plan::{ImageStore, NodeOrigin, ProviderKind, RuntimeKind},
    report::{CellReport, CheckReport, Report},
    witness::{
        self,
        collection::{self, Collection},
        job::{Course, Follower},
        pod::{self, Outcome, Probe},
        status::{Status, StatusImage},
        store::{self, CriImage, Details, Store},
        system::Use,
    },
};
use schemars::JsonSchema;
use semver::{Version, VersionReq};
use serde::{Serialize, de::DeserializeOwned};
use strum::{ParseError, VariantArray, VariantNames};

// loadproof_harness::witness::collection
fields! { closed Collection { removals: Vec<String>, thresholds: String } }
impls! { Collection: Clone, Debug, Default, DeserializeOwned, PartialEq, Serialize, Send, Sync; }
values! { Collection::removal_of: for<'s> fn(&'s Collection, &str) -> Option<&'s str>; }
calls! {
    async collection::observe(node: &node::Node, client: &Client) -> Result<Collection>;
    async collection::kubelet_config(client: &Client, node: &str) -> Result<serde_json::Value>;
}

// loadproof_harness::witness::job
fields! { open Course { uids: Vec<String>, job: Option<Job>, pod: Option<Pod> } }
impls! {
    Follower: Send;
    Course: Clone, Debug, Default, Send, Sync;
}
values! { Course::hops: fn(&Course, usize) -> Vec<Hop>; }
calls! {
    async Follower::begin(client: &Client, namespace: &str, selector: &str) -> Result<Follower>;
    async Follower::end(this: Follower) -> Result<Course>;
}

// loadproof_harness::witness::pod
variants! { open Outcome {
    Printed(String), NeverPull, PullFailed(String), Unrunnable(String), NoSuchCommand(String), Unsure(String)
} }
fields! { closed Probe {
    name: String, node: String, images: Vec<String>, container: serde_json::Value, millicores: usize
} }
impls! {
    Outcome: Clone, Debug, DeserializeOwned, PartialEq, Serialize, Send, Sync;
    Probe: Clone, Debug, Send, Sync;
}
values! {
    Probe::with: fn(Probe, &str, serde_json::Value) -> Probe;
    Probe::spec: fn(&Probe) -> serde_json::Value;
    Probe::manifest: fn(&Probe) -> serde_json::Value;
    pod::stuck: fn(&ContainerStatus) -> Option<Outcome>;
}
calls! {
    fn Probe::new(name: &str, node: &str, images: impl IntoIterator<Item = impl Into<String>>) -> Probe;
    async Probe::observe(this: &Probe, pods: &Api<Pod>) -> Result<BTreeMap<String, Outcome>>;
    async Probe::start(this: &Probe, pods: &Api<Pod>) -> Result<BTreeMap<String, Outcome>>;
    async Probe::remove(this: &Probe, pods: &Api<Pod>) -> Result<()>;
    async pod::await_admission(accounts: Api<ServiceAccount>, limit: Duration) -> Result<()>;
    async pod::outcomes(pods: &Api<Pod>, pod: &Pod) -> Result<BTreeMap<String, Outcome>>;
    async pod::first_line(pods: &Api<Pod>, pod: &str, container: &str) -> Result<String>;
}

// loadproof_harness::witness::status
fields! { closed Status { images: Vec<StatusImage> } }
fields! { closed StatusImage { names: Vec<String>, size: u64 } }
impls! {
    Status: Clone, Debug, Default, DeserializeOwned, PartialEq, Serialize, Send, Sync;
    StatusImage: Clone, Debug, Default, DeserializeOwned, PartialEq, Serialize, Send, Sync;
}
values! {
    witness::status::MOST_NAMES: usize;
    witness::status::DEFAULT_MOST_IMAGES: usize;
    Status::of: fn(&v1::Node) -> Status;
    Status::find: for<'s> fn(&'s Status, &str) -> Option<&'s StatusImage>;
}
calls! {
    async witness::status::observe(client: &Client, node: &str) -> Result<Status>;
    local witness::status::caught_up(client: &Client, node: &str, limit: Duration,
        has_caught_up: impl Fn(&Status) -> bool) -> Option<Status>;
    async witness::status::caught_up(client: &Client, node: &str, limit: Duration,
        has_caught_up: impl Fn(&Status) -> bool + Send + Sync) -> Option<Status>;
}

// loadproof_harness::witness::store
fields! { closed Store { names: BTreeSet<String>, details: BTreeMap<String, Details>, images: Vec<CriImage> } }
fields! { closed Details { target: String, platforms: Vec<String>, lacks: Option<String> } }
fields! { closed CriImage { id: String, repo_tags: Vec<String>, repo_digests: Vec<String>, size: u64, pinned: bool } }
impls! {
    Store: Clone, Debug, Default, DeserializeOwned, PartialEq, Serialize, Send, Sync;
    Details: Clone, Debug, Default, DeserializeOwned, PartialEq, Serialize, Send, Sync;
    CriImage: Clone, Debug, Default, DeserializeOwned, PartialEq, Serialize, Send, Sync;
}
values! {
    Store::parse: fn(&str, &str, &str, &str) -> Result<Store>;
    Store::resolve: for<'s> fn(&'s Store, &str) -> Option<&'s CriImage>;
    Store::image: for<'s> fn(&'s Store, &str) -> Option<&'s CriImage>;
    CriImage::has_name: fn(&CriImage, &str) -> bool;
}
calls! {
    fn CriImage::names(this: &CriImage) -> impl Iterator<Item = &str>;
    async store::observe(node: &node::Node, focus: &[String]) -> Result<Store>;
    async store::names(node: &node::Node) -> Result<BTreeSet<String>>;
    async store::targets(node: &node::Node, names: &[String]) -> Result<BTreeMap<String, String>>;
}

// loadproof_harness::witness::system
fields! { closed Use { reference: String, user: String, failure: Option<String> } }
impls! { Use: Clone, Debug, PartialEq, Send, Sync; }

// loadproof_harness::judge
fields! { closed Claim { record: Record, promise: Promise } }
variants! { open Promise { Loads, MayRefuse, MustRefuse } }
fields! { closed Content { id: String, marker: Option<String> } }
variants! { open Expectation { Arrives, Stays, Absent } }
fields! { closed Wanted {
    name: String, content: Option<Content>, earlier: Vec<Content>, expectation: Expectation, nodes: Option<Vec<String>>
} }
fields! { closed Evidence {
    node: String, platform: String, store: Option<Store>, pods: BTreeMap<String, Outcome>,
    collection: Option<Collection>, emulated: Vec<String>
} }
fields! { closed Judgement { findings: Vec<Finding>, doubts: Vec<String> } }
impls! {
    Claim: Clone, Debug, PartialEq, Send, Sync;
    Promise: Clone, Copy, Debug, Eq, PartialEq, Send, Sync;
    Content: Clone, Debug, PartialEq, Send, Sync;
    Expectation: Clone, Copy, Debug, Eq, PartialEq, Send, Sync;
    Wanted: Clone, Debug, PartialEq, Send, Sync;
    Evidence: Clone, Debug, Default, PartialEq, Send, Sync;
    Judgement: Clone, Debug, Default, PartialEq, Send, Sync;
}
values! {
    judge::near_names: fn(&str, Option<&str>, &Store) -> Vec<String>;
    Wanted::new: fn(&str, Option<Content>) -> Wanted;
    Wanted::lookup_name: fn(&Wanted) -> String;
    Wanted::is_about: fn(&Wanted, &str) -> bool;
    judge::judge: fn(&[Wanted], Option<&Claim>, &[Evidence]) -> Judgement;
    judge::focus: fn(&[Wanted]) -> Vec<String>;
    judge::lookup_name: fn(&str) -> String;
}
calls! {
    fn ['a] judge::malformed_names(node: &str, witness: Witness, names: impl IntoIterator<Item = &'a str>)
        -> Vec<Finding>;
}

// loadproof_harness::judge::hops
fields! { closed Hop { place: &'static str, names: Vec<String> } }
impls! { Hop: Clone, Debug, PartialEq, Send, Sync; }
values! {
    hops::judge: fn(&str, &[Hop]) -> Option<Finding>;
    hops::recreated: fn(&str, &[String]) -> Option<Finding>;
}

// loadproof_harness::judge::preloaded
values! {
    preloaded::unresolvable: fn(&str, &[Use], &Store, &[Request]) -> Vec<Finding>;
    preloaded::pulls: fn(&[Use], &[Request]) -> Option<Finding>;
}

// loadproof_harness::judge::route
impls! { Request: Clone, Debug, Display, Eq, Ord, PartialEq, PartialOrd, Send, Sync; }

// loadproof_harness::judge::status
values! {
    judge::status::judge: fn(&str, &[String], &Store, &Status, Option<usize>) -> Vec<Finding>;
    judge::status::disagreement: fn(&str, &Store, &Status, Option<usize>) -> Option<String>;
}

// loadproof_harness::finding
variants! { open FindingId {
    Missing, Merged, Swapped, Stale, WrongContent, WrongPlatform, Incomplete, Misnamed, Truncated, Unrunnable,
    Unexpected, Removed, GarbageCollected, PulledAnyway, PullMisrouted, PreloadedUnresolvable, Recreated, MalformedName,
    StatusMismatch, FalseSuccess, FalseFailure, LoadFailed, Hung, ListingChanged
} }
variants! { open Witness { Store, Pod, Status } }
fields! { open Finding {
    id: FindingId, node: Option<String>, image: Option<String>, message: String, evidence: Vec<String>,
    witnesses: Vec<Witness>
} }
impls! {
    FindingId: Clone, Copy, Debug, DeserializeOwned, Display, Eq, FromStr<Err = ParseError>, Hash, JsonSchema, Ord,
        PartialEq, PartialOrd, Serialize, TryFrom<&'static str, Error = ParseError>, VariantArray, VariantNames, Send,
        Sync;
    Witness: Clone, Copy, Debug, DeserializeOwned, Display, Eq, FromStr<Err = ParseError>, Hash, JsonSchema, Ord,
        PartialEq, PartialOrd, Serialize, TryFrom<&'static str, Error = ParseError>, VariantArray, VariantNames, Send,
        Sync;
    Finding: Clone, Debug, DeserializeOwned, JsonSchema, PartialEq, Serialize, Send, Sync;
}
values! {
    Finding::on: fn(Finding, &str) -> Finding;
    Finding::about: fn(Finding, &str) -> Finding;
    Finding::seen_by: fn(Finding, Witness) -> Finding;
}
calls! {
    fn Finding::new(id: FindingId, message: impl Into<String>) -> Finding;
    fn Finding::because(this: Finding, evidence: impl Into<String>) -> Finding;
}

// loadproof_harness::known_faults
fields! { open KnownFault {
    id: String, summary: String, link: Option<String>, avoid: String, checks: Vec<String>,
    findings: BTreeSet<FindingId>, loader_says: Option<String>, control: Option<String>, reproducer: Option<String>,
    expires: Option<Date>, unverified: bool, intermittent: bool, provider: Option<ProviderKind>,
    versions: Option<VersionReq>, runtime: Option<RuntimeKind>, image_store: Option<ImageStore>,
    containerd: Option<VersionReq>, node_image: Option<String>, nodes: Option<NodeOrigin>, loader: Option<String>
} }
impls! {
    KnownFault: Clone, Debug, Default, DeserializeOwned, PartialEq, Serialize, Send, Sync;
    KnownFaults: Clone, Debug, Default, DeserializeOwned, PartialEq, Serialize, Send, Sync;
}
values! {
    KnownFault::strikes_anywhere: fn(&KnownFault) -> bool;
    KnownFault::holds_in: fn(&KnownFault, &CellReport) -> bool;
    KnownFault::is_given_away_in: fn(&KnownFault, &CheckReport) -> bool;
    known_faults::release_of: fn(&str) -> Option<Version>;
    KnownFaults::parse: fn(&str, &str, &[String]) -> Result<KnownFaults>;
    KnownFaults::read: fn(&Path, &[String]) -> Result<KnownFaults>;
    KnownFaults::extend: fn(&mut KnownFaults, KnownFaults);
    KnownFaults::expected: for<'s> fn(&'s KnownFaults, &CellReport, &str) -> Vec<&'s KnownFault>;
    KnownFaults::apply: fn(&KnownFaults, &CellReport, &mut CheckReport);
    known_faults::entries_for_new_failures: fn(&Report) -> String;
}
calls! { fn KnownFaults::iter(this: &KnownFaults) -> impl Iterator<Item = &KnownFault>; }
