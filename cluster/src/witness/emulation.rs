//! The emulation witness: the processors whose programs a node's kernel hands to an emulator, by its `binfmt_misc` table.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};

use crate::{command::Command, node::Node};

const TABLE: &str = "/proc/sys/fs/binfmt_misc";
const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";

/// Linux gives its first user namespace this number on every machine.
const FIRST_USER_NAMESPACE: &str = "user:[4026531837]";

/// In hex, as an entry's magic has them: an ELF file's class and byte order, and its machine.
const PROCESSORS: [(&str, &str, &str); 9] = [
    ("0101", "0300", "386"),
    ("0201", "3e00", "amd64"),
    ("0101", "2800", "arm"),
    ("0201", "b700", "arm64"),
    ("0201", "0201", "loong64"),
    ("0201", "0800", "mips64le"),
    ("0201", "1500", "ppc64le"),
    ("0201", "f300", "riscv64"),
    ("0202", "0016", "s390x"),
];

/// Where a node's table can be read.
#[derive(Debug, PartialEq)]
enum Place {
    /// The node has it mounted.
    Node,
    /// In a mount that lasts as long as the reading.
    OwnMount,
    /// This machine has the same kernel.
    Host,
}

/// The platforms that the node's containers can run through an emulator, as in `linux/amd64`.
///
/// It is an error if the node is rootless and in a virtual machine, as its table cannot be read from here.
pub async fn observe(node: &Node) -> Result<Vec<String>> {
    let printed = async |command| node.run(command).await.map(|record| record.stdout);
    let (table, boot_id) = (printed(read(TABLE)).await?, printed(Command::of(["cat", BOOT_ID])).await?);
    let namespace = printed(Command::of(["readlink", "/proc/self/ns/user"])).await?;
    let shares_our_kernel = std::fs::read_to_string(BOOT_ID).is_ok_and(|ours| ours == boot_id);
    let unknown =
        || format!("could not check which emulators {} has, as it is rootless in a virtual machine", node.name);
    let table = match place(&table, namespace.trim(), shares_our_kernel).with_context(unknown)? {
        Place::Node => table,
        Place::Host => read(TABLE).run().await?.stdout,
        Place::OwnMount => {
            // k3s has no `unshare`. A kernel that cannot mount the table has no emulator.
            let folder = format!("/run/loadproof-binfmt-{:016x}", fastrand::u64(..));
            // One script, so that it tidies up even if we are killed.
            let script = "mkdir $0 || exit; mount -t binfmt_misc binfmt_misc $0; \"$@\"; umount $0; rmdir $0; :";
            node.output(Command::of(["sh", "-c", script, &folder]).args(read(&folder).words)).await?
        }
    };
    Ok(platforms_in(&table))
}

/// Prints each line of each file after its path. Its exit status says nothing, as the file `register` cannot be read.
fn read(folder: &str) -> Command {
    Command::of(["grep", "-rs", "", folder])
}

/// Since Linux 6.7, a mount in any other user namespace makes an empty table, which takes the emulators from every pod.
fn place(table: &str, user_namespace: &str, shares_our_kernel: bool) -> Option<Place> {
    match user_namespace {
        _ if !table.is_empty() => Some(Place::Node),
        FIRST_USER_NAMESPACE => Some(Place::OwnMount),
        _ => shares_our_kernel.then_some(Place::Host),
    }
}

fn platforms_in(table: &str) -> Vec<String> {
    let mut files: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for (path, line) in table.lines().filter_map(|line| line.split_once(':')) {
        files.entry(path.rsplit('/').next().unwrap_or(path)).or_default().push(line);
    }
    if files.remove("status").is_none_or(|status| status != ["enabled"]) {
        return Vec::new();
    }
    let processors: BTreeSet<&str> = files.values().filter_map(|entry| processor_of(entry)).collect();
    processors.into_iter().map(|processor| format!("linux/{processor}")).collect()
}

/// Without the flag F, the kernel looks for the emulator among the container's own files.
fn processor_of(entry: &[&str]) -> Option<&'static str> {
    let field = |name: &str| entry.iter().find_map(|line| line.strip_prefix(name));
    let works = entry.contains(&"enabled") && entry.contains(&"offset 0") && field("flags:")?.contains('F');
    let after_elf = field("magic 7f454c46").filter(|_| works)?;
    let seen = (after_elf.get(..4)?, after_elf.get(28..32)?);
    PROCESSORS.iter().find(|(layout, machine, _)| (*layout, *machine) == seen).map(|(.., name)| *name)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    /// Recorded answers: entries as users have published them, of QEMU on Linux and of Rosetta in Docker Desktop.
    const RECORDED: &str = include_str!("recorded/binfmt_misc.txt");

    #[rstest]
    #[case::as_recorded("", "", "linux/amd64 linux/arm linux/arm64")]
    #[case::switched_off("status:enabled", "status:disabled", "")]
    #[case::one_disabled("rosetta:enabled", "rosetta:disabled", "linux/arm linux/arm64")]
    #[case::not_opened_ahead("aarch64:flags: F", "aarch64:flags: OC", "linux/amd64 linux/arm")]
    #[case::big_endian("7f454c4601010100", "7f454c4601020100", "linux/amd64 linux/arm64")]
    #[case::cut_short("000000000200b700", "", "linux/amd64 linux/arm")]
    fn only_an_entry_that_works_in_a_container_counts(#[case] from: &str, #[case] to: &str, #[case] platforms: &str) {
        assert_eq!(platforms_in(&RECORDED.replace(from, to)).join(" "), platforms);
    }

    #[rstest]
    #[case::mounted(RECORDED, "user:[4026532001]", false, Some(Place::Node))]
    #[case::rootful("", FIRST_USER_NAMESPACE, false, Some(Place::OwnMount))]
    #[case::rootless("", "user:[4026532001]", true, Some(Place::Host))]
    #[case::rootless_in_a_virtual_machine("", "user:[4026532001]", false, None)]
    #[case::no_answer("", "", false, None)]
    fn the_table_is_mounted_only_in_the_first_user_namespace(
        #[case] table: &str,
        #[case] namespace: &str,
        #[case] shares_our_kernel: bool,
        #[case] expected: Option<Place>,
    ) {
        assert_eq!(place(table, namespace, shares_our_kernel), expected);
    }
}
