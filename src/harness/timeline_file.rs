//! `timeline.jsonl`, while a run writes it.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::artifacts::TIMELINE;
use crate::redact::presentable;
use crate::timeline::{Entry, Event, Packer};

/// A failure to write is remembered, and stops nothing.
pub struct TimelineFile {
    path: PathBuf,
    file: BufWriter<File>,
    /// One for each running case.
    packers: HashMap<String, Packer>,
    failure: Option<io::Error>,
}

fn write_line(file: &mut BufWriter<File>, mut entry: Entry) -> io::Result<()> {
    entry.event.rewrite_text(presentable);
    serde_json::to_writer(&mut *file, &entry)?;
    file.write_all(b"\n")
}

impl TimelineFile {
    /// Begins the file, in place of an earlier one.
    pub fn create(folder: &Path) -> Result<Self> {
        let path = folder.join(TIMELINE);
        let file = File::create(&path).with_context(|| format!("cannot write to {}", folder.display()))?;
        Ok(Self { path, file: BufWriter::new(file), packers: HashMap::new(), failure: None })
    }

    /// Adds `entry`, without the secrets that are known now.
    pub fn append(&mut self, mut entry: Entry) {
        match &mut entry.event {
            Event::Observed { case, what } => self.packers.entry(case.clone()).or_default().pack(what),
            Event::CaseEnded { case, .. } => drop(self.packers.remove(case)),
            _ => {}
        }
        if let Err(error) = write_line(&mut self.file, entry) {
            self.failure = Some(error);
        }
    }

    /// Hands what has been appended to the system.
    pub fn flush(&mut self) {
        if let Err(error) = self.file.flush() {
            self.failure = Some(error);
        }
    }

    /// Fails if anything could not be written.
    pub fn check(&mut self) -> Result<()> {
        self.flush();
        match &self.failure {
            Some(error) => bail!("cannot write {TIMELINE}: {error}"),
            None => Ok(()),
        }
    }

    /// Writes the file anew, without the secrets that have become known since.
    pub fn redact_again(&mut self) -> Result<()> {
        self.flush();
        let partial = self.path.with_added_extension("partial");
        let rewrite = || -> io::Result<_> {
            let mut file = BufWriter::new(File::create(&partial)?);
            for line in BufReader::new(File::open(&self.path)?).lines() {
                let mut entry: Entry = serde_json::from_str(&line?)?;
                if let Event::Observed { what, .. } = &mut entry.event {
                    what.redact_objects();
                }
                write_line(&mut file, entry)?;
            }
            file.flush()?;
            fs::rename(&partial, &self.path).map(|()| file)
        };
        self.file = rewrite().with_context(|| format!("cannot write {}", self.path.display()))?;
        Ok(())
    }
}
