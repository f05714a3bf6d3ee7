//! Carries out a plan on one node.

use std::time::Duration;

use anyhow::{Result, bail};
use loadproof_cluster::{
    node::Node,
    store::{self, intake::Intake},
    wait, witness,
};
use loadproof_model::text::short_id;

use super::plan::Plan;

/// The CRI hears of a change through an event.
const CATCH_UP_LIMIT: Duration = Duration::from_secs(15);

/// Gives a warning if the space is free and the CRI list does not show it.
pub(super) async fn carry_out(plan: &Plan, node: &Node, intake: &dyn Intake) -> Result<Option<String>> {
    let names = [Vec::from_iter(plan.names.iter().cloned()), make_phantoms_real(plan, node).await?].concat();
    intake.remove(&names).await?;
    // Even with nothing removed, as a load that was killed leaves layers with no name.
    intake.release(true).await?;
    let dropped = wait::until("the CRI to hear of it", CATCH_UP_LIMIT, || async {
        let store = witness::store::observe(node, &[]).await?;
        let listed = plan.removed.iter().find(|removed| removed.whole && store.image(&removed.id).is_some());
        listed.map_or(Ok(()), |removed| bail!("it has {}", short_id(&removed.id)))
    });
    let warning = |error| format!("{} may list what is gone until its containerd restarts: {error:#}", node.name);
    Ok(dropped.await.err().map(warning))
}

/// The CRI lists an image until each of its spellings has been removed, and it hears only of names that exist.
///
/// Gives the names that it made. A full disk may refuse them, which must not keep us from freeing it.
async fn make_phantoms_real(plan: &Plan, node: &Node) -> Result<Vec<String>> {
    let mut made = Vec::new();
    for (name, id) in &plan.phantoms {
        if node.run(store::of(node).tag(id, name)).await?.succeeded() {
            made.push(name.clone());
        }
    }
    if let Some(last) = made.last() {
        let _ = wait::until(last, CATCH_UP_LIMIT, || store::of(node).config(node, last)).await;
    }
    Ok(made)
}
