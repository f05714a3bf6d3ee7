//! Reads the files that users keep: reports, policies and lists of known faults.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use loadproof_model::{
    Error::BadInput,
    known_faults::KnownFaults,
    report::{REPORT_FILE, Report, SCHEMA},
    runs::Source,
    user_file::{self, UserFile},
};

/// A file's text, in UTF-8 or in UTF-16 with a byte-order mark.
pub fn text(path: &Path) -> loadproof_model::Result<String> {
    let bytes = fs::read(path).map_err(|error| BadInput(format!("cannot read {}: {error}", path.display())))?;
    user_file::decode(&bytes).ok_or_else(|| BadInput(format!("{} is not UTF-8 text: save it as UTF-8", path.display())))
}

/// A TOML file that a user wrote.
pub fn user_file(path: &Path) -> loadproof_model::Result<UserFile> {
    Ok(UserFile::new(&path.display().to_string(), &text(path)?))
}

/// A `report.json`, or the one in a folder.
pub fn report(path: impl AsRef<Path>) -> loadproof_model::Result<Report> {
    let path = path.as_ref();
    let file = if path.is_dir() { path.join(REPORT_FILE) } else { path.to_owned() };
    Report::parse(&text(&file)?, &file.display().to_string())
}

/// The reports below some places.
#[derive(Debug, Default)]
pub struct Found {
    /// The report of each run, once.
    pub runs: Vec<Source>,
    /// What earlier gates merged, which is no run.
    pub merged: Vec<Source>,
    /// Why each other file could not be read.
    pub unreadable: Vec<String>,
    /// For each place with no run's report, a sentence that says so.
    pub absent: Vec<String>,
}

/// Every `report.json` at any depth. Only a report of a newer schema is an error.
pub fn find(places: &[impl AsRef<Path>]) -> loadproof_model::Result<Found> {
    let (mut found, mut seen) = (Found::default(), BTreeSet::new());
    for place in places.iter().map(AsRef::as_ref) {
        let mut holds_a_run = false;
        for path in report_files(place)? {
            let (name, read) = (path.display().to_string(), report(&path));
            holds_a_run |= !read.as_ref().is_ok_and(|report| report.objections.is_some());
            match read {
                _ if !seen.insert(whole(&path)) => {}
                Ok(report) if report.objections.is_some() => found.merged.push(Source { name, report }),
                Ok(report) => found.runs.push(Source { name, report }),
                Err(error) if text(&path).is_ok_and(|json| Report::schema_in(&json) > Some(SCHEMA)) => {
                    return Err(error);
                }
                Err(error) => found.unreadable.push(error.to_string()),
            }
        }
        if !holds_a_run {
            found.absent.push(format!("there is no {REPORT_FILE} of a run in {}", place.display()));
        }
    }
    Ok(found)
}

/// The runs below a place that has some, and no file that cannot be read.
pub fn runs(place: &Path) -> loadproof_model::Result<Vec<Source>> {
    let Found { runs, unreadable, absent, .. } = find(&[place])?;
    unreadable.into_iter().chain(absent).next().map_or(Ok(runs), |why| Err(BadInput(why)))
}

/// The text of each list of known faults, once it is found valid.
pub fn known_faults(files: &[PathBuf], check_ids: &[String]) -> loadproof_model::Result<Vec<String>> {
    let read = |path: &PathBuf| {
        let text = text(path)?;
        KnownFaults::parse(&text, &path.display().to_string(), check_ids).map(|_| text)
    };
    Ok(files.iter().map(read).collect::<Result<_>>()?)
}

pub(crate) fn whole(path: &Path) -> PathBuf {
    let path = Path::new(".").join(path);
    path.canonicalize().or_else(|_| std::path::absolute(&path)).unwrap_or(path)
}

fn report_files(place: &Path) -> Result<Vec<PathBuf>> {
    if !place.is_dir() {
        return Ok(Vec::from_iter(fs::exists(place)?.then(|| place.to_owned())));
    }
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(place).follow_links(true).sort_by_file_name() {
        let path = match entry {
            Ok(entry) => entry.into_path(),
            // A link that leads nowhere or in a circle hides no report, unless it has a report's name.
            Err(error) if leads_nowhere(&error) => error.path().unwrap_or(place).to_owned(),
            Err(error) => return Err(error).with_context(|| format!("cannot search {}", place.display())),
        };
        files.extend(path.ends_with(REPORT_FILE).then_some(path));
    }
    Ok(files)
}

fn leads_nowhere(error: &walkdir::Error) -> bool {
    error.path().is_some_and(Path::is_symlink)
        && error.io_error().is_none_or(|error| error.kind() != io::ErrorKind::PermissionDenied)
}
