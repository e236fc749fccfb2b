//! The far end of a run's log: a thread that adds each event up, and stores and shows it without its secrets.

use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::oneshot;

use super::artifacts::write_reports;
use super::timeline_file::TimelineFile;
use crate::redact;
use crate::report::console::Console;
use crate::surroundings::evidence;
use crate::timeline::{Entry, Event, Header, Log, Results, ResultsBuilder};

/// How soon what is on disk loses a secret that has just become known, in case the run is killed.
const REDACT_AGAIN_AFTER: Duration = Duration::from_secs(1);

enum Message {
    Entry(Box<Entry>),
    Report(oneshot::Sender<(Results, Result<()>)>),
}

/// A run's log, and the way to its reports.
pub struct Recording {
    /// Sending an event never waits, so neither a full disk nor a stalled terminal holds up the undo.
    pub log: Log,
    sender: mpsc::Sender<Message>,
}

/// The artifacts folder of a run.
struct Folder {
    path: PathBuf,
    timeline: TimelineFile,
    /// What was known of secrets when all of it was last redacted.
    knowledge: usize,
}

struct Scribe {
    folder: Option<Folder>,
    /// It gets each event with its secrets, so that hiding them changes no verdict.
    so_far: ResultsBuilder,
    console: Option<Console>,
    baseline: Option<Results>,
}

impl Recording {
    /// Without a `folder`, nothing is stored.
    pub fn start(
        header: Header,
        folder: Option<&Path>,
        console: Option<Console>,
        baseline: Option<Results>,
    ) -> Result<Self> {
        let open = |path: &Path| {
            TimelineFile::create(path).map(|timeline| Folder {
                path: path.to_owned(),
                timeline,
                knowledge: redact::knowledge(),
            })
        };
        let scribe =
            Scribe { folder: folder.map(open).transpose()?, so_far: ResultsBuilder::default(), console, baseline };
        let (sender, messages) = mpsc::channel();
        std::thread::Builder::new().name("record".into()).spawn(move || scribe.serve(&messages))?;
        let entries = sender.clone();
        let log = Log::new(move |entry| drop(entries.send(Message::Entry(Box::new(entry)))));
        log.emit(Event::RunStarted(Box::new(header)));
        Ok(Self { log, sender })
    }

    /// Writes the reports of everything so far. The second part says whether all was stored.
    pub async fn report(&self) -> (Results, Result<()>) {
        let (reply, answer) = oneshot::channel();
        self.sender.send(Message::Report(reply)).ok();
        answer.await.unwrap_or_else(|_| (Results::default(), Err(anyhow::anyhow!("the record was lost"))))
    }
}

impl Scribe {
    fn serve(mut self, messages: &mpsc::Receiver<Message>) {
        let mut due = Instant::now() + REDACT_AGAIN_AFTER;
        loop {
            match messages.recv_timeout(REDACT_AGAIN_AFTER) {
                Ok(first) => [first].into_iter().chain(messages.try_iter()).for_each(|message| self.take(message)),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            let Some(folder) = &mut self.folder else { continue };
            folder.timeline.flush();
            if folder.knowledge != redact::knowledge() && Instant::now() >= due {
                let start = Instant::now();
                // The last report says what could not be written.
                self.report().1.ok();
                // A long night's record must not be rewritten all the time.
                due = Instant::now() + REDACT_AGAIN_AFTER.max(start.elapsed() * 20);
            }
        }
    }

    fn take(&mut self, message: Message) {
        match message {
            Message::Entry(mut entry) => {
                entry.event.rewrite_text(redact::tidy);
                self.so_far.take(&entry);
                if let Some(console) = &mut self.console {
                    console.show(&entry, &self.so_far);
                }
                if let Some(folder) = &mut self.folder {
                    let conclusion = matches!(entry.event, Event::RunEnded)
                        .then(|| Entry { at: entry.at, event: Event::Concluded { findings: self.so_far.findings() } });
                    folder.timeline.append(*entry);
                    if let Some(conclusion) = conclusion {
                        folder.timeline.append(conclusion);
                    }
                }
            }
            Message::Report(reply) => drop(reply.send(self.report())),
        }
    }

    fn report(&mut self) -> (Results, Result<()>) {
        let knowledge = redact::knowledge();
        let mut results = self.so_far.results();
        results.make_presentable();
        if let Some(baseline) = &self.baseline {
            results.compare_with(baseline);
        }
        let Some(folder) = &mut self.folder else { return (results, Ok(())) };
        let mut written = write_reports(&folder.path, &results, &self.so_far.lanes().presentable());
        if std::mem::replace(&mut folder.knowledge, knowledge) != knowledge {
            written = written
                .and(folder.timeline.redact_again())
                .and(evidence::redact_again(&folder.path.join(evidence::FOLDER)));
        }
        (results, written.and(folder.timeline.check()))
    }
}
