//! Chooses the fix for each fault that `verify` finds. Pure.

use std::collections::{BTreeMap, BTreeSet};

use loadproof_cluster::command::quote;
use loadproof_model::{
    finding::{Finding, FindingId},
    text::short_id,
};
use serde::Serialize;

use super::{requests::AskedImage, table::by_image};
use crate::fix::{Fix, nodes::Nodes};

/// What to do about one kind of finding about one image.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Mend {
    /// The kind of finding.
    pub id: FindingId,
    /// The image.
    pub image: String,
    /// What to do, where no command can be given or one is not enough.
    pub advice: Option<String>,
    /// The commands.
    #[serde(flatten)]
    pub fix: Fix,
}

/// One fault of one image.
struct Fault<'a> {
    nodes: Nodes<'a>,
    name: &'a str,
    /// `None` in a listing.
    asked: Option<&'a AskedImage>,
    /// The nodes that have it.
    on: Vec<&'a str>,
}

/// `findings` are those about the nodes.
pub(super) fn of(findings: &[Finding], nodes: Nodes, asked: &[AskedImage]) -> Vec<Mend> {
    let asked: BTreeMap<&str, &AskedImage> = asked.iter().map(|image| (&*image.request.name, image)).collect();
    let mut mends = Vec::new();
    for (name, findings) in by_image(findings) {
        for id in findings.iter().map(|found| found.id).collect::<BTreeSet<_>>() {
            let on = findings.iter().filter(|found| found.id == id).filter_map(|found| found.node.as_deref());
            let on = Vec::from_iter(on.collect::<BTreeSet<_>>());
            let (advice, fix) = match nodes.cluster {
                Some(_) => Fault { nodes, name, asked: asked.get(name).copied(), on }.steps(id),
                None => (Some(from_afar(id, name)), Fix::default()),
            };
            mends.push(Mend { id, image: name.to_owned(), advice, fix });
        }
    }
    mends
}

/// Advice, and the commands.
type Steps = (Option<String>, Fix);

impl Fault<'_> {
    fn steps(&self, id: FindingId) -> Steps {
        let (nodes, name) = (self.nodes, self.name);
        let advised = |advice: &str, fix| (Some(advice.to_owned()), fix);
        match id {
            FindingId::MalformedName => (None, self.on_each(|node| nodes.remove_name(node, name))),
            FindingId::Misnamed | FindingId::Truncated => match nodes.add_name(name, &self.on) {
                fix if fix.is_empty() => self.bring(),
                fix => advised("for a lasting fix, build the image under the whole name that the node looks for", fix),
            },
            FindingId::WrongPlatform => advised("build or pull it for the nodes' platform, and load it", self.build()),
            FindingId::Unrunnable if let Some((repository, digest)) = name.split_once('@') => {
                let tagged = format!("{repository}:{}", short_id(digest));
                let advice = "containerd cannot run a loaded image that has no tag; load it under one next time";
                advised(advice, self.on_each(|node| nodes.tag(node, name, &tagged)))
            }
            FindingId::Incomplete | FindingId::Unrunnable => {
                let (advice, fix) = self.bring();
                (advice, nodes.replace_broken(name, &self.on, fix))
            }
            FindingId::WrongContent if nodes.survey.expected_id(name).is_none() => {
                advised("only you know which build is meant: build or pull that one, and load it", Fix::default())
            }
            FindingId::PullRequired => {
                let id = self.on.first().and_then(|node| nodes.survey.refusal(node, name)).map_or("", |(id, _)| id);
                advised("a pod with the name and the secret of that pull can use it", nodes.give_a_new_id(name, id))
            }
            FindingId::Missing => self.bring(),
            // The name leads to other content, so only the source of the right one will do.
            _ if self.asked.is_some_and(|asked| asked.archive.is_some()) => self.bring(),
            _ => (None, nodes.load(name)),
        }
    }

    /// From the archive, the host, another node or the registry, whichever is the first to have it.
    fn bring(&self) -> Steps {
        if let Some(archive) = self.asked.and_then(|asked| asked.archive.as_ref()) {
            return (None, self.nodes.load_archive(archive, self.name));
        }
        let (survey, name) = (self.nodes.survey, self.name);
        let must_be_loaded = self.asked.is_some_and(AskedImage::must_be_loaded);
        let fix = self.nodes.supply(name, &self.on);
        if !fix.is_empty() {
            let is_own = must_be_loaded || survey.host_image(name).is_some();
            return ((!is_own).then(|| leave_out(name)), fix);
        }
        let nearest = survey.nearest(name).map(|near| format!("{near}; ")).unwrap_or_default();
        match must_be_loaded {
            true => (Some(format!("{nearest}no node will pull it, so build it and load it")), fix.or(|| self.build())),
            false => (Some(format!("{nearest}if it is your own, build it and load it; {}", leave_out(name))), fix),
        }
    }

    fn build(&self) -> Fix {
        self.nodes.build(self.name, self.nodes.survey.evidence.first().map(|evidence| &*evidence.platform))
    }

    fn on_each(&self, fix: impl Fn(&str) -> Fix) -> Fix {
        self.on.iter().map(|node| fix(node)).fold(Fix::default(), Fix::and)
    }
}

pub(super) fn leave_out(name: &str) -> String {
    format!("if nodes pull it, pass --local-only or --ignore {}", quote(name))
}

/// For a cluster whose nodes cannot be entered, and whose way to load is not known.
fn from_afar(id: FindingId, name: &str) -> String {
    match id {
        FindingId::MalformedName => "remove that name with `crictl rmi` on the node".to_owned(),
        FindingId::Missing => format!("load it with this cluster's own tool; {}", leave_out(name)),
        _ => "remove it with `crictl rmi` on the node, and load or push it again".to_owned(),
    }
}
