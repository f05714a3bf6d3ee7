//! What differs between runtimes. Other code asks here, and does not compare their names.

use loadproof_model::cell::RuntimeKind;

/// One runtime's constants.
#[derive(Debug)]
pub struct Facts {
    /// Whether a tool that calls `docker` reaches it with no shim.
    pub answers_to_docker: bool,
    /// Whether it can keep images in containerd's store.
    pub has_a_containerd_store: bool,
    /// Whether its client pulls by itself, and does not leave that to the engine.
    pub client_pulls: bool,
    /// Whether it builds a short name under `localhost/`, and finds one under any registry.
    pub(crate) completes_short_names: bool,
    /// Whether its classic store gives a digest only to an image that has met a registry.
    pub digests_come_from_registries: bool,
    /// Whether its events tell of a command that nobody waited for. podman 4.3's stream breaks under our execs.
    pub tells_of_unawaited_commands: bool,
    /// The variable that makes its client ask a service, if the client otherwise does the work itself.
    pub service_variable: Option<&'static str>,
    /// The flag that it needs for a registry on this machine that speaks plain HTTP.
    pub plain_http_flag: Option<&'static str>,
    /// The flag without which `save` takes further names for tags of the first image.
    pub several_images_flag: Option<&'static str>,
    /// The template with which `info` prints the folder of its storage.
    pub storage_template: &'static str,
}

/// The facts of this runtime.
pub fn of(runtime: RuntimeKind) -> &'static Facts {
    match runtime {
        RuntimeKind::Docker => &Facts {
            answers_to_docker: true,
            has_a_containerd_store: true,
            client_pulls: false,
            completes_short_names: false,
            digests_come_from_registries: true,
            tells_of_unawaited_commands: true,
            service_variable: None,
            plain_http_flag: None,
            several_images_flag: None,
            storage_template: "{{.DockerRootDir}}",
        },
        RuntimeKind::Podman => &Facts {
            answers_to_docker: false,
            has_a_containerd_store: false,
            client_pulls: true,
            completes_short_names: true,
            digests_come_from_registries: false,
            tells_of_unawaited_commands: false,
            service_variable: Some("CONTAINER_HOST"),
            plain_http_flag: Some("--tls-verify=false"),
            several_images_flag: Some("--multi-image-archive"),
            storage_template: "{{.Store.GraphRoot}}",
        },
    }
}
