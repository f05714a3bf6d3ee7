//! One attempt at a check: its turn on the clusters, its function, the last looks, and the files that it leaves.

use std::{fmt::Display, fs, path::Path, sync::Arc, time::Duration};

use anyhow::{Result, anyhow};
use loadproof_cluster::patience;
use loadproof_model::{
    finding::FindingId,
    report::SkipKind,
    text,
    verdict::{self, Attempt, CheckRecord, Control, Ending},
};

use super::{Cell, Mode, pool::Reservation};
use crate::{
    booted::BootedCluster,
    catalogue::Case,
    report::{CheckReport, Span, Verdict},
    trial::{CheckFacts, Outcome, Stop, Trial, Variant},
};

/// Every wait in a check has a deadline of its own. This one is for a wait that somebody forgot.
const CHECK_LIMIT: Duration = Duration::from_secs(1200);

/// After an error in a check that was alone, a cluster that takes longer to answer is replaced.
const RECOVERY_LIMIT: Duration = Duration::from_secs(30);

/// A check that passed keeps its reproducer, as a control, unless its archives are larger than this.
const LARGEST_KEPT_BYTES: u64 = 16 << 20;

impl Cell {
    /// The next attempt of this record.
    pub(super) async fn attempt(
        &self,
        case: &Case,
        mode: Mode,
        so_far: &CheckRecord,
        reservations: &mut [Reservation],
    ) -> Result<Attempt> {
        let variant = Variant { mode, attempt: so_far.attempts.len() + 1 };
        let (trial, mut outcome, work) = self.work(case, variant, reservations).await?;
        let alone = |outcome: &Outcome| {
            let mut record = so_far.clone();
            record.attempts = vec![trial.attempt(ending(outcome), &work)];
            verdict::decide(&record, &self.expectations.in_cell(&self.report()), &|_| Control::Passed).report
        };
        let is_whole = |outcome: &Outcome| matches!(outcome, Ok(()) | Err(Stop::Found));

        // The status takes up to 30 s to catch up, in which other checks go on.
        reservations[1..].iter_mut().for_each(Reservation::step_out);
        if mode == Mode::Honest && is_whole(&outcome) {
            reservations[0].make_room().await;
            outcome = worse(outcome, trial.settle_status().await);
        }
        // What a provoked check set off may well go on.
        if outcome.is_ok() || (is_whole(&outcome) && !case.check.is_provoked()) {
            outcome = worse(outcome, trial.notice_late_changes().await);
        }
        // A saboteur's findings decide, unless a known fault has the same: then the listing does, as in a real run.
        let needs_listing = mode == Mode::Honest || alone(&outcome).known_fault.is_some();
        if mode != Mode::Honest && needs_listing {
            reservations[0].make_room().await;
            outcome = worse(outcome, trial.settle_status().await);
        }
        if needs_listing && case.check.is_built_in && is_whole(&outcome) && self.shared.settings.without.is_none() {
            trial.take_listing();
        }

        let mut attempt = trial.attempt(ending(&outcome), &work);
        attempt.skip_kind = skip_kind(&outcome);
        match alone(&outcome) {
            report if mode == Mode::Honest && is_worth_keeping(&report, &trial) => {
                self.hand_over(&trial, &report, &mut attempt).await;
            }
            _ => drop(fs::remove_dir_all(trial.host().folder())),
        }
        Ok(attempt)
    }

