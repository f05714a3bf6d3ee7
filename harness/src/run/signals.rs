//! Signals as events: the first asks for a clean stop, and the second ends the process.

use std::io;

use loadproof_cluster::progress;
use loadproof_model::exit::Exit;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::watch,
};

/// The first signal that has asked us to stop, if one has.
pub struct Signals(watch::Receiver<Option<Exit>>);

impl Signals {
    /// For a command whose clusters have keepers.
    pub(crate) fn listen_for_a_run() -> io::Result<Self> {
        Self::listen("stopping and cleaning up; a second signal leaves that to the keepers")
    }

    /// `notice` tells the user what the first signal does.
    pub fn listen(notice: &'static str) -> io::Result<Self> {
        let (sender, receiver) = watch::channel(None);
        for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
            let (mut stream, sender) = (signal(kind)?, sender.clone());
            let exit = Exit::Signal(kind.as_raw_value() as u8);
            tokio::spawn(async move {
                while stream.recv().await.is_some() {
                    if sender.send_replace(Some(exit)).is_some() {
                        std::process::exit(exit.code().into());
                    }
                    progress::note(notice);
                }
            });
        }
        Ok(Self(receiver))
    }

    /// The exit code that the signal calls for.
    pub(crate) fn received(&self) -> Option<Exit> {
        *self.0.borrow()
    }

    /// Ends when a signal has arrived, with the exit code that it calls for.
    pub async fn arrival(&self) -> Exit {
        let _ = self.0.clone().wait_for(Option::is_some).await;
        match self.received() {
            Some(exit) => exit,
            // The listeners end as the process does, and that is no signal.
            None => std::future::pending().await,
        }
    }

    /// Does the work, unless a signal arrives first.
    pub(crate) async fn unless<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            _ = self.arrival() => None,
            value = work => Some(value),
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    #[test]
    fn the_end_of_the_listeners_is_no_signal() {
        let (_, with_no_sender) = super::watch::channel(None);
        assert_eq!(super::Signals(with_no_sender).arrival().now_or_never(), None);
    }
}
