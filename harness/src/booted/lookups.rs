//! Lets checks that ask a node about their names at the same moment share one exec, as they do when its status comes.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use anyhow::{Result, anyhow};
use loadproof_cluster::unpoisoned;
use tokio::sync::OnceCell;

type Targets = BTreeMap<String, String>;

/// One node's line of questions. Every answer comes from a look that began after the question.
#[derive(Default)]
pub(super) struct SharedLookups {
    next: Mutex<Arc<Lookup>>,
    turn: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Lookup {
    names: Mutex<Vec<String>>,
    answer: OnceCell<Result<Targets, String>>,
}

impl SharedLookups {
    /// What `look` gives for these names, and perhaps for others.
    pub(super) async fn ask(
        &self,
        names: &[String],
        look: impl AsyncFn(&[String]) -> Result<Targets>,
    ) -> Result<Targets> {
        let lookup = {
            let next = unpoisoned(&self.next);
            unpoisoned(&next.names).extend_from_slice(names);
            Arc::clone(&next)
        };
        let answer = lookup.answer.get_or_init(|| async {
            let _turn = self.turn.lock().await;
            *unpoisoned(&self.next) = Arc::default();
            let names = unpoisoned(&lookup.names).clone();
            look(&names).await.map_err(|error| format!("{error:#}"))
        });
        answer.await.clone().map_err(|why| anyhow!(why))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn those_who_ask_during_a_look_share_the_next() {
        let lookups = SharedLookups::default();
        let look = async |names: &[String]| {
            tokio::task::yield_now().await;
            Ok(names.iter().map(|name| (name.clone(), String::new())).collect())
        };
        let ask =
            async |name: &str| String::from_iter(lookups.ask(&[name.to_owned()], look).await.unwrap().into_keys());
        assert_eq!(futures::future::join_all(["a", "b", "c"].map(ask)).await, ["a", "bc", "bc"]);
    }
}
