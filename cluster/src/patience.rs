//! The one setting that makes every deadline longer, for a slow machine.

use std::{
    str::FromStr,
    sync::{LazyLock, OnceLock},
    time::Duration,
};

use tokio::time::error::Elapsed;

use crate::setting;

/// The variable that sets it. Each process that we start gets it too.
pub const VARIABLE: &str = "LOADPROOF_PATIENCE";

const MOST: u32 = 100;

static CHOSEN: OnceLock<Patience> = OnceLock::new();

/// How many times as long as usual everything may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Patience(u32);

impl Patience {
    /// The one that was chosen, else that of the variable, else 1.
    pub fn of_this_process() -> Self {
        static INHERITED: LazyLock<Option<Patience>> = LazyLock::new(|| setting(VARIABLE)?.parse().ok());
        CHOSEN.get().copied().or(*INHERITED).unwrap_or(Self(1))
    }

    /// Makes it this process's. The first choice counts.
    pub fn choose(self) {
        let _ = CHOSEN.set(self);
    }

    /// Whether any more than the usual is asked for.
    pub fn is_slow(self) -> bool {
        self.0 > 1
    }

    /// The factor.
    pub fn factor(self) -> u32 {
        self.0
    }
}

impl FromStr for Patience {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let factor = text.trim().parse().ok().filter(|factor| (1..=MOST).contains(factor));
        factor.map(Self).ok_or_else(|| format!("give a whole number from 1 to {MOST}"))
    }
}

/// A usual deadline, as it is on this machine. [`Command`](crate::command::Command) and [`wait`](crate::wait) apply it.
pub fn stretch(usual: Duration) -> Duration {
    usual.saturating_mul(Patience::of_this_process().0)
}

/// The same as another program's argument, as in `240s`.
pub(crate) fn seconds(usual: u64) -> String {
    format!("{}s", stretch(Duration::from_secs(usual)).as_secs())
}

/// Gives up on `work` at the stretched deadline.
pub async fn timeout<T>(usual: Duration, work: impl IntoFuture<Output = T>) -> Result<T, Elapsed> {
    tokio::time::timeout(stretch(usual), work).await
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{command::Command, wait};

    #[test]
    fn only_a_small_whole_number_is_a_factor() {
        let factors = ["1", " 10\r", "0", "1.5", "101", "slow"].map(|text| text.parse().ok().map(Patience::factor));
        assert_eq!(factors, [Some(1), Some(10), None, None, None, None]);
    }

    /// Runs itself again with the variable set, as the setting is the whole process's.
    #[tokio::test]
    async fn commands_and_waits_get_the_longer_deadline_and_say_it() {
        if setting(VARIABLE).as_deref() != Some("2") {
            let again = Command::new(std::env::current_exe().unwrap()).arg("patience::tests::commands_and_waits");
            return assert!(again.env(VARIABLE, "2").output().await.unwrap().contains("1 passed"));
        }
        let limit = Duration::from_secs(1);
        let never = wait::until::<(), _>("it", limit, || async { anyhow::bail!("no") });
        let (record, waited) = tokio::join!(Command::of(["sleep", "60"]).deadline(limit).run(), never);
        let record = record.unwrap();
        assert!(record.elapsed >= limit * 2);
        assert_eq!(record.ending(), "did not end within 2 s");
        assert_eq!(waited.unwrap_err().to_string(), "waited 2 s for it; last seen: no");
    }
}
