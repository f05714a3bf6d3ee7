//! Progress of long steps on standard error: a spinner on a terminal, plain lines elsewhere.

use std::{
    io::{ErrorKind, IsTerminal, Write},
    sync::{LazyLock, OnceLock},
    time::Duration,
};

use indicatif::{MultiProgress, ProgressBar, ProgressState, ProgressStyle};

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);
static LOST: OnceLock<std::io::Error> = OnceLock::new();

/// A step that is under way until this is dropped.
#[must_use]
pub struct Step(ProgressBar);

/// Announces a step.
pub fn step(what: impl Into<String>) -> Step {
    let what = what.into();
    if !std::io::stderr().is_terminal() {
        note(&format!("... {what}"));
        return Step(ProgressBar::hidden());
    }
    let bar = BARS.add(ProgressBar::new_spinner().with_style(style("{spinner} {msg} ({elapsed})")).with_message(what));
    bar.enable_steady_tick(Duration::from_millis(200));
    Step(bar)
}

/// A bar with the time left, for work of this size. Only a terminal shows it.
pub fn bar(title: &str, size: u64) -> Step {
    let left = |state: &ProgressState, out: &mut dyn std::fmt::Write| {
        // By the whole run so far, as work ends in bursts.
        let minutes = state.elapsed().as_secs_f32() * (1.0 / state.fraction() - 1.0) / 60.0;
        let _ = if state.fraction() < 0.1 { Ok(()) } else { write!(out, "about {:.0} min left, ", minutes.ceil()) };
    };
    let style = style("{prefix} {bar:20} {left}{wide_msg}").with_key("left", left);
    let bar = BARS.add(ProgressBar::new(size).with_style(style).with_prefix(title.to_owned()));
    bar.enable_steady_tick(Duration::from_secs(1));
    Step(bar)
}

/// Prints a line that stays, on standard error.
pub fn note(line: &str) {
    let _ = BARS.suspend(|| writeln!(std::io::stderr(), "{line}"));
}

/// Prints a line of results on standard output. A closed pipe must not stop a run from cleaning up.
pub fn say(line: &str) {
    let written = BARS.suspend(|| writeln!(std::io::stdout(), "{line}"));
    if let Some(error) = written.err().filter(|error| error.kind() != ErrorKind::BrokenPipe) {
        LOST.get_or_init(|| error);
    }
}

/// Why results were lost, if any were. A reader that closes its pipe has all that it wants.
pub fn lost_output() -> Option<&'static std::io::Error> {
    LOST.get()
}

impl Step {
    /// Moves a [`bar`] on, and changes the words beside it.
    pub fn advance(&self, by: u64, words: String) {
        self.0.inc(by);
        self.0.set_message(words);
    }

    /// Turns the spinner into a bar of bytes.
    pub fn show_bytes(&self, done: u64, total: u64) {
        if self.0.length().is_none() {
            self.0.set_style(style("{msg} {bar:30} {bytes}/{total_bytes}"));
            self.0.set_length(total);
        }
        self.0.set_position(done);
    }
}

impl Drop for Step {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("a valid template")
}