    async fn work(
        &self,
        case: &Case,
        variant: Variant,
        reservations: &mut [Reservation],
    ) -> Result<(Trial, Outcome, Span)> {
        // The last cluster first: a check must not block the shared cluster while it waits for a turn to boot another.
        let mut clusters: Vec<Arc<BootedCluster>> = Vec::new();
        for reservation in reservations.iter_mut().rev() {
            clusters.insert(0, self.pool.enter(reservation).await?);
        }
        let job = match self.twins.get(self.cluster_of(case).name) {
            Some(jobs) => jobs.acquire().await?,
            None if case.check.own_cluster().is_some() => self.jobs.acquire().await?,
            None => {
                let _next_in_line = self.waiting_room.acquire().await?;
                self.jobs.acquire().await?
            }
        };
        let working = self.shared.working().await;
        let start_s = self.shared.now_s();
        let facts = CheckFacts {
            id: case.id(),
            claim: case.check.claim,
            way: case.loader,
            provokes: case.check.provokes.clone(),
            is_alone: case.check.is_alone,
            is_built_in: case.check.is_built_in,
            has_special_cluster: case.check.second_cluster.is_some() || case.check.cluster.prepare.is_some(),
            expects_a_hang: self.expectations.expects_a_hang(&self.shared.report(), case),
        };
        let trial = Trial::new(Arc::clone(&self.shared), facts, variant, clusters.clone(), working)?;
        let body = patience::timeout(CHECK_LIMIT, (case.check.body)(trial.clone())).await;
        let mut outcome = body.unwrap_or_else(|_| {
            Err(anyhow!("the check did not end within {} s", patience::stretch(CHECK_LIMIT).as_secs()).into())
        });
        outcome = worse(outcome, trial.release_names().await.map_err(Stop::from));
        if case.check.is_alone {
            outcome = worse(outcome, trial.nodes().start().await);
            if let (Err(Stop::Error(_)), Some(cluster)) = (&outcome, clusters.last()) {
                let recovery = patience::timeout(RECOVERY_LIMIT, cluster.await_recovery()).await;
                if !matches!(recovery, Ok(Ok(()))) {
                    cluster.retire();
                }
            }
        }
        trial.stop_working();
        drop(job);
        if self.jobs.available_permits() > 0 && self.waiting_room.available_permits() > 0 {
            self.pool.use_spare_room();
        }
        Ok((trial, outcome, self.shared.span("check", start_s)))
    }

    /// Writes the reproducer and, unless it passed, the nodes' logs.
    async fn hand_over(&self, trial: &Trial, report: &CheckReport, attempt: &mut Attempt) {
        if report.finding_ids().contains(&FindingId::ListingChanged) {
            trial.witnesses().beyond_the_reproducer("compares listings");
        }
        let out = &self.shared.settings.out;
        let relative = |file: &Path| file.strip_prefix(out).unwrap_or(file).to_string_lossy().into_owned();
        if let Some(files) = trial.early_evidence() {
            attempt.evidence = files.iter().map(|file| relative(file)).collect();
            return;
        }
        match trial.write_reproducer() {
            Ok(file) => attempt.reproducer = Some(relative(&file)),
            Err(error) => attempt.notes.push(format!("no reproducer: {error:#}")),
        }
        if report.verdict != Verdict::Pass {
            attempt.evidence = trial.save_evidence().await.iter().map(|file| relative(file)).collect();
        }
    }
}

pub(super) fn could_not_tell(error: &impl Display) -> Ending {
    Ending::Error(text::without_secrets(&format!("{error:#}")))
}

fn skip_kind(outcome: &Outcome) -> Option<SkipKind> {
    match outcome {
        Err(Stop::Skip(_)) => Some(SkipKind::Other),
        Err(Stop::SkipAs(kind, _)) => Some(*kind),
        _ => None,
    }
}

fn ending(outcome: &Outcome) -> Ending {
    match outcome {
        Ok(()) | Err(Stop::Found) => Ending::Whole,
        Err(Stop::Skip(reason) | Stop::SkipAs(_, reason)) => Ending::Skipped(reason.clone()),
        Err(Stop::Error(error)) => could_not_tell(error),
    }
}

fn is_worth_keeping(report: &CheckReport, trial: &Trial) -> bool {
    let files = fs::read_dir(trial.host().folder()).into_iter().flatten().flatten();
    let size: u64 = files.filter_map(|entry| entry.metadata().ok()).map(|file| file.len()).sum();
    report.verdict != Verdict::Skip && (report.verdict != Verdict::Pass || size < LARGEST_KEPT_BYTES)
}

/// An error hides no findings, as the trial keeps those.
fn worse(first: Outcome, second: Outcome) -> Outcome {
    match (first, second) {
        (Ok(()) | Err(Stop::Found), Err(stop)) | (Err(stop), _) => Err(stop),
        (Ok(()), Ok(())) => Ok(()),
    }
}
