//! What broke, what was fixed and what changed between two reports.

mod difference;

pub(crate) use difference::fails_no_worse;
pub use difference::{Change, Difference};

use crate::{exit::Exit, report::CellReport, runs::Listed};

/// Two sets of cells, side by side.
#[derive(Clone, Debug)]
pub struct Comparison<'a> {
    /// The cells that correspond, old then new, with their differences.
    pub pairs: Vec<(&'a CellReport, &'a CellReport, Vec<Difference>)>,
    /// Old cells that nothing new corresponds to.
    pub gone: Vec<&'a CellReport>,
    /// New cells that nothing old corresponds to, with what fails in them.
    pub added: Vec<(&'a CellReport, Vec<Difference>)>,
}

impl<'a> Comparison<'a> {
    /// Pairs the cells, and compares each pair's checks.
    pub fn of(mut old: Vec<&'a CellReport>, mut new: Vec<&'a CellReport>, catalogue: &[Listed]) -> Self {
        let pairs = take_pairs(&mut old, &mut new).into_iter();
        let pairs = pairs.map(|(old, new)| (old, new, difference::between(Some(old), new, catalogue))).collect();
        let added = new.into_iter().map(|new| (new, difference::between(None, new, catalogue))).collect();
        Self { pairs, gone: old, added }
    }

    /// How many checks differ in this way.
    pub fn count(&self, change: Change) -> usize {
        let of_gone_cells = self.gone.iter().map(|cell| cell.checks.len()).filter(|_| change == Change::OneSided);
        self.differences().filter(|difference| difference.change == change).count() + of_gone_cells.sum::<usize>()
    }

    /// How many checks the old side ran that the new side could have run and did not.
    pub fn lacking(&self) -> usize {
        self.differences().filter(|difference| difference.is_lacking).count()
    }

    /// The exit code, if neither side has a flaw.
    pub fn exit(&self) -> Exit {
        let compares_the_tools =
            |one: &Difference| !one.is_provoked && matches!(one.change, Change::Fixed | Change::Changed | Change::Same);
        if self.count(Change::Broke) > 0 {
            Exit::Failed
        } else if self.count(Change::Unknown) > 0 || self.lacking() > 0 || !self.gone.is_empty() {
            Exit::CouldNotTell
        } else if self.differences().any(compares_the_tools) {
            Exit::Success
        } else {
            Exit::NothingRan
        }
    }

    fn differences(&self) -> impl Iterator<Item = &Difference> {
        self.pairs.iter().flat_map(|(_, _, all)| all).chain(self.added.iter().flat_map(|(_, all)| all))
    }
}

/// Pairs cells by ever looser likeness, wherever that leaves no doubt, and takes them off the lists.
fn take_pairs<'a>(
    old: &mut Vec<&'a CellReport>,
    new: &mut Vec<&'a CellReport>,
) -> Vec<(&'a CellReport, &'a CellReport)> {
    let likenesses: [fn(&CellReport) -> String; 3] =
        [CellReport::name, |cell| format!("{}-{}", cell.provider, cell.runtime), |cell| cell.provider.to_string()];
    let mut pairs = Vec::new();
    for key in likenesses {
        for wanted in old.iter().map(|cell| key(cell)).collect::<Vec<_>>() {
            let only = |cells: &[&CellReport]| {
                let mut alike = (0..cells.len()).filter(|index| key(cells[*index]) == wanted);
                alike.next().filter(|_| alike.next().is_none())
            };
            if let (Some(one), Some(other)) = (only(old), only(new)) {
                pairs.push((old.remove(one), new.remove(other)));
            }
        }
    }
    if pairs.is_empty() && old.len() == 1 && new.len() == 1 {
        pairs.push((old.remove(0), new.remove(0)));
    }
    pairs
}
