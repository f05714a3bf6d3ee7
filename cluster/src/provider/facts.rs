//! What differs between providers and needs no code.

/// Something that a check may need, and that not every provider has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray)]
#[non_exhaustive]
pub enum Capability {
    /// Its loader can load onto some nodes only.
    ChosenNodes,
    /// Its loader has a second mode, which goes straight to the nodes.
    DirectImport,
    /// It can add a node to a running cluster.
    AddNode,
    /// Its nodes run the kubelet and the store as systemd services, which can restart alone.
    Services,
    /// Its nodes ship no images, and import the archives in a folder as they start.
    AirGapFolder,
    /// An image that its nodes need at start can be given another name before they do.
    ChosenPreloads,
    /// Its loader stores an image for another processor, if the nodes' store takes it.
    ForeignImages,
}

/// Where a node keeps a log.
#[derive(Clone, Copy, Debug)]
pub enum Log {
    /// In systemd's journal.
    Journal,
    /// In what its container prints.
    Container,
    /// In this file.
    File(&'static str),
}

/// The form that a provider's maintainers ask bugs to be reported in.
#[derive(Debug)]
pub struct BugForm {
    /// What a title begins with.
    pub title: &'static str,
    /// Each heading, in Markdown, with what belongs below it.
    pub sections: &'static [(&'static str, &'static [Topic])],
}

/// Something that a bug's report tells.
#[derive(Clone, Copy, Debug)]
pub enum Topic {
    /// What went wrong.
    Got,
    /// What should have happened.
    Expected,
    /// The commands that show it.
    Steps,
    /// How it was found, and what was not the real thing.
    Remarks,
    /// The versions of the provider and its nodes.
    Provider,
    /// The runtime's version and settings.
    Runtime,
    /// The host.
    System,
}

/// One provider's constants.
#[derive(Debug)]
pub struct Facts {
    /// What it can do.
    pub capabilities: &'static [Capability],
    /// Whether a run that names no provider has it even where it is not installed.
    pub is_always_run: bool,
    /// Its repository on GitHub.
    pub repository: &'static str,
    /// How to report a bug there.
    pub bug_form: BugForm,
    /// The file of a release that has a program's SHA-256, with `{asset}` for the program's file.
    pub checksums: &'static str,
    /// Its releases, oldest first, with spaces between them.
    pub releases: &'static str,
    /// Whether its release process sets its default node image, which a plain build of the same source then lacks.
    pub gets_its_default_node_when_released: bool,
    /// The version to use when the user has none and names none.
    pub pinned_version: &'static str,
    /// The `kind:` of its configuration file, if it has one.
    pub(crate) config_kind: Option<&'static str>,
    /// The caller's variables that it must get in a keeper too.
    pub variables: &'static [&'static str],
    /// The variables that say where it keeps its own files, if it has any.
    pub(super) home_variables: &'static [&'static str],
    /// The variable that names a cluster in place of its flag, if it has one.
    pub(crate) name_variable: Option<&'static str>,
    /// What a context's name has before the cluster's.
    pub context_prefix: &'static str,
    /// Where the API server listens in its container.
    pub(crate) api_port: u16,
    /// Whether it gives its nodes the addresses after the network's gateway, and does not leave that to the runtime.
    pub chooses_addresses: bool,
    /// The label that holds a container's cluster.
    pub cluster_label: &'static str,
    /// The label that holds a container's role.
    pub role_label: &'static str,
    /// The roles of Kubernetes nodes, the control plane's first. A node's name holds its role, which may be empty.
    pub node_roles: &'static [&'static str],
    /// The start of each command that a load may not wait for, in its order. The last only tidies up.
    pub load_steps: &'static [&'static str],
    /// How to create a cluster whose kubelets collect no images, if by default they do.
    pub to_stop_collection: Option<&'static str>,
    /// On a control-plane node: an administrator's kubeconfig.
    pub(crate) kubeconfig: &'static str,
    /// On a control-plane node: the folders of manifests whose images it ships.
    pub manifest_folders: &'static [&'static str],
    /// On a node: the kubelet's configuration, if a restart of the kubelet alone reads it again.
    pub kubelet_config: Option<&'static str>,
    /// On a node: where the store reads its settings for registries, with no restart.
    pub registry_settings: &'static str,
    /// On a node: the kubelet's log.
    pub(crate) kubelet_log: Log,
    /// On a node: the store's log.
    pub(crate) store_log: Log,
}
