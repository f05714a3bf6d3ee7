//! Waiting on conditions that nothing announces.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use crate::patience;

const INTERVAL: Duration = Duration::from_millis(200);
/// A slow machine is looked at less often, as each look slows it further.
const LONGEST_INTERVAL: Duration = Duration::from_secs(2);
const SLOWEST_LOOK: Duration = Duration::from_secs(120);

/// Looks until `look` gives a value. Its error is what it saw instead, and the time-out repeats the last one.
pub async fn until<T, F: Future<Output = Result<T>>>(
    what: &str,
    limit: Duration,
    mut look: impl FnMut() -> F,
) -> Result<T> {
    let (started, limit) = (Instant::now(), patience::stretch(limit));
    loop {
        let last_seen = match tokio::time::timeout(limit.max(patience::stretch(SLOWEST_LOOK)), look()).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(seen)) => format!("{seen:#}"),
            Err(_) => "no answer".to_owned(),
        };
        if started.elapsed() >= limit {
            bail!("waited {} s for {what}; last seen: {last_seen}", limit.as_secs());
        }
        tokio::time::sleep(patience::stretch(INTERVAL).min(LONGEST_INTERVAL)).await;
    }
}
