//! The first page of `--help`, which lists the commands by who needs them. clap knows only one list.

use clap::Command;

const GROUPS: [(&str, &[&str]); 4] = [
    ("If you run your own images in a local cluster", &["load", "images", "unload", "verify", "why", "inspect"]),
    (
        "If you test kind, k3d, a runtime or a node image",
        &["doctor", "list", "conformance", "compare", "bisect", "report-bug", "clean"],
    ),
    ("If you release one of those", &["matrix", "gate", "history"]),
    ("If you work on loadproof", &["selftest", "lab"]),
];

pub(crate) fn grouped(command: Command) -> Command {
    let (heading, literal) = (command.get_styles().get_header(), command.get_styles().get_literal());
    let mut list = String::new();
    for (title, names) in GROUPS {
        list += &format!("{heading}{title}:{heading:#}\n");
        for name in names {
            let about = command.find_subcommand(name).and_then(Command::get_about).expect("each has a summary");
            list += &format!("  {literal}{name:11}{literal:#}  {about}\n");
        }
        list.push('\n');
    }
    let template = format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{list}{heading}Options:{heading:#}\n{{options}}{{after-help}}"
    );
    command.help_template(template)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn every_command_is_in_a_group() {
        let command = crate::Cli::command();
        let help = super::grouped(command.clone()).render_help().to_string();
        for shown in command.get_subcommands().filter(|inner| !inner.is_hide_set()) {
            assert!(help.contains(&format!("\n  {} ", shown.get_name())), "{help}");
        }
    }
}
